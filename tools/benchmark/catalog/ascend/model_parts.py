"""Hyper-connections, recurrent layers, sampling, rotated boxes, and copies of whole tensors."""

from typing import Any

import torch
from torch import Tensor

from catalog.ascend.entry import floats, forward_only, npu, one, with_options
from catalog.entry import Draw

STREAMS = 4
ITERATIONS, EPSILON = 20, 1e-6
TOP_K = 8


def streams(d: Draw) -> list[Tensor]:
    tokens, width = d.size(4, 300), d.size(16, 1000, multiple=16)
    mixing, writes = floats(d, 0, 1, tokens, STREAMS, STREAMS), floats(d, 0, 2, tokens, STREAMS)
    return [d.normal(tokens, STREAMS, width), mixing, d.normal(tokens, width), writes]


def mix_streams(x: Tensor, mixing: Tensor, output: Tensor, writes: Tensor) -> Tensor:
    return (mixing.mT @ x.float() + writes[..., None] * output[:, None]).to(x.dtype)


def sinkhorn(x: Tensor) -> Tensor:
    x = x.softmax(-1) + EPSILON
    for dim in [-2] + [-1, -2] * (ITERATIONS - 1):
        x = x / (x.sum(dim, keepdim=True) + EPSILON)
    return x


def sequence(d: Draw) -> list[Tensor]:
    steps, batch, width = d.size(4, 32), d.size(3, 32), d.size(16, 256, multiple=16)
    weight = d.normal(2 * width, 4 * width, scale=(2 * width) ** -0.5)
    states = (d.normal(1, batch, width) for _ in range(2))
    return [d.normal(steps, batch, width), weight, d.normal(4 * width), *states]


def lstm(x: Tensor, weight: Tensor, bias: Tensor, h: Tensor, c: Tensor) -> Tensor:
    h, c, outputs = h[0], c[0], []
    for row in x:
        write, forget, new, read = torch.addmm(bias, torch.cat([row, h], 1), weight).chunk(4, 1)
        c = forget.sigmoid() * c + write.sigmoid() * new.tanh()
        h = read.sigmoid() * c.tanh()
        outputs.append(h)
    return torch.stack(outputs)


def vendor_lstm(x: Tensor, weight: Tensor, bias: Tensor, h: Tensor, c: Tensor) -> Any:
    """One layer with biases, which runs forwards over sequences of one length."""
    return npu.npu_lstm(x, weight, bias, x.new_empty(0), h, c, True, 1, 0.0, *[False] * 5)


def candidates(d: Draw) -> list[Tensor]:
    """Each row has one best token, so that no tie decides the choice."""
    batch, vocabulary = d.size(4, 32), d.size(64, 32000)
    logits = d.normal(batch, vocabulary).scatter(1, d.integers(vocabulary, batch, 1), 8.0)
    top_k = torch.full([batch], TOP_K, dtype=torch.int32)
    return [logits, top_k, torch.ones(batch, dtype=d.dtype), floats(d, 0.9, 1.1, batch, vocabulary)]


def choose(logits: Tensor, _top_k: Tensor, _top_p: Tensor, noise: Tensor) -> Tensor:
    best, tokens = logits.topk(TOP_K)
    ranks = (best.float().softmax(1) / noise[:, :TOP_K]).argmax(1, keepdim=True)
    return tokens.gather(1, ranks)[:, 0]


def rotated_pairs(d: Draw) -> list[Tensor]:
    """A box is a column of two corners and an angle in degrees."""
    count, ranges = d.size(8, 30000), [(0, 10), (0, 10), (20, 40), (20, 40), (-45, 45)]
    pair = (torch.stack([floats(d, *each, 2, count) for each in ranges], 1) for _ in range(2))
    return [*pair, floats(d, 1, 2, 5)]


def encode_rotated(anchors: Tensor, truths: Tensor, weight: Tensor) -> Tensor:
    (low, high, angle), (true_low, true_high, true_angle) = anchors.split(2, 1), truths.split(2, 1)
    shift = (true_low + true_high - low - high) / 2 / (high - low)
    growth = ((true_high - true_low) / (high - low)).log()
    turn = true_angle.deg2rad().tan() - angle.deg2rad().tan()
    return torch.cat([shift, growth, turn], 1) * weight[:, None]


def unpacked(d: Draw) -> list[Tensor]:
    """The card packs no fewer than 32768 values. The other tensors take the packed bytes."""
    count = d.size(48_000, 1_200_000, multiple=64)
    sizes = count - count // d.dtype.itemsize, 1024, count
    buffers = (torch.zeros(size, dtype=d.dtype) for size in sizes)
    return [d.normal(count), torch.zeros(256, dtype=torch.int32), *buffers]


def pack(x: Tensor, _pdf: Tensor, mantissa: Tensor, _fixed: Tensor, var: Tensor) -> Tensor:
    """Splits off each value's top byte, and gives how often each such byte occurs."""
    parts = x.view(torch.uint8).view(len(x), -1)
    mantissa.view(torch.uint8).view(len(x), -1).copy_(parts[:, :-1])
    return var.view(torch.uint8)[: len(x)].copy_(parts[:, -1]).bincount(minlength=256).int()


def hans_encode(x: Tensor, pdf: Tensor, mantissa: Tensor, fixed: Tensor, var: Tensor) -> Tensor:
    npu.npu_hans_encode(x, True, pdf=pdf, mantissa=mantissa, fixed=fixed, var=var)
    return pdf


OPERATORS = [
    forward_only("npu_mhc_post", streams, mix_streams, takes_fp32=False),
    forward_only(
        "npu_mhc_sinkhorn",
        lambda d: [floats(d, -2, 2, d.size(4, 4000), STREAMS, STREAMS)],
        sinkhorn,
        with_options("npu_mhc_sinkhorn", eps=EPSILON, num_iters=ITERATIONS),
    ),
    forward_only("npu_lstm", sequence, lstm, vendor_lstm),
    forward_only("npu_top_k_top_p_sample", candidates, choose),
    forward_only(
        "npu_sim_exponential_",
        lambda d: [d.normal(), 4.0],
        Tensor.exponential_,
        is_comparable=False,
    ),
    forward_only("npu_rotated_box_encode", rotated_pairs, encode_rotated),
    forward_only("npu_hans_encode", unpacked, pack, hans_encode),
    forward_only("one_", one, lambda x: x.fill_(1)),
]
