"""Checks the output files that users name. An output replaces only a file of its own kind.

An option whose file name was forgotten takes the next word instead, which is often the user's
program.
"""

import contextlib
import errno
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from cardless import _files

_HEAD_BYTES = 1 << 20


class OutputError(Exception):
    """An output must not be written, or could not be. The command exits with code 2."""


class Kind(NamedTuple):
    name: str  # Messages use this name, such as "a JSON report".
    recognizes: Callable[[str], bool]  # It gets the path of a regular file that is not empty.

    def may_replace(self, file: _files.File) -> bool:
        """Returns whether `file` may be overwritten.

        An empty one may, since `mktemp` makes those.
        """
        if _files.is_stream(file) or not os.path.isfile(file) or not os.path.getsize(file):
            return True
        return self.recognizes(os.fspath(file))

    def check(self, file: _files.File) -> None:
        """Raises FileExistsError unless `file` may be overwritten."""
        if not self.may_replace(file):
            reason = f"Choose another name, or remove this file first, since it is not {self.name}"
            raise FileExistsError(errno.EEXIST, reason, os.fspath(file))


def starting_with(pattern: bytes) -> Callable[[str], bool]:
    """Returns a test of a file's first bytes, which also recognizes a truncated file."""

    def recognizes(path: str) -> bool:
        with open(path, "rb") as file:
            head = file.read(_HEAD_BYTES)
        return re.match(rb"(?:\xef\xbb\xbf)?\s*" + pattern, head, re.DOTALL) is not None

    return recognizes


class Output:
    def __init__(self, option: str, file: _files.File, kind: Kind) -> None:
        self.option, self.name, self._kind = option, os.fspath(file), kind
        # The program may change the working folder before this is written.
        self.path = os.path.join(os.getcwd(), file)

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OutputError(f"cannot write {self.name}: {error.strerror}") from error

    def check_kind(self) -> None:
        """Raises unless the file may be overwritten. A `.py` file may not, even an empty one."""
        with self._reporting():
            if _files.is_stream(self.path):
                return
            if os.path.realpath(self.path).endswith(".py"):
                reason = "names a Python program"
            elif self.path.endswith("/") or os.path.isdir(self.path):
                reason = "names a folder"
            elif self._kind.may_replace(self.path):
                return
            else:
                reason = f"is not {self._kind.name}"
        raise OutputError(
            f"{self.option} would overwrite {self.name}, which {reason}. Is the option's file name "
            "missing? If not, choose another name, or remove the file first."
        )

    def prepare(self) -> None:
        with self._reporting():
            os.makedirs(os.path.dirname(self.path), exist_ok=True)
            _files.check_writable(self.path)

    def write(self, content: bytes | str) -> None:
        self.check_kind()  # The program may have put a file of its own there meanwhile.
        with self._reporting():
            _files.write_report(self.path, content)


def claim(outputs: Sequence[Output], inputs: Iterable[tuple[str, str]] = ()) -> None:
    """Checks the outputs before the program runs. `inputs` has pairs of a label and a file."""
    users = {os.path.realpath(file): user for user, file in inputs}
    for output in outputs:
        output.check_kind()
        if _files.is_stream(output.path):
            continue
        user = users.setdefault(os.path.realpath(output.path), output.option)
        if user != output.option:
            raise OutputError(f"{user} and {output.option} name the same file, {output.name}")
    for output in outputs:
        output.prepare()
