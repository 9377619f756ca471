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


def test_it_says_how_much_ran_on_the_card_in_all_processes(run, tmp_path):
    source = """if True:
        import os, torch
        for launches in 2, 3:
            if os.fork() == 0:
                x = torch.ones(4).npu()
                for _ in range(launches):
                    x.neg_()
                os.kill(os.getpid(), 9)
            os.wait()
    """
    result = run("--json", "a", "--html", "b", "-c", source)
    words = "card ran 5 kernel launches and 2 copies to or from the host, in 2 processes."
    assert (result.returncode, result.stderr) == (
        0,
        f"cardless: the {words}\ncardless: no findings.\n",
    )
    usage = json.loads((tmp_path / "a").read_text())["usage"]
    assert usage == {"processes": 2, "launches": 5, "transfers": 2}
    assert words in (tmp_path / "b").read_text()


def test_it_says_so_if_nothing_ran_on_the_card(run):
    result = run("-c", "import torch; torch.npu.init(); torch.ones(2).neg()")
    assert result.returncode == 0
    assert result.stderr.startswith("cardless: nothing ran on the card")
    assert "no findings" not in result.stderr


def test_no_finding_needs_the_main_thread_or_a_clean_exit(run, tmp_path):
    source = """if True:
        import os, threading, time, torch, cardless
        from cardless._checks import recording
        def race():
            x = torch.ones(4, device="npu")
            with torch.npu.stream(torch.npu.Stream()):
                x.neg()
            os.kill(os.getpid(), 9)
        def found_while_idle():
            torch.npu._sleep(10**7)
            torch.empty(4, device="npu").to("cpu", non_blocking=True)
            while not os.path.getsize(recording.journal_path) > size:
                time.sleep(0.01)
            os.kill(os.getpid(), 9)
        def still_queued():
            cardless._C.sleep(2 * 10**8)
            torch.empty(5, device="npu").to("cpu", non_blocking=True)
            os._exit(0)
        for work in race, found_while_idle, still_queued:
            size = os.path.getsize(recording.journal_path)
            if os.fork() == 0:
                threading.Thread(target=work).start()
                threading.Event().wait()
            os.wait()
    """
    assert run("--json", "a", "-c", source).returncode in (1, 3)
    findings = json.loads((tmp_path / "a").read_text())["findings"]
    found = [(finding["rule"], finding["line"]) for finding in findings]
    assert found == [("stream-race", 7), ("unwritten-value", 11), ("unwritten-value", 17)]
