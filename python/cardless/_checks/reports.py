"""Formats findings for a terminal, as JSON and as SARIF."""

import collections
import dataclasses
import os
import re
import textwrap
import urllib.parse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import cardless
from cardless import _outputs
from cardless._checks.findings import Finding, Severity
from cardless._checks.tallies import Usage
from cardless._loading import require_backend

if TYPE_CHECKING:
    from cardless._checks.judge import Rule
    from cardless._checks.kinds import Kind

FORMAT_VERSION = 1
IN_LIBRARIES = "In installed libraries"
_MOST_SHOWN = 20
_SARIF_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_LONGEST_DESCRIPTION = 1024  # GitHub's code scanning takes no more characters.


def _json_kind(name: str, start: bytes) -> _outputs.Kind:
    """Describes a kind of JSON file by its start. A space in `start` matches any white space."""
    return _outputs.Kind(name, _outputs.starting_with(start.replace(b" ", rb"\s*")))


JSON = _json_kind("a JSON report of cardless", rb'{ "format_version": \d+, "cardless_version":')
SARIF = _json_kind(
    "a SARIF report of cardless",
    # The reports of release 0.1.0 have no "$schema".
    rb'{ (?:"\$schema": "[^"]*", )?"version": "[\d.]+", '
    rb'"runs": \[ { "tool": { "driver": { "name": "cardless"',
)


def _counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count} {noun if count == 1 else plural or noun + 's'}"


def occurrences(finding: Finding) -> str:
    notes = [f"{finding.count} times"] if finding.count > 1 else []
    if finding.ranks:
        notes.append("rank " + ", ".join(map(str, finding.ranks)))
    return "; ".join(notes)


def _paragraph(finding: Finding) -> str:
    notes = occurrences(finding)
    return finding.message + (f"\n  ({notes})" if notes else "")


def gravest_first(findings: Sequence[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity))


def own_and_libraries(findings: Sequence[Finding]) -> tuple[list[Finding], list[Finding]]:
    return [f for f in findings if not f.library], [f for f in findings if f.library]


def paragraphs(findings: Sequence[Finding]) -> str:
    own, theirs = map(_paragraphs, own_and_libraries(findings))
    return "\n\n".join(filter(None, [own, theirs and f"{IN_LIBRARIES}:\n\n{theirs}"]))


def _paragraphs(findings: Sequence[Finding]) -> str:
    ordered = gravest_first(findings)
    texts = [_paragraph(finding) for finding in ordered[:_MOST_SHOWN]]
    if rest := ordered[_MOST_SHOWN:]:
        texts.append("\n".join(f"{f.file}:{f.line}: {f.severity} [{f.rule}]" for f in rest))
    return "\n\n".join(texts)


def _counts(findings: Sequence[Finding]) -> str:
    severities = sorted(collections.Counter(finding.severity for finding in findings).items())
    return ", ".join(_counted(count, name) for name, count in severities) or "no findings"


def counts(findings: Sequence[Finding]) -> str:
    own, theirs = map(_counts, own_and_libraries(findings))
    if not any(finding.library for finding in findings):
        return own
    return f"{own} in your code, and {theirs} in installed libraries"


def use_of_card(usage: Usage) -> str:
    if not usage["processes"]:
        return "nothing ran on the card, so the program's use of it was not checked."
    launches = _counted(usage["launches"], "kernel launch", "kernel launches")
    copies = _counted(usage["transfers"], "copy", "copies") + " to or from the host"
    processes = _counted(usage["processes"], "process", "processes")
    if not usage["launches"]:
        return f"no kernel ran on the card. It only made {copies}, in {processes}."
    return f"the card ran {launches} and {copies}, in {processes}."


def total(findings: Sequence[Finding], accepted: int = 0, usage: Usage | None = None) -> str:
    lines = [use_of_card(usage)] if usage else []
    # "No findings" would read as a pass for a program that never used the card.
    if findings or accepted or not usage or usage["processes"]:
        lines.append(counts(findings) + (f"; {accepted} accepted." if accepted else "."))
    return "\n".join(f"cardless: {line}" for line in lines)


def summary(findings: Sequence[Finding], accepted: int = 0, usage: Usage | None = None) -> str:
    return f"{paragraphs(findings)}\n\n{total(findings, accepted, usage)}".lstrip()


def as_json(findings: Sequence[Finding], accepted: Sequence[Finding], **run: object) -> object:
    return {
        "format_version": FORMAT_VERSION,
        "cardless_version": cardless.__version__,
        **run,
        "findings": [dataclasses.asdict(finding) for finding in findings],
        "accepted": [dataclasses.asdict(finding) for finding in accepted],
    }


def _location(file: str, line: int | None) -> object:
    path = Path(file)
    if path.is_relative_to(os.getcwd()):
        path = path.relative_to(os.getcwd())
    uri = path.as_uri() if path.is_absolute() else urllib.parse.quote(os.fsencode(path))
    region = {"region": {"startLine": line}} if line else {}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, **region}}


def _result(finding: Finding) -> dict[str, Any]:
    result: dict[str, Any] = {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": {"text": finding.message},
        "locations": [_location(finding.file, finding.line)],
        "occurrenceCount": finding.count,
    }
    others = (
        (finding.earlier_file, finding.earlier_line),
        (finding.caller_file, finding.caller_line),
    )
    # SARIF forbids two equal locations.
    if related := [_location(file, line) for file, line in dict.fromkeys(others) if file]:
        result["relatedLocations"] = related
    return result


def _catalogue() -> "list[Rule | Kind]":
    """Returns the vendor's rules, or none if cardless is off in this process."""
    try:
        require_backend()
    except (ImportError, cardless.PluginError):
        return []
    from cardless._checks import rules

    return rules.catalogue()


def _descriptor(name: str, findings: Sequence[Finding], catalogue: "list[Rule | Kind]") -> object:
    """Describes the rule `name` by those of its wordings that the findings have."""
    messages = [finding.message for finding in findings if finding.rule == name]
    used = [
        rule
        for rule in catalogue
        if rule.name == name and any(rule.cause in each and rule.fix in each for each in messages)
    ]
    # A child process may have had another vendor, whose rules are known only by their messages.
    quoted = "\n".join(messages)
    causes = [rule.cause for rule in used] or re.findall(rf"\[{re.escape(name)}\]: (.+)", quoted)
    fixes = [rule.fix for rule in used] or re.findall(r"\n  Fix: (.+)", quoted)
    cause = " ".join(dict.fromkeys(causes)) or messages[0]
    advice = [*dict.fromkeys(fixes), "`cardless rules` lists each rule's limits and source."]
    title = f"{name}: {cause.split('. ')[0].removesuffix('.')}."
    return {
        "id": name,
        "shortDescription": {"text": textwrap.shorten(title, _LONGEST_DESCRIPTION)},
        "fullDescription": {"text": textwrap.shorten(cause, _LONGEST_DESCRIPTION)},
        "help": dict.fromkeys(["text", "markdown"], "\n\n".join(advice)),
    }


def as_sarif(findings: Sequence[Finding], succeeded: bool) -> object:
    catalogue = _catalogue() if findings else []
    names = sorted({finding.rule for finding in findings})
    rules = [_descriptor(name, findings, catalogue) for name in names]
    driver = {"name": "cardless", "version": cardless.__version__, "rules": rules}
    run = {
        "tool": {"driver": driver},
        "invocations": [{"executionSuccessful": succeeded}],
        "results": [_result(finding) for finding in findings],
    }
    return {"$schema": _SARIF_SCHEMA, "version": "2.1.0", "runs": [run]}
