"""Runs a user's program as `python` would."""

import argparse
import importlib.util
import os
import runpy
import sys
from collections.abc import Callable

from cardless._cli.errors import CommandError


def configure(parser: argparse.ArgumentParser) -> None:
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("-m", dest="is_module", action="store_true", help="PROGRAM is a module")
    kind.add_argument("-c", dest="is_code", action="store_true", help="PROGRAM is Python code")
    parser.add_argument("program", metavar="PROGRAM", help="a Python script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, metavar="ARGS", help="its arguments")


def _find(options: argparse.Namespace) -> None:
    program: str = options.program
    is_script = not options.is_module and not options.is_code
    if is_script and not os.path.exists(program):
        raise CommandError(f"there is no script {program}")
    sys.path.insert(0, os.path.dirname(os.path.realpath(program)) if is_script else os.getcwd())
    package = program.partition(".")[0]
    if options.is_module and not (package and importlib.util.find_spec(package)):
        raise CommandError(f"there is no module {program}")


def inputs(options: argparse.Namespace) -> list[tuple[str, str]]:
    """Returns the program's file, which no output may overwrite, for `_outputs.claim`."""
    return [] if options.is_module or options.is_code else [("PROGRAM", options.program)]


def command(options: argparse.Namespace) -> list[str]:
    """Returns the command line that runs the program in another process."""
    _find(options)
    kind = "-m" if options.is_module else "-c" if options.is_code else "--"
    return [sys.executable, kind, options.program, *options.arguments]


def prepare(options: argparse.Namespace) -> Callable[[], None]:
    """Checks that the program exists, and returns a function that runs it in this process."""
    _find(options)
    program: str = options.program

    def start() -> None:
        sys.argv = ["-c" if options.is_code else program, *options.arguments]
        if options.is_code:
            exec(program, {"__name__": "__main__"})
        elif options.is_module:
            runpy.run_module(program, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(program, run_name="__main__")

    return start
