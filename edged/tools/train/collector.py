"""Saves a few different views of each track, cut exactly as the classifier will be shown them."""

from __future__ import annotations

import math
import time
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from edged.core.picture import Picture, Pixels
from edged.core.whole_file import open_whole
from edged.models.classifying.assignments import HEAD_CROPS
from edged.tools.train.examples import crop_name
from edged.vision.crops import MIN_SCORE, cut_out, owners_of, passing_the_edge, span_of
from edged.vision.results import Detections
from edged.vision.tracks import Tracks

FIRST_GAP = 0.3  # seconds between a track's first two views
GAP_GROWTH = 1.6  # so that a car that passes and a person who lingers both give varied views
THUMBNAIL = 16, 16
LEAST_CHANGE = 8.0  # mean grey levels between thumbnails; noise and a jittering box give less


@dataclass
class _TrackViews:
    """The views of one track so far."""

    label: str
    thumbnails: list[Pixels] = field(default_factory=list)
    due: float = -math.inf

    def takes(self, crop: Pixels, now: float) -> bool:
        """Whether the view is unlike all the others; if so, it counts as saved."""
        thumbnail = np.asarray(cv2.resize(crop, THUMBNAIL, interpolation=cv2.INTER_AREA), np.uint8)
        is_new = all(cv2.absdiff(thumbnail, old).mean() >= LEAST_CHANGE for old in self.thumbnails)
        self.due = now + FIRST_GAP * GAP_GROWTH ** len(self.thumbnails)
        if is_new:
            self.thumbnails.append(thumbnail)
        return is_new


class Collector:
    def __init__(self, folder: Path, labels: Collection[str], per_track: int, limit: int) -> None:
        self.saved: Counter[str] = Counter()
        """Crops by label."""
        self._folder = folder
        self._labels = labels
        self._per_track = per_track
        self._limit = limit
        self._run = _unused_run(folder)
        self._albums: defaultdict[str, dict[int, _TrackViews]] = defaultdict(dict)

    @property
    def full(self) -> bool:
        return self.saved.total() >= self._limit

    @property
    def tracks(self) -> Counter[str]:
        """Tracks by label."""
        return Counter(a.label for albums in self._albums.values() for a in albums.values())

    def look(self, camera: str, picture: Picture, detections: Detections, tracks: Tracks) -> None:
        """Take one frame's results."""
        owners = owners_of(detections.boxes, detections.labels, tracks, tracks.time, tracks.size)
        for index in np.argsort(-detections.scores):
            box, track = tuple(detections.boxes[index].tolist()), owners[index]
            if self.full or detections.scores[index] < MIN_SCORE:
                return
            if track is None or track.id is None or track.label not in self._labels:
                continue
            if span_of(box) < HEAD_CROPS.min_span or passing_the_edge(track, box, tracks.size):
                continue
            album = self._albums[camera].setdefault(track.id, _TrackViews(track.label))
            if len(album.thumbnails) >= self._per_track or tracks.time < album.due:
                continue
            crop = cut_out(picture, box, HEAD_CROPS.side)
            if album.takes(crop, tracks.time):
                name = crop_name(album.label, camera, self._run, track.id, len(album.thumbnails))
                self._save(crop, name)
                self.saved[album.label] += 1

    def _save(self, crop: Pixels, name: str) -> None:
        """As PNG, which loses nothing, and whole or not at all."""
        with open_whole(self._folder / name, sync=False) as file:
            file.write(cv2.imencode(".png", crop)[1].tobytes())


def _unused_run(folder: Path) -> str:
    """The time now, unless an earlier run has it, as on a board without a clock."""
    seconds = time.time()
    while True:
        run = time.strftime("%Y%m%d-%H%M%S", time.localtime(seconds))
        if not any(folder.parent.glob(f"*/*_{run}_track*")):
            return run
        seconds += 1
