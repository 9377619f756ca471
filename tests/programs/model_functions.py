"""The functions that a model's formulas call: the device's, and plain definitions for the CPU."""

import torch
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import torch_npu


def split(x, heads):
    return x.unflatten(2, (heads, -1)).transpose(1, 2)


def offsets(x):
    """For each query and each key, how far the key lies before the query."""
    positions = torch.arange(x.shape[-2], device=x.device)
    return positions[:, None] - positions


def band(x, width):
    return offsets(x).abs() < width


def distances(x):
    return offsets(x).abs() / x.shape[-2]


def left_padding(x):
    """A causal mask in which the first rows of all samples but one see no key at all."""
    padding = torch.arange(x.shape[0], device=x.device) * (x.shape[1] // 3)
    is_token = torch.arange(x.shape[1], device=x.device) >= padding[:, None, None, None]
    return is_token & (offsets(x) >= 0)


def attend(query, key, value, mask=None, fill=None, causal=False, p=0.0):
    if fill is not None:
        mask = torch.zeros_like(mask, dtype=query.dtype).masked_fill(~mask, fill)
    return functional.scaled_dot_product_attention(
        query, key, value, mask, p, is_causal=causal, enable_gqa=key.shape[1] != query.shape[1]
    )


SHARED = {"torch": torch, "F": functional, "checkpoint": checkpoint}
SHARED |= {each.__name__: each for each in (split, band, distances, left_padding)}
SHARED["vendor_dropout"] = lambda x, p: torch_npu._npu_dropout(x, p)[0]
ON_DEVICE = SHARED | {
    "attend": attend,
    "drop": lambda op, x, p: op(x, p),
    "rms_norm": lambda x, weight, eps: torch_npu.npu_rms_norm(x, weight, eps)[0],
    "swiglu": torch_npu.npu_swiglu,
}


def recording_masks(masks):
    """The device's functions, which also append `(kept, p)` to `masks` for each random draw."""

    def record(draw, p):
        with torch.random.fork_rng([torch.npu.current_device()], device_type="npu"):
            masks.append((draw().cpu() != 0, p))

    def drop(op, x, p):
        record(lambda: op(torch.ones_like(x), p), p)
        return op(x, p)

    def attend_and_record(query, key, value, p=0.0, **options):
        if p:  # With equal scores and the identity for values, the result is the mask itself.
            length = key.shape[2]
            blank = query.new_zeros(*query.shape[:3], length)
            identity = torch.eye(length).to(key).repeat(*key.shape[:2], 1, 1)
            record(lambda: attend(blank, identity, identity, p=p), p)
        return attend(query, key, value, p=p, **options)

    return ON_DEVICE | {"drop": drop, "attend": attend_and_record}


def on_cpu(masks):
    """The reference. It takes the mask of each random draw from the iterator `masks`."""

    def drop(op, x, p):
        return x * next(masks)[0] / (1 - p)

    def attend_plainly(query, key, value, mask=None, fill=None, causal=False, p=0.0):
        key, value = (t.repeat_interleave(query.shape[1] // t.shape[1], 1) for t in (key, value))
        scores = query @ key.mT / query.shape[-1] ** 0.5
        mask = offsets(query) >= 0 if causal else mask
        if fill is not None:
            # In float32, a large enough fill absorbs the scores, but passes on their gradient.
            filled = (scores.detach().float() + fill).double() + (scores - scores.detach())
            weights = scores.where(mask, filled).softmax(-1)
        elif mask is not None and mask.dtype == torch.bool:  # A row that sees no key gives zeros.
            weights = scores.masked_fill(~mask, -1e300).softmax(-1) * mask
        else:
            weights = (scores if mask is None else scores + mask).softmax(-1)
        return (drop(None, weights, p) if p else weights) @ value

    return SHARED | {
        "attend": attend_plainly,
        "drop": drop,
        "rms_norm": lambda x, w, eps: x * w * (x.square().mean(-1, True) + eps).rsqrt(),
        "swiglu": lambda x: functional.silu(x.chunk(2, -1)[0]) * x.chunk(2, -1)[1],
    }
