"""Parses the environment variables of the detectors."""

import dataclasses
import os
import warnings
from typing import Any


@dataclasses.dataclass(frozen=True)
class Config:
    """The settings of NPU_ASD_CONFIG. Times are in minutes."""

    enable: bool = False
    with_checksum: bool = False
    cooldown: int = 5
    strikes_num: int = 3
    strikes_window: int = 480
    checksum_cooldown: int = 180
    upper_thresh1: int = 1_000_000
    upper_thresh2: int = 100
    grad_sample_interval: int = 3


def parse(text: str) -> Config:
    defaults = dataclasses.asdict(Config())
    chosen: dict[str, Any] = {}
    for item in filter(str.strip, text.lower().split(",")):
        key, _, value = (part.strip() for part in item.partition(":"))
        least = 3 if key.startswith("upper_thresh") else 1
        if key not in defaults:
            warnings.warn(f"NPU_ASD_CONFIG has no key {key!r}, but {list(defaults)}.", stacklevel=1)
        elif isinstance(defaults[key], bool):
            if value not in ("true", "false"):
                raise ValueError(f"NPU_ASD_CONFIG-{key} should be true or false, not {value!r}.")
            chosen[key] = value == "true"
        elif value.isdecimal() and int(value) >= least:
            chosen[key] = int(value)
        else:
            warnings.warn(
                f"NPU_ASD_CONFIG-{key} is invalid: {value!r} is no whole number from {least}. "
                f"It stays {defaults[key]}.",
                stacklevel=1,
            )
    return Config(**chosen)


def older_level() -> int:
    level = os.environ.get("NPU_ASD_ENABLE", "").strip() or "0"
    if level not in ("0", "1", "2", "3"):
        raise ValueError(f"NPU_ASD_ENABLE should be 0, 1, 2 or 3, not {level!r}.")
    return int(level)


def older_limits() -> tuple[int, int]:
    """Returns the norm above which a gradient is an error, and that above which it is a warning."""
    text = os.environ.get("NPU_ASD_UPPER_THRESH", "").strip()
    numbers = [int(word) if word.strip().isdecimal() else 0 for word in text.split(",")]
    if len(numbers) == 2 and numbers[0] > numbers[1] >= 3:
        return numbers[0], numbers[1]
    if text:
        warnings.warn(
            f"NPU_ASD_UPPER_THRESH={text!r} is ignored: it takes two falling numbers from 3.",
            stacklevel=1,
        )
    return 1_000_000, 10_000
