"""`torch.npu.random`."""

import torch

from cardless._api import random
from cardless._api.devices import DeviceLike
from cardless._api.random import *  # noqa: F403

__all__ = random.__all__


def _index(device: DeviceLike) -> DeviceLike:
    """The vendor reads only the index, which Megatron relies on when it names "cuda"."""
    return torch.device(device).index if isinstance(device, str | torch.device) else device


def get_rng_state(device: DeviceLike = None) -> torch.Tensor:  # type: ignore[no-redef]
    """Returns a generator's state as 16 bytes: the seed and the offset."""
    return random.get_rng_state(_index(device))


def set_rng_state(new_state: torch.Tensor, device: DeviceLike = None) -> None:  # type: ignore[no-redef]
    """Restores a state that `get_rng_state` returned."""
    random.set_rng_state(new_state, _index(device))
