"""Notices a view in which the model does not recognise what moves."""

from __future__ import annotations

from collections import deque

from edged.vision.tracks import Tracks

REMEMBERED = 20  # objects
ENOUGH = 3  # that went without a name


class Recognition:
    def __init__(self) -> None:
        self._present: dict[int, bool] = {}
        self._unnamed: deque[bool] = deque(maxlen=REMEMBERED)

    @property
    def poor(self) -> bool:
        """Whether most of the last objects left without a name."""
        return sum(self._unnamed) >= max(ENOUGH, len(self._unnamed) // 2 + 1)

    def follow(self, tracks: Tracks) -> None:
        before = self._present
        self._present = {t.id: t.unnamed for t in tracks.items if t.id and t.moved}
        self._unnamed.extend(before[id_] for id_ in sorted(before.keys() - self._present.keys()))
