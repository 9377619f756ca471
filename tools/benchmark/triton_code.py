"""Common kernels in Triton. Their blocks are small enough for the vendor's compiler.

The bounds of loops are constants, because the interpreter fails on others under NumPy 2.5.
"""

# mypy: allow-untyped-decorators
# ruff: noqa: N803

import triton
import triton.language as tl


@triton.jit
def add(x: tl.tensor, y: tl.tensor, out: tl.tensor, size: int, BLOCK: tl.constexpr) -> None:
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < size
    total = tl.load(x + offsets, mask=mask) + tl.load(y + offsets, mask=mask)
    tl.store(out + offsets, total, mask=mask)


@triton.jit
def softmax(x: tl.tensor, out: tl.tensor, width: int, BLOCK: tl.constexpr) -> None:
    start = tl.program_id(0) * width
    columns = tl.arange(0, BLOCK)
    row = tl.load(x + start + columns, mask=columns < width, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(out + start + columns, powers / tl.sum(powers, axis=0), mask=columns < width)


@triton.jit
def layer_norm(
    x: tl.tensor, gain: tl.tensor, bias: tl.tensor, out: tl.tensor, width: int, BLOCK: tl.constexpr
) -> None:
    start = tl.program_id(0) * width
    columns = tl.arange(0, BLOCK)
    mask = columns < width
    row = tl.load(x + start + columns, mask=mask, other=0.0)
    centred = tl.where(mask, row - tl.sum(row, axis=0) / width, 0.0)
    scale = 1 / tl.sqrt(tl.sum(centred * centred, axis=0) / width + 1e-5)
    scaled = centred * scale * tl.load(gain + columns, mask=mask)
    tl.store(out + start + columns, scaled + tl.load(bias + columns, mask=mask), mask=mask)


@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    out: tl.tensor,
    m: int,
    n: int,
    k: tl.constexpr,
    BLOCK: tl.constexpr,
    BLOCK_K: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    steps = tl.arange(0, BLOCK_K)
    a_pointers = a + rows * k + steps[None, :]
    b_pointers = b + steps[:, None] * n + columns
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for done in range(0, k, BLOCK_K):
        left = tl.load(a_pointers, mask=(rows < m) & (steps[None, :] < k - done), other=0.0)
        right = tl.load(b_pointers, mask=(steps[:, None] < k - done) & (columns < n), other=0.0)
        total = tl.dot(left, right, total)
        a_pointers += BLOCK_K
        b_pointers += BLOCK_K * n
    tl.store(out + rows * n + columns, total, mask=(rows < m) & (columns < n))


@triton.jit
def attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    length: tl.constexpr,
    scale: float,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Flash attention, with one program for each block of queries of each head."""
    head = tl.program_id(1) * length * WIDTH
    features = tl.arange(0, WIDTH)[None, :]
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    queries = tl.load(q + head + rows * WIDTH + features, mask=rows < length, other=0.0)
    greatest = tl.full((BLOCK,), -float("inf"), tl.float32)
    total = tl.zeros((BLOCK,), tl.float32)
    result = tl.zeros((BLOCK, WIDTH), tl.float32)
    for start in range(0, length, BLOCK):
        places = start + tl.arange(0, BLOCK)
        mask = places[:, None] < length
        keys = tl.load(k + head + places[:, None] * WIDTH + features, mask=mask, other=0.0)
        scores = tl.dot(queries, tl.trans(keys)) * scale
        scores = tl.where(places[None, :] < length, scores, -float("inf"))
        new_greatest = tl.maximum(greatest, tl.max(scores, axis=1))
        weights = tl.exp(scores - new_greatest[:, None])
        decay = tl.exp(greatest - new_greatest)
        total = total * decay + tl.sum(weights, axis=1)
        values = tl.load(v + head + places[:, None] * WIDTH + features, mask=mask, other=0.0)
        result = tl.dot(weights.to(values.dtype), values, result * decay[:, None])
        greatest = new_greatest
    tl.store(out + head + rows * WIDTH + features, result / total[:, None], mask=rows < length)
