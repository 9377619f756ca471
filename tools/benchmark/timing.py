"""Times contenders in one process. They take turns, so that a noisy host slows them alike."""

import gc
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass

import torch

import cardless
import contenders
from cases import MODES, Case, Targets
from contenders import Contender

# OpenMP's threads spin for 200 ms after their last work, on the cores that the next turn needs.
SETTLE_SECONDS = 0.25
SAMPLE_SECONDS = 0.25
LEAST_CALLS = 2

# One figure for each round.
Samples = list[float]


@dataclass(frozen=True)
class Comparison:
    """One case against one peer."""

    case: str
    peer: str
    targets: Targets
    peer_seconds: Samples
    seconds: dict[str, Samples]
    # The time that the work would take at the measured peak. Empty where that means nothing.
    peak_seconds: Samples

    def ratios(self, mode: str) -> Samples:
        return quotients(self.peer_seconds, self.seconds[mode])


def quotients(above: Samples, below: Samples) -> Samples:
    return [a / b for a, b in zip(above, below, strict=True)]


def seconds_of_call(contender: Contender) -> float:
    start = time.perf_counter()
    contender.call()
    return time.perf_counter() - start


def turn(contender: Contender) -> float:
    """The median over a short spell."""
    contender.select()
    times: list[float] = []
    while sum(times) < SAMPLE_SECONDS or len(times) < LEAST_CALLS:
        times.append(seconds_of_call(contender))
    if not contender.is_ours:
        time.sleep(SETTLE_SECONDS)
    return statistics.median(times)


def checked_rounds(fields: list[tuple[Case, list[Contender]]], rounds: int) -> Iterator[int]:
    """Counts the rounds, and checks the results before and after them."""
    for case, field in fields:
        # A second call meets what the first left behind: caches, and a training step's weights.
        for _ in range(2):
            contenders.check_all(case, field)
    time.sleep(SETTLE_SECONDS)
    # A call that holds thousands of tensors now and then starts a full garbage collection. That
    # would walk all of PyTorch's own objects, and take several times as long as the call.
    gc.freeze()
    yield from range(rounds)
    gc.unfreeze()
    for case, field in fields:
        # The faster contenders have trained for more steps by now.
        if not case.trains:
            contenders.check_all(case, field)


def compare(case: Case, rounds: int, slow_peers: bool) -> list[Comparison]:
    rivals = case.rivals if slow_peers else case.rivals[:1]
    peers = [Contender(peer.name, peer.work) for peer in (rival.peer() for rival in rivals)]
    field = peers + [contenders.prepare(case, mode) for mode in MODES]
    flops = case.flops() if case.flops else 0

    times: dict[str, Samples] = {contender.name: [] for contender in field}
    at_peak = []
    for _ in checked_rounds([(case, field)], rounds):
        for contender in field:
            times[contender.name].append(turn(contender))
        if flops:
            at_peak.append(flops / cardless._C.peak_flops(torch.get_num_threads()))

    ours = {mode: times[mode] for mode in MODES}
    return [
        Comparison(case.name, peer.name, rival.targets, times[peer.name], ours, at_peak)
        for rival, peer in zip(rivals, peers, strict=True)
    ]


def growth(small: Case, large: Case, rounds: int) -> dict[str, Samples]:
    """The larger case's time over the smaller's, by contender."""
    names = ("CPU", *MODES)
    smalls, larges = ([contenders.prepare(case, name) for name in names] for case in (small, large))
    factors: dict[str, Samples] = {name: [] for name in names}
    for _ in checked_rounds([(small, smalls), (large, larges)], rounds):
        for less, more in zip(smalls, larges, strict=True):
            factors[less.name].append(turn(more) / turn(less))
    return factors
