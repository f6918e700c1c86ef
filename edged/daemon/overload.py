"""The share of a camera's frames that it keeps on dropping."""

from __future__ import annotations

from collections import deque
from statistics import median_low

WINDOW_S = 2.0
WINDOW_FRAMES = 10
WINDOWS = 9
"""Their median counts, so the few seconds in which a worker is replaced do not."""
ENOUGH_WINDOWS = 5


class Overload:
    def __init__(self, done: int, dropped: int, now: float) -> None:
        self._shares: deque[float] = deque(maxlen=WINDOWS)
        self._window_began = done, dropped, now

    @property
    def share(self) -> float:
        return median_low(self._shares) if len(self._shares) >= ENOUGH_WINDOWS else 0.0

    def update(self, done: int, dropped: int, now: float) -> None:
        """The counts are totals."""
        done_before, dropped_before, began_at = self._window_began
        frames = done - done_before + dropped - dropped_before
        if frames >= WINDOW_FRAMES and now - began_at >= WINDOW_S:
            self._shares.append((dropped - dropped_before) / frames)
            self._window_began = done, dropped, now
