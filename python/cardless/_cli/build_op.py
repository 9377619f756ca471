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
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cardless import _files, _outputs
from cardless._cli import plugin_members
from cardless._cli.errors import CommandError, UsageError, reporting

SDK = Path(__file__).parent.parent / "sdk"
HEADERS = SDK / "core" / "plugin"
FLAGS = [
    *["-std=c++20", "-O3", "-fPIC", "-Wall", "-fvisibility=hidden"],
    "-ffp-contract=off",  # Otherwise the two compile modes would round differently.
    # GCC wrongly warns that an empty Shape is uninitialised. Clang does not know that option.
    *["-Wno-maybe-uninitialized", "-Wno-unknown-warning-option"],
    "-Wfatal-errors",  # Otherwise a formula's mistake is reported for each dtype and mode.
]
_PLUGIN = _outputs.Kind("a plugin", _outputs.starting_with(rb"\x7fELF.*cardless_plugin\x00"))
# A compiler prints one of these messages if it has no room for its files.
_NO_ROOM = [*map(os.strerror, _files.NO_ROOM), str(signal.strsignal(signal.SIGXFSZ))]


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
    """Runs the commands in parallel. Their messages tend to repeat, so only one's are shown."""

    def output_of(command: list[str | Path]) -> subprocess.CompletedProcess[str]:
        return subprocess.run(command, capture_output=True, text=True, errors="replace")

    with ThreadPoolExecutor() as pool:
        results = list(pool.map(output_of, commands))
    first = max(results, key=lambda result: (result.returncode != 0, bool(result.stderr)))
    sys.stderr.write(first.stderr)
    if first.returncode != 0:
        if cause := next((words for words in _NO_ROOM if words in first.stderr), None):
            raise UsageError(f"the compiler cannot write its files: {cause}")
        raise CommandError(failure)


def _refuse_misspelt_members(command: list[str | Path]) -> None:
    """Checks the output of the preprocessor `command`. The compiler reports its errors later."""
    result = subprocess.run(command, capture_output=True, check=False)
    if found := list(plugin_members.misspellings(os.fsdecode(result.stdout), SDK)):
        raise CommandError("\n".join(found))


def _build(source: Path, plugin: Path, includes: list[str]) -> None:
    compiler = _compiler()
    flags = [*FLAGS, f"-I{SDK}", *(f"-I{folder}" for folder in includes), *_words("CXXFLAGS")]
    isas = json.loads((HEADERS / "isa_flags.json").read_text())
    _refuse_misspelt_members([*compiler, *flags, *isas[0][1], "-x", "c++", "-E", source.absolute()])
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
    plugin = _outputs.Output("-o" if options.output else "the plugin", output, _PLUGIN)
    plugin.prepare()
    with reporting(OSError), tempfile.TemporaryDirectory(dir=output.parent) as folder:
        built = Path(folder, output.name)
        _build(source, built, options.includes)
        # The file is replaced, not overwritten, so a process that has it loaded is unaffected.
        plugin.write(built.read_bytes())
