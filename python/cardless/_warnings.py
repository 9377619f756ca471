"""Keeps `-W error` from turning a warning of cardless into a failure of `import torch`."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def never_raising() -> Iterator[None]:
    """Inside this context, a warning that a filter would raise is shown instead.

    Unlike `warnings.catch_warnings`, this keeps the filters that imported modules add.
    """
    filters: Any = warnings.filters
    originals = {}
    for index, original in enumerate(filters):
        if original[0] == "error":
            filters[index] = milder = ("always", *original[1:])
            originals[id(milder)] = milder, original
    try:
        yield
    finally:
        filters[:] = [originals[id(each)][1] if id(each) in originals else each for each in filters]
