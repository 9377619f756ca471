"""Makes a folder for PYTHONUSERBASE: install.py BASE TORCH_VERSION_PY [FILE PLACE]..."""

import compileall
import py_compile
import runpy
import shutil
import sys
import sysconfig
from pathlib import Path


def main(base: str, torch_version_py: str, *pairs: str) -> None:
    site = sysconfig.get_path("purelib", "posix_user", {"userbase": base})
    torch_release = runpy.run_path(torch_version_py)["__version__"].partition("+")[0]
    for file, place in zip(pairs[::2], pairs[1::2], strict=True):
        target = Path(site, place.format(release=torch_release))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)

    Path(base, "bin").mkdir()
    vendor_commands = runpy.run_path(str(Path(site, "_cardless_site.py")))["commands"]()
    for name, entry in {"cardless": "cardless", **vendor_commands}.items():
        module = entry.partition(":")[0]
        command = Path(base, "bin", name)
        command.write_text(f'#!/bin/sh\nexec python -P -m {module} "$@"\n')
        command.chmod(0o755)

    # Otherwise Python would write bytecode into the folder later, and Bazel would rebuild it.
    mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
    if not compileall.compile_dir(site, quiet=1, invalidation_mode=mode):
        sys.exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
