"""Checks a program of single ops, views and writes against the CPU.

Each step runs by itself beside the CPU, which then takes the device's values, so no error grows.
"""

import contextlib
import dataclasses
import functools
import re

import torch
from machine import checksums, held_devices, streams, use_stream, wait
from op_generator import MOST_ELEMENTS, Error, Generator, Step, shares_memory
from support import cast_floats
from torch.nn import functional

import cardless

NOISE = torch.randn(2 * MOST_ELEMENTS, generator=torch.Generator().manual_seed(0))
NOISE[::7] = NOISE[::7].round()
NOISE[:: MOST_ELEMENTS // 3] = torch.nan
NOISE[1 :: MOST_ELEMENTS // 2] = -torch.inf

# For each feature, the text that shows it in a program.
FEATURES = {
    "JIT mode": "set_jit(True)",
    "precompiled mode": "set_jit(False)",
    "streams": "use_stream(",
    "convolution": "functional.conv",
    "convolution of zeros, NaN and outliers": "patchy(",
}

compiled = functools.lru_cache(functools.partial(compile, filename="<step>", mode="exec"))


def new(shape, dtype, device, seed, below):
    values = NOISE[seed : seed + torch.Size(shape).numel()].reshape(shape)
    if not dtype.is_floating_point:
        values = values > 0 if dtype == torch.bool else (values.nan_to_num(0, 0, 0) * 20).long()
    values = values if below is None else values % below
    return values.to(dtype, copy=True).to(device, non_blocking=True)


def patchy(shape, dtype, device, seed):
    """An image with a region of zeros, one NaN and one outlier, none of which may spread."""
    image = new(shape, torch.float32, "cpu", seed, None).nan_to_num(0, 0, 0)
    image[:, :, seed % 3 : seed % 3 + 5, seed % 4 : seed % 4 + 6] = 0
    image[0, seed % shape[1], -1 - seed % 2, seed % shape[3]] = torch.nan
    image[-1, seed % 7, seed % shape[2], -1 - seed % 3] = min(1e12, torch.finfo(dtype).max / 16)
    return image.to(dtype).to(device, non_blocking=True)


def beside(first, second):
    """Gives `first()`, which runs on another stream while this one has `second()`."""
    number = streams()[0].index(torch.npu.current_stream(0))
    use_stream(-1)
    result = first()
    use_stream(number, ordered=False)
    second()
    for own in streams():
        own[number].wait_stream(own[-1])
    return result


SHARED = {"torch": torch, "functional": functional, "new": new, "patchy": patchy}
ON_DEVICE = SHARED | {
    "on": "npu:{}".format,
    "set_jit": lambda jit: cardless.set_compile_mode(jit_compile=jit),
    "empty_cache": torch.npu.empty_cache,
    "wait": wait,
    "use_stream": use_stream,
    "beside": beside,
}
ON_CPU = dict.fromkeys(ON_DEVICE, lambda *_: "cpu") | SHARED | {"beside": lambda first, _: first()}


def execute(line, names, tensors):
    scope = names | tensors  # One dict, since a lambda sees no locals of exec().
    exec(compiled(line), scope)
    tensors.clear()
    tensors.update((name, value) for name, value in scope.items() if torch.is_tensor(value))


def finite_magnitudes(tensor):
    return tensor.double().nan_to_num(0, 0, 0).abs()


def slack(step, inputs, name):
    """What the error of a step is relative to, besides the result."""
    if step.error is Error.OF_TERMS:
        magnitudes = {
            key: value if value.dtype == torch.int64 and "index" in step.line else size
            for key, value in inputs.items()
            for size in [finite_magnitudes(value)]
        }
        execute(step.line, ON_CPU, magnitudes)
        return magnitudes[name]
    if step.error is Error.OF_INPUTS:
        largest = max(finite_magnitudes(each).max().item() for each in inputs.values())
        return torch.tensor(1 + largest, dtype=torch.float64).square()
    return torch.tensor(0.0)


def are_equal(a, b):
    return torch.equal(a, b) or bool(((a == b) | (a.isnan() & b.isnan())).all())


def assert_near(step, inputs, name, actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), "dtype or shape"
    if step.error is Error.ANY or are_equal(actual, expected):
        return
    assert step.error is not Error.NONE, "differs from the CPU"
    assert actual.is_floating_point(), "differs from the CPU"
    limits = torch.finfo(actual.dtype)
    floats = [each.dtype for each in [actual, *inputs.values()] if each.is_floating_point()]
    share = max(max(4 * torch.finfo(dtype).eps, 1e-14) for dtype in floats)
    if step.error is not Error.ROUNDING and share < 1e-3:
        share *= 64  # Long sums.
    size = slack(step, inputs, name)
    lanes = torch.finfo(torch.promote_types(actual.dtype, torch.float32))
    may_overflow = size > (lanes if step.error is Error.OF_INPUTS else limits).max / 2
    if ".mean(" in step.line:  # Whether its sum does depends on the order of the terms.
        may_overflow |= size * next(iter(inputs.values())).numel() / actual.numel() > lanes.max
    if step.error is Error.OF_INPUTS and limits.bits == 16:  # Halves are rounded only at the end.
        size = size * 64 * lanes.eps / limits.eps

    def is_near(answer):
        ours, theirs = (each.double().clamp(limits.min, limits.max) for each in (actual, answer))
        is_within = (ours - theirs).abs() <= share * (theirs.abs() + size) + limits.tiny
        return is_within | may_overflow | (ours.isnan() & theirs.isnan())

    is_off = ~is_near(expected)
    if is_off.any():  # The CPU may be the one that is off.
        # Its vector code has no fmod of a vast quotient, and takes no tensor with gaps.
        wide = cast_floats(inputs, torch.float64)
        exact = {key: torch.stack([value, value], -1)[..., 0] for key, value in wide.items()}
        execute(step.line, ON_CPU, exact)
        is_off &= ~is_near(exact[name])
    assert not is_off.any(), f"gives {actual[is_off][0]}, and the CPU {expected[is_off][0]}"


def run_beside_cpu(step, tensors, mirrors):
    """Gives whether the step waited, or None if the CPU refuses it."""
    names = [name for name in re.findall(r"\bt\d+\b", step.line) if name in mirrors]
    made = re.match(r"(t\d+) = ", step.line)
    written = None
    if not made and names and not step.line.startswith("del"):
        written = names[-1 if "out=" in step.line else 0]
    inputs = {name: mirrors[name].clone() if written else mirrors[name] for name in names}
    try:
        execute(step.line, ON_CPU, mirrors)
    except (RuntimeError, IndexError, ValueError, TypeError, NameError):
        if written:
            mirrors[written].copy_(inputs[written])
        return None

    syncs = cardless.stats()["syncs"]
    try:
        execute(step.line, ON_DEVICE, tensors)
    except NotImplementedError:
        if all(each.numel() for each in inputs.values()):
            raise
        # With nothing to compute, the CPU does not look at the dtype.
        mirrors.pop(made and made[1], None)
        return None
    stats = cardless.stats()
    assert stats["fallback"] == {}, "falls back"
    if name := made[1] if made else written:
        ours, theirs = tensors[name], mirrors[name]
        is_view = any(shares_memory(theirs, mirrors[other]) for other in names)
        assert is_view == any(shares_memory(ours, tensors[other]) for other in names), "aliasing"
        values = ours.cpu()
        assert_near(step, inputs, name, values, theirs)
        if written or not is_view:
            if not written:
                mirrors[name] = torch.empty_strided(ours.shape, ours.stride(), dtype=ours.dtype)
            mirrors[name].copy_(values)
    return stats["syncs"] > syncs


def without(steps, index):
    """The later steps take the input of the one that is left out, in place of its result."""
    later = steps[index + 1 :]
    if names := re.match(r"(t\d+) = .*?\b(t\d+)\b", steps[index].line):
        later = [Step(re.sub(rf"\b{names[1]}\b", names[2], s.line), s.error) for s in later]
    return steps[:index] + later


@dataclasses.dataclass
class OpProgram:
    """It has either a seed, from which its steps are made while it is checked, or given steps."""

    seed: int | None
    steps: list = dataclasses.field(default_factory=list)
    waits: list = dataclasses.field(default_factory=list)  # Whether each step waits for the device.

    def __str__(self):
        return "\n".join(step.line for step in self.steps)

    def features(self):
        text = str(self)
        return {"ops", *(name for name, sign in FEATURES.items() if sign in text)}

    def check_against_cpu(self):
        tensors, mirrors = {}, {}
        source = self.steps if self.seed is None else Generator(self.seed, tensors)
        self.steps, self.waits = [], []
        for step in source:
            self.steps.append(step)
            self.waits.append(run_beside_cpu(step, tensors, mirrors))
            if self.waits[-1] is None:
                del self.steps[-1], self.waits[-1]
        for name, mirror in mirrors.items():
            assert are_equal(tensors[name].cpu(), mirror), f"{name} was overwritten"
        return checksums(mirrors)

    def run_queued(self):
        tensors = {}
        with contextlib.ExitStack() as holding:
            holding.enter_context(held_devices())
            for step, has_waited in zip(self.steps, self.waits, strict=True):
                # As on the card, emptying the cache waits for the devices, but is not counted so.
                waits = has_waited or "empty_cache" in step.line
                if waits:
                    holding.close()
                execute(step.line, ON_DEVICE, tensors)
                if waits:
                    holding.enter_context(held_devices())
        return checksums(tensors)

    def simpler(self):
        for index in reversed(range(len(self.steps))):
            yield OpProgram(None, without(self.steps, index))
