"""Errors that a command reports in one line, with no traceback."""

import contextlib
from collections.abc import Iterator

from cardless import _files
from cardless._loading import require_backend


class CommandError(Exception):
    exit_code = 1


class UsageError(CommandError):
    exit_code = 2


@contextlib.contextmanager
def reporting(*kinds: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kinds as error:
        raise (UsageError if _files.is_lack_of_room(error) else CommandError)(error) from error


def load_backend() -> None:
    with reporting(ImportError, RuntimeError):
        require_backend()
