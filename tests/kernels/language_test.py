"""The constructs of Triton's language, each against PyTorch's result on the CPU."""

import math

import pytest
import torch
import triton
import triton.language as tl
from support import assert_ran, philox, sample
from triton_support import DEVICE, IS_VENDORS, assert_same, compiled, evaluate

import cardless

HALVES = [torch.float16, torch.bfloat16]
INF, NAN = math.inf, math.nan
vendors_only = pytest.mark.skipif(not IS_VENDORS, reason="Only triton-ascend has this.")
upstream_only = pytest.mark.skipif(IS_VENDORS, reason="triton-ascend refuses this on a 910B.")


@pytest.fixture(autouse=True)
def _in_both_modes(mode):
    yield
    stats = cardless.stats()
    for op in [op for path in ("jit", "precompiled") for op in stats[path] if "triton" in op]:
        assert_ran(op, mode)


def exact(expression, expected, *inputs, **options):
    assert_same(evaluate(expression, expected, *inputs, **options), expected)


def close(expression, expected, *inputs, **options):
    actual = evaluate(expression, expected.float(), *inputs, **options)
    torch.testing.assert_close(actual, expected.float(), equal_nan=True)


def integers(dtype, *shape):
    limits = torch.iinfo(dtype)
    values = torch.randint(limits.min, limits.max, shape, dtype=dtype)
    values.view(-1)[:4] = torch.tensor([limits.min, limits.max, 0, 1], dtype=dtype)
    return values


@pytest.mark.parametrize("dtype", HALVES)
def test_each_operation_on_halves_is_rounded(dtype):
    a, b, c = (sample(1024, dtype=dtype) * 100 for _ in range(3))
    exact("((a * b).to(a.dtype) + c).to(a.dtype) - a", a * b + c - a, a, b, c)


@pytest.mark.parametrize("dtype", HALVES)
def test_casts_to_halves(dtype):
    ties = [1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-11, 1 + 3 * 2**-11, 65519.0, 65520.0, 2**-25]
    a = torch.cat([torch.tensor([*ties, INF, -INF, NAN, -0.0, 3.4e38]), sample(244) * 1e-5])
    name = str(dtype).replace("torch", "tl")
    nearest = a.to(dtype)
    exact(f"a.to({name}).to(tl.float32)", nearest.float(), a)
    lower = (nearest.view(torch.int16) - (nearest.float().abs() > a.abs()).short()).view(dtype)
    exact(f"a.to({name}, fp_downcast_rounding='rtz')", lower, a)


@upstream_only
@pytest.mark.parametrize(
    ("name", "dtype"), [("float8e4nv", torch.float8_e4m3fn), ("float8e5", torch.float8_e5m2)]
)
def test_float8_decodes_every_code_and_saturates(name, dtype):
    codes = torch.arange(256, dtype=torch.uint8)
    exact(f"a.to(tl.{name}, bitcast=True).to(tl.float32)", codes.view(dtype).float(), codes)
    a = sample(1024) * 2.0 ** torch.randint(-20, 20, (1024,))
    greatest = torch.finfo(dtype).max
    expected = a.clamp(-greatest, greatest).to(dtype).view(torch.uint8)
    exact(f"a.to(tl.{name}).to(tl.uint8, bitcast=True)", expected, a)


def test_a_cast_to_int32_saturates():
    a = torch.tensor([1.9, -1.9, 3e9, -3e9, INF, -INF, NAN, 2.0**31 - 128])
    most = 2**31 - 1
    expected = [1, -1, most, -most - 1, most, -most - 1, 0, 2**31 - 128]
    exact("a.to(tl.int32)", torch.tensor(expected, dtype=torch.int32), a)


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16, torch.int32, torch.int64, torch.uint8])
def test_integer_arithmetic_wraps_and_truncates(dtype):
    a, b = integers(dtype, 64), integers(dtype, 64).flip(0) | 2
    exact("(a + b) * a - (a ^ b)", (a + b) * a - (a ^ b), a, b)
    b = (b % 50).clamp(min=2) * (1 if dtype == torch.uint8 else (b.sign() | 1))
    exact("a // b", a.div(b, rounding_mode="trunc"), a, b)
    exact("a % b", a.fmod(b), a, b)
    exact("(a >> (b & 7)) + (a << (b & 3))", (a >> (b & 7)) + (a << (b & 3)), a, b)
    exact("tl.where(a < b, tl.maximum(a, b), tl.minimum(a, b))", b, a, b)
    exact("a.to(tl.float32)", a.float(), a)


@upstream_only
@pytest.mark.parametrize("bits", [16, 32, 64])
def test_unsigned_integers(bits):
    signed = getattr(torch, f"int{bits}")
    a, b = integers(signed, 64), integers(signed, 64).flip(0) | 1
    x, y = (f"{name}.to(tl.uint{bits}, bitcast=True)" for name in "ab")
    left, right = (v.numpy().astype(f"uint{bits}") for v in (a, b))

    def expect(values):
        return torch.from_numpy(values.astype(f"int{bits}"))

    exact(
        f"{x} // {y} + {x} % {y} + ({x} >> 3)",
        expect(left // right + left % right + (left >> 3)),
        a,
        b,
    )
    exact(f"tl.where({x} <= {y}, {x}, {y})", expect(left.clip(max=right)), a, b)
    exact(f"{x}.to(tl.float64)", torch.from_numpy(left.astype("float64")), a)


def test_dividing_by_zero_in_masked_lanes_does_not_trap():
    a, b = torch.tensor([7, 7, -(2**63), 9]), torch.tensor([0, 2, -1, 0])
    exact("tl.where(b > 0, a // b + a % b, 0)", torch.tensor([0, 4, 0, 0]), a, b)


@pytest.mark.parametrize("operator", ["<", "<=", ">", ">=", "==", "!="])
def test_comparisons_with_nan(operator):
    a, b = torch.tensor([1, 2, NAN, NAN] * 8), torch.tensor([2, 2, 1, NAN, 0, NAN, INF, -0.0] * 4)
    exact(f"a {operator} b", eval(f"a {operator} b"), a, b)


def test_minimum_and_maximum_of_nan():
    a, b = torch.tensor([1, NAN, 3, NAN]), torch.tensor([NAN, 2, 0, NAN])
    exact("tl.maximum(a, b, tl.PropagateNan.NONE)", torch.fmax(a, b), a, b)
    exact("tl.minimum(a, b, tl.PropagateNan.ALL)", torch.minimum(a, b), a, b)
    exact("tl.clamp(a, 2.0, 2.5, tl.PropagateNan.ALL)", a.clamp(2, 2.5), a)


@pytest.mark.parametrize(
    "name",
    [
        *(
            f"tl.{it}"
            for it in [
                "exp",
                "exp2",
                "log",
                "log2",
                "sin",
                "cos",
                "sqrt",
                "rsqrt",
                "erf",
                "floor",
                "ceil",
                "sigmoid",
            ]
        ),
        *(
            f"libdevice.{it}"
            for it in ["tanh", "log1p", "tan", "atan", "asinh", "cosh", "log10", "trunc"]
        ),
    ],
)
def test_functions_of_floats(name):
    a = torch.cat([sample(60) * 4, torch.tensor([0.0, 1e-3, 20.0, -30.0])])
    close(f"{name}(a)", getattr(torch, name.partition(".")[2])(a.double()), a)


def test_functions_of_libdevice_with_other_types():
    a, b = torch.tensor([0.5, 1.5, 2.5, -2.5, INF, NAN, 7, 9]), torch.arange(8, dtype=torch.int32)
    exact("libdevice.isnan(a) != 0", a.isnan(), a)
    exact("libdevice.rint(a)", a.round(), a)
    exact("libdevice.ldexp(a, b)", a * 2**b, a, b)
    close("libdevice.pow(tl.abs(a), b.to(tl.float32))", a.abs().double() ** b, a, b)


def test_scalars_compute_as_tiles_do():
    a, b = torch.tensor(2.5, dtype=torch.float16), torch.tensor(-7, dtype=torch.int8)
    exact("tl.where((a > 2) & (b < 0), a * a + (b // 2).to(tl.float16), a)", a * a - 3, a, b)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_reductions_along_each_axis(axis):
    a = sample(4, 32, 8)
    close(f"tl.sum(a, {axis})", a.double().sum(axis), a)
    exact(f"tl.max(a, {axis}) - tl.min(a, {axis})", a.amax(axis) - a.amin(axis), a)
    ties = a.round()
    exact(f"tl.argmax(a, {axis})", ties.argmax(axis).int(), ties)
    close(f"tl.cumsum(a, {axis})", a.double().cumsum(axis), a)
    close(f"tl.cumsum(a, {axis}, reverse=True)", a.double().flip(axis).cumsum(axis).flip(axis), a)


COMPOSE = """
    @triton.jit
    def compose(scale, shift, later_scale, later_shift):
        return scale * later_scale, shift * later_scale + later_shift

    @triton.jit
    def last_positive(earlier, later):
        if later > 0:
            earlier = later
        return earlier
"""


def test_combiners_keep_the_order_of_their_elements():
    a, b = torch.randint(-2, 3, (4, 16), dtype=torch.int32), integers(torch.int32, 4, 16)
    states = b.clone()
    for i in range(1, 16):
        states[:, i] += states[:, i - 1] * a[:, i]
    exact("tl.associative_scan((a, b), 1, compose)[1]", states, a, b, helpers=COMPOSE)
    exact("tl.reduce((a, b), 1, compose)[1]", states[:, -1], a, b, helpers=COMPOSE)
    c = torch.tensor([3, 0, 5, 0, 0, 7, 0, 0], dtype=torch.int32)
    expected = torch.tensor([3, 3, 5, 5, 5, 7, 7, 7], dtype=torch.int32)
    exact("tl.associative_scan(a, 0, last_positive)", expected, c, helpers=COMPOSE)


@vendors_only
def test_tiles_of_any_size():
    a = sample(3, 37)
    close("tl.sum(tl.exp(a), 1)", a.double().exp().sum(1), a)
    exact("tl.argmin(a, 1)", a.argmin(1).int(), a)


def test_rearranging_tiles():
    a, b = sample(4, 8, 2), sample(4, 8, 2)
    exact("tl.permute(a, (2, 0, 1)) + 1", a.permute(2, 0, 1) + 1, a)
    exact("tl.reshape(tl.permute(a, (1, 0, 2)), (16, 4))", a.transpose(0, 1).reshape(16, 4), a)
    exact("tl.join(a, b)", torch.stack([a, b], -1), a, b)
    exact("tl.split(a)[0] - tl.split(b)[1]", a[..., 0] - b[..., 1], a, b)
    exact("tl.flip(a, 1)", a.flip(1), a)
    exact("tl.sum(a, 1)[:, None, :] * 0 + b", b, a, b)


def test_sorting_gathering_and_counting():
    a, places = sample(4, 16), torch.randint(0, 16, (4, 32), dtype=torch.int32)
    exact("tl.sort(a, descending=True)", a.sort(descending=True).values, a)
    exact("tl.gather(a, b, 1)", a.gather(1, places.long()), a, places)
    counts = places.flatten().bincount(minlength=16).int()
    exact("tl.histogram(a, 16)", counts, places.flatten())


@vendors_only
def test_the_extensions_of_cann():
    a, b, at = sample(6, 10), sample(2, 4), torch.tensor(3, dtype=torch.int32)
    cann = "tl.extra.cann.extension"
    exact(f"{cann}.extract_slice(a, (1, 2), (2, 4), (2, 1))", a[1:5:2, 2:6], a)
    exact(f"{cann}.extract_slice(a, (b, 2), (2, 4), (1, 2))", a[3:5, 2::2], a, at)
    exact(f"{cann}.get_element(a, (b, b + 1))", a[3, 4], a, at)
    # The part of a slice that is outside its tile may be read, as long as it is not used.
    overhang = f"{cann}.extract_slice(a, (4, b), (1, 16), (1, 1))"
    padded = torch.nn.functional.pad(a[4:5, 3:], (0, 9))
    exact(f"tl.where(tl.arange(0, 16)[None, :] < 7, {overhang}, 0.0)", padded, a, at)
    with pytest.raises(IndexError, match="reads out of bounds, from a slice"):
        evaluate(overhang, padded, a, at)
    expected = a.clone()
    expected[3:5, 1:5] = b
    exact(f"{cann}.insert_slice(a, b, (c, 1), (2, 4), (1, 1))", expected, a, b, at)
    exact(f"{cann}.sort(a, descending=True)", a.sort(descending=True).values, a)
    exact(f"{cann}.flip(a, 0)", a.flip(0), a)
    wide = torch.tensor([300, -300, 5, -128], dtype=torch.int32)
    for source in (wide, wide.float()):
        expected = wide.clamp(-128, 127).to(torch.int8)
        exact(f"{cann}.cast(a, tl.int8, overflow_mode='saturate')", expected, source)
    with pytest.raises(IndexError, match=r"\(2, 4\) at \(5, 1\) in a tile of shape \(6, 10\)"):
        evaluate(f"{cann}.insert_slice(a, b, (c + 2, 1), (2, 4), (1, 1))", a, a, b, at)


@pytest.mark.parametrize("dtype", [torch.float32, *HALVES, torch.int8])
@pytest.mark.parametrize("batch", [(), (2,)])
def test_dot(dtype, batch):
    a, b = (torch.randint(-9, 9, (*batch, *shape)).to(dtype) for shape in ((16, 64), (32, 64)))
    c = torch.randint(-9, 9, (*batch, 16, 32)).to(
        torch.int32 if dtype == torch.int8 else torch.float32
    )
    expected = (a.double() @ b.double().mT + c).to(c.dtype)
    order = (0, 2, 1) if batch else (1, 0)
    exact(f"tl.dot(a, tl.permute(b, {order}), c, out_dtype=c.dtype)", expected, a, b, c)


def test_a_factor_of_dot_may_also_be_its_addend():
    a = torch.randint(-9, 9, (64, 64)).float()
    exact("tl.dot(a, a, a)", a @ a + a, a)


def test_random_numbers():
    counters, seed = torch.arange(4096, dtype=torch.int32), 2**40 + 17
    words = torch.tensor([philox(seed, [i, 0, 0, 0])[0] for i in range(4096)]).int()
    exact(f"tl.randint({seed}, a).to(tl.int32, bitcast=True)", words, counters)
    normal = evaluate("tl.randn(5, a)", counters.float(), counters)
    assert abs(normal.mean()) < 0.06
    assert abs(normal.std() - 1) < 0.06


@triton.jit
def _steps_to_one(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


@triton.jit
def _classify(n):
    if n % 3 == 0:
        if n % 2 == 0:
            return n * 100
        n += 1
    if n > 6:
        return -n
    return _steps_to_one(n)


@triton.jit
def branching(out):
    program = tl.program_id(0)
    if program == 4:
        return
    total, previous, current = 0, tl.full((4,), 0, tl.int32), tl.full((4,), 1, tl.int32)
    for n in range(program + 1, 0, -2):
        total += _classify(n)
        previous, current = current, previous + current
    tl.store(out + program, total * 1000 + tl.sum(previous))


def test_loops_branches_and_early_returns():
    def classify(n):
        if n % 6 == 0:
            return n * 100
        n += n % 3 == 0
        return -n if n > 6 else {1: 0, 2: 1, 4: 2, 5: 5}[n]

    def result(program):
        numbers = range(program + 1, 0, -2)
        return sum(map(classify, numbers)) * 1000 + 4 * [0, 1, 1, 2, 3, 5, 8][len(numbers)]

    out = torch.full((12,), -1, dtype=torch.int32, device=DEVICE)
    branching[(12,)](out)
    assert out.tolist() == [-1 if program == 4 else result(program) for program in range(12)]


@triton.jit
def place_in_grid(out):
    place = tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)
    place = place * tl.num_programs(0) + tl.program_id(0)
    tl.store(out + place, tl.program_id(0) + 10 * tl.program_id(1) + 100 * tl.program_id(2))


def test_a_grid_of_three_dimensions():
    out = torch.empty(24, dtype=torch.int32, device=DEVICE)
    place_in_grid[2, 3, 4](out)
    assert out.tolist() == [
        x + 10 * y + 100 * z for z in range(4) for y in range(3) for x in (0, 1)
    ]


@triton.jit
def talking(x):
    value = tl.load(x + tl.program_id(0) * 2 + tl.arange(0, 2))
    tl.device_print("value", value)
    tl.device_assert(value < 5, "too large")


def test_printing_and_asserting(capfd):
    talking[(2,)](torch.tensor([1, -2, 3, 4], device=DEVICE), debug=True)
    torch.accelerator.synchronize()
    assert capfd.readouterr().out.splitlines()[1::2] == [
        "pid (0, 0, 0) idx (1) value: -2",
        "pid (1, 0, 0) idx (1) value: 4",
    ]
    talking[(2,)](torch.tensor([1, 2, 3, 9], device=DEVICE), debug=True)
    with pytest.raises(RuntimeError, match=r"program \(1, 0, 0\).*language_test.py:\d+.*too large"):
        torch.accelerator.synchronize()


@upstream_only
def test_a_construct_that_cardless_lacks_is_named_with_its_line():
    kernel = compiled("""
        @triton.jit
        def kernel(x):
            value = tl.load(x + tl.arange(0, 4))
            value = tl.inline_asm_elementwise("mov $0, $1;", "=r,r", [value], tl.float32, True, 1)
            tl.store(x + tl.arange(0, 4), value)
    """)
    message = r"triton::kernel at .*\.py:5: cardless does not implement .*inline_asm"
    with pytest.raises(NotImplementedError, match=message):
        kernel[(1,)](torch.zeros(4, device=DEVICE))
    with pytest.raises(NotImplementedError, match="the libdevice function __nv_fadd_rd"):
        evaluate("libdevice.add_rd(a, a)", sample(4), sample(4))
