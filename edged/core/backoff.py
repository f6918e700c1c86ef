"""How long to wait before trying again."""

import math
from collections.abc import Sequence


class Backoff:
    def __init__(self, waits: Sequence[float], *, steady: float = math.inf) -> None:
        """The last wait is repeated. What worked for `steady` seconds begins again at the first."""
        self._waits = waits
        self._steady = steady
        self.failures = 0

    @property
    def at_longest(self) -> bool:
        """Whether the last of the waits has been given out."""
        return self.failures >= len(self._waits)

    def next_wait(self, worked: float = 0.0) -> float:
        """Count a failure that came after `worked` seconds of success."""
        self.failures = 1 if worked >= self._steady else self.failures + 1
        return self._waits[min(self.failures, len(self._waits)) - 1]

    def reset(self) -> None:
        self.failures = 0


def doubling(first: float, longest: float) -> list[float]:
    steps = math.ceil(math.log2(longest / first))
    return [*(first * 2**step for step in range(steps)), longest]
