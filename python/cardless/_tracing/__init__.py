"""Tells PyTorch's tracers what plugins declare, for `torch.compile` and `torch.export` alike."""

from cardless._torch.internals import FakeTensorMode
from cardless._tracing import fake, writes


def install() -> None:
    fake.install()
    writes.install()
    refresh()


def refresh() -> None:
    """Takes note of the plugins that were loaded since the last call."""
    writes.define_twins()
    FakeTensorMode.cache_clear()  # A replacement may lay out its results differently.
