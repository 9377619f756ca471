"""Run a program under the rules and the sanitizer, and report what they find.

The findings of child processes and ranks are merged. The exit code is 0 for a
clean run, 1 if the program failed, 2 for a bad option or file or a full disk,
and 3 if the program succeeded but there are findings.

examples:
  cardless run train.py --epochs 1
  cardless run --chip Ascend310P3 --sarif cardless.sarif -m my_package.serve
  cardless run --dry-run --chip Ascend910B4 --html report.html finetune.py
  cardless run --devices 2 -m torch.distributed.run --nproc-per-node 2 train.py
"""

import argparse
import dataclasses
import json
import os
import signal
import subprocess
import sys
from typing import Any

from cardless import PluginError, _dry_run
from cardless._checks import accepted, options, reports, tallies
from cardless._checks.findings import Finding
from cardless._checks.recording import Journal
from cardless._cli import program
from cardless._cli.errors import CommandError, UsageError
from cardless._outputs import Output, OutputError
from cardless._summary import page, text, totals

FAILED, FOUND = 1, 3
_REPORTS = {"html": page.KIND, "json": reports.JSON, "sarif": reports.SARIF}


def configure(parser: argparse.ArgumentParser) -> None:
    options.declare(parser.add_argument, prefix="--")
    parser.add_argument("--json", metavar="FILE", help="write the findings as JSON")
    parser.add_argument("--sarif", metavar="FILE", help="write the findings as SARIF 2.1.0")
    parser.add_argument(
        "--html", metavar="FILE", help="write a page of the findings, the memory and the time"
    )
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="compute only small tensors, change no file, and report the memory and estimated time",
    )
    program.configure(parser)


def _check(command: list[str], environment: dict[str, str]) -> None:
    """Runs `command`. If it fails, this raises a UsageError with its exception's message."""
    result = subprocess.run(command, env=environment, capture_output=True, check=False)
    if result.returncode != 0:
        last_line = os.fsdecode(result.stderr).strip().rpartition("\n")[2]
        raise UsageError(last_line.partition(": ")[2])


def _check_settings(environment: dict[str, str]) -> None:
    """Refuses a bad setting, which would otherwise look like a failure of the program."""
    probe = "from cardless import _C, _loading; _loading.require_backend(); _C.settings()"
    _check([sys.executable, "-c", probe], environment)


def _execute(command: list[str], environment: dict[str, str]) -> int:
    with subprocess.Popen(command, env=environment, close_fds=False) as child:
        # A terminal sends Ctrl-C to the child too. This process survives both signals, to write the
        # report.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda number, frame: child.send_signal(number))
        return child.wait()


@dataclasses.dataclass(frozen=True)
class _Outcome:
    """The results that all the processes of a run have left behind."""

    status: int
    findings: list[Finding]
    processes: list[totals.Totals]
    usage: tallies.Usage
    errors: list[str]  # These errors in queued work fail the run, whatever its exit code.
    losses: list[str]

    @property
    def failure(self) -> str | None:
        if self.status != 0:
            return f"exit code {self.status}" if self.status > 0 else signal.strsignal(-self.status)
        return "an error in queued work" if self.errors else None


def _observe(command: list[str], environment: dict[str, str], is_dry: bool) -> _Outcome:
    _check_settings(environment | ({_dry_run.VARIABLE: "0"} if is_dry else {}))
    if is_dry:
        environment = environment | {_dry_run.VARIABLE: "1"}
    if is_dry and not _dry_run.is_in_layer():
        # Starting inside the layer protects the program's files even before it imports PyTorch.
        protected = _dry_run.module_command("joining")
        _check(protected, environment)
        command = [*protected, *command]
    journal = Journal()
    try:
        status = _execute(command, environment | journal.environment)
        counted = tallies.Tallies(journal.folder)
        errors = counted.take_errors(is_final=True)
        findings, processes = journal.take(), totals.load_all(journal.folder)
        return _Outcome(status, findings, processes, counted.usage, errors, journal.losses())
    finally:
        journal.remove()


def _print(outcome: _Outcome, new: list[Finding], accepted_count: int) -> None:
    if new or not outcome.losses:
        print(reports.summary(new, accepted_count, outcome.usage), file=sys.stderr)
    for process in outcome.processes:
        if process["is_dry_run"]:
            print(f"\n{text.describe(process)}", file=sys.stderr)
    for error in outcome.errors + outcome.losses:
        print(f"cardless: {error}", file=sys.stderr)
    if outcome.failure:
        print(f"cardless: the program failed ({outcome.failure}).", file=sys.stderr)


def _render(
    option: str, outcome: _Outcome, new: list[Finding], old: list[Finding], command: list[str]
) -> str:
    errors = outcome.errors + outcome.losses
    shared: dict[str, Any] = {
        "command": command[1 + (command[1] == "--") :],
        "processes": outcome.processes,
        "usage": outcome.usage,
        "errors": errors,
    }
    if option == "--html":
        return page.render(new, old, failure=outcome.failure, **shared)
    if option == "--json":
        report = reports.as_json(new, old, exit_code=outcome.status, **shared)
    else:
        report = reports.as_sarif(new, succeeded=outcome.status == 0 and not errors)
    return json.dumps(report, indent=2) + "\n"


def _write_all(contents: dict[Output, str]) -> bool:
    """Writes every output, even after one has failed, and returns whether all succeeded."""
    succeeded = True
    for output, content in contents.items():
        try:
            output.write(content)
        except OutputError as error:
            print(f"cardless: {error}", file=sys.stderr)
            succeeded = False
    return succeeded


def run(given: argparse.Namespace) -> int:
    chosen = options.Options.read(lambda name: getattr(given, name))
    outputs = [
        Output(f"--{name}", file, kind)
        for name, kind in _REPORTS.items()
        if (file := getattr(given, name))
    ]
    try:
        # This check comes first, since an option that lacks its file name makes the other arguments
        # look wrong too.
        for output in outputs:
            output.check_kind()
        command = program.command(given)
        known = chosen.accepted()
        baseline = chosen.claim_outputs("--", outputs, program.inputs(given))
    except (CommandError, accepted.BadFileError, ImportError, OSError, PluginError) as error:
        raise UsageError(error) from error

    environment = os.environ | chosen.environment()
    if given.html:
        environment["_CARDLESS_SUMMARY"] = "1"
    outcome = _observe(command, environment, given.dry_run or _dry_run.is_asked_for())

    new: list[Finding] = []
    old: list[Finding] = []
    for finding in outcome.findings:
        (old if finding in known else new).append(finding)
    _print(outcome, new, len(old))
    contents = {output: _render(output.option, outcome, new, old, command) for output in outputs}
    if baseline and not outcome.failure and not outcome.losses:
        contents[baseline] = accepted.baseline(new)
    if not _write_all(contents) or outcome.losses:
        return UsageError.exit_code
    if outcome.failure:
        return FAILED
    return FOUND if any(map(chosen.fails, new)) else 0
