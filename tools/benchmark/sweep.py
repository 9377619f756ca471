"""Times each operator of the catalog: forward and backward, in two dtypes and at two sizes."""

import itertools
import math
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

import cardless
import catalog
import contenders
import timing
from catalog.entry import Draw, OnHost, Operator
from contenders import CheckError

# Each dtype, with the greatest norm of an error as a share of the result's norm.
DTYPES = {"fp32": (torch.float32, 2e-3), "bf16": (torch.bfloat16, 0.1)}
SIZES = ("small", "large")
# A tiny call is too short for the clock, so this many are timed together, with one wait. Their
# gradients are likewise one backward pass.
TINY_CALLS = 40
SAMPLE_SECONDS = 0.002
LEAST_SAMPLES = 3
# The pause for OpenMP's threads is paid once for a group of this many variants.
GROUP = 48

Call = Callable[[], Any]
# A variant's name, and its seconds for each contender.
Row = tuple[str, dict[str, float]]


class Variant:
    """An operator on arguments of one dtype and size, ready to run on the CPU and the device."""

    def __init__(self, operator: Operator, dtype: str, size: str, seed: str) -> None:
        is_large = size == "large"
        self.operator = operator
        self.name = f"{operator.name}; {dtype}; {size}"
        self.tolerance = DTYPES[dtype][1]
        self.repeats = 1 if is_large else TINY_CALLS
        self.arguments = operator.arguments(Draw(seed + operator.name, DTYPES[dtype][0], is_large))

    def calls(self, device: str, widened: bool = False) -> dict[str, Call]:
        """The forward call, and the backward call if there is a gradient."""

        def moved(x: Tensor) -> Tensor:
            dtype = torch.float32 if widened and x.dtype == torch.bfloat16 else x.dtype
            return x.detach().to(device, dtype, copy=True).requires_grad_(x.requires_grad)

        function = (device == "cpu" and self.operator.formula) or self.operator.function
        arguments = tree_map_only(Tensor, moved, self.arguments)
        arguments = tree_map_only(OnHost, lambda x: x.tensor, arguments)
        constants = tree_map_only(Tensor, Tensor.detach, arguments)

        def forward() -> Any:
            for _ in range(self.repeats - 1):
                function(*constants)
            return function(*constants)

        leaves = [x for x in tensors_in(arguments) if x.requires_grad]
        if not leaves:
            return {"forward": forward}
        results = (tensors_in(function(*arguments)) for _ in range(self.repeats))
        outputs = [each[0] for each in results if each and each[0].requires_grad]
        if not outputs:
            return {"forward": forward}
        draw = Draw("", outputs[0].dtype, is_large=False)
        seed = draw.uniform(0, 1, outputs[0].numel()).detach().view(outputs[0].shape).to(device)
        seeds = [seed] * self.repeats
        return {
            "forward": forward,
            "backward": lambda: torch.autograd.grad(
                outputs, leaves, seeds, retain_graph=True, allow_unused=True
            ),
        }

    def error(self, actual: Any, expected: Any) -> float:
        """The greatest error of a result, relative to that result's norm."""
        errors = [0.0]
        is_whole = self.operator.formula is None
        for ours, theirs in zip(tensors_in(actual), tensors_in(expected), strict=is_whole):
            if ours.shape != theirs.shape:
                raise CheckError(f"the shape is {ours.shape}, and not {theirs.shape}")
            if self.operator.has_ties and not theirs.is_floating_point():
                continue
            wide, exact = ours.cpu().double(), theirs.double()
            # Infinities that agree are no error, and must not hide those of the other values.
            if distance := (wide - exact).masked_fill(wide == exact, 0).norm():
                size = exact.nan_to_num(posinf=0, neginf=0).norm()
                errors.append(float((distance / size).nan_to_num(math.inf)))
        return max(errors)

    def check(self, direction: str, actual: Any, expected: Any) -> None:
        if not self.operator.is_comparable or self.error(actual, expected) <= self.tolerance:
            return
        # Many of the CPU's bfloat16 kernels round every term of a sum, so float32 decides.
        error = self.error(actual, self.calls("cpu", widened=True)[direction]())
        if error > self.tolerance:
            raise CheckError(f"the {direction} call is off by {error:.2g}")


def tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def variants(
    operators: Sequence[Operator], seed: str, sizes: Sequence[str] = SIZES
) -> Iterator[Variant]:
    for operator, size, dtype in itertools.product(operators, sizes, DTYPES):
        variant = Variant(operator, dtype, size, seed)
        # Arguments that ignore the dtype would only repeat the first variant.
        dtypes = {x.dtype for x in tensors_in(variant.arguments)}
        if operator.takes_fp32 if dtype == "fp32" else DTYPES[dtype][0] in dtypes:
            yield variant


def median_seconds(call: Call, wait: Call) -> float:
    times: list[float] = []
    while len(times) < LEAST_SAMPLES or sum(times) < SAMPLE_SECONDS:
        start = time.perf_counter()
        results = call()
        wait()
        times.append(time.perf_counter() - start)
        del results
        # Two slow calls are enough to tell a slow operator from a pause of the host.
        if len(times) > 1 and min(times) > 10 * SAMPLE_SECONDS:
            break
    return statistics.median_low(times)


def prepared(variant: Variant, modes: Sequence[str]) -> dict[str, dict[str, Call]]:
    """Checks the variant, and gives its calls by direction and then by contender."""
    try:
        theirs = variant.calls("cpu")
        expected = {direction: call() for direction, call in theirs.items()}
    except RuntimeError as error:
        if "not implemented for" in str(error):
            return {}  # The CPU has no kernel for this dtype, so there is no ratio.
        raise
    calls = {direction: {"CPU": call} for direction, call in theirs.items()}
    for mode in modes:
        contenders.select(mode)
        cardless.reset_stats()
        ours = variant.calls("npu")
        # A formula has a gradient even where its operator has none.
        for direction in calls.keys() - ours.keys() if variant.operator.formula else ():
            del calls[direction]
        for direction, field in calls.items():
            field[mode] = ours[direction]
            variant.check(direction, ours[direction](), expected[direction])
        fallbacks = cardless.stats()["fallback"]
        if fallbacks and not variant.operator.may_fall_back:
            raise CheckError(f"it fell back: {fallbacks}")
    return calls


def time_group(fields: dict[str, tuple[int, dict[str, Call]]], rounds: int) -> list[Row]:
    times: dict[str, dict[str, list[float]]] = {name: {} for name in fields}
    names = dict.fromkeys(name for _, field in fields.values() for name in field)
    for _, contender in itertools.product(range(rounds), names):
        if contender != "CPU":
            contenders.select(contender)
        wait = (lambda: None) if contender == "CPU" else torch.accelerator.synchronize
        for name, (repeats, field) in fields.items():
            seconds = median_seconds(field[contender], wait) / repeats
            times[name].setdefault(contender, []).append(seconds)
        if contender == "CPU":
            time.sleep(timing.SETTLE_SECONDS)
    return [
        (name, {contender: statistics.median(samples) for contender, samples in field.items()})
        for name, field in times.items()
    ]


def chosen(texts: Sequence[str]) -> list[Operator]:
    """The operators with one of these texts in their name, or all if there is none."""
    operators = catalog.operators()
    return [
        op for op in operators if any(text.lower() in op.name.lower() for text in texts or [""])
    ]


def measure(seed: str, rounds: str, modes: str, *texts: str) -> tuple[list[Row], list[str]]:
    """Gives the times, and the names of the variants that failed."""
    warnings.simplefilter("ignore")
    rows, failures = [], []
    remaining = variants(chosen(texts), seed)
    while group := list(itertools.islice(remaining, GROUP)):
        fields = {}
        for variant in group:
            try:
                for direction, field in prepared(variant, modes.split()).items():
                    fields[f"{variant.name}; {direction}"] = variant.repeats, field
            except (CheckError, RuntimeError) as error:
                print(f"{variant.name}: {error}", file=sys.stderr)
                failures.append(variant.name)
        rows += time_group(fields, int(rounds))
    return rows, failures
