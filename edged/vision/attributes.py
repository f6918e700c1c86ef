"""The results of crop, classify and merge."""

from __future__ import annotations

import msgspec
import numpy as np
from numpy.typing import NDArray

LOOKALIKE = "looks like"
"""Not an attribute: the classifier's view of a doubted person. Its label is what else it may be."""


class Crops(msgspec.Struct):
    """Pictures of some of a frame's detections, for the classifiers of one network."""

    pixels: NDArray[np.uint8]
    """N x height x width x 3, BGR."""
    detections: list[int]
    """Each crop's index in the frame's detections."""
    labels: list[str]
    attributes: list[list[str]] = []
    """For each crop, the attributes that are wanted of it; if this is empty, all are."""

    def __len__(self) -> int:
        return len(self.detections)


class Opinion(msgspec.Struct, frozen=True):
    """What one classifier made of one detection."""

    detection: int
    attribute: str
    label: str | None
    """None when the classifier looked and was unsure."""
    score: float


class Opinions(msgspec.Struct):
    items: list[Opinion]

    def __len__(self) -> int:
        return len(self.items)
