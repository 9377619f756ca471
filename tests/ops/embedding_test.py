import math

import pytest
import torch
import torch.nn.functional as F
from support import FLOATS, check, loose, sample, with_gradients

aten = torch.ops.aten


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("options", [{}, {"padding_idx": 3}, {"scale_grad_by_freq": True}])
def test_embedding(options, dtype, mode):
    layer = with_gradients(lambda weight, ids: F.embedding(ids, weight, **options))
    how = {"path": "precompiled", "exact": dtype, **loose(dtype)}
    ids = torch.randint(9, (20, 30))
    check(layer, sample(500, 130, dtype=dtype), ids, op="aten::embedding", **how)
    for few in (ids.int()[::3, :2], ids[0, 0], ids[:0]):
        check(layer, sample(5, 9, dtype=dtype).t(), few, op="aten::embedding_dense_backward", **how)


def test_the_gradient_of_halves_is_summed_in_float():
    grad, ids = torch.ones(1024, 1).bfloat16().npu(), torch.zeros(1024).long().npu()
    assert aten.embedding_dense_backward(grad, ids, 1, -1, False).item() == 1024


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("order", [0, 1, 2, 2.5, math.inf, -math.inf])
def test_renorm(order, dtype, mode):
    weight, ids = sample(7, 9, dtype=dtype).t(), torch.tensor([[1, 5], [1, -1]])
    how = {"op": "aten::embedding_renorm_", "path": "precompiled"}
    check(torch.embedding_renorm_, weight, ids, 0.1, order, **how)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("reduction", ["sum", "mean", "max"])
@pytest.mark.parametrize("options", [{}, {"padding_idx": 2, "include_last_offset": True}])
def test_bags(options, reduction, dtype, mode):
    def bag(weight, ids, offsets, scales=None):
        return F.embedding_bag(
            ids, weight, offsets, mode=reduction, per_sample_weights=scales, **options
        )

    weight, ids = sample(37, 9, dtype=dtype).t(), torch.randint(9, (20,))
    offsets = torch.tensor([0, 3, 3, 4, 12, 20])
    how = {"path": "precompiled", "exact": dtype, **loose(dtype)}
    check(bag, weight, ids.int(), offsets.int(), op="aten::_embedding_bag_forward_only", **how)
    scales = [sample(40, dtype=dtype)[::2]] if reduction == "sum" else []
    check(with_gradients(bag), weight, ids, offsets, *scales, op="aten::_embedding_bag", **how)


def test_bags_on_threads():
    bag = with_gradients(lambda weight, ids: F.embedding_bag(ids, weight))
    how = {"op": "aten::_embedding_bag", "path": "precompiled", **loose(torch.float32)}
    check(bag, sample(400, 100), torch.randint(400, (200, 9)), **how)


@pytest.mark.parametrize("bad", [4, -9, 2**40])
@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda w, ids: F.embedding(ids, w), IndexError),
        (lambda w, ids: aten.embedding_dense_backward(w[:2], ids, 4, -1, False), IndexError),
        (lambda w, ids: torch.embedding_renorm_(w, ids, 1, 2), IndexError),
        (lambda w, ids: F.embedding_bag(ids[None], w), RuntimeError),
        (lambda w, ids: torch.embedding_bag(w, ids[:1], ids)[0], RuntimeError),
    ],
)
def test_a_bad_id_or_offset_is_named(function, error, bad):
    with pytest.raises(error, match=f"(index|from|to) {bad}"):
        function(sample(4, 3).npu(), torch.tensor([0, bad]).npu()).cpu()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("mode_name", ["sum", "mean"])
def test_bags_of_every_length(mode_name, dtype):
    offsets = torch.arange(20).cumsum(0) - torch.arange(20)
    ids, table = torch.randint(50, (190,)), sample(50, 37, dtype=dtype)
    table[ids[100], 36] = math.nan

    def look_up(table, ids, offsets):
        return F.embedding_bag(ids, table, offsets, mode=mode_name)

    how = {"path": "precompiled", "exact": dtype, **loose(dtype)}
    check(with_gradients(look_up), table, ids, offsets, op="aten::_embedding_bag", **how)
