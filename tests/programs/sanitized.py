"""Runs programs under the sanitizer, in another process, since it is fixed when a device starts."""

import multiprocessing
import os
import warnings
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

import memory_cap
from machine import start_afresh

import cardless


def _start(cap):
    os.environ["CARDLESS_SANITIZE"] = "1"
    warnings.simplefilter("ignore")
    memory_cap.start(cap)


def _run(program, threads):
    before = {finding.message: finding.count for finding in cardless.findings()}
    start_afresh(threads)
    assert cardless._C.settings().sanitizes
    results = program.run_queued()
    new = [each.rule for each in cardless.findings() if each.count != before.get(each.message)]
    assert not new, f"the sanitizer reports {', '.join(new)}"
    return results


class SanitizedProcess:
    def __init__(self, cap):
        """`cap` is the most memory that the process may use, in GiB."""
        self._cap = cap
        self._restart()

    def _restart(self):
        context = multiprocessing.get_context("spawn")
        self._pool = ProcessPoolExecutor(1, context, _start, (self._cap,))

    def submit(self, program, threads):
        """Returns a future of the program's checksums. A crash fails only the program it was in."""
        try:
            return self._pool.submit(_run, program, threads)
        except BrokenExecutor:
            self._restart()
            return self.submit(program, threads)

    def close(self):
        self._pool.shutdown()
