"""Plans as shape functions. Meta tensors are checked with each operator's values."""

import pytest
import torch
from support import sample
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

import cardless
import torch_npu


def traced_shapes(function, *tensors):
    graph = make_fx(function, tracing_mode="symbolic")(*(x.npu() for x in tensors)).graph
    return [list(node.meta["val"].shape) for node in graph.output_node().args[0]], [
        node.meta["val"].shape for node in graph.find_nodes(op="placeholder")
    ]


def test_fake_tensors_get_shapes_gradients_and_refusals_and_nothing_runs():
    with FakeTensorMode():
        x = torch.empty(2, 5, 8, dtype=torch.half, device="npu", requires_grad=True)
        y, rstd = torch_npu.npu_rms_norm(x, torch.empty(8, dtype=torch.half, device="npu"))
        assert (y.shape, y.dtype, y.device) == (x.shape, x.dtype, x.device)
        assert (rstd.shape, rstd.dtype) == ((2, 5, 1), torch.float32)
        assert torch.autograd.grad(y, x, y)[0].shape == x.shape
        with pytest.raises(RuntimeError, match="`input_layout` is 'XYZ'"):
            torch_npu.npu_fusion_attention(x, x, x, 1, "XYZ")
    assert cardless.stats()["precompiled"] == {}


def test_sizes_that_scale_stay_symbolic():
    def attend(query, key):
        return torch_npu.npu_fusion_attention(query, key, key, 4, "BSND")[:2]

    results, (query, _) = traced_shapes(attend, sample(3, 5, 4, 16), sample(3, 7, 2, 16))
    assert str(results) == str([list(query), [query[0], 4, query[1], 8]])
    assert not any(size.node.expr.is_number for size in query[:2])

    ((rows, half),), ((_, whole),) = traced_shapes(
        lambda x: [torch_npu.npu_swiglu(x)], sample(3, 10)
    )
    assert half.node.expr == (whole // 2).node.expr
    assert not rows.node.expr.is_number


def test_a_size_that_is_rounded_stays_symbolic():
    ((_, size),), ((given,),) = traced_shapes(
        lambda x: [torch_npu.npu_sign_bits_pack(x, 1)], sample(32)
    )
    symbol = given.node.expr
    assert [size.node.expr.xreplace({symbol: n}) for n in (32, 33, 800)] == [4, 5, 100]


def test_a_width_that_only_the_plan_knows_is_specialised():
    ((rows, width),), ((_, given),) = traced_shapes(
        lambda x: torch_npu.npu_dynamic_quant(x, dst_type=torch.quint4x2)[:1], sample(3, 32).half()
    )
    assert (width, given.node.expr) == (4, 32)
    assert not rows.node.expr.is_number
