"""report_v1 has a report and a baseline as the first release's `cardless run` wrote them."""

import json
from pathlib import Path

import pytest
from support import run_cardless

from cardless import Finding
from cardless._checks import reports
from cardless._summary import page, text

FOLDER = Path(__file__).with_name("report_v1")
RELEASED = json.loads((FOLDER / "report.json").read_text())
# Through runpy the program's file has a relative name, so the report has no machine's path.
PROGRAM = ["-c", "import runpy; runpy.run_path('program.py')"]
# These differ from run to run, or may improve. Any other value has to stay as it is.
ONLY_TYPED = {
    "cardless_version",
    "estimated_seconds",
    "host_seconds",
    "message",
    "ops",
    "peak_reserved",
    "pid",
    "samples",
}


def write_report(file):
    options = ["--dry-run", "--baseline", "baseline.txt", "--json", file]
    return run_cardless("run", *options, *PROGRAM, cwd=FOLDER, RANK="0", CARDLESS_MEMORY="256MiB")


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    file = tmp_path_factory.mktemp("report") / "report.json"
    result = write_report(file)
    assert result.returncode == 3, result.stderr
    return json.loads(file.read_text())


def assert_kept(old, new, path):
    """An object may have gained fields."""
    assert type(new) is type(old), path
    if path.rpartition(".")[2] in ONLY_TYPED:
        return
    if isinstance(old, dict):
        assert old.keys() <= new.keys(), path
        for key in old:
            assert_kept(old[key], new[key], f"{path}.{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), path
        for index, pair in enumerate(zip(old, new, strict=True)):
            assert_kept(*pair, f"{path}[{index}]")
    else:
        assert new == old, path


def test_todays_report_has_each_field_with_its_type_and_value(report):
    assert_kept(RELEASED, report, "report")
    assert_kept(*(each["processes"][0]["ops"][0] for each in (RELEASED, report)), "costliest")


@pytest.mark.parametrize("is_released", [True, False])
def test_the_values_that_vary_keep_their_meaning(report, is_released):
    report = RELEASED if is_released else report
    for finding in report["findings"] + report["accepted"]:
        assert f"at {finding['file']}:{finding['line']}" in finding["message"]
    [process] = report["processes"]
    [device] = process["devices"]
    assert device["peak"] <= device["peak_reserved"] <= device["capacity"]
    seconds, allocated, reserved = zip(*device["samples"], strict=True)
    assert list(seconds) == sorted(seconds)
    assert (max(allocated), max(reserved)) == (device["peak"], device["peak_reserved"])
    product = process["ops"][0]  # The costliest: 2 GFLOP take a card some microseconds.
    assert product["op"] == "aten::mm"
    assert 1e-6 < product["estimated_seconds"] < 1e-3


def test_what_reads_findings_and_totals_takes_the_released_ones():
    new, old = ([Finding(**each) for each in RELEASED[key]] for key in ("findings", "accepted"))
    processes = RELEASED["processes"]
    assert "stream-race" in reports.summary(new, len(old))
    assert "stream-race" in json.dumps(reports.as_sarif(new, succeeded=True))
    assert "Device 0 runs out of memory" in text.describe(processes[0])
    written = page.render(new, old, command=RELEASED["command"], failure=None, processes=processes)
    assert "aten::mm" in written
