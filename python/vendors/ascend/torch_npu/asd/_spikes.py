"""The detector of NPU_ASD_CONFIG, which looks for spikes in gradients.

A spike counts as a strike unless it is within the cooldown after the last one. Enough strikes
within a window raise the alarm.
"""

import dataclasses
import functools
import itertools
import math
import time
from collections import defaultdict
from typing import Any

import torch

from cardless._torch import patches
from torch_npu.asd._config import Config
from torch_npu.asd._gradients import LOGGER, Weights
from torch_npu.asd.checksum import matmul_checksum

_DECAY = 0.99
_WARM_UP = 10


def _minutes() -> float:
    return time.time() / 60


@dataclasses.dataclass
class _History:
    previous: float = 0
    average: float = 0
    normal_count: int = 0

    def is_spike(self, value: float, config: Config) -> bool:
        """Returns whether `value` is a spike, and adds it to the running mean if it is normal."""
        previous, self.previous = self.previous, value
        if value == 0 or not math.isfinite(value):
            return value != 0
        if self.normal_count >= _WARM_UP:
            mean = self.average / (1 - _DECAY**self.normal_count)
            if min(value, abs(value - previous)) > config.upper_thresh1 * mean:
                return True
            if value > config.upper_thresh2 * mean:
                return False
        self.normal_count += 1
        self.average = _DECAY * self.average + (1 - _DECAY) * value
        return False


class SpikeDetector:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._turns = itertools.cycle(range(config.grad_sample_interval))
        self._models = itertools.count()
        self._histories: defaultdict[str, _History] = defaultdict(_History)
        self._strikes: list[float] = []
        self._last_strike = self._last_checksum = -math.inf

    def choose(self, weights: Weights) -> Weights:
        # Two models may name their weights alike.
        suffix = f" of model {model}" if (model := next(self._models)) else ""
        return [(name + suffix, x) for name, x in weights if x.dim() >= 2 and not next(self._turns)]

    def check(self, name: str, gradient: torch.Tensor) -> None:
        if not torch.distributed.is_initialized():
            return
        config, history, now = self._config, self._histories[name], _minutes()
        value, previous = gradient.abs().max().float().square().item(), history.previous
        if not history.is_spike(value, config) or now - self._last_strike < config.cooldown:
            return
        rank = f"[Rank {torch.distributed.get_rank()}]"
        LOGGER.info(
            f"[Event] {rank}: A grad-norm spike may happen, param name {name}, abnormal value "
            f"{value}, previous value {previous}, history avg {history.average}, "
            f"normal count {history.normal_count}."
        )
        self._last_strike = now
        self._strikes = [*(t for t in self._strikes if now - t <= config.strikes_window), now]
        if len(self._strikes) == config.strikes_num:
            self._strikes.clear()
            LOGGER.warning(f"[Warning] {rank}: feature detection detects abnormal results!")
            if config.with_checksum and now - self._last_checksum > config.checksum_cooldown:
                self._start_checksum(now, rank)

    def _start_checksum(self, now: float, rank: str) -> None:
        if self._last_checksum == -math.inf:
            why = "NPU_ASD_CONFIG verifies matmul results by checksum after repeated spikes."
            checked = functools.partial(self._checked, rank=rank)
            patches.wrap(torch, "matmul", checked, why)
            patches.wrap(torch.Tensor, "matmul", checked, why)
        self._last_checksum = now
        LOGGER.info(f"[Info] {rank}: checksum is on.")

    def _checked(self, original: Any, rank: str) -> Any:
        def matmul(input: torch.Tensor, other: torch.Tensor, **options: Any) -> Any:
            result = original(input, other, **options)
            if (
                not torch.compiler.is_compiling()
                and _minutes() - self._last_checksum < self._config.cooldown
                and result.device.type == "npu"
                and input.dtype == other.dtype == torch.bfloat16
                and other.dim() > 1
                and matmul_checksum(input, other, result)
            ):
                LOGGER.warning(f"[Warning] {rank}: The result of Matmul checksum is abnormal!")
            return result

        return matmul
