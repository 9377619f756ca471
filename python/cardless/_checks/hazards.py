"""The sanitizer's hazards, put in words."""

import atexit

from cardless import _C
from cardless._checks import findings, recording, sites
from cardless._checks.kinds import KINDS


def _who(use: _C.Use) -> str:
    if use.device < 0:
        return "the host"
    return f"{use.op} on stream {use.stream} of device {use.device}"


def _does(use: _C.Use) -> str:
    return f"{_who(use)} {'writes' if use.writes else 'reads'}"


def _detail(hazard: _C.Hazard) -> str:
    earlier, later = hazard.earlier, hazard.later
    match hazard.kind:
        case "value":
            return "Values that were never written reach the host."
        case "choice":
            return f"{later.op} depends on values that were never written."
        case "saturation":
            return f"{later.op} overflowed."
        case "placeholder":
            return f"{later.op} reads a value."
        case "bound":
            return f"{later.op} has a result whose size depends on values."
        case "tag":
            return f"{later.op} is matched with a call that has another tag."
        case "host":
            return f"{_does(later).capitalize()} pinned memory that {_does(earlier)}."
    return f"{_does(later)} memory that {_does(earlier)}."


@sites.untraced
def deliver() -> None:
    for hazard, count in _C.take_hazards():
        kind = KINDS[hazard.kind]
        site = sites.current() if hazard.later.site < 0 else sites.numbered(hazard.later.site)
        finding = findings.describe(
            kind.name,
            kind.severity,
            site,
            earlier=sites.numbered(hazard.earlier.site) if kind.severity == "error" else None,
            cause=f"{_detail(hazard)} {kind.cause}",
            fix=kind.fix,
        )
        finding.count = count
        recording.announce(finding)


def watch() -> None:
    _C.watch_hazards(sites.untraced(sites.current_number), deliver)
    atexit.register(deliver)
