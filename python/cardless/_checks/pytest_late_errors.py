"""Fails the test whose queued work failed, in place of the next test that waits for the device.

This works in every run of pytest, with or without `--cardless`.
"""

import sys
from collections.abc import Generator, Sequence
from typing import Any

import pytest


def _take(abandoned: bool = False) -> list[str]:
    """Takes the errors that no wait has raised.

    With `abandoned`, it takes those of work that was still blocked when its test ended.
    """
    extension = sys.modules.get("cardless._C")
    if extension and (text := extension.take_late_errors(abandoned).decode(errors="replace")):
        return [f"queued work failed, and no wait raised the error:\n{text}"]
    return []


def fail(report: pytest.TestReport, errors: Sequence[str]) -> None:
    """Fails a test for `errors`. That includes a skipped or xfailed test, which never saw them."""
    text = "\n".join(f"cardless: {error}" for error in errors)
    if not text:
        return
    if report.failed:
        report.sections.append(("cardless", text))
    else:
        report.outcome, report.longrepr = "failed", text
    vars(report).pop("wasxfail", None)


class LateErrors:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self.outside_tests: list[str] = []

    def _drain(self, abandons: bool = False) -> None:
        """Runs the queued work that could still fail.

        With `--cardless` it runs all of it, so that the sanitizer sees no race between two tests.
        """
        if extension := sys.modules.get("cardless._C"):
            extension.drain(is_whole=self._config.option.cardless, abandons=abandons)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self) -> None:
        self._drain(abandons=True)
        self.outside_tests += _take()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        # The test itself may still receive an error that its fixtures have queued.
        if call.when == "setup" and call.excinfo is None:
            yield
            return
        self._drain(abandons=call.when == "teardown")
        fail((yield).get_result(), _take())

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self.outside_tests += getattr(node, "workeroutput", {}).get("cardless_errors", [])

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus != pytest.ExitCode.INTERRUPTED:
            self._drain()
        self.add_outside_tests(session, _take() + _take(abandoned=True))

    def add_outside_tests(self, session: pytest.Session, errors: Sequence[str]) -> None:
        self.outside_tests += errors
        if (output := getattr(self._config, "workeroutput", None)) is not None:
            output["cardless_errors"] = self.outside_tests
        elif self.outside_tests and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.outside_tests:
            terminalreporter.section("cardless errors outside any test")
        for error in dict.fromkeys(self.outside_tests):
            terminalreporter.line(f"cardless: {error}")
