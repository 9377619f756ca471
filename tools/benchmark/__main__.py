"""Measures cardless beside PyTorch's CPU backend and other peers, with the same threads."""

import argparse
import importlib.util
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import CalledProcessError

import torch

import cases
import checks
import child
import collectives
import graphs
import host
import memory
import report
import startup
import sweep
import timing
from cases import Case
from contenders import CheckError

SPEED_PARTS = ("speed", "operators", "models")
PARTS = (
    *SPEED_PARTS,
    *("memory", "scaling", "compile", "autoload", "collectives", "graphs", "checks", "triton"),
)
ROUNDS = 5
# Each round of these parts is long, and their targets are coarse.
FEW_ROUNDS = 3
SLOWEST_VARIANTS = 40


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tools/benchmark", description=__doc__)
    add = parser.add_argument
    add("--only", action="append", metavar="TEXT", help="the cases with this in their name")
    add("--parts", nargs="+", choices=PARTS, help="default: all, or with --only the first three")
    add("--rounds", type=int, help="turns for each contender (default 5; models 3; operators 1)")
    add("--seed", help="chooses the operators' shapes (default: a new one)")
    add("--all-variants", action="store_true", help="list every operator, not only the slowest")
    add("--threads", type=int, default=torch.get_num_threads(), help="default: PyTorch's")
    add("--no-slow-peers", action="store_true", help="leave out Inductor and ONNX Runtime")
    add("--chart", type=Path, metavar="FILE.svg", help="draw the ratios of speed and models")
    add("--list", action="store_true", help="name the cases, and stop")
    return parser


class Run:
    def __init__(self, options: argparse.Namespace) -> None:
        def chosen(case: Case) -> bool:
            return any(text.lower() in case.name.lower() for text in options.only or [""])

        self.options = options
        self.rounds = options.rounds or ROUNDS
        self.cases = [case for case in cases.CASES if chosen(case)]
        self.kernels = [case for case in self.cases if not case.is_model]
        self.all_models = [case for case in self.cases if case.is_model]
        self.main_models = self.all_models if options.only else cases.MAIN_MODELS
        self.checked = [case for case in self.kernels if case is cases.SMALL_OPS] + self.main_models
        self.entries = sweep.chosen(options.only or [])
        self.growths = [pair for pair in cases.GROWTHS if any(map(chosen, pair))]
        has_work = {
            "speed": self.kernels,
            "operators": self.entries,
            "models": self.all_models,
            "memory": self.main_models,
            "scaling": self.growths,
            "compile": chosen(cases.RESNET_50),
            "autoload": True,
            "collectives": True,
            "graphs": True,
            "checks": self.checked,
            "triton": importlib.util.find_spec("triton"),
        }
        asked = options.parts or (SPEED_PARTS if options.only else PARTS)
        self.parts = [part for part in PARTS if part in asked and has_work[part]]
        self.failures: list[str] = []
        self.charted: list[timing.Comparison] = []

    @contextmanager
    def attempt(self, case: Case) -> Iterator[None]:
        """A failure gives no figure, but doesn't cost the rest of a long run."""
        try:
            yield
        except (CheckError, CalledProcessError) as error:
            print(error, file=sys.stderr)
            self.failures.append(case.name)

    def speed(self) -> None:
        report.speed_header("Speed", self.rounds)
        comparisons = []
        for case in self.kernels:
            with self.attempt(case):
                rows = timing.compare(case, self.rounds, not self.options.no_slow_peers)
                for comparison in rows:
                    report.speed_row(comparison)
                comparisons += rows
        report.peak_table(comparisons)
        self.charted += comparisons

    def operators(self) -> None:
        seed = self.options.seed or str(random.randrange(1_000_000))
        print(f"Timing {len(self.entries)} operators with --seed {seed}.", file=sys.stderr)
        arguments = seed, str(self.options.rounds or 1), " ".join(cases.MODES)
        # The card refuses some dtypes, and a process fixes the rules as it starts.
        rows, failures = child.call(
            sweep.measure, *arguments, *(self.options.only or []), CARDLESS_RULES="off"
        )
        self.failures += failures
        if rows:
            listed = None if self.options.all_variants else SLOWEST_VARIANTS
            report.operators_tables(rows, seed, listed)

    def models(self) -> None:
        rounds = self.options.rounds or FEW_ROUNDS
        comparisons = []
        for case in self.all_models:
            with self.attempt(case):
                comparisons += timing.compare(case, rounds, not self.options.no_slow_peers)
        report.models_table(comparisons, rounds)
        report.peak_table(comparisons)
        self.charted += comparisons

    def memory(self) -> None:
        report.memory_header()
        for case in self.main_models:
            with self.attempt(case):
                report.memory_row(case.name, memory.measure(case))

    def scaling(self) -> None:
        report.scaling_header()
        for small, large in self.growths:
            with self.attempt(large):
                factors = timing.growth(small, large, min(self.rounds, FEW_ROUNDS))
                report.scaling_row(small.name, large.name, factors)

    def compile(self) -> None:
        case = cases.RESNET_50
        with self.attempt(case):
            ours = startup.jit_seconds(case, min(self.rounds, FEW_ROUNDS))
            inductor = None if self.options.no_slow_peers else startup.inductor_seconds(case)
            report.compile_table(case.name, ours, inductor)

    def autoload(self) -> None:
        report.autoload(startup.autoload_shares(self.rounds))

    def collectives(self) -> None:
        report.all_reduce_table(collectives.measure(self.rounds))

    def graphs(self) -> None:
        report.graphs_table({mode: graphs.measure(mode, self.rounds) for mode in cases.MODES})

    def checks(self) -> None:
        report.checks_header()
        for case in self.checked:
            with self.attempt(case):
                report.checks_row(case, checks.measure(case, min(self.rounds, FEW_ROUNDS)))

    def triton(self) -> None:
        import triton_cases  # It needs Triton.

        report.triton_header()
        comparisons = []
        for case in triton_cases.CASES:
            with self.attempt(case):
                comparisons += timing.compare(case, self.rounds, slow_peers=False)
                report.triton_row(comparisons[-1], triton_cases.interpreter_seconds(case))
        report.triton_summary(comparisons, triton_cases.launch_seconds(self.rounds))


def main() -> None:
    parser = make_parser()
    options = parser.parse_args()
    run = Run(options)
    if options.threads < 1 or (options.rounds is not None and options.rounds < 1):
        parser.error("--rounds and --threads have to be positive")
    if not run.parts:
        parser.error("these parts have no such case (see --list), or need `tools/stack triton`")
    if options.chart and not ({"speed", "models"} & {*run.parts} and options.chart.parent.is_dir()):
        parser.error("--chart needs the part speed or models, and a folder that exists")
    if options.list:
        print(*(case.name for case in run.cases), *(op.name for op in run.entries), sep="\n")
        return

    host.cap_peers()
    torch.set_num_threads(options.threads)
    print(host.description())
    for part in run.parts:
        getattr(run, part)()
    if options.chart and run.charted:
        import chart  # matplotlib is slow to import.

        chart.write(run.charted, options.chart)
    if run.failures:
        raise SystemExit(f"These failed, and have no figures: {'; '.join(run.failures)}")


if __name__ == "__main__":
    main()
