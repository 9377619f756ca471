"""Pointwise operators, casts and copies."""

import torch
from torch import special
from torch.nn import functional

from catalog.entry import Draw, Operator, each


def one(d: Draw) -> list[torch.Tensor]:
    return [d.normal()]


def two(d: Draw) -> list[torch.Tensor]:
    return [d.normal(), d.normal()]


def two_constants(d: Draw) -> list[torch.Tensor]:
    return [x.detach() for x in two(d)]


def complex_parts(d: Draw) -> list[torch.Tensor]:
    return [d.normal(d.rows, d.columns // 2, 2).detach().float() for _ in range(2)]


def positive(d: Draw) -> list[torch.Tensor]:
    return [d.uniform(1.1, 4)]


def two_positive(d: Draw) -> list[torch.Tensor]:
    return [d.uniform(1.1, 4), d.uniform(1.1, 4)]


def fraction(d: Draw) -> list[torch.Tensor]:
    return [d.uniform(0.05, 0.95)]


def complex_product(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(torch.view_as_complex(a) * torch.view_as_complex(b))


OPERATORS = [
    *each(torch, "abs neg sign ceil floor round trunc frac exp exp2 expm1 nan_to_num", one),
    *each(torch, "sin cos sinh cosh atan asinh sinc angle erf erfc i0 sigmoid tanh relu", one),
    *each(torch, "isnan isneginf isposinf signbit clone", one),
    *each(torch, "log log2 log10 log1p sqrt rsqrt reciprocal acosh lgamma digamma", positive),
    *each(torch, "asin acos atanh tan erfinv logit", fraction),
    *each(special, "erfcx i0e i1 i1e log_ndtr", one),
    *each(special, "entr ndtri", fraction),
    *each(functional, "elu gelu silu mish softplus logsigmoid leaky_relu hardtanh", one),
    *each(functional, "hardsigmoid hardswish hardshrink softshrink", one),
    *each(torch, "add sub rsub mul maximum minimum fmax fmin copysign atan2 hypot", two),
    *each(torch, "logaddexp logaddexp2 eq ne lt le gt ge", two),
    # The CPU stops at the first difference, so only equal tensors make it read them.
    *each(torch, "equal", lambda d: [x := d.normal(), x.clone()]),
    *each(torch, "div fmod remainder pow xlogy", two_positive),
    *each(special, "xlog1py", two_positive),
    *each(torch, "floor_divide heaviside nextafter", two_constants),
    *each(special, "gammainc gammaincc zeta", lambda d: [x.detach() for x in two_positive(d)]),
    *each(torch, "addcmul addcdiv lerp", lambda d: two(d) + positive(d)),
    *each(torch, "clamp_min clamp_max", lambda d: [d.normal(), 0.5]),
    *each(torch, "gcd lcm bitwise_xor", lambda d: [d.integers(999), d.integers(999)]),
    *each(
        torch, "bitwise_left_shift bitwise_right_shift", lambda d: [d.integers(99), d.integers(9)]
    ),
    *each(torch, "bitwise_and bitwise_or", lambda d: [d.mask(), d.mask()]),
    *each(torch, "logical_and logical_or logical_xor", lambda d: [d.mask(), d.mask()]),
    *each(torch, "bitwise_not logical_not", lambda d: [d.mask()]),
    Operator("clamp", torch.clamp, lambda d: [d.normal(), -0.5, 0.5]),
    Operator("where", torch.where, lambda d: [d.mask(), *two(d)]),
    Operator("masked_fill", torch.masked_fill, lambda d: [d.normal(), d.mask(d.columns), -9]),
    Operator("threshold", functional.threshold, lambda d: [d.normal(), 0.5, 0]),
    Operator("gelu, tanh", lambda x: functional.gelu(x, approximate="tanh"), one),
    Operator("glu", functional.glu, lambda d: [d.normal(d.rows, 2 * d.columns)]),
    Operator("prelu", functional.prelu, lambda d: [x := d.image(), d.normal(x.shape[1])]),
    Operator("add_relu", torch._add_relu, lambda d: [x.float() for x in two_constants(d)]),
    Operator("frexp", torch.frexp, one),
    Operator("polygamma", torch.polygamma, lambda d: [1, *positive(d)]),
    Operator(
        "mvlgamma",
        lambda x: torch.mvlgamma(x, 2, out=x.clone()),
        lambda d: [d.uniform(1.1, 4).detach()],
    ),
    Operator("conj_physical", lambda x, y: torch.conj_physical(x, out=y), two_constants),
    Operator("pow, square", torch.pow, lambda d: [d.normal(), 2]),
    Operator("pow, number", torch.pow, lambda d: [*positive(d), 1.7]),
    Operator("mul, number", torch.mul, lambda d: [d.normal(), 0.3]),
    Operator("add, row", torch.add, lambda d: [d.normal(), d.normal(d.columns)]),
    Operator("mul, column", torch.mul, lambda d: [d.normal(), d.normal(d.rows, 1)]),
    Operator(
        "add, transposed", lambda a, b: a + b.T, lambda d: [d.normal(), d.normal(d.columns, d.rows)]
    ),
    Operator("add, integers", torch.add, lambda d: [d.integers(99), d.integers(99)]),
    Operator("mul, complex", complex_product, complex_parts, may_fall_back=True),
    Operator("chain", lambda x, y: ((x * y + 1).sigmoid() * x - y).relu(), two),
    Operator("cast", lambda x: x.half(), one),
    Operator("transposing copy", lambda x: x.T.contiguous(), one),
    Operator(
        "channels last",
        lambda x: x.contiguous(memory_format=torch.channels_last),
        lambda d: [d.image()],
    ),
    Operator("add, then item", lambda x: (x + 1).item(), lambda d: [d.normal(1).detach()]),
    Operator("assert_async", torch._assert_async, lambda d: [d.uniform(1, 2, 1).detach()]),
]
