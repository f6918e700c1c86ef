"""Geometry of boxes. A set of boxes is an N x 4 array: left, top, right, bottom."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Boxes = NDArray[np.float32]
Floats = NDArray[np.floating[Any]]

_TINY_AREA = 1e-9  # keeps an empty box from dividing by zero


def as_boxes(values: ArrayLike) -> Boxes:
    """Make an N x 4 array of a list of boxes, which may be empty."""
    return np.asarray(values, np.float32).reshape(-1, 4)


def areas(boxes: Floats) -> Floats:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def intersections(a: Floats, b: Floats) -> Floats:
    """The area that each box of `a` (rows) shares with each box of `b` (columns)."""
    # Without the copies, NumPy's inner loop would run over two values at a time.
    rows, columns = a.T.copy()[:, :, None], b.T.copy()[:, None]
    sides = np.maximum(np.minimum(rows[2:], columns[2:]) - np.maximum(rows[:2], columns[:2]), 0)
    shared: Floats = sides[0] * sides[1]
    return shared


def iou(a: Floats, b: Floats) -> Floats:
    """Intersection over union of each box of `a` (rows) with each box of `b` (columns)."""
    shared = intersections(a, b)
    return shared / np.maximum(areas(a)[:, None] + areas(b) - shared, _TINY_AREA)


def paired_iou(a: Floats, b: Floats) -> Floats:
    """The same, of each box of `a` with the box in the same row of `b`."""
    sides = np.maximum(np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2]), 0)
    shared: Floats = sides[:, 0] * sides[:, 1]
    return shared / np.maximum(areas(a) + areas(b) - shared, _TINY_AREA)


def coverage(a: Floats, b: Floats) -> Floats:
    """The share of each box of `a` (rows) that lies inside each box of `b` (columns)."""
    return intersections(a, b) / np.maximum(areas(a), _TINY_AREA)[:, None]


def place_of(box: Sequence[float], size: tuple[int, int], grid: tuple[int, int]) -> int:
    """The cell of a grid over the picture that holds a box's centre, counted along the rows."""
    column, row = (
        min(max(int((box[axis] + box[axis + 2]) / 2 / size[axis] * count), 0), count - 1)
        for axis, count in enumerate(grid)
    )
    return row * grid[0] + column


def suppress(
    boxes: Floats, scores: Floats, groups: NDArray[np.integer[Any]], max_iou: float
) -> NDArray[np.intp]:
    """The indices, best first, of the boxes that no better box of their group overlaps."""
    import cv2  # not at the top, as reading a config imports this module

    # OpenCV takes corners and sides, and keeps groups apart only if no corner is negative.
    rectangles = np.hstack([boxes[:, :2] - boxes.min(initial=0), boxes[:, 2:] - boxes[:, :2]])
    kept = cv2.dnn.NMSBoxesBatched(
        rectangles.tolist(), scores.tolist(), groups.tolist(), 0, max_iou
    )
    return np.asarray(kept, np.intp)
