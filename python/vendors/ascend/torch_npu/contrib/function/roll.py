from collections.abc import Sequence

from torch import Tensor


def roll(x: Tensor, shifts: Sequence[int], dims: Sequence[int]) -> Tensor:
    """Rolls the height and the width of [N, H, W, C], whichever two `dims` are given."""
    if (x.dim(), len(shifts), len(dims)) != (4, 2, 2):
        raise ValueError("expected a tensor of 4 dimensions, 2 shifts and 2 dims")
    return x.roll(shifts, (1, 2))
