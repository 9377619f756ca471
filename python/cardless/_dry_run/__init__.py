"""Keeps a dry run from changing the file system.

A dry run's tensors are placeholders, so whatever it saves is worthless. Checkpoints are written
from Python, C++ and Rust, by shell commands and in any format, and all that those have in common is
their system calls. So a supervisor process traces the program and its descendants, and redirects
each change to a temporary layer over the file system. The program sees its own changes, nobody
else does, and the layer is deleted when the last process has ended.

User namespaces would allow an overlay mount, but containers usually forbid them. A preloaded
library would miss the system calls that Rust makes directly.
"""

import os
import sys

VARIABLE = "CARDLESS_DRY_RUN"
# The supervisor does not redirect a path with this prefix, and the kernel resolves it to "/".
BYPASS = "/proc/self/root"
# This file does not exist. The supervisor answers that it does, which reveals a dry run.
PROBE = "/proc/cardless-dry-run"


class UnprotectedError(RuntimeError):
    """The layer could not be set up, so the dry run must not start."""


def is_asked_for() -> bool:
    return os.environ.get(VARIABLE, "").strip() == "1"


def is_in_layer() -> bool:
    """Returns whether this process's changes to files will be discarded."""
    return os.access(PROBE, os.F_OK)


def outside_layer(path: str | os.PathLike[str]) -> str:
    """Returns a path to the real file, which works both inside a dry run and outside one."""
    return BYPASS + os.path.abspath(path)


def protect_files() -> None:
    """Puts this process and its future children in the layer, if a dry run is asked for."""
    if is_asked_for() and not is_in_layer():
        from cardless._dry_run import joining

        joining.join()


def check_start() -> None:
    """Handles a program that set or cleared the variable after it imported PyTorch."""
    protect_files()
    if is_in_layer() and not is_asked_for():
        raise RuntimeError(
            f"This process began as part of a dry run, so the files that it writes are discarded, "
            f"but {VARIABLE} is no longer 1. Start the real run from outside the dry run."
        )


def module_command(module: str) -> list[str]:
    """Returns a command that runs `main()` of a module here, isolated from the user's settings."""
    site = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    code = f"import sys; sys.path.append({site!a}); from {__name__}.{module} import main; main()"
    return [sys.executable, "-I", "-S", "-B", "-c", code]
