"""The devices' Philox generators. No function here starts the device."""

from collections.abc import Iterable

import torch

from cardless import _C
from cardless._api.devices import DeviceLike, device_count, existing_index

__all__ = [
    "get_rng_state",
    "get_rng_state_all",
    "initial_seed",
    "manual_seed",
    "manual_seed_all",
    "seed",
    "seed_all",
    "set_rng_state",
    "set_rng_state_all",
]


def default_generators() -> tuple[torch.Generator, ...]:
    """Returns the default generator of each device."""
    return tuple(map(_C.default_generator, range(device_count())))


def _generator(device: DeviceLike = None) -> torch.Generator:
    return _C.default_generator(existing_index(device))


def manual_seed(seed: int) -> None:
    """Seeds the current device's generator, if there is a device."""
    _C.default_generator(_C.current_device()).manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    """Seeds every device's generator."""
    for generator in default_generators():
        generator.manual_seed(int(seed))


def seed() -> None:
    """Seeds the current device's generator at random."""
    _C.default_generator(_C.current_device()).seed()


def seed_all() -> None:
    """Seeds every device's generator with one random number."""
    manual_seed_all(torch.Generator().seed())


def initial_seed() -> int:
    """Returns the current device's seed."""
    return _generator().initial_seed()


def get_rng_state(device: DeviceLike = None) -> torch.Tensor:
    """Returns a generator's state as 16 bytes: the seed and the offset."""
    return _generator(device).get_state()


def set_rng_state(new_state: torch.Tensor, device: DeviceLike = None) -> None:
    """Restores a state that `get_rng_state` returned."""
    _generator(device).set_state(new_state)


def get_rng_state_all() -> list[torch.Tensor]:
    """Returns the state of each device."""
    return [generator.get_state() for generator in default_generators()]


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    """Restores the states that `get_rng_state_all` returned."""
    for index, state in enumerate(new_states):
        set_rng_state(state, index)
