"""Reads the data files of a vendor's rules."""

from pathlib import Path


def lines(module_file: str, name: str) -> list[str]:
    """Of the file `name`, which is beside a module."""
    text = Path(module_file).with_name(name).read_text()
    return [line for line in text.splitlines() if line and not line.startswith("#")]
