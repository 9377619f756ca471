"""Seeded random kernels, each against the same formula in PyTorch on the CPU.

A kernel loads strided, masked blocks, mixes dtypes, and may loop, branch, reduce and multiply. Its
operations are all exactly rounded, so the two results have to agree bit for bit.
"""

import os
import random
from typing import NamedTuple

import pytest
import torch
from support import assert_ran
from triton_support import DEVICE, assert_same, compiled

KERNELS = int(os.environ.get("RANDOM_KERNELS", "60"))
FLOATS = ["float32", "float16", "bfloat16"]
DTYPES = [*FLOATS, "int8", "int32", "int64"]


class Value(NamedTuple):
    name: str
    dtype: str


class Program:
    """Writes each statement twice: in Triton, and in PyTorch on one whole block."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.rows, self.columns = (self.random.choice([2, 8, 16, 32]) for _ in range(2))
        self.triton, self.torch, self.values = [], [], []
        self.indent = "    "
        self.count = 0

    def emit(self, in_triton, in_torch=None):
        self.triton.append(self.indent + in_triton)
        self.torch.append(self.indent + (in_torch or in_triton))

    def define(self, dtype, in_triton, in_torch=None, name=None):
        self.count += 1
        value = Value(name or f"v{self.count}", dtype)
        self.emit(
            f"{value.name} = tl.broadcast_to(({in_triton}).to(tl.{dtype}), {self.shape})",
            f"{value.name} = ({in_torch or in_triton}).to(torch.{dtype}).expand{self.shape}",
        )
        self.values += [] if name else [value]
        return value

    @property
    def shape(self):
        return self.rows, self.columns

    def pick(self, dtype):
        """Returns the name of a value of that dtype. Its elements are finite and small."""
        value = self.random.choice(self.values[-6:])
        return value.name if value.dtype == dtype else self.define(dtype, value.name).name

    def small(self, text, dtype, **options):
        """Keeps values small, so that no cast overflows and sums are exact in any order."""
        wide = self.define("float32", *text).name
        limited = self.define("float32", f"tl.clamp({wide}, -90.0, 90.0)", f"{wide}.clamp(-90, 90)")
        self.values[-2:] = []
        return self.define(dtype, limited.name, **options)

    def operation(self, dtype, **options):
        a, b, c = (self.pick(dtype) for _ in range(3))
        axis = self.random.randrange(2)
        keep = f"{axis}, keep_dims=True", f"{axis}, keepdim=True"
        whole = f"{a}.to(tl.int32)", f"{a}.int()"
        sign = self.random.choice("+-*")
        choices = [
            (f"({a} {sign} {b}).to(tl.{dtype})", f"{a} {sign} {b}"),
            (
                f"tl.where(({a} < {b}) & (i != 1), {c}, {a})",
                f"torch.where(({a} < {b}) & (i != 1), {c}, {a})",
            ),
            (f"tl.maximum({a}, {b})", f"torch.maximum({a}, {b})"),
            (f"tl.abs({a}) + (j % 3).to(tl.{dtype})", f"{a}.abs() + (j % 3).to(torch.{dtype})"),
            (f"tl.max({a}, {keep[0]})", f"{a}.amax({keep[1]})"),
            (f"tl.sum({whole[0]}, {keep[0]})", f"{whole[1]}.sum({keep[1]})"),
            (f"tl.argmin({whole[0]}, {keep[0]})", f"{whole[1]}.argmin({keep[1]})"),
            (f"tl.cumsum({whole[0]}, {axis})", f"{whole[1]}.cumsum({axis})"),
            (
                f"{whole[0]} // (j + 1) + {whole[0]} % 7",
                f"{whole[1]}.div(j + 1, rounding_mode='trunc') + {whole[1]}.fmod(7)",
            ),
            (f"tl.reshape(tl.trans({a}), {self.shape})", f"{a}.T.reshape{self.shape}"),
            (f"tl.div_rn({a}.to(tl.float32), i + 1.5)", f"{a}.float() / (i + 1.5)"),
        ]
        if self.rows == self.columns >= 16:
            halves = [f"{x}.to(tl.int8).to(tl.float16)" for x in (a, b)]
            exact = [f"{x}.to(torch.int8).float()" for x in (a, b)]
            choices += [
                (
                    f"tl.dot({halves[0]}, tl.trans({halves[1]})) * 0.125",
                    f"{exact[0]} @ {exact[1]}.T * 0.125",
                )
            ] * 2
        return self.small(self.random.choice(choices), dtype, **options)

    def statements(self, count, depth=0):
        for _ in range(count):
            dtype = self.random.choice(DTYPES)
            if depth == 2 or self.random.random() < 0.7:
                self.operation(dtype)
                continue
            carried = [self.operation(dtype) for _ in range(2)]
            outside = len(self.values)
            self.emit(
                self.random.choice([f"for k{self.count} in range(p + {depth}):", "if p % 2 == 1:"])
            )
            self.indent += "    "
            self.statements(self.random.randrange(3), depth + 1)
            first, second = (value.name for value in carried)
            self.emit(f"{first}, {second} = {second}, {first}")
            self.operation(dtype, name=first)
            self.indent = self.indent[4:]
            del self.values[outside:]


def strided(generator, shape, dtype):
    values = (torch.randn(2 * shape[0] + 3, 2 * shape[1] + 3) * 9).to(getattr(torch, dtype))
    transposes, steps = generator.random() < 0.3, [generator.choice([1, 1, 2]) for _ in shape]
    return values.T.contiguous().T if transposes else values, steps


@pytest.mark.parametrize("seed", range(KERNELS))
def test_a_random_kernel(mode, seed):
    program, programs = Program(seed), 3
    rows, columns = program.shape
    shape = programs * rows - program.random.randrange(rows), program.random.randint(1, columns)
    torch.manual_seed(seed)
    on_card, blocks = [], []
    for name in ("x", "y"):
        dtype = program.random.choice(DTYPES)
        whole, (down, across) = strided(program.random, shape, dtype)
        views = [it[1::down, 2::across][: shape[0], : shape[1]] for it in (whole, whole.to(DEVICE))]
        padding = 0, columns - shape[1], 0, programs * rows - shape[0]
        blocks.append(torch.nn.functional.pad(views[0], padding, value=3).split(rows))
        on_card.append(views[1])
        row_stride, stride = views[1].stride()
        offsets = f"(p * {rows} + i) * {row_stride} + j * {stride}"
        address = f"{name} + " + program.random.choice([offsets, f"({offsets})"])
        program.define(dtype, f"tl.load({address}, mask=mask, other=3)", name)
    program.statements(6)
    program.emit(f"result = {program.pick('float32')}")

    kernel = compiled(
        "\n".join(
            [
                "@triton.jit",
                "def kernel(out, x, y):",
                "    p = tl.program_id(0)",
                f"    i, j = tl.arange(0, {rows})[:, None], tl.arange(0, {columns})[None, :]",
                f"    mask = (p * {rows} + i < {shape[0]}) & (j < {shape[1]})",
                *program.triton,
                f"    tl.store(out + (p * {rows} + i) * {shape[1]} + j, result, mask=mask)",
            ]
        )
    )
    out = torch.empty(shape, device=DEVICE)
    kernel[(programs,)](out, *on_card)

    names = {"torch": torch, "i": torch.arange(rows)[:, None], "j": torch.arange(columns)[None, :]}
    exec("\n".join(["def formula(p, x, y):", *program.torch, "    return result"]), names)
    expected = torch.cat(
        [names["formula"](p, *inputs) for p, inputs in enumerate(zip(*blocks, strict=True))]
    )
    assert_ran("triton::kernel", mode)
    assert_same(out, expected[: shape[0], : shape[1]])
