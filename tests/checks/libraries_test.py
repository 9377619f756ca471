"""Findings that arise inside an installed library."""

import json

import pytest
from support import run_cardless

PROGRAM = """\
import sys, torch, helper
x = torch.ones(1, 2, 3, 4).npu()
getattr(helper, sys.argv[1])(x)
del x
torch.ones(24, device="npu")  # It gets the block that `fetch` may still read.
"""
LIBRARY = """\
import torch
def warn(x): return x.double()
def fetch(x):
    side = torch.npu.Stream()
    side.wait_stream(torch.npu.current_stream())
    with torch.npu.stream(side):
        x.sum()
def fail(x): return x.contiguous(memory_format=torch.channels_last)
"""


@pytest.fixture
def run(tmp_path):
    files = {
        "train.py": PROGRAM,
        "site/helper/__init__.py": LIBRARY,
        "site/helper-1.0.dist-info/RECORD": "helper/__init__.py,,\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    variables = {"PYTHONPATH": str(tmp_path / "site"), "CARDLESS_RULES": ""}
    return lambda *words: run_cardless("run", *words, cwd=tmp_path, **variables)


def test_a_warning_is_shown_apart_with_the_users_line_and_passes(run, tmp_path):
    result = run("--json", "a.json", "--sarif", "b", "--html", "c.html", "train.py", "warn")
    assert result.returncode == 0
    shown = result.stderr.partition("In installed libraries:")[2]
    assert "train.py:3: getattr(helper" in shown
    assert shown.endswith("no findings in your code, and 1 warning in installed libraries.\n")

    [finding] = json.loads((tmp_path / "a.json").read_text())["findings"]
    assert (finding["library"], finding["line"], finding["caller_line"]) == ("helper", 2, 3)
    [entry] = json.loads((tmp_path / "b").read_text())["runs"][0]["results"]
    assert entry["relatedLocations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "train.py"
    assert (
        "float64-cast" in (tmp_path / "c.html").read_text().partition("In installed libraries")[2]
    )


def test_a_warning_fails_when_that_is_asked_for(run):
    assert run("--fail-on", "warning", "train.py", "warn").returncode == 3


@pytest.mark.parametrize("function", ["fail", "fetch"])
def test_an_error_fails_until_the_suppression_that_it_names_is_given(run, function, tmp_path):
    result = run("train.py", function)
    assert result.returncode == 3
    (tmp_path / "known.txt").write_text(result.stderr.split("suppression `")[1].split("`")[0])
    assert run("--suppressions", "known.txt", "train.py", function).returncode == 0


def test_a_project_that_was_installed_from_its_own_folder_is_the_users(run, tmp_path):
    origin = json.dumps({"url": tmp_path.as_uri(), "dir_info": {}})
    (tmp_path / "site/helper-1.0.dist-info/direct_url.json").write_text(origin)
    result = run("train.py", "warn")
    assert (result.returncode, "installed libraries" in result.stderr) == (3, False)
