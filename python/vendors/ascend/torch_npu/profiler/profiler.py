"""The vendor's `profile` class, and the functions that export and analyse its traces."""

import gzip
import json
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from torch.profiler import ProfilerActivity
from torch.profiler.profiler import ProfilerAction
from torch.profiler.profiler import profile as _pytorch_profile

from cardless import _files
from cardless._api.missing import missing
from cardless._outputs import Kind, starting_with
from cardless._torch.internals import ProfilerConfig as _PyTorchConfig
from torch_npu import _marks
from torch_npu.profiler import _folder, _ranges, _trace
from torch_npu.profiler._arguments import checked, choice, count, flag
from torch_npu.profiler.experimental_config import _ExperimentalConfig, _export_types

__all__ = ["analyse", "profile", "supported_activities", "tensorboard_trace_handler"]
_ONE_THREAD = "PyTorch's profiler follows only the thread that starts it, and autograd's"
_GZIP = rb"\x1f\x8b"
# A trace from a real card is a bare list of events.
_TRACE = Kind("a trace", starting_with(rb'(%b|\{.*"traceEvents"|\[.*"ph")' % _GZIP))
_TIMELINE = Kind("a memory timeline", starting_with(rb"(%b|\[\s*[\[\]]|<html>.*Timeline)" % _GZIP))
_STACKS = Kind("a list of stacks", starting_with(rb"\S*(\(\d+\):_|<built-in|nn\.Module)\S* \d+\n"))


def supported_activities() -> set[ProfilerActivity]:
    return {ProfilerActivity.CPU, ProfilerActivity.PrivateUse1}


def _optional(name: str, value: Any, kind: Any) -> Any:
    return checked(name, value, value is None or isinstance(value, kind), kind.__name__, None)


class profile(_pytorch_profile):  # noqa: N801
    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[..., Any] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        experimental_config: _ExperimentalConfig | None = None,
        execution_trace_observer: Any = None,
        custom_trace_id_callback: Callable[[], str] | None = None,
        use_cuda: bool | None = None,
    ) -> None:
        checked("use_cuda", use_cuda, use_cuda is None, "for an NPU", None)
        every = supported_activities()
        chosen = set(activities or every)
        super().__init__(
            activities=checked("activities", chosen, chosen <= every, "CPU or NPU", every),
            schedule=_optional("schedule", schedule, Callable),
            on_trace_ready=_optional("on_trace_ready", on_trace_ready, Callable),
            record_shapes=flag("record_shapes", record_shapes),
            profile_memory=flag("profile_memory", profile_memory),
            # PyTorch learns of modules from the same tracer as of stacks.
            with_stack=flag("with_stack", with_stack) | flag("with_modules", with_modules),
            with_flops=flag("with_flops", with_flops),
            # Without `verbose`, PyTorch keeps no stacks for `export_stacks`.
            experimental_config=_PyTorchConfig(verbose=True) if with_stack else None,
            execution_trace_observer=execution_trace_observer,
            custom_trace_id_callback=custom_trace_id_callback,
        )
        config = _optional("experimental_config", experimental_config, _ExperimentalConfig)
        self._config: _ExperimentalConfig = config or _ExperimentalConfig()
        self.metadata: dict[str, Any] = {}
        self._is_started = False
        self._ranges: list[_marks.Range] | None = None  # This is set when a trace is complete.
        self._trace: _trace.Trace | None = None  # Kineto can export a trace only once.

    enable_profiler_in_child_thread = missing("enable_profiler_in_child_thread", _ONE_THREAD)
    disable_profiler_in_child_thread = missing("disable_profiler_in_child_thread", _ONE_THREAD)

    def start(self) -> None:
        if self._is_started:
            warnings.warn("The profiler has started already.", stacklevel=2)
            return
        super().start()
        self._is_started = True

    def stop(self) -> None:
        if self._is_started:
            self._is_started = False
            super().stop()

    def step(self) -> None:
        if self._is_started:
            super().step()
        else:
            warnings.warn("Profiler is stopped, step takes no effect!", stacklevel=2)

    def prepare_trace(self) -> None:
        # If the last trace were still there, PyTorch would advise an argument that the vendor
        # lacks.
        self.profiler = self._ranges = self._trace = None
        super().prepare_trace()

    def start_trace(self) -> None:
        super().start_trace()
        self._recording = _marks.Recording()

    def stop_trace(self) -> None:
        self._ranges = [each for each in self._recording.stop() if self._config._shows(each.domain)]
        super().stop_trace()

    def add_metadata(self, key: str, value: str) -> None:
        if isinstance(key, str) and isinstance(value, str):
            self.metadata[key] = value
        else:
            warnings.warn(f"The metadata {key!r} is skipped: it takes two strings.", stacklevel=2)

    def add_metadata_json(self, key: str, value: str) -> None:
        try:
            self.metadata[str(key)] = json.loads(value)
        except (TypeError, ValueError) as error:
            warnings.warn(f"The metadata {key!r} is skipped: {error}.", stacklevel=2)

    def _has_trace(self) -> bool:
        if self._ranges is None:
            warnings.warn("Nothing is exported: the profiler has finished no trace.", stacklevel=3)
        return self._ranges is not None

    def _read(self) -> _trace.Trace:
        if self._trace is None:
            self._trace = _trace.read(super().export_chrome_trace)
            _ranges.add(self._trace, self._ranges or [])
            _trace.chart_memory(self._trace)
            if not self._config._has_kernels:
                _trace.drop_tasks(self._trace)
        return self.metadata | self._trace

    def export_chrome_trace(self, output_path: str) -> None:  # type: ignore[override]
        if self._has_trace():
            _TRACE.check(output_path)
            data, path = json.dumps(self._read()).encode(), Path(output_path)
            path.parent.mkdir(parents=True, exist_ok=True)
            _files.write_report(path, gzip.compress(data) if path.suffix == ".gz" else data)

    def export_memory_timeline(self, output_path: str, device: str | None = None) -> None:
        needed = ("record_shapes", "profile_memory", "with_stack")
        if absent := ", ".join(f"{name}=True" for name in needed if not getattr(self, name)):
            warnings.warn(f"{absent} required for memory profiling.", stacklevel=2)
        elif self._has_trace():
            _TIMELINE.check(output_path)
            with warnings.catch_warnings():
                # PyTorch deprecates this method, but the vendor does not.
                warnings.simplefilter("ignore", FutureWarning)
                export = super().export_memory_timeline
                _files.export_report(output_path, lambda draft: export(draft, device))

    def export_stacks(self, output_path: str, metric: str = "self_cpu_time_total") -> None:
        if not self.with_stack:
            warnings.warn("Function export_stacks() requires with_stack=True.", stacklevel=2)
        elif self._has_trace():
            _STACKS.check(output_path)
            known = ("self_cpu_time_total", "self_npu_time_total")
            metric = choice("metric", metric, known, known[0])
            export, metric = super().export_stacks, metric.replace("npu", "cuda")
            _files.export_report(output_path, lambda draft: export(draft, metric))


def tensorboard_trace_handler(
    dir_name: str | None = None,
    worker_name: str | None = None,
    analyse_flag: bool = True,
    async_mode: bool = False,
) -> Callable[[profile], None]:
    """Returns a handler that writes each trace's folder at once, whatever `async_mode` is."""
    parent = _optional("dir_name", dir_name, str)
    worker = _optional("worker_name", worker_name, str)
    is_analysed = flag("analyse_flag", analyse_flag, default=True)
    flag("async_mode", async_mode)

    def handle(profiler: profile) -> None:
        if not isinstance(profiler, profile):
            raise TypeError("This handler is for torch_npu.profiler.profile, not for PyTorch's.")
        if profiler._has_trace():
            _folder.save(profiler._read(), profiler.metadata, parent, worker, is_analysed)

    return handle


def analyse(
    profiler_path: str, max_process_number: int = 1, export_type: str | list[str] | None = None
) -> None:
    """Analyses the traces that a handler with `analyse_flag=False` has left, in this process."""
    count("max_process_number", max_process_number, least=1)
    _export_types(export_type)
    if not _folder.analyse_all(Path(profiler_path)):
        warnings.warn(f"{profiler_path} has no trace that awaits analysis.", stacklevel=2)
