"""What every layout of a detector's outputs has in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edged.models.backends.session import Floats
from edged.models.manifest import Family, Size

Indices = NDArray[np.intp]
Found = tuple[Floats, Floats, Indices]
"""Boxes (left, top, right, bottom), scores and classes."""

ULTRALYTICS: tuple[Family, ...] = ("yolov8", "yolo11", "yolov10", "yolo26")
MAX_LOG_SIZE = 20.0  # keeps the exponential finite
ROUNDING = 0.05  # how far quantisation may push a score out of 0 to 1


class OutputDecoder(ABC):
    """One way to read a detector's outputs."""

    title: str
    families: tuple[Family, ...]
    """Those that are exported so, the likeliest first."""
    class_count: int | None
    """None if the outputs do not show it."""
    stride: int = 32
    """The coarsest, which must divide an input's sides."""
    least_side: int = 0

    @abstractmethod
    def suits(self, outputs: Sequence[Floats]) -> bool:
        """Whether the values, for any picture, could mean what this head takes them to."""

    @abstractmethod
    def decode(
        self, outputs: Sequence[Floats], size: Size, classes: Indices, min_score: float
    ) -> Found:
        """Candidates of these classes alone. Each one's class is its place in `classes`."""


def strong(
    scores: Floats, objectness: Floats | None, classes: Indices, min_score: float
) -> tuple[Indices, Floats, Indices]:
    """From scores as classes x cells: the cells that pass, with their scores and classes."""
    limit = scores[classes].max(axis=0) if objectness is None else objectness
    if np.isnan(limit.sum()):
        raise FloatingPointError("the detector's scores are not numbers")
    cells = np.flatnonzero(limit >= min_score)
    wanted = scores[classes[:, np.newaxis], cells]
    best = wanted.max(axis=0) * (1 if objectness is None else objectness[cells])
    passed = best >= min_score
    return cells[passed], best[passed], wanted.argmax(axis=0)[passed]


def are_scores(values: Floats) -> bool:
    return bool(((values >= -ROUNDING) & (values <= 1 + ROUNDING)).all())


def corners(centres: Floats, sides: Floats) -> Floats:
    return np.hstack([centres - sides / 2, centres + sides / 2]).astype(np.float32)


def yolox_boxes(raw: Floats, places: Indices) -> Floats:
    """From offsets and log sizes, and each cell's column and row. The unit is one cell."""
    return corners(raw[:, :2] + places, np.exp(np.minimum(raw[:, 2:4], MAX_LOG_SIZE)))
