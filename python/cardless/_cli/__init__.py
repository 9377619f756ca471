"""The command `cardless`. Each subcommand is a module with `configure` and `run`.

They import PyTorch only once they run, and only if they need it.
"""

import argparse
import os
import sys
from collections.abc import Sequence

import cardless
from cardless._cli import build_op, info, jit_dump, new_op, ops, rules, run
from cardless._cli.errors import CommandError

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
            # Else each prefix of an option is a name too, which a new option would break.
            allow_abbrev=False,
        )
        module.configure(command)
        command.set_defaults(run=module.run)
    return parser


def main(words: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(words)
    try:
        exit_code: int = options.run(options) or 0
        sys.stdout.flush()
    except CommandError as error:
        print(f"cardless: {error}", file=sys.stderr)
        return error.exit_code
    except BrokenPipeError:  # As under `| head`. Python would flush again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return exit_code
