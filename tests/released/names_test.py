"""The documented names of cardless itself, which names.txt lists, are still there."""

import argparse
import importlib
import pkgutil
import re
from pathlib import Path

import _cardless_site
from support import run_script
from surface import describe

import cardless
from cardless import _cli
from cardless._checks import pytest_plugin

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
LISTED = {line for line in (HERE / "names.txt").read_text().splitlines() if line[:1] not in "#"}


def python_names(module):
    for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if not child.name.startswith("_"):
            yield from python_names(importlib.import_module(f"{module.__name__}.{child.name}"))
    for name, value in vars(module).items():
        if not name.startswith("_") or name == "__version__":
            yield from describe(f"{module.__name__}.{name}", value)


def option(flag, choices):
    return f"{flag} {{{','.join(choices)}}}" if choices else flag


def command_line(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield command.prog
                yield from command_line(command)
        elif action.dest != "help":
            for flag in action.option_strings or [action.metavar]:
                yield f"{parser.prog} {option(flag, action.choices)}"


def pytest_names(config):
    for action in config._parser.optparser._actions:
        for flag in action.option_strings:
            if flag.startswith("--cardless"):
                yield f"pytest {option(flag, action.choices)}"
    for marker in config.getini("markers"):
        if marker.startswith("cardless"):
            yield f"pytest.mark.{marker.partition(':')[0]}"
    yield f"pytest fixture {pytest_plugin.cardless_mode.__name__}"


def programs():
    scripts = (ROOT / "pyproject.toml").read_text().partition("[project.scripts]\n")[2]
    own = [line.split()[0] for line in scripts.partition("\n\n")[0].splitlines()]
    return (f"program {name}" for name in [*own, *_cardless_site.commands()])


def variables():
    return set(re.findall(r"\bCARDLESS_[A-Z_]+", (ROOT / "docs/reference.md").read_text()))


def present(config):
    return {
        *python_names(cardless),
        *programs(),
        *command_line(_cli._parser()),
        *pytest_names(config),
        *variables(),
    }


def test_no_released_name_is_gone(pytestconfig):
    assert sorted(LISTED - present(pytestconfig)) == []


def test_each_variable_is_still_read():
    """A bad value is an error that names it, or for the path of plugins a warning."""
    names = sorted(name for name in LISTED if name.startswith("CARDLESS_"))
    unread = run_script(
        f"""
        import os, warnings
        with warnings.catch_warnings(record=True) as caught:
            import torch
        from cardless import _C
        for name in {names}:
            os.environ[name] = "no such thing"
            try:
                _C.settings()
                complaint = " ".join(str(warning.message) for warning in caught)
            except RuntimeError as error:
                complaint = str(error)
            del os.environ[name]
            if name not in complaint:
                print(name)
        """,
        CARDLESS_PLUGIN_PATH="no such thing",
    )
    assert unread == ""
