"""Markdown tables. Each row is printed as soon as it is known, unless its table is sorted."""

import itertools
from statistics import geometric_mean, median

import collectives
import graphs
from cases import (
    COMPILE_TARGET,
    FLOOR,
    INTERPRETER_TARGET,
    LAUNCH_TARGET,
    MEMORY_TARGET,
    MODELS_TARGETS,
    MODES,
    OPERATORS_TARGETS,
    SANITIZER_TARGET,
    SCALE,
    TRITON_TARGET,
    Case,
)
from memory import Peaks
from sweep import DTYPES, SIZES, Row
from timing import Comparison, Samples, quotients

OURS = [mode[0].upper() + mode[1:] for mode in MODES]


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def table(title: str, caption: str, *columns: str) -> None:
    print(f"\n## {title}\n\n{caption}\n")
    row(*columns)
    row(*("---" for _ in columns))


def spread(samples: Samples, form: str = ".2f", unit: str = "x") -> str:
    return f"{median(samples):{form}}{unit} ({min(samples):{form}} to {max(samples):{form}})"


def milliseconds(samples: Samples) -> str:
    figure = median(samples) * 1e3
    return f"{figure:.1f}" if figure >= 1 else f"{figure:.3f}"


def verdict(target: float, met: bool) -> str:
    return f"{target:g}" if met else f"{target:g} **missed**"


def speed_header(title: str, rounds: int) -> None:
    caption = (
        "The peer's time over ours, so above 1 cardless is the faster: the median of "
        f"the rounds ({rounds}), with the least and the greatest."
    )
    ours = (column for name in OURS for column in (name, "Target"))
    table(title, caption, "Work", "Peer", *ours, f"ms: peer, {', '.join(MODES)}")


def speed_row(comparison: Comparison) -> None:
    cells = []
    for mode in MODES:
        ratios, target = comparison.ratios(mode), comparison.targets.get(mode)
        cells += [spread(ratios), verdict(target, median(ratios) >= target) if target else ""]
    times = map(milliseconds, (comparison.peer_seconds, *comparison.seconds.values()))
    row(comparison.case, comparison.peer, *cells, ", ".join(times))


def models_table(comparisons: list[Comparison], rounds: int) -> None:
    speed_header("Models", rounds)
    for comparison in sorted(comparisons, key=lambda c: min(map(median, map(c.ratios, MODES)))):
        speed_row(comparison)
    eager = [comparison for comparison in comparisons if comparison.peer == "eager"]
    for mode, target in MODELS_TARGETS.items() if eager else ():
        mean = geometric_mean(median(comparison.ratios(mode)) for comparison in eager)
        print(
            f"\nThe geometric mean against eager ({mode}) is {mean:.2f}. "
            f"The target is {verdict(target, mean >= target)}."
        )


def operators_tables(rows: list[Row], seed: str, listed: int | None) -> None:
    """`listed` is how many of the slowest variants to list, or None for all."""
    times = dict(rows)
    ratios = {name: [each["CPU"] / each[mode] for mode in MODES] for name, each in rows}

    caption = f"The geometric means of the CPU's time over ours, with `--seed {seed}`."
    table("Operators", caption, "Variants", "Count", *OURS)
    kinds = itertools.product(SIZES, DTYPES, ("forward", "backward"))
    for size, dtype, direction in kinds:
        if alike := [
            ratios[name] for name in ratios if name.endswith(f"{dtype}; {size}; {direction}")
        ]:
            means = (f"{geometric_mean(column):.2f}x" for column in zip(*alike, strict=True))
            row(f"{size}, {dtype}, {direction}", str(len(alike)), *means)
    columns = dict(zip(MODES, zip(*ratios.values(), strict=True), strict=True))
    overall = {mode: geometric_mean(column) for mode, column in columns.items()}
    row("All", str(len(rows)), *(f"{mean:.2f}x" for mean in overall.values()))
    goals = OPERATORS_TARGETS
    row("Target", "", *(verdict(goals[mode], overall[mode] >= goals[mode]) for mode in MODES))
    slow = (sum(ratio < FLOOR for ratio in column) for column in columns.values())
    row(f"Share below {FLOOR}", "", *(f"{count / len(rows):.1%}" for count in slow))

    caption = "The CPU's time over ours, with the slowest first."
    table("Operators by ratio", caption, "Variant", *OURS, f"µs: CPU, {', '.join(MODES)}")
    for name in sorted(ratios, key=lambda name: min(ratios[name]))[:listed]:
        microseconds = (f"{times[name][contender] * 1e6:.1f}" for contender in ("CPU", *MODES))
        row(name, *(f"{ratio:.2f}x" for ratio in ratios[name]), ", ".join(microseconds))


def peak_table(comparisons: list[Comparison]) -> None:
    counted = [comparison for comparison in comparisons if comparison.peak_seconds]
    if not counted:
        return
    caption = "Of the fp32 FMA peak, measured in each round. Narrower dtypes can pass it."
    table("Share of the peak", caption, "Work", "Peer", "The peer's", *OURS)
    for comparison in counted:
        times = (comparison.peer_seconds, *comparison.seconds.values())
        shares = (spread(quotients(comparison.peak_seconds, time), ".0%", "") for time in times)
        row(comparison.case, comparison.peer, *shares)


def memory_header() -> None:
    caption = (
        "The peak resident size of a new process, imports included, over the CPU's. "
        "The target is an upper bound."
    )
    table("Peak host memory", caption, "Work", "CPU", *OURS, "Target")


def memory_row(name: str, peaks: Peaks) -> None:
    ours = [f"{size / peaks.cpu:.2f}x ({size >> 20} MiB)" for size in peaks.ours.values()]
    target = verdict(MEMORY_TARGET, max(peaks.ours.values()) <= MEMORY_TARGET * peaks.cpu)
    row(name, f"{peaks.cpu >> 20} MiB", *ours, target)


def checks_header() -> None:
    caption = (
        "With JIT. The time with the rules over that without, then the same for the sanitizer."
    )
    table("Cost of the checks", caption, "Work", "Neither, ms", "Rules", "Sanitizer", "Target")


def checks_row(case: Case, times: dict[str, Samples]) -> None:
    rules = quotients(times["rules"], times["neither"])
    sanitizer = quotients(times["both"], times["rules"])
    target = verdict(SANITIZER_TARGET, median(sanitizer) <= SANITIZER_TARGET)
    cells = milliseconds(times["neither"]), spread(rules), spread(sanitizer)
    row(case.name, *cells, target if case.is_model else "")


def scaling_header() -> None:
    caption = f"The time of {SCALE} times the work, over the time of the work."
    table("Scaling", caption, "From", "To", "CPU", *OURS, "Target")


def scaling_row(small: str, large: str, factors: dict[str, Samples]) -> None:
    cells = (spread(samples, ".1f") for samples in factors.values())
    row(small, large, *cells, f"about {SCALE} at most")


def compile_table(name: str, ours: dict[str, Samples], inductor: float | None) -> None:
    caption = f"{name}, in new processes with cold caches."
    table("Time spent compiling", caption, "Measure", "Time", "Inductor's over ours", "Target")
    if inductor:
        row("Inductor: the first call less a warm one", f"{inductor:.1f} s", "", "")
    for measure, seconds in ours.items():
        time = spread([second * 1e3 for second in seconds], ".1f", " ms")
        # On a noisy host a first call can be as quick as a warm one.
        if inductor and median(seconds) > 0:
            ratio = inductor / median(seconds)
            row(measure, time, f"{ratio:.0f}x", verdict(COMPILE_TARGET, ratio >= COMPILE_TARGET))
        else:
            row(measure, time, "", "")


def autoload(shares: dict[str, Samples]) -> None:
    table("Autoload", "What it adds to the time of `import torch`.", "Vendor", "Share", "Target")
    for vendor, samples in shares.items():
        row(vendor, spread(samples, ".1%", ""), "5% at most")


def graphs_table(times: dict[str, tuple[Samples, Samples]]) -> None:
    caption = f"{graphs.BLOCKS} blocks of linear, layer norm and SiLU, on {graphs.WIDTH} values."
    table("Graphs", caption, "Mode", "Eager, ms", "Replay, ms", "Eager over replay", "Target")
    for mode, (eager, replay) in times.items():
        ratios = quotients(eager, replay)
        target = verdict(graphs.TARGET, median(ratios) >= graphs.TARGET)
        row(mode, *(f"{median(x) * 1e3:.2f}" for x in (eager, replay)), spread(ratios), target)


def all_reduce_table(times: collectives.Times) -> None:
    caption = f"Of float32 values, between {collectives.RANKS} processes of one thread each."
    table(
        "All-reduce", caption, "Values", "Gloo, ms", "hccl, ms", "Gloo's time over ours", "Target"
    )
    for values in collectives.CALLS:
        gloo, ours = times[values, "cpu"], times[values, "npu"]
        ratios = quotients(gloo, ours)
        met = median(ratios) >= collectives.TARGET
        target = verdict(collectives.TARGET, met) if values == collectives.LARGE else ""
        row(str(values), *(f"{median(x) * 1e3:.2f}" for x in (gloo, ours)), spread(ratios), target)


def triton_header() -> None:
    caption = "The time of PyTorch's own operator on the CPU, or of the interpreter, over ours."
    table("Triton", caption, "Kernel", *OURS, "Interpreter over precompiled", "Target")


def triton_row(comparison: Comparison, interpreter_seconds: float) -> None:
    factor = interpreter_seconds / median(comparison.seconds["precompiled"])
    ratios = (spread(comparison.ratios(mode)) for mode in MODES)
    target = verdict(INTERPRETER_TARGET, factor >= INTERPRETER_TARGET)
    row(comparison.case, *ratios, f"{factor:.0f}x", target)


def triton_summary(comparisons: list[Comparison], launches: dict[str, Samples]) -> None:
    for mode in MODES if comparisons else ():
        mean = geometric_mean(median(comparison.ratios(mode)) for comparison in comparisons)
        target = verdict(TRITON_TARGET, mean >= TRITON_TARGET)
        print(f"\nThe geometric mean ({mode}) is {mean:.2f}. The target is {target}.")
    eager, python, whole = (median(samples) * 1e6 for samples in launches.values())
    factor = (whole - python) / eager
    print(
        f"\nA tiny kernel takes {whole:.1f} µs, of which Triton's own Python takes {python:.1f}. "
        f"The rest is {factor:.1f} times a tiny eager operator ({eager:.1f} µs). "
        f"The target is {verdict(LAUNCH_TARGET, factor <= LAUNCH_TARGET)}."
    )
