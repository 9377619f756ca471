"""The dispatch modes of the debugging tools: which calls they check, and where they log."""

import datetime
import functools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import torch

from cardless import _files
from cardless._torch import internals
from cardless._torch.internals import OpOverload, TorchDispatchMode
from cardless.debug import _modules, _operators, _replay
from cardless.debug._calls import ObservedCall, joined
from cardless.debug._comparison import Tolerance, compare
from cardless.debug._operators import Arguments
from cardless.debug._tracking import track

Names = Iterable[str] | None


class PlainTensorMode(TorchDispatchMode):
    """Lets a tensor subclass such as DTensor run first, and sees its calls on plain tensors."""

    def __enter__(self) -> Any:
        internals.prepare_dispatch_mode()
        return super().__enter__()  # type: ignore[no-untyped-call]

    def __torch_dispatch__(
        self, func: OpOverload, types: Sequence[type], args: Any = (), kwargs: Any = None
    ) -> Any:
        if internals.is_fake_mode_active():
            return func(*args, **(kwargs or {}))
        if any(kind is not torch.Tensor for kind in types):
            return NotImplemented
        with internals.DisableTorchFunction():
            return self._dispatch(func, args, kwargs or {})

    def _dispatch(self, op: OpOverload, args: Any, kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


class _Tool(PlainTensorMode):
    _LOG: ClassVar[str]
    _FAILURE: ClassVar[str]
    _WHITE_LIST: ClassVar[tuple[str, ...]] = ("isinf", "isnan")

    def __init__(
        self,
        enabled: bool = True,
        target_list: Names = None,
        white_list: Names = None,
        enable_ranks: Sequence[int] | None = None,
        should_log_to_file: bool = False,
        output_dir: str | os.PathLike[str] = "",
        dump_error_data: bool = False,
        start_step: int | None = None,
        end_step: int | None = None,
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.enabled = enabled
        self.target_list = _names("target_list", target_list)
        self.white_list = [f"torch.ops.aten.{name}" for name in self._WHITE_LIST]
        self.white_list += _names("white_list", white_list)
        self.enable_ranks = enable_ranks
        self.should_log_to_file = should_log_to_file
        self.output_dir = output_dir
        self.dump_error_data = dump_error_data
        self.start_step, self.end_step = start_step, end_step
        self.step_cnt = 0
        self.global_rank = int(os.environ.get("RANK", -1))

    @property
    def is_active(self) -> bool:
        has_ended = self.end_step is not None and self.step_cnt >= self.end_step
        return self.step_cnt >= (self.start_step or 0) and not has_ended

    def step(self) -> None:
        """Counts a step of training, for `start_step` and `end_step`."""
        if self.enabled:
            self.step_cnt += 1
        if self._is_on():
            self._say(f"{'-' * 25}  step = {self.step_cnt}  {'-' * 22}\n")

    def _dispatch(self, op: OpOverload, args: Any, kwargs: dict[str, Any]) -> Any:
        if not self._is_on():
            return op(*args, **kwargs)
        name, arguments = _operators.name_of(op), joined(args, kwargs)
        place = _modules.located(name)
        if self.target_list and name not in self.target_list:
            self._say(f"{place} is not in target_list, pass")
        elif name in self.white_list or not self._can_check(op, arguments):
            self._say(f"{place} is in white_list, pass")
        else:
            call = ObservedCall(op, arguments)
            if self._finds_fault(call, place) and self.dump_error_data:
                files = [self._path(f"{name}_{kind}", "pkl") for kind in ("inputs", "outputs")]
                _replay.dump(call, *files)
                self._say("Input data is saved to {},\noutput data is saved to {}".format(*files))
                raise RuntimeError(self._FAILURE)
            return call.result
        return op(*args, **kwargs)

    def _can_check(self, op: OpOverload, arguments: Arguments) -> bool:
        return _operators.computes(op)

    def _finds_fault(self, call: ObservedCall, name: str) -> bool:
        raise NotImplementedError

    def _is_on(self) -> bool:
        is_chosen = self.enable_ranks is None or self.global_rank in self.enable_ranks
        return self.enabled and self.is_active and is_chosen

    def _path(self, stem: str, extension: str) -> Path:
        Path(self.output_dir).mkdir(parents=True, exist_ok=True)
        rank = f"_rank{self.global_rank}" if self.global_rank >= 0 else ""
        return Path(self.output_dir, f"{stem}{rank}.{extension}")

    def _say(self, text: str) -> None:
        if not self.should_log_to_file:
            print(text)
            return
        _files.append_to_report(_started(self._path(self._LOG, "txt").absolute()), f"{text}\n")


class NanInfTracker(_Tool):
    """Prints each operator's inputs and outputs, with [WARNING] at a NaN or an infinity."""

    _LOG = "nan_inf_report"
    _FAILURE = "Nan or Inf Detected!"

    def _finds_fault(self, call: ObservedCall, name: str) -> bool:
        return track(call, name, self._say)


class CompareWithCPU(_Tool):
    """Repeats each operator on the CPU, and prints [ERROR] where the results differ."""

    _LOG = "compare_result"
    _FAILURE = "CompareWithCPU Failed!"
    _WHITE_LIST = (*_Tool._WHITE_LIST, "clone", "_to_copy", "copy_")

    def __init__(
        self,
        enabled: bool = True,
        atol: float = 0.001,
        rtol: float = 0.001,
        target_list: Names = None,
        white_list: Names = None,
        dump_error_data: bool = False,
        verbose: bool = True,
        enable_ranks: Sequence[int] | None = None,
        should_log_to_file: bool = False,
        output_dir: str | os.PathLike[str] = "",
        start_step: int | None = None,
        end_step: int | None = None,
    ) -> None:
        logging = should_log_to_file, output_dir, dump_error_data
        super().__init__(
            enabled, target_list, white_list, enable_ranks, *logging, start_step, end_step
        )
        Tolerance(atol, rtol)  # This raises for a negative tolerance.
        self.atol, self.rtol, self.verbose = atol, rtol, verbose

    def _can_check(self, op: OpOverload, arguments: Arguments) -> bool:
        return super()._can_check(op, arguments) and _operators.is_repeatable(op, arguments)

    def _finds_fault(self, call: ObservedCall, name: str) -> bool:
        tolerance = Tolerance(self.atol, self.rtol)
        return compare(call, name, tolerance, self.verbose, self._say) is False


@functools.cache
def _started(log: Path) -> Path:
    """Truncates a log and writes the time to it, once for each process."""
    _files.write_report(log, f"{datetime.datetime.now():%Y-%m-%d, %H:%M:%S}\n")
    return log


def _names(option: str, names: Names) -> list[str]:
    listed = list(names or ())
    if isinstance(names, str) or not all(isinstance(name, str) for name in listed):
        raise TypeError(f"{option} takes names, as in ['torch.ops.aten.addmm'], not {names!r}")
    return [name.removesuffix(".default") for name in listed]
