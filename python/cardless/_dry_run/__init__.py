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
# The supervisor leaves a path that starts with this alone, and the kernel takes it for "/".
BYPASS = "/proc/self/root"
# There is no such file, but the supervisor answers that there is.
PROBE = "/proc/cardless-dry-run"


class UnprotectedError(RuntimeError):
    """The layer could not be set up, so the dry run must not start."""


def is_asked_for() -> bool:
    return os.environ.get(VARIABLE, "").strip() == "1"


def is_in_layer() -> bool:
    """Whether this process's changes to files will be discarded."""
    return os.access(PROBE, os.F_OK)


def outside_layer(path: str | os.PathLike[str]) -> str:
    """A name for the real file, which works both in a dry run and outside one."""
    return BYPASS + os.path.abspath(path)


def protect_files() -> None:
    """Puts this process, and those that it starts from now on, in the layer if it is a dry run."""
    if is_asked_for() and not is_in_layer():
        from cardless._dry_run import joining

        joining.join()


def check_start() -> None:
    """A program may have set the variable, or cleared it, after it imported PyTorch."""
    protect_files()
    if is_in_layer() and not is_asked_for():
        raise RuntimeError(
            f"This process began as part of a dry run, so the files that it writes are discarded, "
            f"but {VARIABLE} is no longer 1. Start the real run from outside the dry run."
        )


def module_command(module: str) -> list[str]:
    """Runs `main()` of a module of this package, whatever the user's folder and variables hold."""
    site = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    code = f"import sys; sys.path.append({site!a}); from {__name__}.{module} import main; main()"
    return [sys.executable, "-I", "-S", "-B", "-c", code]
