"""`pytest --cardless` and the markers. Every pytest run loads this, so it imports little."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Generator, Iterator
from typing import Any

import _cardless_site
import pytest

import cardless
from cardless import _files
from cardless._checks import accepted, options, pytest_late_errors, recording, reports, tallies
from cardless._checks.findings import Finding, merge
from cardless._checks.recording import Journal
from cardless._loading import require_backend
from cardless._outputs import Output, OutputError

_JOURNAL = pytest.StashKey[Journal]()
_MODES = ("jit", "precompiled")
_CANNOT_WRITE = 2  # `cardless run` has the same exit code for a file that it cannot write.


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("cardless")
    group.addoption("--cardless", action="store_true", help="fail each test that has findings")
    options.declare(group.addoption, prefix="--cardless-")
    group.addoption("--cardless-sarif", metavar="FILE", help="write the findings as SARIF 2.1.0")


def _chosen(namespace: object) -> options.Options:
    return options.Options.read(lambda name: getattr(namespace, f"cardless_{name}"))


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Sets the variables before any conftest can start the device, which fixes the settings."""
    if early_config.known_args_namespace.cardless:
        # After a failure `pytest_configure` tries again, since it can choose the exit code.
        with contextlib.suppress(OutputError):
            _prepare(early_config, _chosen(early_config.known_args_namespace))


def _prepare(config: pytest.Config, chosen: options.Options) -> None:
    journal = config.stash[_JOURNAL] = Journal()
    config.add_cleanup(journal.remove)
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    for name, value in (chosen.environment() | journal.environment).items():
        patch.setenv(name, value)
    patch.setattr(recording, "journal_path", str(journal.path))


def pytest_configure(config: pytest.Config) -> None:
    for line in (
        "cardless_chip(*names): skip the test unless the chip's name starts with one of these",
        "cardless_modes: run the test with JIT, and with precompiled kernels",
    ):
        config.addinivalue_line("markers", line)
    late_errors = pytest_late_errors.LateErrors(config)
    config.pluginmanager.register(late_errors)
    if config.option.cardless:
        try:
            config.pluginmanager.register(_Collector(config, late_errors))
        except OutputError as error:
            if _files.is_lack_of_room(error.__cause__):
                pytest.exit(f"cardless: {error}", _CANNOT_WRITE)
            raise pytest.UsageError(f"cardless: {error}") from error
        except (accepted.BadFileError, RuntimeError, ValueError) as error:
            raise pytest.UsageError(f"cardless: {error}") from error
        return
    for name, value in vars(config.option).items():
        if name.startswith("cardless_") and value:
            raise pytest.UsageError(f"--{name.replace('_', '-')} needs --cardless")


def _settings() -> Any:
    require_backend()
    from cardless import _C

    return _C.settings()


@functools.cache
def _chip_brands() -> list[str]:
    return [facts["chip_brand"].lower() for facts in _cardless_site.facts().values()]


def _model(chip: str) -> str:
    """Returns a chip's name in lower case and without its brand, such as "910b1"."""
    model = chip.strip().lower()
    for brand in _chip_brands():
        model = model.removeprefix(brand)
    return model.strip()


def pytest_runtest_setup(item: pytest.Item) -> None:
    for marker in item.iter_markers("cardless_chip"):
        from cardless import _C

        if {type(name) for name in marker.args} != {str}:
            pytest.fail('cardless_chip takes names, as in ("910B", "310P")', pytrace=False)
        wanted = tuple(map(_model, marker.args))
        chip = _settings().chip.name
        for name, prefix in zip(marker.args, wanted, strict=True):
            if not any(_model(each).startswith(prefix) for each in _C.chip_names()):
                pytest.fail(f"cardless_chip: no chip's name starts with {name!r}", pytrace=False)
        if not _model(chip).startswith(wanted):
            pytest.skip(f"it is for {', '.join(marker.args)}, and the chip is {chip}")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if metafunc.definition.get_closest_marker("cardless_modes"):
        _request_mode(metafunc.fixturenames)
        metafunc.parametrize("cardless_mode", _MODES, indirect=True)


def pytest_itemcollected(item: pytest.Item) -> None:
    """Requests the fixture again, since parametrising drops one that the test does not name."""
    if isinstance(item, pytest.Function) and item.get_closest_marker("cardless_modes"):
        _request_mode(item.fixturenames)


def _request_mode(fixtures: list[str]) -> None:
    if "cardless_mode" not in fixtures:
        fixtures.insert(0, "cardless_mode")


@pytest.fixture
def cardless_mode(request: pytest.FixtureRequest) -> Iterator[str]:
    """Sets and yields the compile mode of a test that has the marker `cardless_modes`."""
    if not hasattr(request, "param"):
        cause = "needs the marker cardless_modes, on a test that is not of a unittest.TestCase"
        pytest.fail(f"cardless_mode {cause}", pytrace=False)
    chip = _settings().chip
    if request.param == "jit" and not chip.family.has_jit:
        pytest.skip(f"{chip.name} has no JIT")
    from cardless import _C

    before = _C.is_jit()
    _C.set_jit(request.param == "jit")
    yield request.param
    _C.set_jit(before)


class _Collector:
    """Fails the tests that have findings.

    Under xdist each worker does so for its own tests, and sends the findings to the controller in
    the test reports.
    """

    def __init__(self, config: pytest.Config, late_errors: pytest_late_errors.LateErrors) -> None:
        self._config, self._late_errors = config, late_errors
        self._chosen = _chosen(config.option)
        if _JOURNAL not in config.stash:  # A conftest loaded the plugin, after the early hook.
            _prepare(config, self._chosen)
        _settings()
        tallies.keep()  # The device may have started before there was a journal.
        self._journal = config.stash[_JOURNAL]
        self._tallies = tallies.Tallies(self._journal.folder)
        self._accepted = self._chosen.accepted()
        file = config.option.cardless_sarif
        self._sarif = Output("--cardless-sarif", file, reports.SARIF) if file else None
        outputs = [self._sarif] if self._sarif else []
        self._new_baseline = self._chosen.claim_outputs("--cardless-", outputs)
        self._of_tests: list[Finding] = []
        self._of_none: list[Finding] = []
        # This maps each worker's journal to its latest usage.
        self._usages: dict[str, tallies.Usage] = {}
        self._failed_writes: list[str] = []

    def _take(self) -> list[Finding]:
        cardless.findings()  # This call flushes pending hazards to the journal.
        return [finding for finding in self._journal.take() if finding not in self._accepted]

    def _own_usage(self) -> dict[str, tallies.Usage]:
        return {str(self._journal.path): self._tallies.usage}

    def pytest_collection_finish(self) -> None:
        self._of_none += self._take()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if call.when == "setup" and report.passed:  # A fixture's findings count for its test.
            return
        pytest_late_errors.fail(report, self._tallies.take_errors())
        found = self._take()
        report.cardless_findings = [dataclasses.asdict(finding) for finding in found]
        report.cardless_usage = self._own_usage()  # A worker may crash before its session ends.
        is_failing = report.failed or hasattr(report, "wasxfail")
        if not is_failing and any(map(self._chosen.fails, found)):
            report.outcome, report.longrepr = "failed", reports.summary(found)
        elif found:
            report.sections.append(("cardless", reports.summary(found)))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._of_tests += [Finding(**each) for each in getattr(report, "cardless_findings", [])]
        self._usages |= getattr(report, "cardless_usage", {})

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        output = getattr(node, "workeroutput", {})
        self._of_none += [Finding(**each) for each in output.get("cardless", [])]
        self._usages |= output.get("cardless_usage", {})
        self._failed_writes += output.get("cardless_failed_writes", [])

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._of_none = merge([*self._of_none, *self._take()])
        self._late_errors.add_outside_tests(session, self._tallies.take_errors(is_final=True))
        self._usages |= self._own_usage()
        self._failed_writes += self._journal.losses()
        if (output := getattr(self._config, "workeroutput", None)) is not None:
            output["cardless"] = [dataclasses.asdict(finding) for finding in self._of_none]
            output["cardless_usage"] = self._usages
            output["cardless_failed_writes"] = self._failed_writes
            return
        if session.exitstatus == pytest.ExitCode.OK and not self._failed_writes:
            if self._new_baseline:
                self._write(self._new_baseline, accepted.baseline(self._findings()))
            if any(map(self._chosen.fails, self._of_none)):
                session.exitstatus = pytest.ExitCode.TESTS_FAILED
        if self._sarif:
            # Findings fail their tests, so failed tests do not mean that the check broke off.
            has_run = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
            is_whole = has_run and not session.shouldfail and not self._failed_writes
            report = reports.as_sarif(self._findings(), succeeded=is_whole)
            self._write(self._sarif, json.dumps(report, indent=2) + "\n")
        if self._failed_writes:
            session.exitstatus = _CANNOT_WRITE

    def _findings(self) -> list[Finding]:
        return merge([*self._of_tests, *self._of_none])

    def _write(self, output: Output, content: str) -> None:
        try:
            output.write(content)
        except OutputError as error:
            self._failed_writes.append(str(error))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._of_none:
            terminalreporter.section("cardless findings outside any test")
            terminalreporter.line(reports.paragraphs(self._of_none))
        findings = self._findings()
        if findings or not self._failed_writes:
            terminalreporter.line(
                reports.total(findings, usage=tallies.total(self._usages.values()))
            )
        for failure in dict.fromkeys(self._failed_writes):
            terminalreporter.line(f"cardless: {failure}", red=True)
