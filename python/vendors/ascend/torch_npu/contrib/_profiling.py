"""Replaces `torch.profiler` with the vendor's profiler, in which CUDA means the NPU."""

import functools
from typing import Any

import torch

from cardless._torch import patches
from torch_npu import profiler
from torch_npu.contrib._rewriting import REASON

_CUDA, _NPU = profiler.ProfilerActivity.CUDA, profiler.ProfilerActivity.PrivateUse1


class _Profile(profiler.profile):
    def __init__(self, **options: Any) -> None:
        # The vendor makes the two activities equal. Here PyTorch's profiler would then look for
        # CUDA, so one is translated into the other.
        asked = options.get("activities") or ()
        options["activities"] = [_NPU if activity == _CUDA else activity for activity in asked]
        super().__init__(**options)


def redirect_profiler() -> None:
    # Libraries read the signature to choose what they pass.
    functools.update_wrapper(_Profile.__init__, profiler.profile.__init__)
    patches.patch(torch.profiler, "profile", _Profile, REASON)
    patches.patch(torch.profiler, "schedule", profiler.schedule, REASON)
    handler = profiler.tensorboard_trace_handler
    patches.patch(torch.profiler, "tensorboard_trace_handler", handler, REASON)
