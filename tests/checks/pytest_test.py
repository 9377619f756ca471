"""`pytest --cardless`, and the markers."""

import json
import re

import pytest
from support import run_python

TESTS = """
import subprocess, sys, pytest, torch
from unittest import mock
@pytest.fixture
def doubled():
    return torch.ones(1).npu().double()

def test_clean():
    assert torch.ones(1).npu().item() == 1

@pytest.mark.parametrize("again", range(2))
def test_unwritten(again):
    torch.empty(1, device="npu").item()

def test_fixture(doubled):
    pass

def test_mocked(monkeypatch):
    with mock.patch.dict("os.environ", clear=True), mock.patch("builtins.open"):
        torch.ones(1).npu().double()

def test_skipped():
    torch.ones(1).npu().double()
    pytest.skip()

def test_queued():
    torch.npu._sleep(10**8)
    torch.empty(1, device="npu").to("cpu", non_blocking=True)

def test_child():
    subprocess.run([sys.executable, "-c", "import torch; torch.ones(1).npu().double()"])

@pytest.mark.cardless_chip("310p", "Ascend910A")
def test_old_chips():
    pass

@pytest.mark.cardless_modes
def test_complex():
    torch.zeros(1, dtype=torch.complex64, device="npu")
"""
PLAIN = {
    "clean": "PASSED",
    "unwritten[0]": "PASSED",
    "unwritten[1]": "PASSED",
    "fixture": "PASSED",
    "mocked": "PASSED",
    "skipped": "SKIPPED",
    "queued": "PASSED",
    "child": "PASSED",
    "old_chips": "SKIPPED",
    "complex[jit]": "FAILED",
    "complex[precompiled]": "PASSED",
}
FAULTY = ["unwritten[0]", "unwritten[1]", "fixture", "mocked", "skipped", "queued", "child"]
STRICT = PLAIN | dict.fromkeys(FAULTY, "FAILED")


@pytest.fixture
def run(tmp_path):
    (tmp_path / "a_test.py").write_text(TESTS)
    return lambda *words: run_python("-m", "pytest", "-v", *words, cwd=tmp_path, CARDLESS_RULES="")


def outcomes(result):
    lines = (line for line in result.stdout.splitlines() if re.search(r"\[ *\d+%\]", line))
    return {
        re.search(r"::test_(\S+)", line)[1]: re.search("PASSED|FAILED|SKIPPED|ERROR", line)[0]
        for line in lines
    }


def test_the_markers_need_no_option(run):
    assert outcomes(run()) == PLAIN


@pytest.mark.parametrize("words", [[], ["-n", "2"]], ids=["alone", "xdist"])
def test_findings_fail_their_tests_until_they_are_accepted(run, words):
    result = run("--cardless", *words)
    assert outcomes(result) == STRICT
    assert re.search(r"the card ran \d+ kernel launches and \d+ copies", result.stdout)
    assert 'a_test.py:13: torch.empty(1, device="npu").item()' in result.stdout
    assert run("--cardless", "--cardless-write-baseline=old", *words).returncode == 0
    assert run("--cardless", "--cardless-baseline=old", "-k", "not child").returncode == 0


def test_it_counts_what_ran_on_the_card_in_every_worker(run, tmp_path):
    source = "import torch\ndef test_card(): torch.ones(2).npu().neg()\ndef test_cpu(): pass"
    (tmp_path / "a_test.py").write_text(source)
    counted = "ran 2 kernel launches and 2 copies to or from the host, in 2 processes."
    assert counted in run("--cardless", "-n", "2", "--dist", "each").stdout
    assert "cardless: nothing ran on the card" in run("--cardless", "-k", "cpu").stdout


@pytest.mark.parametrize(
    ("words", "rules", "is_whole"),
    [
        (["-k", "fixture or unwritten"], ["float64-cast", "unwritten-value"], True),
        (["-k", "child", "-n", "2"], ["float64-cast"], True),
        (["-k", "clean"], [], True),
        (["-x"], ["unwritten-value"], False),
        (["-k", "nothing"], [], False),
    ],
)
def test_the_sarif_has_the_findings_of_all_tests(run, tmp_path, words, rules, is_whole):
    run("--cardless", "--cardless-sarif=out/a.sarif", *words)
    [report] = json.loads((tmp_path / "out/a.sarif").read_text())["runs"]
    assert sorted(result["ruleId"] for result in report["results"]) == rules
    assert [rule["id"] for rule in report["tool"]["driver"]["rules"]] == rules
    assert report["invocations"] == [{"executionSuccessful": is_whole}]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--cardless-sarif=a"], 4, "--cardless-sarif needs --cardless"),
        (["--cardless", "--cardless-sarif", "a_test.py"], 4, "which names a Python program"),
        (["--cardless", "--cardless-sarif=/dev/full", "-k", "clean"], 2, "cannot write /dev/full"),
    ],
)
def test_a_sarif_that_cannot_be_written_fails_the_run(run, words, status, message):
    result = run(*words)
    assert result.returncode == status
    assert message in result.stdout + result.stderr


def test_a_run_that_fails_keeps_the_baseline(run, tmp_path):
    (tmp_path / "old").write_text("rank")
    assert run("--cardless", "--cardless-write-baseline=old", "-k", "nothing").returncode != 0
    assert (tmp_path / "old").read_text() == "rank"


def test_a_finding_at_import_fails_the_run(run, tmp_path):
    (tmp_path / "conftest.py").write_text("import torch; torch.ones(1).npu().double()")
    result = run("--cardless", "--cardless-chip=Ascend310P3", "-k", "old_chips")
    assert (outcomes(result), result.returncode) == ({"old_chips": "PASSED"}, 1)
    assert "findings outside any test" in result.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (
            ["--cardless", "--cardless-suppressions=a_test.py"],
            "a_test.py, line 2: there is no rule",
        ),
        (["--cardless", "--cardless-write-baseline", "a_test.py"], "would overwrite a_test.py"),
        (["--cardless-devices=4"], "--cardless-devices needs --cardless"),
    ],
)
def test_a_bad_option_is_a_usage_error(run, words, message):
    result = run(*words)
    assert result.returncode == pytest.ExitCode.USAGE_ERROR
    assert message in result.stderr
