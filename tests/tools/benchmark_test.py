"""The benchmark's catalog of operators: its calls are right, and reach every plugin."""

import functools
import os
import sys
from pathlib import Path

import pytest

import cardless

sys.path.insert(0, str(Path(__file__).parents[2] / "tools/benchmark"))

import catalog
import sweep
from contenders import CheckError

OPERATORS = catalog.operators()

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@functools.cache
def operators_run_by(operator):
    """Checks the small variants against the CPU, and names the operators that the device ran."""
    names = set()
    for variant in sweep.variants([operator], seed="0", sizes=["small"]):
        if sweep.prepared(variant, ["precompiled"]):
            names |= cardless.stats()["precompiled"].keys()
    return names


@pytest.mark.parametrize("operator", OPERATORS, ids=lambda operator: operator.name)
def test_an_entry_agrees_with_the_cpu(operator):
    assert operators_run_by(operator) or operator.may_fall_back


def test_every_plugin_is_timed():
    reached = set().union(*map(operators_run_by, OPERATORS))
    served = cardless._C.served_forms()
    timed = {plugin.file for form, plugin in served.items() if form.partition(".")[0] in reached}
    # A plugin that is listed here needs an entry in tools/benchmark/catalog.
    assert not {os.fsdecode(plugin.file) for plugin in served.values() if plugin.file not in timed}


def test_names_differ():
    assert len({operator.name for operator in OPERATORS}) == len(OPERATORS)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda x: x * 1.5, "forward call is off"),
        (lambda x: x * float("nan"), "forward call is off"),
        (lambda x: 2 * x - x.detach(), "backward call is off"),
        (lambda x: x[0], "the shape is"),
    ],
)
def test_a_wrong_result_is_refused(formula, message):
    wrong = catalog.entry.Operator("wrong", lambda x: x * 1, lambda d: [d.normal()], formula)
    for variant in sweep.variants([wrong], seed="0", sizes=["small"]):
        with pytest.raises(CheckError, match=message):
            sweep.prepared(variant, ["precompiled"])
