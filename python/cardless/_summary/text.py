"""Formats a process's totals for a terminal."""

from collections.abc import Iterator

from cardless._summary.totals import Device, Line, Totals

CAVEAT = "never compared with a card"
DRY_CAVEAT = (
    "A loop or a branch on a value that was not computed may have left out work. "
    "The program's changes to files are discarded."
)
_MOST_SHOWN = 8


def size(count: float) -> str:
    """Formats a number of bytes, as in "1.50 GiB"."""
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if count >= 1 << shift:
            return f"{count / (1 << shift):.2f} {unit}"
    return f"{count:.0f} bytes"


def duration(seconds: float) -> str:
    """Formats a time, as in "1.50 ms"."""
    for unit, scale in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= scale:
            return f"{seconds / scale:.2f} {unit}"
    return f"{seconds * 1e6:.1f} us"


def _place(at: Line) -> str:
    return f"{at['file']}:{at['line']}" + (f": {at['code']}" if at["code"] else "")


def _memory(device: Device) -> Iterator[str]:
    shortage = device["out_of_memory"]
    yield (
        f"Device {device['index']} {'runs out of memory' if shortage else 'fits'}: a peak of "
        f"{size(device['peak'])} allocated and {size(device['peak_reserved'])} reserved, "
        f"of {size(device['capacity'])}."
    )
    if shortage:
        yield f"  It has no room for {size(shortage['bytes'])} more at {_place(shortage['at'])}"
    if held := device["held_at_peak"]:
        yield f"  The peak is at {_place(device['peak_at'])}"
        yield "  What holds it was allocated here:"
    for holder in held[:_MOST_SHOWN]:
        yield f"  {size(holder['bytes']):>12}  {_place(holder['at'])}"
    if rest := held[_MOST_SHOWN:]:
        yield f"  {size(sum(holder['bytes'] for holder in rest)):>12}  on {len(rest)} other lines"


def _time(totals: Totals) -> Iterator[str]:
    estimates = {op["op"]: time for op in totals["ops"] if (time := op["estimated_seconds"])}
    if not estimates:
        yield "There is no estimate of the card's time."
        return
    total = duration(sum(estimates.values()))
    yield f"Estimated time on the card, never compared with one: {total}"
    for op, seconds in list(estimates.items())[:_MOST_SHOWN]:
        yield f"  {duration(seconds):>12}  {op}"


def describe(totals: Totals) -> str:
    rank = "" if totals["rank"] is None else f", rank {totals['rank']}"
    lines = [f"cardless: {'dry run' if totals['is_dry_run'] else 'run'} on {totals['chip']}{rank}"]
    for device in totals["devices"]:
        lines += _memory(device)
    if totals["is_dry_run"]:
        lines.append(DRY_CAVEAT)
    return "\n".join([*lines, *_time(totals)])
