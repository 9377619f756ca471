"""Run a program under the rules and the sanitizer, and report what they find.

The findings of child processes and ranks are merged. The exit code is 0 for a
clean run, 1 if the program failed, 2 for a bad option or file, and 3 if the
program succeeded but there are findings.

examples:
  cardless run train.py --epochs 1
  cardless run --chip Ascend310P3 --sarif cardless.sarif -m my_package.serve
  cardless run --dry-run --chip Ascend910B4 --html report.html finetune.py
  cardless run --devices 2 -m torch.distributed.run --nproc-per-node 2 train.py
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from cardless import PluginError
from cardless._checks import accepted, options, reports
from cardless._checks.recording import Journal
from cardless._cli import program
from cardless._cli.errors import CommandError, UsageError
from cardless._summary import page, text, totals

FAILED, FOUND = 1, 3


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
        help="compute only small tensors, and report the memory and an estimate of the time",
    )
    program.configure(parser)


def _check_settings(environment: dict[str, str]) -> None:
    """Else a bad one would look like the program's failure, or pass unseen."""
    probe = "from cardless import _C, _loading; _loading.require_backend(); _C.settings()"
    command = [sys.executable, "-c", probe]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise UsageError(result.stderr.strip().rpartition("\n")[2].partition(": ")[2])


def _execute(command: list[str], environment: dict[str, str]) -> int:
    with subprocess.Popen(command, env=environment, close_fds=False) as child:
        # A terminal sends its interrupt to the child too. The report follows either.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda number, frame: child.send_signal(number))
        return child.wait()


def run(given: argparse.Namespace) -> int:
    chosen = options.Options.read(lambda name: getattr(given, name))
    try:
        command = program.command(given)
        known = chosen.accepted()
        for output in filter(None, [given.json, given.sarif, given.html, chosen.write_baseline]):
            Path(output).parent.mkdir(parents=True, exist_ok=True)
            Path(output).open("a").close()
    except (CommandError, accepted.BadFileError, ImportError, OSError, PluginError) as error:
        raise UsageError(error) from error

    with tempfile.TemporaryDirectory(prefix="cardless-") as folder:
        journal = Journal(folder)
        environment = os.environ | chosen.environment() | journal.environment
        if given.dry_run:
            environment["CARDLESS_DRY_RUN"] = "1"
        if given.html:
            environment["_CARDLESS_SUMMARY"] = "1"
        _check_settings(environment)
        status = _execute(command, environment)
        findings = journal.take()
        processes = totals.load_all(Path(folder))

    new = [finding for finding in findings if finding not in known]
    old = [finding for finding in findings if finding in known]
    print(reports.summary(new, len(old)), file=sys.stderr)
    for process in processes:
        if process["is_dry_run"]:
            print(f"\n{text.describe(process)}", file=sys.stderr)
    failure = None
    if status != 0:
        failure = f"exit code {status}" if status > 0 else signal.strsignal(-status)
        print(f"cardless: the program failed ({failure}).", file=sys.stderr)
    words = command[1 + (command[1] == "--") :]
    if given.html:
        written = page.render(new, old, command=words, failure=failure, processes=processes)
        Path(given.html).write_text(written, encoding="utf-8")
    if given.json:
        report = reports.as_json(new, old, command=words, exit_code=status, processes=processes)
        Path(given.json).write_text(json.dumps(report, indent=2) + "\n")
    if given.sarif:
        report = reports.as_sarif(new, succeeded=status == 0)
        Path(given.sarif).write_text(json.dumps(report, indent=2) + "\n")
    if status != 0:
        return FAILED
    chosen.save_baseline(new)
    return FOUND if any(map(chosen.fails, new)) else 0
