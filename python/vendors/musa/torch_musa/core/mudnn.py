"""`torch.backends.mudnn`."""

import contextlib
from collections.abc import Iterator

allow_tf32 = True  # This flag has no effect, since cardless always computes in float32.


def version() -> int:
    """Returns the release of muDNN whose behaviour is simulated."""
    return 3100


def set_flags(_allow_tf32: bool) -> tuple[bool]:
    """Sets the flags, and returns their previous values."""
    global allow_tf32
    before, allow_tf32 = allow_tf32, _allow_tf32
    return (before,)


@contextlib.contextmanager
def flags(allow_tf32: bool = True) -> Iterator[None]:
    """Sets the flags until the block ends."""
    before = set_flags(allow_tf32)
    try:
        yield
    finally:
        set_flags(*before)
