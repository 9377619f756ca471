"""Reads the text tables in a vendor's packages."""

from pathlib import Path


def lines(module_file: str, name: str) -> list[str]:
    """Returns the lines of the file `name` beside `module_file`, without blanks and comments."""
    text = Path(module_file).with_name(name).read_text()
    return [line for line in text.splitlines() if line and not line.startswith("#")]


def lines_for(module_file: str, name: str, key: str) -> list[str]:
    """Returns the lines that hold for `key`.

    A heading such as `[a b]` limits the lines under it to those keys. The lines before the first
    heading hold for every key.
    """
    chosen, holds = [], True
    for line in lines(module_file, name):
        if line.startswith("["):
            holds = key in line.strip("[]").split()
        elif holds:
            chosen.append(line)
    return chosen
