import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from support import DTYPES, FLOATS, INTEGERS, check, loose, sample, to_npu, with_gradients

import cardless
from cardless._checks import rules

UNARY = ["abs", "neg", "exp", "log", "sqrt", "rsqrt", "reciprocal", "ceil", "floor"]
UNARY += ["relu", "sigmoid", "tanh", "silu"]
COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]
BINARY = ["add", "sub", "mul", "div", "maximum", "minimum", "bitwise_and", "bitwise_or"]
SPECIAL = [0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan, 1e-40, 88.0, -100.0, 1e30]


def values(dtype):
    numbers = sample(70, dtype=dtype)
    if not dtype.is_floating_point:
        return numbers
    return torch.cat([numbers, torch.tensor(SPECIAL).to(dtype)])


def check_or_raise_alike(name, *arguments, path):
    function = getattr(torch.ops.aten, name)
    try:
        function(*arguments)
    except RuntimeError:
        with pytest.raises(RuntimeError, match=r"not implemented|not supported"):
            function(*to_npu(arguments))
    else:
        check(function, *arguments, op=f"aten::{name}", path=path)


@pytest.mark.parametrize("name", UNARY)
def test_unary(name, mode):
    for dtype in DTYPES:
        check_or_raise_alike(name, values(dtype), path=mode)


@pytest.mark.parametrize("name", BINARY + COMPARISONS)
def test_binary(name, mode):
    for dtype in DTYPES:
        check_or_raise_alike(name, values(dtype)[:, None], values(dtype), path=mode)


@pytest.mark.parametrize("name", ["exp", "log", "tanh", "sigmoid"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_maths_is_good_to_a_few_units_in_the_last_place(name, dtype, mode):
    limits = torch.finfo(dtype)
    x = torch.linspace(math.log(limits.tiny) - 15, math.log(limits.max), 20001, dtype=dtype).exp()
    x = torch.cat([x, -x, torch.linspace(-750, 750, 30001), 1 + torch.randn(9999) / 9]).to(dtype)
    tolerances = {"rtol": 4 * limits.eps, "atol": 0 if name == "log" else limits.tiny}
    check(getattr(torch, name), x, op=f"aten::{name}", path=mode, exact=dtype, **tolerances)


@pytest.mark.parametrize("name", ["mul", "lt"])
def test_promotes_every_pair_of_dtypes(name, mode):
    for first, second in itertools.product(DTYPES, DTYPES):
        a, b = sample(19, dtype=first), sample(19, dtype=second)
        check(getattr(torch, name), a, b, op=f"aten::{name}", path=mode, rtol=0, atol=0)


def test_casts_between_every_pair_of_dtypes():
    for source, target in itertools.product(DTYPES, DTYPES):
        x = values(source) if target.is_floating_point else sample(70, dtype=source)
        for view in (x, x[::3]):
            actual = to_npu(view).to(target).cpu()
            torch.testing.assert_close(actual, view.to(target), rtol=0, atol=0, equal_nan=True)


def test_every_half_survives_a_round_trip():
    halves = torch.arange(-(2**15), 2**15).short().view(torch.float16)
    nearby = halves.float() * 1.00048828125
    for x, dtype in [(halves, torch.float32), (nearby, torch.float16)]:
        actual = x.npu().to(dtype).cpu()
        torch.testing.assert_close(actual, x.to(dtype), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64])
def test_layouts(dtype, mode):
    base = sample(6, 35, 67, dtype=dtype)
    others = [base, base[0], base[:, :1], base[..., :1], base[1, 2, 3], base.mT.contiguous().mT]
    for other in others:
        check(torch.add, base, other, op="aten::add", path=mode)
    check(torch.add, base[::2, 1::3, ::5], base[3:, :12, :14], op="aten::add", path=mode)
    large = sample(3, 70001, dtype=dtype)
    check(torch.add, large[:, 1:], large[:, :-1], op="aten::add", path=mode)


def test_keeps_the_memory_format(mode):
    x = sample(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    assert (x.npu() + 1).stride() == x.npu().relu().stride() == x.stride()
    check(torch.relu, x, op="aten::relu", path=mode)
    check(lambda x: torch.add(x, x, out=x.new_empty(0)), x, op="aten::add", path=mode)


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_numbers_and_cpu_scalars(dtype, mode):
    x = sample(33, dtype=dtype)
    check(lambda x: torch.add(x, 3, alpha=2), x, op="aten::add", path=mode)
    check(lambda x: 0.1 * x, x, op="aten::mul", path=mode)
    check(lambda x: torch.tensor(3) - x, x, op="aten::sub", path=mode)
    check(lambda x: (x * 0 + 0.1).to(dtype) == 0.1, x, op="aten::eq", path=mode)
    check(lambda x: x.clone().fill_(7), x, op="aten::fill_", path=mode)
    check(torch.zeros_like, x, op="aten::zero_", path=mode)


def test_in_place_and_out_forms(mode):
    a, b = sample(5, 7), sample(7)
    check(lambda a, b: (a.t()[1::2].mul_(b[1::2, None]), a), a, b, op="aten::mul_", path=mode)
    for dtype in (torch.float64, torch.float16):
        out = torch.empty(0, dtype=dtype)
        check(lambda a, b, out: torch.add(a, b, out=out), a, b, out, op="aten::add", path=mode)
    wrapping = torch.full((9,), 100, dtype=torch.int8)
    out = torch.empty(9, dtype=torch.int32)
    check(lambda a, out: torch.add(a, a, out=out), wrapping, out, op="aten::add", path=mode)
    check(lambda a, b: a.clone().lt_(b), a, b, op="aten::lt_", path=mode)


@pytest.mark.parametrize("dtype", FLOATS)
def test_optimizer_arithmetic(dtype, mode):
    a, b, c = (sample(41, dtype=dtype) for _ in range(3))
    how = {"path": mode, "exact": dtype}
    check(lambda a, b, c: a.addcmul(b, c, value=0.5), a, b, c, op="aten::addcmul", **how)
    check(lambda a, b, c: a.addcdiv(b, c, value=-2), a, b, c, op="aten::addcdiv", **how)
    check(lambda a, b: (a.lerp(b, 0.1), a.lerp(b, 0.9)), a, b, op="aten::lerp", **how)


@pytest.mark.parametrize(
    ("function", "op"),
    [(F.relu, "threshold"), (torch.sigmoid, "sigmoid"), (torch.tanh, "tanh")],
)
def test_gradients(function, op, mode):
    for dtype in FLOATS:
        how = {"op": f"aten::{op}_backward", "path": mode, "exact": dtype}
        check(with_gradients(function), sample(50, dtype=dtype), **how, **loose(dtype))


def test_empty_tensors(mode):
    x = torch.empty(3, 0, device="npu")
    assert (x + 1).shape == (x * x).shape == x.exp().shape == (3, 0)
    assert cardless.stats()["fallback"] == {}


def test_new_numbers_and_sizes_compile_nothing(mode):
    torch.ones(4, device="npu").mul(0.5).add_(1, alpha=2)
    cardless.reset_stats()
    for i in range(2, 50):
        torch.ones(i, device="npu").mul(i / 7).add_(i, alpha=i)
    assert cardless.stats()["jit_compiles"] == 0


def test_halves_see_a_scalar_on_the_device_unrounded(mode):
    x, scale = torch.tensor([6e4, 3.0]).half(), torch.tensor(65536.0)
    check(torch.div, x, scale, op="aten::div", path=mode)


def test_the_special_cases_of_pow(mode):
    magnitudes = [0, 1e-45, 1e-40, 0.01, 0.5, 1, 1.5, 2, 3, 2**23 + 1, 2**24, 3e38, math.inf]
    numbers = torch.tensor([*magnitudes, math.nan])
    numbers = torch.cat([numbers, -numbers])
    bases, exponents = torch.cartesian_prod(numbers, numbers).T
    actual = torch.pow(bases.npu(), exponents.npu()).cpu()
    expected = torch.pow(bases.double(), exponents.double()).float()
    torch.testing.assert_close(actual, expected, rtol=1.2e-7, atol=0, equal_nan=True)
    assert torch.equal(actual.nan_to_num().signbit(), expected.nan_to_num().signbit())


def test_pow_is_rounded_almost_perfectly(mode):
    bases = torch.cat([(torch.rand(50_001) * 170 - 85).exp(), 1 + sample(50_000) / 99])
    exponents = ((torch.rand(100_001) * 170 - 85) / bases.log()).nan_to_num()
    exact = torch.pow(bases.double(), exponents.double())
    actual = torch.pow(bases.npu(), exponents.npu()).cpu()
    assert (actual / exact - 1).abs().max() < 1.1 * 2**-24
    whole = torch.arange(1.0, 28), torch.arange(6.0)[:, None]
    check(torch.pow, *whole, op="aten::pow", path=mode, exact=torch.float32, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
@rules.lifted()
def test_complex_products(dtype):
    def check_product(function, *arguments):
        actual = function(*to_npu(arguments))
        assert cardless.stats()["fallback"] == {}
        expected = function(*arguments)
        assert actual.stride() == expected.stride()
        parts = map(torch.view_as_real, (actual.cpu(), expected))
        torch.testing.assert_close(*parts, equal_nan=True)

    x, y = torch.randn(2, 3, 301, 37, dtype=dtype)
    x[0, 0, 3], x[0, 0, 36] = complex(math.nan, 1), complex(2, math.nan)
    real = sample(301, 37, dtype=dtype.to_real())
    others = [y, y[0], y[..., :1], y.mT.contiguous().mT, 2.5, 3, torch.tensor(2.0)]
    cardless.reset_stats()
    for other in [*others, real, real[:, :1], real.T.contiguous().T, real.half(), real > 0]:
        check_product(torch.mul, x, other)
        check_product(lambda a, b: b * a, x, other)
        check_product(lambda a, b: a.clone().mul_(b), x, other)
    check_product(torch.mul, x[..., ::2], y[..., ::2])
    check_product(torch.mul, x[:, :1], y[:1])
    check_product(lambda a, b: a * b.conj(), x, y)
    check_product(torch.mul, x[:0], y[0])
    check_product(lambda a, b: torch.mul(a, b, out=torch.empty_like(a)), x, y)
    check_product(lambda a, b: torch.mul(a, b, out=a.new_empty(0)), x, y)
    check_product(lambda a: (square := a.clone()).mul_(square), x)


@rules.lifted()
def test_rare_complex_products_fall_back():
    x = torch.randn(5, dtype=torch.complex64)
    for other in (2j, x[0], x.cdouble(), sample(5).double()):
        torch.testing.assert_close(torch.mul(*to_npu((x, other))).cpu(), x * other)
    with pytest.raises(RuntimeError, match="can't be cast"):
        sample(5).npu().mul_(x.npu())
    with pytest.raises(RuntimeError, match="shape"):
        x.npu().mul_(x.npu().expand(2, 5))
    with pytest.raises(RuntimeError, match=r"broadcast|must match"):
        x.npu() * x[:3].npu()
