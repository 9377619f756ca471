"""Calls for `recorder` of the plugins that the operators' own tests do not call directly."""

import pytest
import torch

import cardless

aten, npu = torch.ops.aten, torch.ops.npu


def floats(*shape):
    return torch.rand(shape).npu() + 1


def longs(*values):
    return torch.tensor(values).npu()


CALLS = [
    lambda: aten._addmm_activation(floats(4), floats(3, 5), floats(5, 4)),
    lambda: aten._assert_async(floats(1)),
    lambda: aten._cummax_helper(floats(4), floats(4), longs(0, 0, 0, 0), 0),
    lambda: aten._cummin_helper(floats(4), floats(4), longs(0, 0, 0, 0), 0),
    lambda: aten._index_put_impl_(floats(4, 3), [longs(2, 0)], floats(2, 3)),
    lambda: aten._logcumsumexp(floats(3, 4), 1),
    lambda: aten._masked_softmax(floats(3, 4), floats(3, 4) > 1.8, 1, 2),
    lambda: aten.arange.start_out(1, 5, out=floats(4)),
    lambda: aten.conj_physical.out(floats(4), out=floats(4)),
    lambda: aten.count_nonzero.dim_IntList(floats(3, 4), [1]),
    lambda: aten.eye.out(3, out=floats(3, 3)),
    lambda: aten.igamma(floats(3, 4), floats(4)),
    lambda: aten.igammac(floats(3, 4), floats(4)),
    lambda: aten.index_fill_.int_Scalar(floats(3, 4), 1, longs(2, 0), 5),
    lambda: aten.logit_backward(floats(4), floats(4) - 1),
    lambda: aten.logspace.out(0, 2, 4, out=floats(4)),
    lambda: aten.mvlgamma.out(floats(4), 2, out=floats(4)),
    lambda: aten.polygamma(1, floats(4)),
    lambda: aten.randperm.generator_out(3, generator=None, out=longs(0, 0, 0)),
    lambda: aten.range.out(1, 4, out=floats(4)),
    lambda: aten.rsub.Tensor(floats(3, 4), floats(4)),
    lambda: aten.sinc(floats(4)),
    lambda: aten.special_zeta(floats(4) + 1, floats(4)),
    lambda: aten.threshold(floats(4), 1.5, 0),
    lambda: aten.uniform_(floats(4)),
    lambda: aten.batch_norm_update_stats(floats(4, 3), floats(3), floats(3), 0.5),
    lambda: aten.batch_norm_gather_stats(
        floats(4, 3), *floats(2, 2, 3), floats(3), floats(3), 0.5, 1e-5, 4
    ),
    lambda: npu.fast_gelu(floats(3, 4)),
    lambda: npu._npu_ciou(floats(4, 5), floats(4, 3)),
    lambda: npu.npu_confusion_transpose_backward(floats(3, 2, 4), [1, 0, 2], [6, 4], True),
    lambda: npu.npu_conv_transpose2d(
        floats(2, 3, 5, 6), floats(3, 4, 3, 3), None, [1, 1], [0, 0], [1, 1], [1, 1], 1
    ),
    lambda: npu.npu_conv3d_backward(
        floats(2, 3, 4, 5, 6), floats(2, 7, 4, 5, 6), floats(7, 3, 3, 3, 3), *[[1, 1, 1]] * 3, 1
    ),
    lambda: npu.npu_gather_sparse_index_backward(floats(2, 4), [5, 4], longs(3, 1)),
    lambda: npu.npu_ps_roi_pooling_backward(
        floats(4, 3, 2, 2), floats(2, 5, 2) - 1, 0.5, 2, 3, [6, 7]
    ),
]


@pytest.mark.parametrize("call", CALLS)
def test_the_call_reaches_a_plugin(call):
    call()
    assert cardless.stats()["precompiled"]
