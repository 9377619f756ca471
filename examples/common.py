"""What the examples share."""

import argparse
import textwrap

import cardless


def add_compile_mode_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--compile-mode",
        choices=["jit", "precompiled"],
        type=str.lower,
        default="jit",
        help="generate kernels at run time, or use those built in (default: %(default)s)",
    )


def print_kernels() -> None:
    stats = cardless.stats()
    print(f"\nKernels that ran ({stats['jit_compiles']} were generated):")
    for path in ("jit", "precompiled", "fallback"):
        calls = sorted(stats[path].items(), key=lambda item: -item[1])
        ops = ", ".join(f"{op}={count}" for op, count in calls) or "none"
        print(textwrap.fill(ops, 100, initial_indent=f"  {path:12}", subsequent_indent=" " * 14))
