"""`npu-smi info`, which libraries and test suites parse to detect a card."""

import argparse
import os
import re
import sys
from pathlib import Path
from typing import NoReturn

import _cardless_site

from . import smi_views

_NAME = "npu-smi"


def _real_command() -> Path | None:
    for folder in os.get_exec_path():
        path = Path(folder, _NAME)
        if path.is_file() and os.access(path, os.R_OK | os.X_OK):
            with path.open("rb") as file:
                # PATH may hold the launchers of several installations of cardless.
                if not re.search(rb"cardless\.[\w.]*npu_smi", file.read(4096)):
                    return path
    return None


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        sys.exit(
            f"{_NAME}: {message}. This one is simulated by cardless, and takes only "
            "`info [-l | -m | -t topo]` and `info -t {board,health} -i CARD [-c 0]`."
        )


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = _Parser(prog=_NAME, description="Describes the cards that cardless simulates.")
    version = f"{_NAME} version: {smi_views.DRIVER}"
    parser.add_argument("-v", action="version", version=version)
    parser.add_argument("command", choices=["info"])
    views = parser.add_mutually_exclusive_group()
    views.add_argument("-l", dest="view", action="store_const", const="list")
    views.add_argument("-m", dest="view", action="store_const", const="map")
    views.add_argument("-t", dest="view", choices=["board", "health", "topo"])
    parser.add_argument("-i", dest="card", type=int)
    parser.add_argument("-c", dest="chip", type=int, choices=[0])
    given = parser.parse_args(arguments)
    is_of_one_card = given.view in ("board", "health")
    if is_of_one_card and given.card is None:
        parser.error(f"-t {given.view} needs -i")
    if not is_of_one_card and (given.card, given.chip) != (None, None):
        parser.error("-i and -c need -t board or -t health")
    return given


def _report(given: argparse.Namespace) -> list[str]:
    # The real tool shows all the machine's cards, whichever of them a program may use.
    os.environ.pop("ASCEND_RT_VISIBLE_DEVICES", None)
    from cardless import _C

    settings, count = _C.settings(), _C.device_count()
    if not count:
        raise RuntimeError("there is no device")
    if given.card is not None and given.card not in range(count):
        raise RuntimeError(f"Invalid card id {given.card}. The cards are 0 to {count - 1}.")
    chip = settings.chip.name
    match given.view:
        case "list":
            return smi_views.card_list(count)
        case "map":
            return smi_views.chip_map(count, chip)
        case "topo":
            return smi_views.topology(count)
        case "board":
            return smi_views.board(given.card, chip, is_of_chip=given.chip is not None)
        case "health":
            return smi_views.health(given.card, is_of_chip=given.chip is not None)
    return smi_views.overview(count, chip, settings.memory_bytes >> 20)


def main() -> None:
    arguments = sys.argv[1:]
    if real := _real_command():
        os.execv(real, [_NAME, *arguments])
    if _cardless_site.vendor() != "ascend":
        print(f"{_NAME}: command not found (CARDLESS_VENDOR is not ascend)", file=sys.stderr)
        sys.exit(127)
    try:
        lines = _report(_parse(arguments))
    except (ImportError, RuntimeError) as error:
        sys.exit(f"{_NAME}: {error}")
    # Libraries parse the standard output, so the notice stays out of it.
    print(f"{_NAME}: simulated by cardless. Each process has cards of its own.", file=sys.stderr)
    print(*lines, sep="\n")


if __name__ == "__main__":
    main()
