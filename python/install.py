"""Copies files into a site folder: install.py SITE [FILE PLACE]..."""

import compileall
import py_compile
import shutil
import sys
from pathlib import Path


def main(site: str, *pairs: str) -> None:
    for file, place in zip(pairs[::2], pairs[1::2], strict=True):
        target = Path(site, place)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)
    # Else Python would write bytecode there later, and Bazel would rebuild it all.
    mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
    if not compileall.compile_dir(site, quiet=1, invalidation_mode=mode):
        sys.exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
