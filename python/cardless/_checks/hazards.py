"""Turns the sanitizer's hazards into findings."""

import _thread
import contextlib

from cardless import _C
from cardless._api import devices
from cardless._checks import findings, recording, sites
from cardless._checks.kinds import KINDS
from cardless._torch import features, raw_pointers


def _who(use: _C.Use) -> str:
    if use.device < 0:
        return "the host"
    return f"{use.op} on stream {use.stream} of device {use.device}"


def _does(use: _C.Use) -> str:
    return f"{_who(use)} {'writes' if use.writes else 'reads'}"


def _detail(hazard: _C.Hazard) -> str:
    earlier, later = hazard.earlier, hazard.later
    match hazard.kind:
        case "programs" | "stray":
            return hazard.detail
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


def _caveat(hazard: _C.Hazard) -> str:
    if hazard.kind not in ("value", "choice") or features.POINTER_HOOK.is_present():
        return ""
    needs = features.POINTER_HOOK.refusal()
    return f" If one of your C++ extensions writes it, this finding is false. {needs}"


@sites.untraced
def deliver() -> None:
    """Records every hazard found so far. If another thread is recording one, this waits for it."""
    # The hazards that a forked child inherits are for its parent to record.
    if not _C.in_forked_child():
        with recording.lock:
            _record_waiting()


def _record_waiting() -> None:
    for hazard, count in _C.take_hazards():
        kind = KINDS[hazard.kind]
        site = sites.current() if hazard.later.site < 0 else sites.numbered(hazard.later.site)
        finding = findings.describe(
            kind.name,
            kind.severity,
            site,
            earlier=sites.numbered(hazard.earlier.site) if kind.severity == "error" else None,
            cause=f"{_detail(hazard)} {kind.cause}{_caveat(hazard)}",
            fix=kind.fix,
            blames_earlier=hazard.kind == "reuse",  # Any op may be the next to get the block.
        )
        finding.count = count
        recording.announce(finding)
        _C.note_recorded(hazard)


def _deliver_forever() -> None:
    while True:
        _C.await_hazards()
        deliver()


def _start_delivering() -> None:
    """Starts a thread that records hazards while the program is not calling the device.

    It is not a `threading.Thread`, because programs join all of those and tests count them.
    """
    with contextlib.suppress(RuntimeError):  # No thread can start once Python is exiting.
        _thread.start_new_thread(_deliver_forever, ())


def watch() -> None:
    _C.watch_hazards(sites.untraced(sites.current_number), deliver)
    devices.start_observers += [_start_delivering, raw_pointers.watch]
