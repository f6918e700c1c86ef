"""One frame's detections, in the form that matching and the filters need."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from edged.core.picture import Picture
from edged.vision.boxes import coverage
from edged.vision.results import Detections
from edged.vision.tracking import appearance, kalman
from edged.vision.tracking.kalman import Floats
from edged.vision.tracking.kinds import kind_of, traits_of

FAINTEST = 0.1
"""The score under which a detection is ignored."""
STRONG = 0.42
"""The score from which a detection may start a track. Weaker ones only keep tracks alive."""
PART_OVERLAP = 0.87
"""The share of a box that lies inside another, above which it is a part of that object."""
NOTICEABLE = 0.1
"""The share of a box that another must hide to spoil its look."""
MOST_DETECTIONS = 600


class Measurements:
    """The usable detections, best first."""

    def __init__(self, detections: Detections, picture: Picture | None) -> None:
        order = (-detections.scores).argsort(kind="stable")
        order = order[_usable(detections)[order]][:MOST_DETECTIONS]
        self.sources: list[int] = order.tolist()
        """Each one's index in the frame's detections."""
        self.labels = [detections.labels[source] for source in self.sources]
        self.scores = scores = np.minimum(detections.scores[order], 1, dtype=np.float64)
        self.strong = int(np.count_nonzero(scores >= STRONG))
        """How many are strong."""
        self.boxes = detections.boxes[order].astype(np.float64)
        self.centred = kalman.centred(self.boxes)
        wobble = np.array([traits_of(label).wobble for label in self.labels])
        self.variance = kalman.detector_variance(self.centred, scores, wobble)
        self._picture = picture
        self._inside = coverage(self.boxes, self.boxes)
        self._inside.flat[:: len(order) + 1] = 0
        better = scores > np.minimum(scores, STRONG)[:, None]
        self.crowding: Floats = (self._inside * better).max(1, initial=0)
        """The largest share of each box that lies inside a strong or a better one."""

    @cached_property
    def looks(self) -> appearance.Looks:
        if self._picture is None:
            return appearance.blank(len(self))
        # Of two objects on the ground, the one whose foot is lower in the picture is nearer.
        feet = self.boxes[:, 3]
        nearer = (feet > feet[:, None]) & (self.scores >= STRONG)
        return appearance.describe(self._picture, self.boxes, nearer & (self._inside > NOTICEABLE))

    def is_part_of(self, column: int, others: set[int]) -> bool:
        """Whether a detection lies so far inside another of its kind that it is the same object."""
        kind = kind_of(self.labels[column])
        around = np.flatnonzero(self._inside[column] > PART_OVERLAP).tolist()
        return any(other in others and kind_of(self.labels[other]) == kind for other in around)

    def __len__(self) -> int:
        return len(self.sources)


def _usable(detections: Detections) -> NDArray[np.bool_]:
    """A user's own detector may give an empty box or a NaN, which would spoil a filter."""
    sides = detections.boxes[:, 2:] - detections.boxes[:, :2]
    sound = ((sides > 0) & (sides < np.inf)).all(1)
    usable: NDArray[np.bool_] = sound & (detections.scores >= FAINTEST)
    return usable
