"""Tells the files of installed libraries from those that the user can edit."""

import functools
import importlib.metadata
import os
import sys


def _is_from_elsewhere(distribution: importlib.metadata.Distribution) -> bool:
    """Returns False for a project that was installed from a local folder or wheel, to be tested."""
    origin = distribution.read_text("direct_url.json") or ""
    # A conda package names the folder in which it was built.
    return '"file:' not in origin or "conda" in (distribution.read_text("INSTALLER") or "")


@functools.cache
def _is_installed(folder: str, top: str) -> bool:
    for distribution in importlib.metadata.distributions(path=[folder]):
        record = "\n" + (distribution.read_text("RECORD") or "")
        if f"\n{top}/" in record or f"\n{top}," in record:
            return _is_from_elsewhere(distribution)
    return False


@functools.cache
def package_of(file: str) -> str | None:
    """Returns the installed package that has `file`, or None if the file is the user's own."""
    for folder in map(os.path.abspath, filter(lambda entry: isinstance(entry, str), sys.path)):
        if file.startswith(folder + os.sep):
            top = file.removeprefix(folder + os.sep).partition(os.sep)[0]
            if _is_installed(folder, top):
                return top.removesuffix(".py")
    return None
