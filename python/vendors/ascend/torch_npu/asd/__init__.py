"""`torch_npu.asd` detects silent data corruption. Environment variables switch it on."""

import logging
import os

from torch_npu.asd import _config, _gradients, checksum
from torch_npu.asd._norms import NormDetector
from torch_npu.asd._spikes import SpikeDetector

__all__ = ["checksum"]


def _start_if_asked() -> None:
    if "NPU_ASD_CONFIG" in os.environ:
        config = _config.parse(os.environ["NPU_ASD_CONFIG"])
        if not config.enable:
            return
        _gradients.watch(SpikeDetector(config))
    elif level := _config.older_level():
        _gradients.watch(NormDetector(level))
    else:
        return
    logs = [word.strip() for word in os.environ.get("TORCH_NPU_LOGS", "").split(",")]
    if "silent" in logs or "+silent" in logs:
        _gradients.LOGGER.setLevel(logging.DEBUG if "+silent" in logs else logging.INFO)
        _gradients.LOGGER.addHandler(logging.StreamHandler())
