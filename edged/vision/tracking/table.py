"""One camera's tracks, as rows."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from edged.vision.results import CameraMotion
from edged.vision.tracking.appearance import Gallery, Looks
from edged.vision.tracking.course import Clutter
from edged.vision.tracking.kalman import BoxFilters, Floats, cut_by_border, spans
from edged.vision.tracking.lifecycle import TrackState

MOST_TRACKS = 600
NEAR = 0.45
"""The share of the picture's height from which an object is close to the camera."""
CLOSE = 0.65
"""The same from which its width may double in a moment."""


class TrackTable:
    """Row i of `tracks`, the filters and the gallery is one track."""

    def __init__(self) -> None:
        self.size = (0, 0)
        """Of the picture."""
        self.keys_given = 0
        self.tracks: list[TrackState] = []
        self.filters = BoxFilters()
        self.gallery = Gallery()
        self.clutter = Clutter()

    def next_key(self) -> int:
        self.keys_given += 1
        return self.keys_given

    def correct(self, rows: list[int], centred: Floats, variance: Floats) -> None:
        # What is brisk or near comes into view, or leaves it, faster than a filter lets it grow.
        brisk = np.array([self.tracks[row].agility > 1 for row in rows])
        heights = spans(centred) / self.size[1]
        cut = (brisk | (heights > NEAR))[:, None] & cut_by_border(centred, self.size)
        cut[:, 0] |= heights > CLOSE
        self.filters.correct(rows, centred, variance, cut)

    def add(
        self, tracks: list[TrackState], centred: Floats, variance: Floats, looks: Looks
    ) -> None:
        self.tracks += tracks
        self.filters.add(centred, variance, np.array([track.agility for track in tracks]))
        self.gallery.add(looks)

    def remove(self, ended: Collection[int]) -> None:
        if ended:
            rows = [row for row in range(len(self.tracks)) if row not in ended]
            self.tracks = [self.tracks[row] for row in rows]
            self.filters.keep(rows)
            self.gallery.keep(rows)

    def resize(self, size: tuple[int, int]) -> None:
        if size != self.size and self.tracks:
            self._transform((size[0] / self.size[0], size[1] / self.size[1]))
        self.size = size

    def _transform(self, scale: tuple[float, float], shift: tuple[float, float] = (0, 0)) -> None:
        """Move everything with the picture."""
        self.filters.transform(scale, shift)
        for track in self.tracks:
            track.transform(scale, shift)

    def follow(self, camera: CameraMotion) -> None:
        if camera.zoom != 1 or any(camera.shift):
            self._transform((camera.zoom, camera.zoom), camera.shift)
