"""The older detector, of NPU_ASD_ENABLE, which limits the norm of the first weight's gradient."""

import torch

from torch_npu.asd import _config
from torch_npu.asd._gradients import LOGGER, Weights


class NormDetector:
    def __init__(self, level: int) -> None:
        self._level = level
        self._error_limit, self._warning_limit = _config.older_limits()

    def choose(self, weights: Weights) -> Weights:
        return weights[:1]

    def check(self, name: str, gradient: torch.Tensor) -> None:
        norm = torch.linalg.vector_norm(gradient.float()).item()
        words = f"The silent check found a norm of {norm} in the gradient of {name}"
        if not norm <= self._error_limit:
            LOGGER.error("%s.", words)
            if self._level > 1:
                raise RuntimeError(f"{words}, and NPU_ASD_ENABLE is {self._level}.")
        elif norm > self._warning_limit:
            LOGGER.warning("%s.", words)
        elif self._level == 3:
            LOGGER.info("%s.", words)
