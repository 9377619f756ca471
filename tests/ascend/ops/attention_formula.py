"""Attention in plain PyTorch, on [batch, heads, sequence, features]."""

import math

import torch

TRIANGLE = torch.ones(2048, 2048, dtype=torch.bool).triu(1)


def distances(queries, keys, from_end=False):
    """How far each key is after each query."""
    return torch.arange(keys) - torch.arange(queries)[:, None] - from_end * (keys - queries)


def attention(query, key, value, scale=1.0, kept=None, bias=0, sink=None, gain=1):
    """Gives the output, and each query's greatest score and sum of exponentials."""
    key, value = (x.repeat_interleave(query.size(1) // x.size(1), 1) for x in (key, value))
    scores = query @ key.mT * scale + bias
    if kept is not None:
        scores = scores.masked_fill(~kept, -math.inf)
    extra = torch.tensor(-math.inf) if sink is None else sink[:, None, None]
    scores = torch.cat([scores, extra.to(scores).expand(*scores.shape[:3], 1)], -1)
    greatest = scores.detach().amax(-1, keepdim=True).nan_to_num(neginf=0)
    weights = (scores - greatest).exp()
    total = weights.sum(-1, keepdim=True)
    return (weights[..., :-1] * gain / total.where(total > 0, 1)) @ value, greatest, total


def arrange(x, layout):
    """As the vendor spells it, such as "SBH". A packed layout takes a batch of one."""
    letters = layout.upper().replace("H", "ND").replace("T", "S")
    x = torch.einsum(f"BNSD->{letters}", x)
    return x.flatten(-2) if "H" in layout.upper() else x


def from_pages(cache, table):
    """From [blocks, heads, block size, features] to each sample's keys."""
    return cache[table.long()].transpose(1, 2).flatten(2, 3)


def strips(cache):
    """The card's NZ form of a cache as above: [blocks, heads, strips, block size, 32 bytes]."""
    return cache.unflatten(3, (-1, 32 // cache.element_size())).transpose(2, 3).contiguous()


def packed(query, key, value, query_lengths, key_lengths, rule=lambda *_: {}, **options):
    """Of queries that are [tokens, heads, features], and padded keys: the output and logsumexp.

    `rule(sample, queries, keys)` gives a sample's own options.
    """
    results = []
    for i, (rows, count) in enumerate(zip(query.split(query_lengths), key_lengths, strict=True)):
        tensors = (x[None] for x in (rows.transpose(0, 1), key[i, :, :count], value[i, :, :count]))
        output, greatest, total = attention(*tensors, **options, **rule(i, len(rows), count))
        results.append([arrange(x, "TND") for x in (output, greatest + total.log())])
    return [torch.cat(parts) for parts in zip(*results, strict=True)]


def causal(_, queries, keys):
    return {"kept": distances(queries, keys, from_end=True) <= 0}


def bound(function, **options):
    """With these keywords, whose tensors go to the device of the first argument."""

    def call(*arguments, **more):
        device = arguments[0].device
        moved = {name: x.to(device) if torch.is_tensor(x) else x for name, x in options.items()}
        return function(*arguments, **moved, **more)

    return call
