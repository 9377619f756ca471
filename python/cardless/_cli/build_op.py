"""Compile an operator's source into a plugin.

It needs only a C++20 compiler: GCC 11, Clang 14 or later. $CXX chooses it, and
$CXXFLAGS and $LDFLAGS add flags. The plugin holds code for every ISA, and does
not depend on the release of PyTorch.

example:
  cardless build-op swish.cc -o swish.so
  CARDLESS_PLUGIN_PATH=. python train.py
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cardless._cli.errors import CommandError, reporting

SDK = Path(__file__).parent.parent / "sdk"
HEADERS = SDK / "core" / "plugin"
FLAGS = [
    *["-std=c++20", "-O3", "-fPIC", "-Wall", "-fvisibility=hidden"],
    "-ffp-contract=off",  # Or the two compile modes would round differently.
    # GCC raises the first falsely for an empty Shape, and Clang does not know it.
    *["-Wno-maybe-uninitialized", "-Wno-unknown-warning-option"],
    "-Wfatal-errors",  # A mistake in a formula would be told for each dtype and mode.
]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="SOURCE", help="a file with CARDLESS_EXPORT")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE.so", help="by default, SOURCE with .so"
    )
    parser.add_argument(
        "-I",
        dest="includes",
        action="append",
        default=[],
        metavar="FOLDER",
        help="look for headers there too",
    )


def _words(variable: str) -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise CommandError(f"${variable} is not valid: {error}") from error


def _compiler() -> list[str]:
    given = _words("CXX")
    for command in [given] if given else [["c++"], ["g++"], ["clang++"]]:
        if shutil.which(command[0]):
            return command
    raise CommandError(
        f"$CXX names {given[0]}, which was not found"
        if given
        else "found no C++ compiler. Install g++ or clang++, or set $CXX"
    )


def _execute(commands: list[list[str | Path]], failure: str) -> None:
    """Runs them side by side. They tend to print the same, which is shown once."""

    def output_of(command: list[str | Path]) -> subprocess.CompletedProcess[str]:
        return subprocess.run(command, capture_output=True, text=True, errors="replace")

    with ThreadPoolExecutor() as pool:
        results = list(pool.map(output_of, commands))
    first = max(results, key=lambda result: (result.returncode != 0, bool(result.stderr)))
    sys.stderr.write(first.stderr)
    if first.returncode != 0:
        raise CommandError(failure)


def _build(source: Path, plugin: Path, includes: list[str]) -> None:
    compiler = _compiler()
    flags = [*FLAGS, f"-I{SDK}", *(f"-I{folder}" for folder in includes), *_words("CXXFLAGS")]
    isas = json.loads((HEADERS / "isa_flags.json").read_text())
    units = [(HEADERS / "entry.cc", "entry", isas[0][1])]
    units += [(source.absolute(), isa, target) for isa, target in isas]
    objects = [plugin.with_name(f"{name}.o") for _, name, _ in units]
    _execute(
        [
            [*compiler, *flags, *target, "-x", "c++", "-c", file, "-o", compiled]
            for (file, _, target), compiled in zip(units, objects, strict=True)
        ],
        f"{source} does not compile",
    )
    exports = ["-Xlinker", f"--version-script={HEADERS / 'exports.lds'}", "-Wl,--no-undefined"]
    _execute(
        [[*compiler, "-shared", *objects, *exports, *_words("LDFLAGS"), "-o", plugin]],
        f"{source} does not link. Does it have CARDLESS_EXPORT, outside any unnamed namespace?",
    )


def run(options: argparse.Namespace) -> None:
    source: Path = options.source
    if not source.is_file():
        raise CommandError(f"there is no file {source}")
    output: Path = (options.output or source.with_suffix(".so")).absolute()
    if output.suffix != ".so" or output.resolve() == source.resolve():
        raise CommandError(f"the output has to end in .so and not be the source, but is {output}")
    with reporting(OSError):
        output.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=output.parent) as folder:
            _build(source, Path(folder, output.name), options.includes)
            # A new file takes the name, since a process may be running the old one.
            Path(folder, output.name).replace(output)
