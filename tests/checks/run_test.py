"""`cardless run` and its reports."""

import json

import pytest
from support import run_cardless

PROGRAM = """\
import sys, torch
x = torch.ones(1, 2, 3, 4).npu()
for _ in range(3):
    x.contiguous(memory_format=torch.channels_last)
x.double()
torch.empty(2, device="npu").tolist()
print(sys.argv[1:], torch.npu.get_device_name(), torch.npu.device_count())
"""
RULES = ["channels-last", "float64-cast", "unwritten-value"]


@pytest.fixture
def run(tmp_path):
    (tmp_path / "port me.py").write_text(PROGRAM)
    return lambda *words: run_cardless("run", *words, cwd=tmp_path, CARDLESS_RULES="")


def test_one_run_lists_all_in_a_summary_json_and_sarif(run, tmp_path):
    options = ["--chip", "ascend910b4", "--devices", "3", "--json", "out/a.json", "--sarif", "b"]
    result = run(*options, "port me.py", "--json", "--d")
    assert (result.returncode, result.stdout) == (3, "['--json', '--d'] Ascend910B4 3\n")
    assert result.stderr.endswith("cardless: 2 errors, 1 warning.\n")

    report = json.loads((tmp_path / "out/a.json").read_text())
    assert (report["format_version"], report["exit_code"]) == (1, 0)
    found = [(f["rule"], f["line"], f["count"]) for f in report["findings"]]
    assert found == list(zip(RULES, [4, 5, 6], [3, 1, 1], strict=True))

    [sarif] = json.loads((tmp_path / "b").read_text())["runs"]
    assert [result["ruleId"] for result in sarif["results"]] == RULES
    assert sarif["results"][0]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "port%20me.py"},
        "region": {"startLine": 4},
    }


@pytest.mark.parametrize(
    ("words", "status", "text"),
    [
        (["--rules", "off", "--no-sanitize", "port me.py"], 0, "no findings"),
        (["--rules", "enforce", "port me.py"], 1, "the program failed (exit code 1)"),
        (
            ["--fail-on", "error", "-c", "import torch; torch.ones(1).npu().double()"],
            0,
            "1 warning",
        ),
        (["-c", "import os; os.kill(os.getpid(), 9)"], 1, "Killed"),
        (["--dry", "port me.py"], 2, "unrecognized arguments: --dry"),
        (["absent.py"], 2, "there is no script absent.py"),
        (["--chip", "H100", "port me.py"], 2, "Ascend910B3"),
        (["--baseline", "absent", "port me.py"], 2, "cannot read absent"),
        (["--json", "port me.py/x", "port me.py"], 2, "port me.py"),
    ],
)
def test_exit_codes(run, words, status, text):
    result = run(*words)
    assert result.returncode == status
    assert text in result.stderr


def test_suppressions_need_the_backend(tmp_path):
    (tmp_path / "ours").write_text("cpu-fallback")
    words = "run", "--suppressions", "ours", "-c", "pass"
    result = run_cardless(*words, cwd=tmp_path, CARDLESS_VENDOR="none")
    assert result.returncode == 2
    assert result.stderr.startswith("cardless: cardless is not PyTorch's backend")


def test_ranks_are_merged(run, tmp_path):
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    assert run("--json", "a", *torchrun, "--nproc-per-node=2", "port me.py").returncode == 3
    findings = json.loads((tmp_path / "a").read_text())["findings"]
    assert [(f["count"], f["ranks"]) for f in findings] == [(6, [0, 1]), (2, [0, 1]), (2, [0, 1])]


def test_a_baseline_survives_edits_and_shows_what_is_new(run, tmp_path):
    assert run("--write-baseline", "old", "port me.py").returncode == 0
    (tmp_path / "port me.py").write_text("\n\n" + PROGRAM + "x.lgamma()\nx.to(torch.float64)\n")
    (tmp_path / "ours").write_text("cpu-fallback")
    result = run("--baseline", "old", "--suppressions", "ours", "port me.py")
    assert result.returncode == 3
    assert result.stderr.endswith("cardless: 1 warning; 4 accepted.\n")
