"""One camera's tracks, as rows."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from edged.vision.activity import CameraMotion
from edged.vision.tracking.appearance import Gallery, Looks
from edged.vision.tracking.kalman import BoxFilters, Floats
from edged.vision.tracking.lifecycle import Life


class TrackTable:
    """Row i of the lives, the filters and the gallery is one track."""

    def __init__(self) -> None:
        self.lives: list[Life] = []
        self.filters = BoxFilters()
        self.gallery = Gallery()

    def add(self, lives: list[Life], centred: Floats, variance: Floats, looks: Looks) -> None:
        self.lives += lives
        self.filters.add(centred, variance, np.array([life.agility for life in lives]))
        self.gallery.add(looks)

    def remove(self, ended: Collection[int]) -> None:
        if ended:
            rows = [row for row in range(len(self.lives)) if row not in ended]
            self.lives = [self.lives[row] for row in rows]
            self.filters.keep(rows)
            self.gallery.keep(rows)

    def transform(self, scale: tuple[float, float], shift: tuple[float, float] = (0, 0)) -> None:
        """Move everything with the picture."""
        self.filters.transform(scale, shift)
        for life in self.lives:
            life.transform(scale, shift)

    def follow(self, camera: CameraMotion) -> None:
        if camera.zoom != 1 or any(camera.shift):
            self.transform((camera.zoom, camera.zoom), camera.shift)
