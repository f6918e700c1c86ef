"""The share of a camera's frames that it keeps on dropping."""

from __future__ import annotations

from collections import deque
from statistics import median_low

SPELL_S = 2.0
SPELL_FRAMES = 10
SPELLS = 9
"""Their median counts, so the few seconds in which a worker is replaced do not."""
ENOUGH_SPELLS = 5


class Overload:
    def __init__(self, done: int, dropped: int, now: float) -> None:
        self._shares: deque[float] = deque(maxlen=SPELLS)
        self._spell_began = done, dropped, now

    @property
    def share(self) -> float:
        return median_low(self._shares) if len(self._shares) >= ENOUGH_SPELLS else 0.0

    def update(self, done: int, dropped: int, now: float) -> None:
        """The counts are totals."""
        done_before, dropped_before, began_at = self._spell_began
        frames = done - done_before + dropped - dropped_before
        if frames >= SPELL_FRAMES and now - began_at >= SPELL_S:
            self._shares.append((dropped - dropped_before) / frames)
            self._spell_began = done, dropped, now
