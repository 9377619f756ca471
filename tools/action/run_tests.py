"""The action's second step: runs `pytest --cardless`. action.yml sets the variables."""

import os
import shlex
import subprocess
import sys
from pathlib import Path


def _written_at(file: Path) -> int | None:
    return file.stat().st_mtime_ns if file.is_file() else None


def _refuse(message: str) -> int:
    print(f"::error title=cardless::{message}")
    return 2


def main() -> int:
    try:
        arguments = shlex.split(os.environ["INPUT_ARGS"])
    except ValueError as error:
        return _refuse(f"The input 'args' cannot be split into words: {error}.")
    name = os.environ["INPUT_SARIF_FILE"]
    if name.splitlines() != [name]:  # A second line would set another output of the step.
        return _refuse("The input 'sarif-file' takes a path, on one line.")

    before = _written_at(Path(name))
    command = [sys.executable, "-m", "pytest", "--cardless", f"--cardless-sarif={name}", *arguments]
    status = subprocess.run(command, check=False).returncode
    # A file that was there already does not hold this run's findings, and must not be uploaded.
    if _written_at(Path(name)) not in (None, before):
        with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as outputs:
            print(f"sarif-file={name}", file=outputs)
    return status


if __name__ == "__main__":
    sys.exit(main())
