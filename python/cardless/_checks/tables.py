"""Reads the text tables in a vendor's `_rules` package."""

from pathlib import Path


def lines(module_file: str, name: str) -> list[str]:
    """Returns the lines of the file `name` beside `module_file`, without blanks and comments."""
    text = Path(module_file).with_name(name).read_text()
    return [line for line in text.splitlines() if line and not line.startswith("#")]
