"""The vendor's scatters and gathers of whole slices."""

import pytest
import torch
from support import sample, to_npu, with_gradients
from vendor_support import assert_refused, check_formula

import torch_npu


def check_copying_and_in_place(name, formula, table, *rest):
    def function(table, *rest):
        copy = getattr(torch_npu, name)(table, *rest)
        before = table.clone()
        assert getattr(torch_npu, f"{name}_")(table, *rest) is table
        return before, copy, table

    def both(table, *rest):
        return table.clone(), *[formula(table, *rest)] * 2

    check_formula(function, both, table, *rest, op=f"npu::{name}_", path="precompiled", error=0)


@pytest.mark.parametrize(
    ("dtype", "indices"),
    [
        (torch.half, [[3], [0]]),
        (torch.int8, [[[3, 1], [0, 4]], [[2, 2], [3, 0]]]),
        (torch.bool, [[3, 1, 5]]),
    ],
)
def test_scatter_nd_update(dtype, indices):
    def formula(table, indices, updates):
        return table.index_put(indices.unbind(-1), updates)

    table, indices = sample(4, 6, 5, dtype=dtype).mT, torch.tensor(indices).int()
    updates = sample(*indices.shape[:-1], *table.shape[indices.size(-1) :], dtype=dtype)
    check_copying_and_in_place("npu_scatter_nd_update", formula, table, indices, updates)


@pytest.mark.parametrize(("axis", "indices"), [(-2, [4, 0, 2]), (1, [[2, 3], [0, 0]])])
def test_scatter_update(axis, indices):
    def formula(table, indices, updates, axis):
        for i, index in enumerate(indices.tolist()):
            batch, start = index if indices.dim() == 2 else (i, index)
            table[batch : batch + 1].narrow(axis, start, 2).copy_(updates[i : i + 1])
        return table

    table = sample(3, 5, 6, 7)
    updates = torch.randn_like(table[: len(indices)].narrow(axis, 0, 2))
    check_copying_and_in_place(
        "scatter_update", formula, table, torch.tensor(indices), updates, axis
    )


def test_gather_sparse_index():
    check_formula(
        with_gradients(torch_npu.npu_gather_sparse_index),
        with_gradients(lambda table, index: table[index]),
        sample(5, 3, 4),
        torch.tensor([[4, 0, 4], [1, 1, 2]]),
        op="npu::npu_gather_sparse_index",
        path="precompiled",
    )


@pytest.mark.parametrize("index", [-1, 4, 2**62])
def test_indices_out_of_bounds(index):
    table, indices, updates = to_npu([sample(4, 5), torch.tensor([[index]]), sample(1, 5)])
    for call in (
        lambda: torch_npu.npu_scatter_nd_update(table, indices, updates),
        lambda: torch_npu.scatter_update(table, indices[0], updates[:, :2], 1),
        lambda: torch_npu.npu_gather_sparse_index(table, indices),
    ):
        with pytest.raises(IndexError, match="out of bounds"):
            call().cpu()


def test_refusals():
    x, at = sample(4, 5), torch.tensor([[0]])
    assert_refused("`indices` has the shape", torch_npu.npu_scatter_nd_update, x, at[0, 0], x[0])
    assert_refused("`updates` has the shape", torch_npu.npu_scatter_nd_update, x, at, x)
    assert_refused("`axis` is 0", torch_npu.scatter_update, x, at[0], x[:1], 0)
    assert_refused("`indices` has the shape", torch_npu.scatter_update, x, at, x[:1], 1)
    assert_refused("`index` has the dtype", torch_npu.npu_gather_sparse_index, x, x)
