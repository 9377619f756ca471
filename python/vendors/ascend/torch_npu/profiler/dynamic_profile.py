"""Profiles a running program when its `profiler_config.json` is edited."""

import atexit
import json
import os
import warnings
from pathlib import Path
from typing import Any

from torch.profiler import ProfilerActivity

from cardless import _files
from torch_npu.profiler import _arguments
from torch_npu.profiler.experimental_config import AiCMetrics, _ExperimentalConfig
from torch_npu.profiler.profiler import profile, tensorboard_trace_handler
from torch_npu.profiler.scheduler import Schedule

__all__ = ["init", "set_state", "start", "step"]

_AT_ONCE = -1
_SWITCHES = ("record_shapes", "profile_memory", "with_stack", "with_flops", "with_modules")
_DEFAULTS: dict[str, Any] = {
    "start_step": 0,
    "warmup": 0,
    "active": 1,
    "activities": ["CPU", "NPU"],
    "prof_dir": "./",
    "analyse": False,
    "async_mode": False,
    "is_rank": False,
    "rank_list": [],
    "metadata": {},
    "experimental_config": {},
    **dict.fromkeys(_SWITCHES, False),
}


class _Request:
    """The profiling run that one version of the configuration file asks for."""

    def __init__(self, text: bytes) -> None:
        asked = _DEFAULTS | json.loads(text)
        if unknown := asked.keys() - _DEFAULTS.keys():
            warnings.warn(f"The profiler has no settings {sorted(unknown)}.", stacklevel=1)
        self.start_step = int(asked["start_step"])
        rank = int(os.environ.get("RANK", "0"))
        self.is_for_this_rank = not asked["is_rank"] or rank in asked["rank_list"]
        self._schedule = Schedule(0, asked["active"], asked["warmup"])
        self._first_step = 0
        self.steps_left = self._schedule.warmup + self._schedule.active
        config = dict(asked["experimental_config"])
        if (metrics := config.get("aic_metrics", "")) in vars(AiCMetrics):
            config["aic_metrics"] = vars(AiCMetrics)[metrics]
        activities = _arguments.names("activities", asked["activities"], ["CPU", "NPU"])
        self.profiler = profile(
            activities=[getattr(ProfilerActivity, name) for name in activities],
            schedule=lambda step: self._schedule(step - self._first_step),
            on_trace_ready=tensorboard_trace_handler(
                asked["prof_dir"], analyse_flag=asked["analyse"], async_mode=asked["async_mode"]
            ),
            experimental_config=_ExperimentalConfig(**config),
            **{name: asked[name] for name in _SWITCHES},
        )
        self.profiler.metadata |= asked["metadata"]

    def begin(self, step: int) -> None:
        self.profiler.step_num = self._first_step = step
        self.profiler.start()


_file: Path | None = None
_version: int | None = None
_step = 0
_waiting: _Request | None = None
_running: _Request | None = None


def _load(path: Path) -> _Request | None:
    try:
        request = _Request(path.read_bytes())
    except (OSError, TypeError, ValueError) as error:  # A typo in the file must not end a long run.
        warnings.warn(f"The profiler cannot use {path}: {error}", stacklevel=3)
        return None
    return request if request.is_for_this_rank else None


def _version_of(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return None


@atexit.register
def _finish() -> None:
    global _running
    if _running:
        _running.profiler.stop()
    _running = None


def init(path: str) -> None:
    """Watches the configuration file in the folder `path`, and creates it if it is absent."""
    global _file, _version
    if _file:
        warnings.warn(f"The profiler watches {_file} already.", stacklevel=2)
        return
    _file = Path(path, "profiler_config.json").absolute()
    if not _file.exists():
        _file.parent.mkdir(parents=True, exist_ok=True)
        _files.write_report(_file, json.dumps(_DEFAULTS, indent=4) + "\n")
        _version = _version_of(_file)


def step() -> None:
    global _step, _version, _waiting, _running
    _step += 1
    if _file and (version := _version_of(_file)) not in (_version, None):
        _version, _waiting = version, _load(_file)
    if _running:
        _running.steps_left -= 1
        if _running.steps_left:
            _running.profiler.step()
        else:
            _finish()
    if _waiting and not _running and _waiting.start_step <= _step:
        if _waiting.start_step in (_step, _AT_ONCE):
            _running = _waiting
            _running.begin(_step)
        elif _waiting.start_step != _DEFAULTS["start_step"]:
            warnings.warn(
                f"start_step {_waiting.start_step} is past: this is {_step}.", stacklevel=2
            )
        _waiting = None


def start(config_path: str | None = None) -> None:
    """Starts profiling at once, whatever the file's `start_step` is."""
    global _running
    if _running:
        warnings.warn("The profiler has started already.", stacklevel=2)
    elif not (path := config_path or _file):
        warnings.warn("The profiler has no settings: call init, or give a file.", stacklevel=2)
    elif _running := _load(Path(path)):
        _running.begin(_step)


def set_state(state_step: dict[str, int]) -> None:
    """Sets the step counter, for a run that resumes at `state_step["cur_step"]`."""
    global _step
    state = _arguments.checked("state_step", state_step, isinstance(state_step, dict), "a dict", {})
    _step = _arguments.count("cur_step", state.get("cur_step", 0))
