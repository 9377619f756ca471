import collections
import itertools
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import stats
from support import DTYPES, FLOATS, assert_ran, sample

import cardless

COUNT = 40000
# Kolmogorov and Smirnov's distance, which chance exceeds once in a million.
DISTANCE = 2.7 / math.sqrt(COUNT)


def full(value, dtype=torch.float32):
    return torch.full((200, 200), value, dtype=dtype, device="npu").t()


def on_npu(*values):
    return torch.tensor(values, device="npu")


def assert_follows(values, law):
    assert cardless.stats()["fallback"] == {}
    points, counts = np.unique(values.cpu().double().numpy(), return_counts=True)
    assert np.abs(counts.cumsum() / counts.sum() - law.cdf(points)).max() < DISTANCE


LAWS = {
    "normal": (lambda full: full(0).normal_(1, 2), stats.norm(1, 2)),
    "normal_mean": (lambda full: torch.normal(full(1), 2), stats.norm(1, 2)),
    "normal_std": (lambda full: torch.normal(1, full(2)), stats.norm(1, 2)),
    "normal_both": (lambda full: torch.normal(full(1)[0], full(2)[:, :1]), stats.norm(1, 2)),
    "bernoulli": (lambda full: torch.bernoulli(full(0.25)), stats.bernoulli(0.25)),
    "exponential": (lambda full: full(0).exponential_(4), stats.expon(0, 0.25)),
    "cauchy": (lambda full: full(0).cauchy_(1, 2), stats.cauchy(1, 2)),
    "log_normal": (lambda full: full(0).log_normal_(1, 2), stats.lognorm(2, 0, math.e)),
    "geometric": (lambda full: full(0).geometric_(0.2), stats.geom(0.2)),
    "random": (lambda full: full(0).random_(-3, 8), stats.randint(-3, 8)),
    "poisson_small": (lambda full: torch.poisson(full(3)), stats.poisson(3)),
    "poisson_large": (lambda full: torch.poisson(full(12)), stats.poisson(12)),
    "binomial_small": (lambda full: torch.binomial(full(9), full(0.75)), stats.binom(9, 0.75)),
    "binomial_large": (lambda full: torch.binomial(full(50), full(0.25)), stats.binom(50, 0.25)),
    "gamma_small": (lambda full: torch._standard_gamma(full(0.5)), stats.gamma(0.5)),
    "gamma_large": (lambda full: torch._standard_gamma(full(4)), stats.gamma(4)),
    "dirichlet": (
        lambda full: torch._sample_dirichlet(full(2)[0, :3].expand(COUNT, 3))[:, 0],
        stats.beta(2, 4),
    ),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", LAWS)
def test_laws(name, dtype):
    draw, law = LAWS[name]
    values = draw(lambda value: full(value, dtype))
    assert values.dtype == dtype
    assert_follows(values, law)


def test_a_seed_gives_the_same_values_in_any_mode_and_on_any_threads():
    def draw_all(jit, threads):
        torch.npu.set_compile_mode(jit_compile=jit)
        torch.set_num_threads(threads)
        torch.npu.manual_seed(3)
        draws = [draw(full) for draw, _ in LAWS.values()]
        draws += [torch.multinomial(full(1), 9, replace) for replace in (False, True)]
        return [values.cpu() for values in (*draws, torch.randperm(99, device="npu"))]

    threads = torch.get_num_threads()
    first, second = draw_all(True, 1), draw_all(False, 3)
    torch.set_num_threads(threads)
    torch.testing.assert_close(first, second)


def test_normal_partners_are_independent():
    pairs = torch.randn(COUNT // 64, 2, 64, device="npu").cpu().transpose(0, 1).flatten(1)
    assert abs(torch.corrcoef(pairs)[0, 1]) < 0.03
    assert abs(torch.corrcoef(pairs.square())[0, 1]) < 0.03


@pytest.mark.parametrize("dtype", DTYPES)
def test_whole_numbers_span_their_default_range(dtype):
    values = full(0, dtype).random_().cpu().double()
    last = torch.zeros(COUNT, dtype=dtype).random_().double().max().item()
    assert 0 <= values.min() <= last / 1000
    assert values.max() == pytest.approx(last, rel=1e-3)
    assert full(0, dtype).bernoulli_(on_npu(0.0, 1.0).repeat(100)).cpu()[7, :2].tolist() == [0, 1]


def test_whole_numbers_at_the_extremes():
    assert_follows(full(0, torch.int64).random_(-(2**63), None), stats.uniform(-(2.0**63), 2.0**64))
    rounded = full(0, torch.bfloat16).random_(-999, 1000).cpu().float()
    assert (rounded.min(), rounded.max()) == (-996, 996)


def test_randperm():
    for n, dtype in [(0, torch.int64), (256, torch.uint8), (2049, torch.float16)]:
        assert sorted(torch.randperm(n, dtype=dtype, device="npu").tolist()) == list(range(n))
    orders = collections.Counter(
        tuple(torch.randperm(3, device="npu").tolist()) for _ in range(600)
    )
    assert stats.chisquare([orders[p] for p in itertools.permutations(range(3))]).pvalue > 1e-6
    assert_ran("aten::randperm", "precompiled")


@pytest.mark.parametrize("dtype", FLOATS)
def test_multinomial(dtype):
    weights = on_npu(0, 1, 0, 2, 5, 0).to(dtype)
    law = stats.rv_discrete(values=([1, 3, 4], [1 / 8, 2 / 8, 5 / 8]))
    assert_follows(torch.multinomial(weights, COUNT, True), law)
    assert_follows(torch.multinomial(weights.expand(COUNT, 6), 1), law)
    distinct = torch.multinomial(weights.expand(COUNT, 6), 3).cpu()
    assert_follows(distinct[:, 0], law)
    assert (distinct.sort().values == torch.tensor([1, 3, 4])).all()
    assert (distinct[distinct[:, 0] == 4, 1] == 3).double().mean() == pytest.approx(2 / 3, abs=0.02)


@pytest.mark.parametrize("dtype", FLOATS)
def test_dropout(dtype, mode):
    x = full(3, dtype).requires_grad_()
    y = F.dropout(x, 0.75)
    y.backward(full(2, dtype))
    assert_ran("aten::native_dropout_backward", mode)
    assert_follows(y.detach() / 12, stats.bernoulli(0.25))
    assert torch.equal(x.grad.cpu() * 1.5, y.cpu())
    for p, train, kept in [(1, True, False), (0, None, True), (0.5, False, True)]:
        y, mask = torch.native_dropout(x, p, train)
        assert (y.cpu() == 3 * kept).all()
        assert (mask.cpu() == kept).all()


@pytest.mark.parametrize("inplace", [False, True])
def test_rrelu(inplace, mode):
    x = sample(2, COUNT).abs() * torch.tensor([[1], [-1]])
    leaf = x.npu().requires_grad_()
    y = F.rrelu(leaf.clone(), 0.1, 0.5, training=True, inplace=inplace)
    y.backward(torch.ones_like(y))
    assert_ran("aten::rrelu_with_noise" + "_" * inplace, mode)
    assert_follows(leaf.grad[1], stats.uniform(0.1, 0.4))
    assert torch.equal(y[0].cpu(), x[0])
    torch.testing.assert_close(y.cpu(), x * leaf.grad.cpu())
    torch.testing.assert_close(F.rrelu(x.npu(), inplace=inplace).cpu(), F.rrelu(x))


def test_extreme_parameters_end():
    odd = on_npu(0, math.inf, 1e30, math.nan)
    assert torch.poisson(odd[:3]).tolist() == pytest.approx([0, math.inf, 1e30])
    for values in (torch._standard_gamma(odd), torch.binomial(odd, on_npu(0.5)) * 2):
        assert values.tolist() == pytest.approx(odd.tolist(), nan_ok=True)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: full(0, torch.float16).uniform_(0, 1e5), "to is out of bounds"),
        (lambda: full(0)[0].expand(2, 200).normal_(), "single memory location"),
        (lambda: torch.normal(0, on_npu(1.0, -2.0)), "std >= 0.0, but got -2"),
        (lambda: torch.bernoulli(on_npu(0.5, math.nan)), "but got nan"),
        (lambda: full(0).random_(3, 3), "less than 'to'"),
        (lambda: full(0, torch.uint8).random_(-1, 3), "from is out of bounds"),
        (lambda: full(0, torch.bool).random_(3), "to - 1 is out of bounds"),
        (lambda: torch.randperm(2050, dtype=torch.float16, device="npu"), "greater than 2049"),
        (lambda: full(0).exponential_(0), "lambda > 0"),
        (lambda: full(0).geometric_(1), r"in \(0, 1\)"),
        (lambda: torch.poisson(on_npu(-1.0)), "invalid Poisson rate"),
        (lambda: torch.multinomial(on_npu(1.0, -1.0), 1), "element < 0"),
        (lambda: torch.multinomial(on_npu(1.0, math.inf), 2), "`inf`"),
        (lambda: torch.multinomial(on_npu(0.0, 0.0), 2, True), "sum of probabilities"),
        (lambda: torch.multinomial(on_npu(1.0), 2), "without replacement"),
    ],
)
def test_refusals(draw, message):
    with pytest.raises(RuntimeError, match=message):
        draw().cpu()
