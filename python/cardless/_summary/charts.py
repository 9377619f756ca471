"""The charts of the HTML report.

Their coordinates are percentages, so that the text keeps its size on a narrow screen.
"""

from collections.abc import Iterator, Sequence

from cardless._summary.markup import Markup, tag
from cardless._summary.text import duration, size
from cardless._summary.totals import Device

_HEADROOM = 1.15  # This leaves room for the label of the highest line.


def _percent(share: float) -> str:
    return f"{100 * share:.2f}%"


def bar(part: float, whole: float) -> Markup:
    filled = tag("rect", width=_percent(part / whole if whole else 0), height="100%")
    return tag("svg.bar", filled, aria_hidden="true")


def _steps(times: Sequence[float], heights: Sequence[float]) -> str:
    """Returns the SVG path of a step chart's area, in a box of 100 by 100."""
    ends = [*times[1:], 1]
    steps = (f"V{100 * (1 - y):.2f}H{100 * x:.2f}" for x, y in zip(ends, heights, strict=True))
    return f"M0 100{''.join(steps)}V100Z"


def _grid(top: float, capacity: int) -> Iterator[Markup]:
    step = 1 << int(top / 5).bit_length()
    # Grid lines near the capacity are left out, since their labels would overlap.
    levels = [level for level in range(step, int(top / 1.1), step) if level < capacity - top / 10]
    for level in levels + [capacity] * (capacity < top):
        y, is_limit = _percent(1 - level / top), level == capacity
        yield tag("line.limit" if is_limit else "line", x1=0, x2="100%", y1=y, y2=y)
        label = size(level).replace(".00", "") + (", the capacity" if is_limit else "")
        yield tag("text", label, x=4, y=y, dy=-4)


def memory(device: Device) -> Markup:
    """Draws a device's memory over time. The device has to have samples."""
    seconds, allocated, reserved = zip(*device["samples"], strict=True)
    first, span = seconds[0], seconds[-1] - seconds[0]
    # The last 1% of the width is left for the last sample, which may be the peak.
    times = [0.99 * (time - first) / (span or 1) for time in seconds]
    most, capacity = max(*allocated, *reserved, 1), device["capacity"]
    top = _HEADROOM * (max(most, capacity) if most > capacity / 3 else most)
    areas = [
        tag(f"path.{name}", d=_steps(times, [count / top for count in counts]))
        for name, counts in (("reserved", reserved), ("allocated", allocated))
    ]
    peak = max(range(len(times)), key=allocated.__getitem__)
    plot = tag(
        "svg.plot",
        tag("svg", *areas, viewBox="0 0 100 100", preserveAspectRatio="none"),
        *_grid(top, capacity),
        tag("circle", cx=_percent(times[peak]), cy=_percent(1 - allocated[peak] / top), r=4),
        role="img",
        aria_label=f"Memory over time, with a peak of {size(device['peak'])}",
    )
    keys = [tag(f"span.key.{name}", name) for name in ("allocated", "reserved", "peak")]
    axis = [duration(first), "the host's time", duration(seconds[-1])]
    return tag(
        "figure",
        plot,
        tag("div.axis", *(tag("span", label) for label in axis)),
        tag("figcaption", *keys),
    )
