"""Ends a process that grows too large, before the host has to kill something."""

import os
import resource
import sys
import threading
import time


def resident_gib():
    with open("/proc/self/statm") as sizes:
        return int(sizes.read().split()[1]) * resource.getpagesize() / 2**30


def start(gib):
    """It polls, because a limit on address space would count the card's and ASan's reservations."""

    def watch():
        while (used := resident_gib()) <= gib:
            time.sleep(0.1)
        print(f"The process uses {used:.2f} GiB, over its cap of {gib:g} GiB.", file=sys.stderr)
        os._exit(2)

    threading.Thread(target=watch, daemon=True).start()
