"""The allocator's statistics in the layout of `torch.cuda.memory_summary`, which tools parse."""

from typing import Any

_WIDTH = 75
_TITLES = {
    "allocated_bytes": "Allocated memory",
    "active_bytes": "Active memory",
    "requested_bytes": "Requested memory",
    "reserved_bytes": "{} reserved memory",
    "inactive_split_bytes": "Non-releasable memory",
    "allocation": "Allocations",
    "active": "Active allocs",
    "segment": "{} reserved segments",
    "inactive_split": "Non-releasable allocs",
    "oversize_allocations": "Oversize allocations",
    "oversize_segments": "Oversize {} segments",
}
_POOLS = {"large_pool": "      from large pool", "small_pool": "      from small pool"}


def _cell(number: int, is_bytes: bool) -> str:
    step, units = (1024, ("B", "KiB", "MiB", "GiB", "TiB")) if is_bytes else (1000, ("", "K", "M"))
    power = 0
    while number >= 768 * step and power < len(units) - 1:
        number, power = number // step, power + 1
    return f"{number:6} {units[power]:3}"


def _row(title: str, gauge: dict[str, int], is_bytes: bool) -> str:
    cells = (_cell(gauge[column], is_bytes) for column in ("current", "peak", "allocated", "freed"))
    return f" {title:21} | " + " | ".join(cells)


def table(stats: dict[str, Any], kind: str, index: int, abbreviated: bool) -> str:
    card, thick, thin = kind.upper(), "=" * _WIDTH, "-" * _WIDTH
    lines = [
        thick,
        f"{'':18}PyTorch {card} memory summary, device ID {index}",
        thin,
        f"{'':12}{card} OOMs: {stats['num_ooms']}".ljust(36)
        + f"|{'':8}{kind}Malloc retries: {stats['num_alloc_retries']}",
        thick,
        "        Metric         | Cur Usage  | Peak Usage | Tot Alloc  | Tot Freed",
    ]
    for measure, title in _TITLES.items():
        gauges, is_bytes = stats[measure], measure.endswith("bytes")
        lines += [thin, _row(title.format(card), gauges.get("all", gauges), is_bytes)]
        if "all" in gauges and not abbreviated:
            lines += [_row(name, gauges[pool], is_bytes) for pool, name in _POOLS.items()]
    return "".join(f"|{line:{_WIDTH}}|\n" for line in (*lines, thick))
