"""The `npu-smi` command."""

import shutil
from pathlib import Path

import _cardless_site
import pytest
from support import run_python

import cardless


def npu_smi(*arguments, **variables):
    module = _cardless_site.commands()["npu-smi"].partition(":")[0]
    return run_python("-m", module, *arguments, **{"PATH": ""} | variables)


def test_npu_smi_lists_the_cards():
    result = npu_smi("info", CARDLESS_DEVICES="3", CARDLESS_SOC="Ascend910B4")
    assert (result.returncode, "simulated" in result.stderr) == (0, True)
    assert result.stdout.count("910B4") == result.stdout.count("/ 32768") == 3
    assert {len(line) for line in result.stdout.splitlines()} == {98}


def fields(command, **variables):
    lines = npu_smi(*command.split(), **variables).stdout.splitlines()
    return {name.strip(): value.strip() for name, _, value in (x.partition(":") for x in lines)}


def test_the_list_starts_with_the_count_of_all_cards():
    listed = fields("info -l", CARDLESS_DEVICES="3", ASCEND_RT_VISIBLE_DEVICES="1")
    assert next(iter(listed.items())) == ("Total Count", "3")


@pytest.mark.parametrize(
    ("chip", "option", "expected"),
    [
        ("Ascend910B3", "", [None, None, None]),
        ("Ascend910B3", "-c 0", ["Ascend", "910B3", None]),
        ("Ascend910_9382", "-c 0", [None, "Ascend910", "9382"]),
        ("Ascend950DT_9582", "", [None, "Ascend950DT", "9582"]),
    ],
)
def test_the_board_names_its_chip_as_each_family_does(chip, option, expected):
    board = fields(f"info -t board -i 1 {option}", CARDLESS_SOC=chip)
    assert [board.get(name) for name in ("Chip Type", "Chip Name", "NPU Name")] == expected
    assert (board["NPU ID"], "Software Version" in board) == ("1", not option)


def test_health_and_topology():
    assert fields("info -i 0 -t health")["Health"] == "OK"
    rows = npu_smi("info", "-t", "topo", CARDLESS_DEVICES="2").stdout.splitlines()
    assert rows[2].split()[:3] == ["NPU1", "HCCS", "X"]


@pytest.mark.parametrize(
    ("command", "variables", "code", "words"),
    [
        ("info", {"CARDLESS_VENDOR": "musa"}, 127, "command not found"),
        ("info", {"CARDLESS_VENDOR": "none"}, 127, "command not found"),
        ("info", {"CARDLESS_DEVICES": "0"}, 1, "no device"),
        ("reset", {}, 1, "takes only"),
        ("info -t board", {}, 1, "needs -i"),
        ("info -t board -i 9", {}, 1, "Invalid card id 9"),
    ],
)
def test_npu_smi_fails(command, variables, code, words):
    result = npu_smi(*command.split(), **variables)
    assert (result.returncode, result.stdout) == (code, "")
    assert words in result.stderr


def test_npu_smi_defers_to_a_real_one(tmp_path):
    real = tmp_path / "npu-smi"
    real.write_text('#!/bin/sh\necho "real $*"\nexit 3\n')
    real.chmod(0o755)
    ours = Path(cardless.__file__).parents[4] / "bin"
    assert shutil.which("npu-smi", path=ours)
    result = npu_smi("info", "-t", PATH=f"{ours}:{tmp_path}")
    assert (result.returncode, result.stdout) == (3, "real info -t\n")
