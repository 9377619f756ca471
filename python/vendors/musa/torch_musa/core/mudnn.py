"""`torch.backends.mudnn`."""

import contextlib
from collections.abc import Iterator

allow_tf32 = True  # It is only kept: cardless computes in float32 in any case.


def version() -> int:
    """The release of muDNN whose behaviour is simulated."""
    return 3100


def set_flags(_allow_tf32: bool) -> tuple[bool]:
    """Gives the flags as they were."""
    global allow_tf32
    before, allow_tf32 = allow_tf32, _allow_tf32
    return (before,)


@contextlib.contextmanager
def flags(allow_tf32: bool = True) -> Iterator[None]:
    """A context with these flags."""
    before = set_flags(allow_tf32)
    try:
        yield
    finally:
        set_flags(*before)
