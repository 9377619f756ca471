from collections import Counter
from collections.abc import Hashable


class PreparedMasks:
    """Counts the random masks that the card would have generated ahead of a step.

    The card learns which masks to generate from the calls that found none, and those calls drop
    nothing.
    """

    def __init__(self) -> None:
        self._wanted: Counter[Hashable] = Counter()
        self._ready: Counter[Hashable] = Counter()

    def take(self, kind: Hashable) -> bool:
        if self._ready[kind] == 0:
            self._wanted[kind] += 1
            return False
        self._ready[kind] -= 1
        return True

    def refill(self) -> None:
        self._ready = self._wanted.copy()
