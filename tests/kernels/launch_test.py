"""A Triton kernel is a launch like any other."""

import collections
import textwrap

import pytest
import torch
import triton
import triton.language as tl
from support import assert_ran, held_stream, run_python, sample
from triton.tools.tensor_descriptor import TensorDescriptor
from triton_support import DEVICE, assert_same

import cardless

card = getattr(torch, DEVICE)


@triton.jit
def scale_kernel(x, out, factor, size, block: tl.constexpr):
    i = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(out + i, tl.load(x + i, mask=i < size) * factor, mask=i < size)


def scale(x, factor, out=None):
    out = torch.empty_like(x) if out is None else out
    scale_kernel[(triton.cdiv(x.numel(), 64),)](x, out, factor, x.numel(), 64)
    return out


def test_it_is_queued_in_stream_order_and_counted(mode):
    x = sample(100)
    on_card = x.to(DEVICE)
    with torch.Stream(DEVICE) as side, held_stream() as hold:
        result = scale(on_card + 1, 3.0) - 1
        launch = hold.launches()[1]
        assert not side.query()
    side.synchronize()
    assert (launch.op, launch.stream) == ("triton::scale_kernel", side.stream_id)
    assert [operand.access for operand in launch.operands] == ["read", "scatter"]
    assert_same(result, (x + 1) * 3 - 1)
    assert cardless.stats()[mode]["triton::scale_kernel"] == 1


def test_an_empty_grid_runs_nothing():
    assert scale(torch.empty(0, device=DEVICE), 2.0).shape == (0,)
    assert cardless.stats()["precompiled"] == {}
    with pytest.raises(OverflowError, match="int32"):
        scale_kernel[(2**31,)](*torch.zeros(2, 1, device=DEVICE), 2.0, 1, 64)


def test_a_tensor_on_the_cpu_is_refused_unless_it_is_pinned():
    out = torch.empty(8, device=DEVICE)
    with pytest.raises(
        ValueError, match=r"(?s)cpu tensor.*`x` is not on the current.*launch_test.py"
    ):
        scale(torch.ones(8), 2.0, out)
    assert scale(torch.ones(8).pin_memory(), 2.0, out).tolist() == [2] * 8


Pair = collections.namedtuple("Pair", ["tensor", "shift"])


@triton.jit
def unpacking(out, pair, absent, flag, large, half: tl.float16):
    value = tl.load(pair.tensor) + pair.shift + (large >> 40) + half
    if absent is None and flag:
        tl.store(out, value)


def test_the_kinds_of_argument():
    out, x = torch.zeros(1, device=DEVICE), torch.full((1,), 2.0, device=DEVICE)
    unpacking[(1,)](out, Pair(x, 30), None, True, 5 << 40, 0.25)
    assert out.item() == 37.25
    bits = torch.zeros(1, dtype=torch.int32, device=DEVICE)
    unpacking[(1,)](triton.reinterpret(bits, tl.float32), Pair(x, 1), None, True, 0, 0.5)
    assert bits.cpu().view(torch.float32).item() == 3.5


@triton.jit
def double_block(descriptor):
    descriptor.store([0, 16], descriptor.load([0, 16]) * 2)


def test_a_tensor_descriptor_from_the_host():
    x = torch.ones(3, 24, device=DEVICE)
    double_block[(1,)](TensorDescriptor.from_tensor(x, [4, 16]))
    assert x.sum(0).tolist() == [3] * 16 + [6] * 8


@triton.jit
def increment_through(table):
    target = tl.load(table).to(tl.pointer_type(tl.float32))
    tl.store(target, tl.load(target) + 1)


def test_graphs_capture_it():
    x, table = torch.zeros(100, device=DEVICE), torch.zeros(1, dtype=torch.int64, device=DEVICE)
    graph = card.NPUGraph() if DEVICE == "npu" else card.MUSAGraph()
    with card.graph(graph):
        result = scale(scale(x, 2.0), 3.0)
        increment_through[(1,)](table)
    # The table names a tensor that did not exist during the capture.
    counter = torch.zeros(1, device=DEVICE)
    table.fill_(counter.data_ptr())
    for _ in range(2):
        x.normal_()
        graph.replay()
        assert_same(result, x.cpu() * 2 * 3)
    assert counter.item() == 2


def test_the_profiler_shows_it():
    x = torch.ones(100, device=DEVICE)
    activities = torch.profiler.ProfilerActivity
    with torch.profiler.profile(activities=[activities.CPU, activities.PrivateUse1]) as profile:
        scale(x, 2.0)
        torch.accelerator.synchronize()
    (call,) = (event for event in profile.events() if event.name == "triton::scale_kernel")
    assert [kernel.name for kernel in call.kernels] == ["kernel scale_kernel"]


@triton.autotune([triton.Config({"block": size}) for size in (8, 64, 32)], key=["size"])
@triton.heuristics({"is_even": lambda arguments: arguments["size"] % arguments["block"] == 0})
@triton.jit
def add_one(x, size, block: tl.constexpr, is_even: tl.constexpr):
    tl.static_assert(block >= 16)
    i = tl.program_id(0) * block + tl.arange(0, block)
    mask = None if is_even else i < size
    tl.store(x + i, tl.load(x + i, mask=mask) + 1, mask=mask)


def launch_add_one(x):
    add_one[lambda meta: (triton.cdiv(x.numel(), meta["block"]),)](x, x.numel())


@pytest.mark.parametrize("size", [100, 128])
def test_autotuning_takes_the_first_configuration_that_compiles_and_runs_it_once(size):
    x = torch.zeros(size, device=DEVICE)
    launch_add_one(x)
    assert add_one.best_config.kwargs == {"block": 64}
    assert x.tolist() == [1] * size


@triton.jit
def count_programs(out, block: tl.constexpr):
    tl.atomic_add(out, 1.0)


def test_the_call_that_tunes_resets_what_it_is_told_to():
    configs = [triton.Config({"block": block}) for block in (16, 32)]
    tuned = triton.autotune(configs, key=[], reset_to_zero=["out"])(count_programs)
    out = torch.full([1], 1000.0, device=DEVICE)
    tuned[(3,)](out)
    tuned[(4,)](out)
    assert out.item() == 7


def test_a_fractional_grid_and_another_devices_tensor_are_refused():
    with pytest.raises(TypeError, match=r"The grid \(1\.5, 1, 1\) has to be of integers"):
        count_programs[(3 / 2,)](torch.zeros(1, device=DEVICE), 16)
    other = torch.zeros(1, device=1)
    with pytest.raises(ValueError, match="`out` is not on the current device, 0"):
        count_programs[(2,)](other, 16)
    with card.device(1):
        count_programs[(2,)](other, 16)
    assert other.item() == 2


def test_do_bench_gives_times():
    x = torch.ones(100, device=DEVICE)
    low, high = triton.testing.do_bench(
        lambda: scale(x, 2.0), warmup=1, rep=2, quantiles=[0.2, 0.8]
    )
    assert 0 < low <= high


@pytest.mark.parametrize("dynamic", [False, True])
def test_torch_compile_traces_it(mode, dynamic):
    def step(x, cache):
        result = scale(x.sin(), 2.0)
        # Dynamo takes only heuristics that give constants.
        launch_add_one(result) if not dynamic else result.add_(1)
        scale(result, 3.0, out=cache)
        return result + 1

    torch.compiler.reset()
    function = torch.compile(step, fullgraph=True, dynamic=dynamic)
    for size in (100, 70):
        x, cache = sample(size), torch.zeros(size, device=DEVICE)
        result = function(x.to(DEVICE), cache)
        torch.testing.assert_close(result.cpu(), x.sin() * 2 + 2)
        torch.testing.assert_close(cache.cpu(), (x.sin() * 2 + 1) * 3)
    assert_ran("triton::scale_kernel", mode)


def test_a_compiled_write_to_a_cache_does_not_copy_it():
    def step(x, cache):
        scale_kernel[(1,)](x, cache, 2.0, 8, 64)

    x, cache = torch.ones(8, device=DEVICE), torch.zeros(1 << 20, device=DEVICE)
    function = torch.compile(step, fullgraph=True)
    function(x, cache)
    card.reset_peak_memory_stats()
    function(x + 1, cache)
    assert card.max_memory_allocated() < card.memory_allocated() + cache.nbytes // 2
    assert cache[:9].tolist() == [4] * 8 + [0]


def test_inductor_still_compiles_for_the_cpu():
    x = sample(100)
    torch.testing.assert_close(torch.compile(lambda x: x * 2 + 1)(x), x * 2 + 1)


def test_a_dry_run_computes_only_small_launches(tmp_path):
    script = """
        import triton, triton.language as tl
        import torch, resource

        @triton.jit
        def fill(out):
            tl.store(out + tl.program_id(0).to(tl.int64) * 1024 + tl.arange(0, 1024), 1.0)

        device = torch.accelerator.current_accelerator()
        small, large = torch.empty(1024, device=device), torch.empty(4 << 30, device=device)
        fill[(1,)](small)
        fill[(4 << 20,)](large)
        print(small.sum().item(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 2 << 20)
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    result = run_python(tmp_path / "script.py", CARDLESS_DRY_RUN="1")
    assert result.stdout.split() == ["1024.0", "True"], result.stderr


def test_an_old_triton_still_imports_and_gets_a_warning():
    script = "import triton; triton.__version__ = '3.2.0'; import torch; print('imported')"
    result = run_python("-c", script)
    assert result.stdout == "imported\n"
    assert "or later, and this is 3.2.0" in result.stderr
