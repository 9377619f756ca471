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
    assert (result.returncode, result.stderr) == (0, "")
    assert "simulated" in result.stdout
    assert result.stdout.count("910B4") == result.stdout.count("/ 32768") == 3


@pytest.mark.parametrize(
    ("command", "variables", "code", "words"),
    [
        ("info", {"CARDLESS_VENDOR": "musa"}, 127, "command not found"),
        ("info", {"CARDLESS_VENDOR": "none"}, 127, "command not found"),
        ("info", {"CARDLESS_DEVICES": "0"}, 1, "no device"),
        ("reset", {}, 1, "takes only"),
    ],
)
def test_npu_smi_fails(command, variables, code, words):
    result = npu_smi(command, **variables)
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
