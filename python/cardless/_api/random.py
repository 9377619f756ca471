"""Seeding the devices' generators. None of this starts the device."""

from cardless import _C
from cardless._api.devices import device_count


def manual_seed(seed: int) -> None:
    """Seeds the current device's generator."""
    _C.default_generator(_C.current_device()).manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    """Seeds every device's generator."""
    for index in range(device_count()):
        _C.default_generator(index).manual_seed(int(seed))
