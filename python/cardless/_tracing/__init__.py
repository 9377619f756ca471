"""Tells PyTorch's tracers what plugins declare, for `torch.compile` and `torch.export` alike."""

from cardless._torch.internals import FakeTensorMode
from cardless._tracing import fake, writes


def install() -> None:
    fake.install()
    writes.install()


def refresh() -> None:
    """Takes account of the plugins that were loaded since the last call."""
    writes.note_new_plugins()
    # A plugin that replaces another may give its results other strides.
    FakeTensorMode.cache_clear()
