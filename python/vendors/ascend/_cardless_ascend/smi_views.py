"""The lines that `npu-smi info` prints, laid out as the real tool's are."""

import os

# Libraries compare the driver's version with the oldest one that has a feature.
DRIVER = "25.5.0"


def _bus_id(card: int) -> str:
    # No host has this PCI domain, so a library that tunes the card's interrupts finds none.
    return f"FFFF:{card + 1:02X}:00.0"


def _fields(fields: dict[str, object]) -> list[str]:
    return [f"\t{name:<31}: {value}" for name, value in fields.items()]


def _names(chip: str) -> dict[str, object]:
    """Returns the fields from which libraries put the chip's name together."""
    name, _, product = chip.partition("_")
    if product:
        return {"NPU Name": product, "Chip Name": name}
    return {"Chip Type": "Ascend", "Chip Name": name.removeprefix("Ascend")}


def card_list(count: int) -> list[str]:
    lines = _fields({"Total Count": count})
    for card in range(count):
        lines += ["", *_fields({"NPU ID": card, "Chip Count": 1})]
    return lines


def chip_map(count: int, chip: str) -> list[str]:
    rows = [("NPU ID", "Chip ID", "Chip Logic ID", "Chip Name")]
    rows += [(str(i), "0", str(i), chip.replace("Ascend", "Ascend ")) for i in range(count)]
    return ["\t{:<31}{:<31}{:<31}{}".format(*row) for row in rows]


def board(card: int, chip: str, *, is_of_chip: bool) -> list[str]:
    place = {"PCIe Bus Info": _bus_id(card)}
    if is_of_chip:
        return _fields({"NPU ID": card, "Chip ID": 0, **_names(chip), **place})
    # Only the 950's board names its chip.
    names = _names(chip) if chip.startswith("Ascend950") else {}
    software = {"Manufacturer": "Huawei", "Software Version": DRIVER, "Compatibility": "OK"}
    return _fields({"NPU ID": card, **names, **software, **place, "Chip Count": 1})


def health(card: int, *, is_of_chip: bool) -> list[str]:
    if is_of_chip:
        return _fields({"Health Status": "OK", "Error Code": "NA", "Error Information": "NA"})
    totals = _fields({"NPU ID": card, "Chip Count": 1})
    return [*totals, "", *_fields({"Health": "OK", "Chip ID": 0})]


def topology(count: int) -> list[str]:
    names = [f"NPU{card}" for card in range(count)]
    cpus = f"0-{(os.cpu_count() or 1) - 1}"
    rows = [["", *names, "CPU Affinity"]]
    rows += [[a, *("X" if a == b else "HCCS" for b in names), cpus] for a in names]
    return ["".join(f"{cell:<11}" for cell in row) for row in rows]


def overview(count: int, chip: str, megabytes: int) -> list[str]:
    row = "| {:<6}{:<20}| {:<14}| {:<12}{:<18}{:<21}|".format
    wide = "| {:<95}|".format
    thin, thick = (f"+{mark * 27}+{mark * 15}+{mark * 52}+" for mark in "-=")
    lines = [
        f"+{'-' * 96}+",
        wide(f"npu-smi {DRIVER:<25}Version: {DRIVER}"),
        thin,
        row("NPU", "Name", "Health", "Power(W)", "Temp(C)", "Hugepages-Usage(page)"),
        row("Chip", "", "Bus-Id", "AICore(%)", "Memory-Usage(MB)", "HBM-Usage(MB)"),
        thick,
    ]
    for card in range(count):
        lines += [
            row(card, _names(chip)["Chip Name"], "OK", "0.0", 0, "0    / 0"),
            row(0, "", _bus_id(card), 0, "0    / 0", f"0    / {megabytes}"),
            thick,
        ]
    titles = "NPU     Chip", "Process id", "Process name", "Process memory(MB)"
    lines += [thin, "| {:<26}| {:<14}| {:<25}| {:<24}|".format(*titles), thick]
    for card in range(count):
        lines += [wide(f"No running processes found in NPU {card}"), thick]
    return lines
