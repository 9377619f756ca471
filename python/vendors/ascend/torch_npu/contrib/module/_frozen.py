"""The parameters of quantised modules, which take no gradient."""

from typing import Any

import torch
from torch.nn import Parameter


def frozen(*shape: int, **options: Any) -> Parameter:
    """Returns an uninitialised parameter, as the vendor does. The user loads its values."""
    return Parameter(torch.empty(shape, **options), requires_grad=False)
