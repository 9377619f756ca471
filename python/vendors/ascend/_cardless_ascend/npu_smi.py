"""`npu-smi info`, which test suites call to detect a card."""

import os
import re
import sys
from pathlib import Path

import _cardless_site

_NAME = "npu-smi"


def _real_command() -> Path | None:
    for folder in os.get_exec_path():
        path = Path(folder, _NAME)
        if path.is_file() and os.access(path, os.R_OK | os.X_OK):
            with path.open("rb") as file:
                # PATH may hold the launchers of several installations of cardless.
                if not re.search(rb"cardless\.[\w.]*npu_smi", file.read(4096)):
                    return path
    return None


def _report(view: str) -> list[str]:
    from cardless import _C

    settings, cards = _C.settings(), range(_C.device_count())
    name, megabytes = settings.chip.name.removeprefix("Ascend"), settings.memory_bytes >> 20
    if not cards:
        raise RuntimeError("there is no device")
    if view == "-l":
        field = "\t{:<31}: {}".format
        each = (f"\n{field('NPU ID', i)}\n{field('Chip Count', 1)}" for i in cards)
        return [field("Total Count", len(cards)), *each]
    if view == "-m":
        rows = [("NPU ID", "Chip ID", "Chip Logic ID", "Chip Name")]
        rows += [(str(i), "0", str(i), f"Ascend {name}") for i in cards]
        return ["\t{:<31}{:<31}{:<31}{}".format(*row) for row in rows]
    row = "| {:<6}{:<20}| {:<14}| {:<28}|".format
    rule = f"+{'=' * 27}+{'=' * 15}+{'=' * 29}+"
    lines = [rule, row("NPU", "Name", "Health", ""), row("Chip", "", "", "HBM-Usage(MB)"), rule]
    for i in cards:
        lines += [row(i, name, "OK", ""), row(0, "", "", f"0 / {megabytes}"), rule]
    return lines


def main() -> None:
    arguments = sys.argv[1:]
    if real := _real_command():
        os.execv(real, [_NAME, *arguments])
    if _cardless_site.vendor() != "ascend":
        print(f"{_NAME}: command not found (CARDLESS_VENDOR is not ascend)", file=sys.stderr)
        sys.exit(127)
    if arguments not in (["info"], ["info", "-l"], ["info", "-m"]):
        sys.exit(f"{_NAME}: this one is simulated by cardless, and takes only `info [-l | -m]`")
    try:
        lines = _report(arguments[-1])
    except (ImportError, RuntimeError) as error:
        sys.exit(f"{_NAME}: {error}")
    print(f"{_NAME}: simulated by cardless. Each process has cards of its own.", *lines, sep="\n")


if __name__ == "__main__":
    main()
