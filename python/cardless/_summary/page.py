"""Renders a run's findings and totals as one HTML page, with no script and no other file."""

import base64
import hashlib
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import cardless
from cardless import _outputs
from cardless._checks import reports
from cardless._checks.findings import Finding, portable_path
from cardless._checks.tallies import Usage
from cardless._summary import charts
from cardless._summary.markup import Markup, join, tag
from cardless._summary.text import CAVEAT, DRY_CAVEAT, duration, size
from cardless._summary.totals import Device, Line, Op, Totals, Wait

_MOST_SHOWN = 8

KIND = _outputs.Kind(
    "a page of cardless", _outputs.starting_with(rb"<!DOCTYPE html>.{0,1000}<title>cardless: ")
)


def _place(at: Line) -> Markup:
    if not at["line"]:
        return tag("span.quiet", "no line of the program")
    where = tag("span.where", f"{portable_path(at['file'])}:{at['line']}")
    return join(tag("code", at["code"]) if at["code"] else None, " ", where)


def _row(subject: object, *numbers: object) -> Markup:
    return tag("tr", tag("td", subject), *(tag("td.number", number) for number in numbers))


def _table(titles: Sequence[object], rows: Sequence[Markup]) -> Markup:
    """Returns a table of the first rows, with the others in a collapsed section."""
    head = tag("thead", tag("tr", *(tag("th", title, scope="col") for title in titles)))
    shown, rest = rows[:_MOST_SHOWN], rows[_MOST_SHOWN:]
    more = tag("details", tag("summary", f"{len(rest)} more"), tag("table", head, *rest))
    return join(tag("table", head, *shown), more if rest else None)


def _paragraph(line: str) -> Markup:
    if re.match("  (and earlier )?at ", line):
        return tag("p.source", line.strip())
    parts = re.split("`([^`]+)`", line.strip())
    return tag("p", *(tag("code", part) if i % 2 else part for i, part in enumerate(parts)))


def _finding(finding: Finding) -> Markup:
    message = finding.message.replace(f"cardless {finding.severity} [{finding.rule}]: ", "", 1)
    for file in filter(None, [finding.file, finding.earlier_file, finding.caller_file]):
        message = message.replace(f" at {file}:", f" at {portable_path(file)}:")
    notes = tag("span.quiet", reports.occurrences(finding))
    title = tag("h3", tag("span.severity", finding.severity), " ", finding.rule, " ", notes)
    return tag(f"article.{finding.severity}", title, *map(_paragraph, message.split("\n")))


def _findings(new: Sequence[Finding], accepted: Sequence[Finding]) -> Iterator[Markup]:
    yield tag("h2", "Findings")
    own, theirs = reports.own_and_libraries(reports.gravest_first(new))
    yield from map(_finding, own)
    if not own:
        yield tag("p.quiet", "There are none in your code." if theirs else "There are none.")
    if theirs:
        yield tag("h2", reports.IN_LIBRARIES)
        yield from map(_finding, theirs)
    if accepted:
        yield tag("details", tag("summary", f"{len(accepted)} accepted"), *map(_finding, accepted))


def _memory(device: Device) -> Iterator[Markup]:
    yield tag("h2", f"Memory of device {device['index']}")
    if shortage := device["out_of_memory"]:
        title = tag("h3", tag("span.severity", "out of memory"))
        cause = tag("p", f"There is no room for {size(shortage['bytes'])} more at")
        yield tag("article.error", title, cause, tag("p", _place(shortage["at"])))
    if not device["samples"]:
        return
    yield tag(
        "p",
        f"The peak is {size(device['peak'])} allocated and {size(device['peak_reserved'])} "
        f"reserved, of {size(device['capacity'])}, at ",
        _place(device["peak_at"]),
    )
    yield charts.memory(device)
    rows = [
        _row(
            _place(holder["at"]),
            f"{holder['blocks']:,}",
            join(size(holder["bytes"]), charts.bar(holder["bytes"], device["peak"])),
        )
        for holder in device["held_at_peak"]
    ]
    yield _table(["What holds the peak", "Blocks", "Size"], rows)


def _estimate(ops: Iterable[Op]) -> float:
    return sum(op["estimated_seconds"] or 0 for op in ops)


def _time(seconds: float | None, total: float) -> Markup:
    if seconds is None:
        return tag("span.quiet", "none")
    return join(duration(seconds), charts.bar(seconds, total))


def _ops(totals: Totals) -> Iterator[Markup]:
    yield tag("h2", "The costliest ops")
    if not (ops := totals["ops"]):
        yield tag("p.quiet", "No op ran on the device.")
        return
    estimated, measured = _estimate(ops), sum(op["host_seconds"] for op in ops)
    titles: list[object] = ["Op", "Launches", "Measured on this host"]
    if estimated:
        titles.insert(2, tag("span.estimate", "Estimate for the card"))
        about = f"The estimate, {duration(estimated)} in all, comes from the chip's rates, and was "
        yield tag("p.estimate", f"{about}{CAVEAT}.")
    else:
        yield tag("p", f"There is no estimate of the card's time on {totals['chip']}.")
    why = "a dry run skips large ops" if totals["is_dry_run"] else "timed ops are not fused"
    yield tag("p.quiet", f"On this host they took {duration(measured)}, though {why}.")
    rows = []
    for op in ops:
        times = [_time(op["host_seconds"], measured)]
        if estimated:
            times.insert(0, tag("div.estimate", _time(op["estimated_seconds"], estimated)))
        rows.append(_row(tag("code", op["op"]), f"{op['launches']:,}", *times))
    yield _table(titles, rows)


def _waits(waits: Sequence[Wait]) -> Iterator[Markup]:
    yield tag("h2", "Where the host waits")
    if not waits:
        yield tag("p.quiet", "It never waited for the device.")
        return
    yield tag("p.quiet", "While it waits it queues nothing, so a card would run out of work.")
    rows = [_row(_place(w["at"]), f"{w['count']:,}", duration(w["host_seconds"])) for w in waits]
    yield _table(["Line", "Waits", "Measured on this host"], rows)


def _process(totals: Totals) -> Markup:
    memories = (part for device in totals["devices"] for part in _memory(device))
    return join(*memories, *_ops(totals), *_waits(totals["waits"]))


def _ran_out(totals: Totals) -> bool:
    return any(device["out_of_memory"] for device in totals["devices"])


def _peak(totals: Totals) -> int:
    return max((device["peak"] for device in totals["devices"]), default=0)


def _processes(processes: Sequence[Totals]) -> Iterator[Markup]:
    if not processes:
        yield tag("h2", "Memory and time")
        yield tag("p.quiet", "No process used the device, or none lived to hand on its totals.")
    elif len(processes) == 1:
        yield _process(processes[0])
    else:
        # Ranks are mostly alike, so only the one that used the most memory is expanded.
        worst = max(processes, key=lambda totals: (_ran_out(totals), _peak(totals)))
        yield tag("h2", "Processes")
        for each in processes:
            name = f"Process {each['pid']}" if each["rank"] is None else f"Rank {each['rank']}"
            state = "out of memory" if _ran_out(each) else f"a peak of {size(_peak(each))}"
            title = tag("summary", tag("b", name), f" on {each['chip']}: {state}")
            yield tag("details.process", title, _process(each), open="" if each is worst else None)


def _tile(name: str, value: str, note: str, look: str = "plain") -> Markup:
    return tag(f"div.{look}", tag("dt", name), tag("dd", tag("b", value), tag("span", note)))


def _overview(
    findings: Sequence[Finding], processes: Sequence[Totals], failure: str | None
) -> Iterator[Markup]:
    if failure:
        yield _tile("Program", "Failed", failure, "error")
    else:
        yield _tile("Program", "Succeeded", "exit code 0")
    yield _tile("Findings", str(len(findings)), reports.counts(findings))
    if devices := [device for totals in processes for device in totals["devices"]]:
        fullest = max(devices, key=lambda device: (bool(device["out_of_memory"]), device["peak"]))
        peak, room = size(fullest["peak"]), f"of {size(fullest['capacity'])}"
        if fullest["out_of_memory"]:
            yield _tile("Memory", "Ran out", f"a peak of {peak} {room}", "error")
        else:
            yield _tile("Peak memory", peak, room + ", on the fullest device" * (len(devices) > 1))
    if longest := max((_estimate(totals["ops"]) for totals in processes), default=0):
        whose = "of the busiest process; " * (len(processes) > 1)
        yield _tile("Estimate of the card's time", duration(longest), whose + CAVEAT, "estimate")


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def _head(title: str) -> Markup:
    style = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    return tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", Markup(style)),
    )


def render(
    findings: Sequence[Finding],
    accepted: Sequence[Finding],
    *,
    command: Sequence[str],
    failure: str | None,
    processes: Sequence[Totals],
    usage: Usage | None = None,
    errors: Sequence[str] = (),
) -> str:
    """Returns the page.

    `failure` says how the program ended, if it failed, and `errors` are the problems other than
    findings that fail a run.
    """
    program = shlex.join(map(portable_path, command))
    is_dry = any(totals["is_dry_run"] for totals in processes)
    kind = "A dry run" if is_dry else "A run"
    chips = " and ".join(sorted({totals["chip"] for totals in processes})) or "device"
    body = tag(
        "body",
        tag("h1", program),
        tag("p.quiet", f"{kind} on a simulated {chips}, by cardless {cardless.__version__}"),
        tag("dl", *_overview(findings, processes, failure)),
        tag("p", _sentence(reports.use_of_card(usage))) if usage else None,
        *(tag("article.error", *map(_paragraph, _sentence(e).split("\n"))) for e in errors),
        tag("p.quiet", DRY_CAVEAT) if is_dry else None,
        *_findings(findings, accepted),
        *_processes(processes),
    )
    return f"<!DOCTYPE html>\n{tag('html', _head(f'cardless: {program}'), body, lang='en')}\n"
