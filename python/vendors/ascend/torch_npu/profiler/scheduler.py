"""Chooses which steps the profiler records."""

import warnings

from torch.profiler.profiler import ProfilerAction, schedule

from torch_npu.profiler._arguments import count

__all__ = ["ProfilerAction", "Schedule"]


class Schedule:
    """PyTorch's schedule, with the vendor's order of arguments."""

    def __init__(
        self,
        wait: int,
        active: int,
        warmup: int = 0,
        repeat: int = 0,
        skip_first: int = 0,
        skip_first_wait: int = 0,
    ) -> None:
        self.wait, self.active = count("wait", wait), count("active", active, least=1)
        self.warmup, self.repeat = count("warmup", warmup), count("repeat", repeat)
        self.skip_first = count("skip_first", skip_first)
        self.skip_first_wait = count("skip_first_wait", skip_first_wait)
        with warnings.catch_warnings():
            # The vendor prints this advice, and raises no warning.
            warnings.filterwarnings("ignore", ".*warmup")
            self._action = schedule(**vars(self))

    def __call__(self, step: int) -> ProfilerAction:
        if step < 0:
            raise ValueError(f"Invalid parameter step: {step} is negative.")
        action: ProfilerAction = self._action(step)
        return action
