"""The parts of a picture that the user wants ignored, or never seen."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from edged.core.picture import Picture, Pixels
from edged.vision.boxes import Boxes, Floats, as_boxes

Polygons = Sequence[Sequence[tuple[float, float]]]
"""Points are fractions of the picture's width and height."""

_SUBPIXEL_BITS = 4
_EDGE = 1e-4  # fraction of the picture; moves feet on its very edge inside a mask that ends there
_BLEED = 3  # pixels by which scaling and compression smear what is in a privacy zone
_BLACK = 16, 128, 128
_BELOW = 0.02  # fraction of the picture; a few of the gate's cells


def watched_pixels(masks: Polygons, size: tuple[int, int]) -> Pixels:
    """A picture of `size` that is 0 under the masks and 255 elsewhere."""
    watched = np.full(size[::-1], 255, np.uint8)
    for polygon in masks:  # one by one, because overlapping polygons would cancel out
        points = (np.array(polygon) * size - 0.5) * 2**_SUBPIXEL_BITS
        cv2.fillPoly(watched, [points.round().astype(np.int32)], 0, shift=_SUBPIXEL_BITS)
    return watched


class PrivacyZones:
    """Blanks the polygons in each picture, whatever its size."""

    def __init__(self, polygons: Polygons) -> None:
        self._polygons = polygons
        self._size = 0, 0

    def blank(self, picture: Picture) -> None:
        if picture.size != self._size:
            self._prepare(picture.size)
        planes = picture.y, picture.u, picture.v
        for plane, level, (area, hidden) in zip(planes, _BLACK, self._hidden, strict=True):
            np.copyto(plane[area], level, where=hidden)

    def _prepare(self, size: tuple[int, int]) -> None:
        luma = private_pixels(self._polygons, size, _BLEED)
        chroma = np.asarray(luma.reshape(size[1] // 2, 2, -1, 2).any(axis=(1, 3)))
        self._hidden = []
        for hidden in (luma, chroma, chroma):
            left, top, width, height = cv2.boundingRect(hidden.view(np.uint8))
            area = np.s_[top : top + height, left : left + width]
            self._hidden.append((area, hidden[area].copy()))
        self._size = size


def private_pixels(polygons: Polygons, size: tuple[int, int], margin: int) -> NDArray[np.bool_]:
    kernel = np.ones((2 * margin + 1,) * 2, np.uint8)
    return np.asarray(cv2.erode(watched_pixels(polygons, size), kernel) == 0)


def stands_in_mask(boxes: Floats, masks: Polygons, size: tuple[int, int]) -> NDArray[np.bool_]:
    """Whether the bottom centre of each box lies in a mask."""
    masked = np.zeros(len(boxes), bool)
    for polygon in masks:
        outline = np.array(polygon, np.float32)
        for index, (left, _, right, bottom) in enumerate(boxes.tolist()):
            feet = (left + right) / 2 / size[0], min(bottom / size[1], 1 - _EDGE)
            masked[index] |= cv2.pointPolygonTest(outline, feet, measureDist=False) >= 0
    return masked


def touches_mask(boxes: Floats, masks: Polygons, size: tuple[int, int]) -> NDArray[np.bool_]:
    """Whether the middle or either end of each box's lower edge lies in a mask."""
    left, right = (stands_in_mask(boxes[:, [side, 1, side, 3]], masks, size) for side in (0, 2))
    return left | right | stands_in_mask(boxes, masks, size)


def rises_from_mask(blobs: Boxes, masks: Polygons, size: tuple[int, int]) -> NDArray[np.bool_]:
    """Whether each blob ends at a mask's edge, and so is the top of something that stands in it."""
    return stands_in_mask(blobs + as_boxes([0, 0, 0, _BELOW * size[1]]), masks, size)
