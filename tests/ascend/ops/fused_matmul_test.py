"""The vendor's matmuls that permute or accumulate."""

from functools import partial

import pytest
import torch
from support import sample
from vendor_support import CARD_FLOATS, assert_refused, check_formula

import torch_npu


@pytest.mark.parametrize(
    ("dtype", "order", "parts"),
    list(zip(CARD_FLOATS, [(0, 1, 2), (1, 0, 2), (1, 0, 2)], [1, 1, 2], strict=True)),
)
def test_transpose_batchmatmul(dtype, order, parts, mode):
    def formula(x, weight):
        product = torch.einsum("bmk,bkn->mbn", x.permute(order), weight)
        return product if parts == 1 else product.reshape(5, parts, -1).transpose(0, 1)

    check_formula(
        partial(torch_npu.npu_transpose_batchmatmul, perm_x1=order, batch_split_factor=parts),
        formula,
        sample(4, 5, 32, dtype=dtype).permute(order),
        sample(4, 32, 16, dtype=dtype),
        op="npu::npu_transpose_batchmatmul",
        path=mode,
    )


def test_matmul_add_fp32(mode):
    def function(x, weight, total):
        torch_npu._npu_matmul_add_fp32(x, weight, total)
        return total

    check_formula(
        function,
        lambda x, weight, total: total + x.T @ weight,
        sample(9, 10).half()[:, ::2],
        sample(9, 7).half(),
        sample(5, 7),
        op="atb::_npu_matmul_add_fp32",
        path=mode,
        error=1e-5,
    )


def test_refusals():
    x, matmul = sample(2, 16, 16), torch_npu.npu_transpose_batchmatmul
    assert_refused("`perm_x1`", matmul, x, x, perm_x1=[1, 1, 2])
    assert_refused("`perm_y`", matmul, x, x, perm_y=[0, 1, 2])
    assert_refused("are permuted to", matmul, x, x[:1])
    assert_refused("`batch_split_factor` is 0", matmul, x, x, batch_split_factor=0)
    assert_refused("implement `bias`", matmul, x, x, bias=x)
    assert_refused("`scale` has the shape", matmul, x, x, scale=torch.arange(3))
    assert_refused("`C` has the dtype", torch_npu._npu_matmul_add_fp32, *x.half(), x[0].int())
