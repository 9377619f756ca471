"""Checks seeded random programs, and prints a short program for each that fails.

An even seed gives a program of single ops, and an odd one trains a small model. Each runs three
times. The first run, on one thread and without fusion, is compared with the CPU. The second is
queued at once, with fusion and several threads, and has to give the same bits. So does the third,
which runs under the sanitizer and may have no finding.
"""

import argparse
import collections
import contextlib
import dataclasses
import sys
import warnings

import memory_cap
import model_generator
from machine import start_afresh
from model_checks import ModelProgram
from op_checks import OpProgram
from sanitized import SanitizedProcess

import cardless

DEFAULT_CAP = 4  # GiB for each of the two processes


@dataclasses.dataclass
class Failure:
    program: OpProgram | ModelProgram
    reason: str

    def __str__(self):
        return f"{self.program}\n# {self.reason}"


def assert_same_bits(actual, expected, circumstance):
    assert actual.keys() == expected.keys(), f"the results are other ones {circumstance}"
    for name, checksum in expected.items():
        assert actual[name] == checksum, f"{name} changes {circumstance}"


class Checker:
    def __init__(self, cap=DEFAULT_CAP):
        self.features = collections.Counter()  # How many programs have used each.
        self._sanitized = SanitizedProcess(cap)

    def close(self):
        self._sanitized.close()

    def check(self, seed):
        """Returns a short program that fails, if the one of this seed does."""
        program = ModelProgram(model_generator.generate(seed)) if seed % 2 else OpProgram(seed)
        threads = 2 + seed % 3
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            failure = self._find_failure(program, threads)
            self.features.update(program.features())
            return failure and self._shrink(failure, threads)

    def _find_failure(self, program, threads):
        try:
            start_afresh(threads=1)
            expected = program.check_against_cpu()
            sanitized = self._sanitized.submit(program, threads)
            start_afresh(threads)
            assert_same_bits(program.run_queued(), expected, f"when queued, on {threads} threads")
            assert_same_bits(sanitized.result(), expected, "under the sanitizer")
        except Exception as error:
            return Failure(program, f"{type(error).__name__}: {error}".partition("\n")[0])
        return None

    def _shrink(self, failure, threads):
        while True:
            simpler = (self._find_failure(each, threads) for each in failure.program.simpler())
            if (smaller := next(filter(None, simpler), None)) is None:
                return failure
            failure = smaller


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument(
        "--memory-cap",
        type=float,
        default=DEFAULT_CAP,
        metavar="GIB",
        help="end the run if it uses more resident memory (default: %(default)s)",
    )
    arguments = parser.parse_args()
    memory_cap.start(arguments.memory_cap)
    failed = 0
    with contextlib.closing(Checker(arguments.memory_cap)) as checker:
        for seed in range(arguments.first, arguments.first + arguments.count):
            if sys.stderr.isatty():  # So that a crash shows its seed.
                print(seed, end="\r", file=sys.stderr)
            if failure := checker.check(seed):
                print(f"# Seed {seed}\n{failure}\n", flush=True)
                failed += 1
    for feature, count in sorted(checker.features.items(), key=lambda item: item[0].lower()):
        print(f"{count:8} {feature}")
    print(
        f"{arguments.count - failed} passed, {failed} failed, "
        f"{cardless._C.fused_launches()} launches fused"
    )
    return failed > 0


if __name__ == "__main__":
    sys.exit(main())
