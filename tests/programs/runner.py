"""Checks seeded random programs, and prints a short program for each that fails.

A program runs twice. First each step runs by itself on one thread, beside the CPU, which then
takes the device's values, so that no error grows. Then all of it is queued at once, and has to
give the same bits.
"""

import argparse
import collections
import contextlib
import dataclasses
import functools
import re
import sys
import warnings

import torch
from generator import MOST_ELEMENTS, Error, Generator, Step, shares_memory
from support import cast_floats
from torch.nn import functional

import cardless

DEVICES = 2
NOISE = torch.randn(2 * MOST_ELEMENTS, generator=torch.Generator().manual_seed(0))
NOISE[::7] = NOISE[::7].round()
NOISE[:: MOST_ELEMENTS // 3] = torch.nan
NOISE[1 :: MOST_ELEMENTS // 2] = -torch.inf

compiled = functools.lru_cache(functools.partial(compile, filename="<step>", mode="exec"))


@functools.cache
def streams():
    return [
        [torch.npu.default_stream(device), *(torch.npu.Stream(device) for _ in range(3))]
        for device in range(DEVICES)
    ]


def new(shape, dtype, device, seed, below):
    values = NOISE[seed : seed + torch.Size(shape).numel()].reshape(shape)
    if not dtype.is_floating_point:
        values = values > 0 if dtype == torch.bool else (values.nan_to_num(0, 0, 0) * 20).long()
    values = values if below is None else values % below
    return values.to(dtype, copy=True).to(device, non_blocking=True)


def wait():
    for device in range(DEVICES):
        torch.npu.synchronize(device)


def use_stream(number, ordered=True):
    for device, own in enumerate(streams()):
        if ordered:
            own[number].wait_stream(torch.npu.current_stream(device))
        torch.npu.set_stream(own[number])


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


SHARED = {"torch": torch, "functional": functional, "new": new}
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


def start_afresh(threads, fuses):
    wait()
    use_stream(0)
    torch.set_num_threads(threads)
    torch.npu.manual_seed_all(0)
    cardless.set_compile_mode(jit_compile=False)
    cardless._C.set_fusion(fuses)
    cardless.reset_stats()


@contextlib.contextmanager
def held_devices():
    holds = []
    for device in range(DEVICES):
        with torch.npu.device(device):
            holds.append(cardless._C.Hold())
    try:
        yield
    finally:
        for hold in holds:
            hold.release()


def run_queued(steps_and_waits):
    tensors = {}
    with contextlib.ExitStack() as holding:
        holding.enter_context(held_devices())
        for step, waits in steps_and_waits:
            if waits:
                holding.close()
            execute(step.line, ON_DEVICE, tensors)
            if waits:
                holding.enter_context(held_devices())
    return tensors


def have_same_bits(a, b):
    return are_equal(a, b) and torch.equal(a.signbit() & (a == 0), b.signbit() & (b == 0))


@dataclasses.dataclass
class Failure:
    steps: list
    reason: str

    def __str__(self):
        return "\n".join([*(step.line for step in self.steps), f"# {self.reason}"])


def find_failure(make_steps, threads):
    tensors, mirrors, steps, waits = {}, {}, [], []
    try:
        start_afresh(threads=1, fuses=False)
        for step in make_steps(tensors):
            steps.append(step)
            waits.append(run_beside_cpu(step, tensors, mirrors))
            if waits[-1] is None:
                del steps[-1], waits[-1]
        for name, mirror in mirrors.items():
            assert are_equal(tensors[name].cpu(), mirror), f"{name} was overwritten"
        tensors.clear()
        start_afresh(threads, fuses=True)
        for name, tensor in run_queued(zip(steps, waits, strict=True)).items():
            same = have_same_bits(tensor.cpu(), mirrors[name])
            assert same, f"{name} changes when queued, on {threads} threads"
    except Exception as error:
        return Failure(steps, str(error).partition("\n")[0])
    return None


def without(steps, index):
    """The later steps take the input of the one that is left out, in place of its result."""
    later = steps[index + 1 :]
    if names := re.match(r"(t\d+) = .*?\b(t\d+)\b", steps[index].line):
        later = [Step(re.sub(rf"\b{names[1]}\b", names[2], s.line), s.error) for s in later]
    return steps[:index] + later


def shrink(failure, threads):
    """Leaves out each step that it fails without."""
    length = None
    while length != (length := len(failure.steps)):
        for index in reversed(range(length)):
            if index < len(failure.steps):
                fewer = without(failure.steps, index)
                failure = find_failure(lambda _, fewer=fewer: fewer, threads) or failure
    return failure


def check(seed):
    """A short program that fails, if the one of this seed does."""
    threads = 2 + seed % 3
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        failure = find_failure(functools.partial(Generator, seed), threads)
        return failure and shrink(failure, threads)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    arguments = parser.parse_args()
    passed = collections.Counter()
    for seed in range(arguments.first, arguments.first + arguments.count):
        if sys.stderr.isatty():  # So that a crash shows its seed.
            print(seed, end="\r", file=sys.stderr)
        if failure := check(seed):
            print(f"# Seed {seed}\n{failure}\n", flush=True)
        passed[failure is None] += 1
    print(f"{passed[True]} passed, {passed[False]} failed, {cardless._C.fused_launches()} fused")
    return passed[False] > 0


if __name__ == "__main__":
    sys.exit(main())
