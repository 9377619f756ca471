import pytest
import scipy.stats
import torch
import torch.utils.checkpoint
from support import FLOATS, assert_ran, philox

from cardless._checks import rules


@rules.lifted()  # The card makes no complex tensor under JIT.
def draw():
    x = torch.empty(70000, device="npu")
    draws = (
        x.clone().uniform_(),
        x.clone().normal_(),
        x.bernoulli_(0.5),
        torch.randn(9, dtype=torch.complex64, device="npu").real,
    )
    return torch.cat(draws).cpu()


def test_the_state_is_saved_and_restored():
    state = torch.npu.get_rng_state()
    assert state.shape == (16,)
    first = draw()
    assert not torch.equal(draw(), first)
    torch.npu.set_rng_state(state)
    assert torch.equal(draw(), first)


def test_values_ignore_the_mode_and_the_threads():
    results = []
    before = torch.get_num_threads()
    for jit, threads in [(True, 1), (False, 3)]:
        torch.npu.set_compile_mode(jit_compile=jit)
        torch.set_num_threads(threads)
        torch.npu.manual_seed(7)
        results.append(draw())
    torch.set_num_threads(before)
    assert torch.equal(*results)


def test_the_bits_are_those_of_philox():
    seed, counter = 2**40 + 17, 2**32 + 5
    generator = torch.Generator("npu").manual_seed(seed)
    generator.set_offset(4 * counter)
    drawn = torch.empty(5002, dtype=torch.int64, device="npu")
    drawn.random_(-(2**63), None, generator=generator)
    words = [word for i in range(2501) for word in philox(seed, [5, 1, i, 0])]
    pairs = zip(words[::2], words[1::2], strict=True)
    assert drawn.tolist() == [(high << 32 | low) - 2**63 for low, high in pairs]


def test_each_generator_is_its_own():
    torch.npu.manual_seed_all(5)
    own = torch.Generator("npu").manual_seed(5)
    expected = torch.rand(5, device="npu", generator=own).cpu()
    assert torch.equal(torch.rand(5, device="npu:0").cpu(), expected)
    assert torch.equal(torch.rand(5, device="npu:1").cpu(), expected)
    assert [generator.get_offset() for generator in torch.npu.default_generators] == [4, 4]
    with pytest.raises(RuntimeError, match="device type for generator"):
        torch.rand(5, device="npu", generator=torch.Generator())


@pytest.mark.parametrize("dtype", FLOATS)
def test_distributions(dtype, mode):
    x = torch.empty(100, 200, dtype=dtype, device="npu").t()
    uniform = x.uniform_(2, 4).cpu().double().flatten()
    assert 2 <= uniform.min() < uniform.max() < 4
    assert scipy.stats.kstest(uniform, scipy.stats.uniform(2, 2).cdf).statistic < 0.02
    normal = x.normal_(1, 3).cpu().double().flatten()
    assert scipy.stats.kstest(normal, scipy.stats.norm(1, 3).cdf).statistic < 0.02
    assert x.bernoulli_(0.2).cpu().double().mean() == pytest.approx(0.2, abs=0.02)
    assert_ran("aten::normal_", "precompiled")


def test_checkpointing_replays_dropout():
    x = torch.ones(64, device="npu", requires_grad=True)
    y = torch.utils.checkpoint.checkpoint(torch.nn.functional.dropout, x, use_reentrant=False)
    y.sum().backward()
    assert y.equal(x.grad)
