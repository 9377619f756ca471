"""The smaller parts of the vendor's Python API."""

import pytest
import torch
import torch.nn.functional as F
from support import run_python, run_script
from torch.distributed.pipelining import SplitPoint

import torch_npu
from torch_npu.contrib.module import channel_shuffle
from torch_npu.distributed.pipelining import pipeline
from torch_npu.testing import decorator, testcase


def test_jit_optimize_replaces_the_exact_gelu():
    x = torch.linspace(-3, 3, 7)
    traced = torch.jit.trace(
        lambda x: F.gelu(x) + F.gelu(x, approximate="tanh"), x.npu(), check_trace=False
    )
    torch_npu.jit.optimize(traced)
    assert [str(traced.graph).count(op) for op in ("npu::fast_gelu", "aten::gelu")] == [1, 1]
    expected = x * (1.702 * x).sigmoid() + F.gelu(x, approximate="tanh")
    torch.testing.assert_close(traced(x.npu()).cpu(), expected)


def test_a_handler_makes_any_operator_updatable():
    @torch.npu.register_npu_graph_handler("leaky_relu.default")
    class Slope(torch.npu.NpuGraphOpHandler):
        UPDATE_SPECS = {"leaky_relu.default": [("arg", 1, "slope")]}  # noqa: RUF012

    x, graph = torch.tensor([-1.0, 1.0]).npu(), torch.npu.NPUGraph()
    with torch.npu.graph(graph, auto_dispatch_capture=True):
        y = F.leaky_relu(x, 0.5)
    graph.update([{"slope": 3.0}])
    graph.replay()
    assert y.tolist() == [-3, 1]


def test_a_hifloat8_tensor_rounds_computes_and_pickles():
    source = """
        import pickle, torch, torch_npu
        x = torch.tensor([[1.07, -2.0], [0.5, 17.0]]).npu().requires_grad_()
        y = torch_npu.HiFloat8Tensor.to_hifloat8(x)
        (y.transpose(0, 1).float() * 2).sum().backward()
        z = pickle.loads(pickle.dumps(y.detach().reshape(4).clone()))
        z.add_(1)
        print(y.cpu().tolist(), x.grad.sum().item(), type(z).__name__, z.half().tolist())
    """
    expected = "[[1.125, -2.0], [0.5, 16.0]] 8.0 _HiFloat8Tensor [2.25, -1.0, 1.5, 16.0]"
    assert run_script(source, CARDLESS_SOC="Ascend950DT_9582") == expected


def test_a_pipeline_computes_as_its_module():
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Linear(4, 2)).npu()
    x = torch.randn(2, 3).npu()
    pipe = pipeline(model, (x,), split_spec={"1": SplitPoint.BEGINNING})
    assert pipe.num_stages == 2
    torch.testing.assert_close(pipe(x)[0], model(x))
    with pytest.raises(NotImplementedError, match="'fx'"):
        pipeline(model, (x,), mode="fx")


def test_the_shuffles_own_gradient_is_autograds():
    a, b = (torch.randn(1, 2, 1).npu().requires_grad_() for _ in range(2))
    order, weights = torch.tensor([0, 2, 1, 3]).npu(), torch.randn(1, 4, 1).npu()
    own = channel_shuffle.IndexSelectFullImplementation.apply(a, b, order, *order.chunk(2))
    both = own, torch.cat([a, b], 1)[:, order]
    torch.testing.assert_close(*((y, torch.autograd.grad(y, (a, b), weights)) for y in both))


def test_a_shuffle_that_was_built_on_the_meta_device_runs():
    with torch.device("meta"):
        shuffle = channel_shuffle.ChannelShuffle(4, split_shuffle=False)
    halves = torch.arange(4.0).view(1, 4).npu().chunk(2, 1)
    assert shuffle(*halves).tolist() == [[0, 2, 1, 3]]


def test_operator_tests_are_made_for_each_dtype_and_format():
    class Info:
        name, dtypesIfNPU, formats = "add", [torch.half], [0, 2]  # noqa: N815
        get_decorators = staticmethod(lambda *_: [])

    @decorator.instantiate_ops_tests([Info])
    class Tests:
        def test_op(self, dtype, op, npu_format):
            return dtype, op, npu_format

    assert Tests().test_op_add_float16_2() == (torch.half, Info, 2)
    assert not hasattr(Tests, "test_op")


def test_a_random_sparse_tensor_is_summed_when_made_dense():
    case = testcase.TestCase()
    x, _, values = case.genSparseTensor([3, 4, 2], 2, 5, is_uncoalesced=True)
    torch.testing.assert_close(case.safeToDense(x).sum(), values.sum())


def test_dir_lists_the_operators():
    assert {"npu_rms_norm", "_npu_paged_attention", "hifloat8"} <= set(dir(torch_npu))


def test_the_950_only_warns_when_it_is_asked_for_the_jit():
    source = "import torch; torch.npu.set_compile_mode(jit_compile=True)"
    result = run_python("-c", source, CARDLESS_SOC="Ascend950DT_9582")
    assert (result.returncode, "supports only jit_compile=False" in result.stderr) == (0, True)
