"""The names in VENDOR/names.txt are still there, with what VENDOR/signatures.txt says of them."""

import importlib
import inspect
import pkgutil
import warnings
from pathlib import Path

import _cardless_site
import pytest
import torch
from surface import describe, is_ours

from cardless._checks import rules

VENDOR = _cardless_site.vendor()
FOLDER = Path(__file__).parent / VENDOR
PACKAGE = importlib.import_module(_cardless_site.PACKAGES[VENDOR])


def listed():
    """Returns the names by their owner. An indented line continues the row before it."""
    text = (FOLDER / "names.txt").read_text().replace("\n ", " ")
    rows = (line.split() for line in text.splitlines() if line and not line.startswith("#"))
    return {owner.removesuffix(":"): names for owner, *names in rows}


NAMES = listed()
RULES, HEADERS = NAMES.pop("rules"), NAMES.pop("headers")


def find(owner):
    if owner.startswith("torch.ops."):
        return getattr(torch.ops, owner.rpartition(".")[2])
    if owner in ("torch.Tensor", "torch.nn.Module"):
        return pkgutil.resolve_name(owner)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return importlib.import_module(owner)


@pytest.mark.parametrize("owner", NAMES)
def test_no_released_name_is_gone(owner):
    found = find(owner)
    assert [name for name in NAMES[owner] if not hasattr(found, name)] == []


def is_our_code(value):
    return (inspect.isfunction(value) or inspect.isclass(value)) and is_ours(value)


def signatures():
    """Describes each function and class of the project's, under the first of its names."""
    first = {}
    for owner, names in NAMES.items():
        for name in names:
            if is_our_code(value := getattr(find(owner), name)):
                first.setdefault(value, f"{owner}.{name}")
    return [line for value, name in first.items() for line in describe(name, value)]


def test_parameters_and_members_are_as_listed():
    """A new parameter with a default needs an edit to its line. A new member needs none."""
    pinned = (FOLDER / "signatures.txt").read_text().splitlines()
    assert sorted({*pinned} - {*signatures()}) == []


def test_no_header_is_gone():
    folder = Path(PACKAGE.__file__).with_name("include")
    assert [header for header in HEADERS if not (folder / header).is_file()] == []


def test_no_rule_has_lost_its_name():
    """A file of suppressions that names an unknown one is refused."""
    assert set(RULES) - {rule.name for rule in rules.catalogue()} == set()


def test_pytorch_has_the_devices_module():
    module = {"ascend": "torch_npu.npu", "musa": "torch_musa"}[VENDOR]
    assert torch.get_device_module() is find(module)
