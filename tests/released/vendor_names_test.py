"""Each name in VENDOR/names.txt is still there."""

import importlib
import warnings
from pathlib import Path

import _cardless_site
import pytest
import torch

from cardless._checks import rules

VENDOR = _cardless_site.vendor()


def listed():
    """A line is an owner, and names in it. One that is indented goes on with that owner."""
    text = (Path(__file__).parent / VENDOR / "names.txt").read_text().replace("\n ", " ")
    rows = (line.split() for line in text.splitlines() if line and not line.startswith("#"))
    return {owner.removesuffix(":"): names for owner, *names in rows}


NAMES = listed()
RULES = NAMES.pop("rules")


def find(owner):
    if owner.startswith("torch.ops."):
        return getattr(torch.ops, owner.rpartition(".")[2])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return importlib.import_module(owner)


@pytest.mark.parametrize("owner", NAMES)
def test_no_released_name_is_gone(owner):
    found = find(owner)
    assert [name for name in NAMES[owner] if not hasattr(found, name)] == []


def test_no_rule_has_lost_its_name():
    """A file of suppressions that names an unknown one is refused."""
    assert set(RULES) - {rule.name for rule in rules.catalogue()} == set()


def test_pytorch_has_the_devices_module():
    module = {"ascend": "torch_npu.npu", "musa": "torch_musa"}[VENDOR]
    assert torch.get_device_module() is find(module)
