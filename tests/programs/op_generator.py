"""Makes up programs, a line at a time, from the tensors that the earlier lines left."""

import dataclasses
import enum
import math
import random

import torch
from support import DTYPES, FLOATS


class Error(enum.Enum):
    """How far a step's result may be from the CPU's."""

    NONE = enum.auto()
    ROUNDING = enum.auto()  # A little of its own size.
    OF_TERMS = enum.auto()  # A little of what it gives for the inputs' magnitudes.
    OF_INPUTS = enum.auto()  # A little of the largest input, squared.
    ANY = enum.auto()  # It draws random numbers.


@dataclasses.dataclass(frozen=True)
class Step:
    line: str
    error: Error = Error.NONE


def forms(error, text):
    return [(error, form.strip()) for form in text.replace("\n", "|").split("|") if form.strip()]


# The fields are methods of `Blanks`.
POINTWISE = [
    *forms(
        Error.NONE,
        """
        {a}.neg() | {a}.abs() | {a}.relu() | {a}.sign() | {a}.floor() | {a}.round() | ~{a}
        {a}.clamp(-1, 2) | {a}.maximum({b}) | {a}.fmin({b}) | {a}.nan_to_num() | {a}.isnan()
        {a} > {b} | {a} == {b} | {a} <= {number} | {a} & {b} | {a} ^ {b} | {a}.logical_or({b})
        {a}.masked_fill({mask}, 3) | {a}.where({mask}, {b}) | {a}.to({floats}) | {a}.bool()
        {a}.nan_to_num().clamp(0, 99).to({dtype})
        """,
    ),
    *forms(
        Error.ROUNDING,
        """
        {a} + {b} | {a} - {b} | {a} * {b} | {a} / {b} | {a} + {number} | {a} * {number}
        {number} - {a} | {a} / {number} | {a}.square() | {a}.sqrt() | {a}.rsqrt() | {a}.exp()
        {a}.log() | {a}.tanh() | {a}.sigmoid() | {a}.sin() | {a}.erf() | {a}.fmod({b})
        {a}.reciprocal() | functional.leaky_relu({a}) | {a}.pow(3)
        """,
    ),
    *forms(Error.OF_TERMS, "{a}.add({b}, alpha=3) | {a}.addcmul({b}, {b}, value=2)"),
    *forms(Error.OF_INPUTS, "functional.silu({a}) | functional.softplus({a})"),
]
VIEWS = forms(
    Error.NONE,
    """
    {a}.transpose({dim}, {dim}) | {a}.movedim({dim}, -1) | {a}.flatten() | {a}.reshape({reshaped})
    {a}[{slices}] | {a}[{slices}] | {a}.select({dim}, -1) | {a}.unsqueeze({dim}) | {a}.diagonal()
    {a}.expand(2, *{a}.shape) | {a}.unfold({dim}, 3, 2) | {a}.contiguous() | {a}.squeeze()
    """,
)
WRITES = [
    *forms(
        Error.NONE,
        """
        {target}.fill_({number}) | {target}.zero_() | {target}.relu_() | {target}.clamp_(-2, 1)
        {target}.copy_({like}) | {target}.masked_fill_({mask}, 1) | {target}.tril_()
        {target}.index_fill_({axis}, {indices}, 2) | {target}[::2].copy_({a}[1::2])
        torch.maximum({b}, {twin}, out={target})
        """,
    ),
    *forms(
        Error.ROUNDING,
        """
        {target}.add_({b}) | {target}.mul_({b}) | {target}.mul_({number}) | {target}.sub_({a})
        {target}.tanh_() | torch.mul({twin}, {b}, out={target}) | {target}[1::2].add_({a}[::2])
        """,
    ),
    *forms(Error.OF_TERMS, "{target}.index_add_({axis}, {indices}, {rows})"),
    *forms(Error.ANY, "{target}.uniform_() | {target}.normal_() | {target}.bernoulli_(0.3)"),
]
OTHERS = [
    *forms(
        Error.NONE,
        """
        {a}.amax({dims}, {flag}) | {a}.argmin({dim}) | {a}.any({dim}) | {a}.count_nonzero({dims})
        {a}.flip({dims}) | {a}.roll(5, {dim}) | {a}.triu() | torch.cat([{a}, {twin}], {dim})
        {a}.index_select({axis}, {indices}) | {a}.movedim({axis}, 0)[{indices}] | {a}.clone()
        {a}.sort(dim={dim}, stable=True).indices | {a}.topk(2, {dim}).values | {a}.nonzero()
        {a}.masked_select({mask}) | functional.pad({a}, (1, 2)) | {a}.cummax({dim}).values
        functional.max_pool2d({a}, 2) | {a}.long() // ({b}.bool() * 5 - 2)
        {a}.to(on({device}), copy=True) | {a}.cpu().to(on({device}), copy=True)
        """,
    ),
    *forms(
        Error.OF_TERMS,
        """
        {a}.sum({dims}, {flag}) | {a}.sum({dims}, True) | {a}.mean(-1, True) | {a}.cumsum({dim})
        {a}.mean({dims}, {flag}) | {a} @ {matrix} | {a} @ {matrix}.clone() | {a} @ {a}.mT
        functional.conv2d({a}, {filters}, padding=1) | functional.avg_pool2d({a}, 2)
        """,
    ),
    *forms(
        Error.OF_INPUTS,
        """
        {a}.softmax({dim}) | {a}.log_softmax({dim}) | {a}.var({dims}, correction=0)
        functional.layer_norm({a}, {a}.shape[-1:], eps=1) | {a}.logsumexp({dim})
        """,
    ),
    *forms(Error.ANY, "torch.rand_like({a}) | functional.dropout({a})"),
]
SWITCHES = ["set_jit(True)", "set_jit(True)", "set_jit(False)", "empty_cache()", "wait()"]
SWITCHES += [f"use_stream({number})" for number in range(3)]

STEPS = 20
MOST_ELEMENTS = 200_000


def repeats_elements(tensor):
    reach = 0
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size > 1 and stride <= reach:
            return True
        reach += stride * (size - 1)
    return False


def shares_memory(a, b):
    return a.untyped_storage()._cdata == b.untyped_storage()._cdata


class UnfitError(Exception):
    """The form does not suit the tensor."""


class Blanks:
    """Fills in a form that is about the tensor `name`. `steps` make what else it needs."""

    def __init__(self, generator, name):
        self.generator, self.pick, self.name = generator, generator.pick, name
        self.tensor = generator.tensors[name]
        self.shape = list(self.tensor.shape)
        self.along = self.pick.randrange(max(self.tensor.dim(), 1))
        self.count = self.pick.randint(0, 6)
        self.is_written = False
        self.steps = []

    def __getitem__(self, field):
        return getattr(self, field)()

    def new(self, shape, dtype=None, below=None):
        if math.prod(shape) > MOST_ELEMENTS:
            raise UnfitError
        dtype = dtype or self.tensor.dtype
        name, step = self.generator.new(shape, dtype, self.tensor.device.index, below)
        self.steps.append(step)
        return name

    def broadcasting(self, dtypes, new_dtype, whole=False):
        def fits(other):
            sizes = zip(reversed(other.shape), reversed(self.shape), strict=False)
            return (
                other.device == self.tensor.device
                and other.dtype in dtypes
                and other.dim() <= len(self.shape)
                and all(size in (1, ours) for size, ours in sizes)
                and not (whole and other.shape != self.tensor.shape)
                # The CPU's result would depend on the order of its loop.
                and not (self.is_written and shares_memory(other, self.tensor))
            )

        names = [name for name, other in self.generator.tensors.items() if fits(other)]
        if names and self.pick.random() < 0.8:
            return self.pick.choice(names)
        shape = [size if whole or self.pick.random() < 0.7 else 1 for size in self.shape]
        return self.new(shape[0 if whole else self.pick.choice([0, 0, 1, 9]) :], new_dtype)

    def a(self):
        return self.name

    def target(self):
        if repeats_elements(self.tensor):
            raise UnfitError
        return self.name

    def b(self):
        return self.broadcasting(DTYPES, self.pick.choice([None, None, *FLOATS, torch.int32]))

    def like(self):
        return self.broadcasting(DTYPES if self.tensor.is_floating_point() else [], None)

    def twin(self):
        return self.broadcasting([self.tensor.dtype], None, whole=True)

    def mask(self):
        return self.broadcasting([torch.bool], torch.bool)

    def indices(self):
        if not self.shape or self.shape[self.along] == 0:
            raise UnfitError
        return self.new([self.count], torch.int64, below=self.shape[self.along])

    def rows(self):
        return self.new([*self.shape[: self.along], self.count, *self.shape[self.along + 1 :]])

    def matrix(self):
        columns = self.pick.choice([1, 5, 33, 70])
        return self.new([*self.shape[-1:], columns])

    def filters(self):
        if self.shape[-3:-2] == [0]:  # The CPU would give no channels either.
            raise UnfitError
        taps = self.pick.choice([1, 2, 3])
        name = self.new([self.pick.choice([1, 7, 20]), *self.shape[-3:-2], taps, taps])
        # Only some of the CPU's kernels multiply the padding.
        return f"{name}.nan_to_num(0, 0, 0)"

    def axis(self):
        return self.along

    def dim(self):
        return self.pick.randrange(-max(len(self.shape), 1), max(len(self.shape), 1))

    def dims(self):
        return [dim for dim in range(len(self.shape)) if self.pick.random() < 0.5] or [-1]

    def slices(self):
        choices = [":", ":", ":", "1:", ":-1", "::2", "1::3", ":1", "3:20"]
        return ", ".join(self.pick.choices(choices, k=len(self.shape))) or "None"

    def reshaped(self):
        return self.pick.sample(self.shape, len(self.shape))

    def number(self):
        return self.pick.choice([2, -3, 0, 0.5, -1.25, round(self.pick.uniform(-2, 2), 3)])

    def flag(self):
        return self.pick.random() < 0.5

    def floats(self):
        return self.pick.choice(FLOATS)

    def dtype(self):
        return self.pick.choice(DTYPES)

    def device(self):
        return self.pick.randrange(2)


class Generator:
    """Iterates over steps. The caller runs each at once, and so changes `tensors`."""

    def __init__(self, seed, tensors):
        self.pick, self.tensors = random.Random(seed), tensors
        self.names = (f"t{number}" for number in range(10**6))
        # Only large launches fuse, or take several threads.
        self.elements = self.pick.choice([1, 30, 30, 600, 10_000, 10_000, 40_000])

    def __iter__(self):
        yield Step(f"set_jit({self.pick.random() < 0.7})")
        if self.pick.random() < 0.15:
            yield from self.convolve_patchy_image()
        for _ in range(STEPS):
            if not self.tensors or self.pick.random() < 0.05:
                yield self.start()
            if self.pick.random() < 0.12:
                yield Step(self.pick.choice(SWITCHES))
            yield from self.operation()
            for name, tensor in list(self.tensors.items()):
                is_latest = name == next(reversed(self.tensors))
                if tensor.numel() > MOST_ELEMENTS or (self.pick.random() < 0.4 and not is_latest):
                    yield Step(f"del {name}")

    def new(self, shape, dtype, device, below=None):
        name, seed = next(self.names), self.pick.randrange(10**5)
        return name, Step(f"{name} = new({shape}, {dtype}, on({device}), {seed}, {below})")

    def start(self):
        rank = self.pick.choice([1, 2, 2, 2, 3, 3, 4])
        shape = [self.pick.randint(1, math.ceil(2 * self.elements ** (1 / rank)))] * (rank - 1)
        shape = [self.pick.choice([size, size, 1, 3, 16]) for size in shape]
        shape.append(self.elements // math.prod(shape) + self.pick.randrange(3))
        self.pick.shuffle(shape)
        dtype = self.pick.choice([*FLOATS, *FLOATS, torch.float32, *DTYPES])
        return self.new(shape, dtype, self.pick.choice([0, 0, 1]))[1]

    def convolve_patchy_image(self):
        """It is large enough for the algorithms that compute a tile of outputs at once."""
        channels, filters = self.pick.choices([32, 33, 48], k=2)
        shape = [self.pick.randint(1, 2), channels, *self.pick.choices(range(12, 19), k=2)]
        dtype, image = self.pick.choice([torch.float32, *FLOATS]), next(self.names)
        yield Step(f"{image} = patchy({shape}, {dtype}, on(0), {self.pick.randrange(10**5)})")
        # The transposed form is also the backward pass of the other.
        op, sizes = self.pick.choice(
            [("conv2d", [filters, channels]), ("conv_transpose2d", [channels, filters])]
        )
        weight, step = self.new([*sizes, 3, 3], dtype, 0)
        yield step
        arguments = f"{image}, {weight}.nan_to_num(0, 0, 0), padding={self.pick.randrange(2)}"
        yield Step(f"{next(self.names)} = functional.{op}({arguments})", Error.OF_TERMS)

    def operation(self):
        names = list(self.tensors)
        largest = max(names, key=lambda name: self.tensors[name].numel())
        blanks = Blanks(self, self.pick.choice([names[-1], names[-1], largest, *names[:1]]))
        [table] = self.pick.choices([POINTWISE, VIEWS, WRITES, OTHERS], [5, 2, 2, 3])
        error, form = self.pick.choice(table)
        blanks.is_written = table is WRITES
        if math.prod(blanks.shape[:-1]) ** 2 > 8 * MOST_ELEMENTS:
            form = form.replace("{a}.mT", "{matrix}")
        try:
            line = form.format_map(blanks)
        except UnfitError:
            return
        yield from blanks.steps
        if table is POINTWISE and self.pick.random() < 0.1:
            line = f"beside(lambda: {line}, lambda: {blanks.name}.clone())"
        yield Step(line if table is WRITES else f"{next(self.names)} = {line}", error)
