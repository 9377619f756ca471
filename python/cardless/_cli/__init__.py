"""The command `cardless`. Each subcommand is a module with `configure` and `run`.

They import PyTorch only once they run, and only if they need it.
"""

import argparse
import io
import os
import sys
from collections.abc import Sequence

import cardless
from cardless import _files
from cardless._cli import build_op, info, jit_dump, new_op, ops, rules, run
from cardless._cli.errors import CommandError, UsageError
from cardless._outputs import OutputError

COMMANDS = {
    "run": run,
    "rules": rules,
    "info": info,
    "ops": ops,
    "new-op": new_op,
    "build-op": build_op,
    "jit-dump": jit_dump,
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cardless",
        description="A PyTorch device backend for a simulated NPU.",
        epilog="`cardless COMMAND --help` tells more, with examples.",
    )
    parser.add_argument("--version", action="version", version=cardless.__version__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in COMMANDS.items():
        text = module.__doc__ or ""
        command = commands.add_parser(
            name,
            help=text.partition("\n")[0],
            description=text,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            # Otherwise every prefix of an option would be accepted, and a new option could break
            # one.
            allow_abbrev=False,
        )
        module.configure(command)
        command.set_defaults(run=module.run)
    return parser


def _drop_output() -> None:
    """Discards standard output, which Python would otherwise try to flush again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(words: Sequence[str] | None = None) -> int:
    # Messages repeat what the user has typed, which the locale may be unable to encode.
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")
    options = _parser().parse_args(words)
    try:
        exit_code: int = options.run(options) or 0
        sys.stdout.flush()
    except (CommandError, OutputError) as error:
        print(f"cardless: {error}", file=sys.stderr)
        return error.exit_code if isinstance(error, CommandError) else UsageError.exit_code
    except BrokenPipeError:  # The reader has gone, as with `| head`.
        _drop_output()
        return 1
    except OSError as error:
        if not _files.is_lack_of_room(error):
            raise
        if not error.filename:
            _drop_output()
        file = error.filename or "the output"
        print(f"cardless: cannot write {file}: {error.strerror}", file=sys.stderr)
        return UsageError.exit_code
    return exit_code
