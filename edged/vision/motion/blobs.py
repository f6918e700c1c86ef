"""Groups the cells that differ from the background into blobs."""

from __future__ import annotations

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from edged.config.models import MOTION_LABEL
from edged.vision.boxes import Boxes, areas, as_boxes, coverage
from edged.vision.motion.light import median
from edged.vision.results import Detections

Image = NDArray[Any]

MIN_CELLS = 5  # a smaller blob is a speck
MIN_MOVING_CELLS = 2
MAX_BLOBS = 256
SLIVER_CELLS = 2  # a blob no thicker than this...
SLIVER_ASPECT = 6  # ...and this many times as long is an edge that shook, or a raindrop
CLUTTER = 24  # outlines; with more, thin things must last two frames, which rain does not
GHOST_EDGES = 1.3  # a blob is a ghost if its outline is this much sharper in the background
MAX_SUSPECTS = 4  # blobs a frame that are examined for being shadows
MIN_CORE = 12  # cells inside a blob's outline; with fewer, nothing can be told
DEEPEST_SHADOW = 0.4  # of the ground's brightness
SHADOW_MISFIT = 0.05  # of the blob's brightness

SQUARE = np.ones((3, 3), np.uint8)
_UPRIGHT = np.ones((5, 3), np.uint8)  # joins a body's parts sooner than two neighbours

SCORE = 0.9
MIN_AREA = 0.0004  # of the picture: 20 x 40 pixels in 1080p
PART_REACH = 0.1  # of a blob's size; a smaller blob this near it is a part of the same object
PART_COVERAGE = 0.3  # of the smaller blob


class Blobs(NamedTuple):
    rectangles: list[tuple[int, int, int, int]]
    """Left, top, right, bottom, in cells."""
    moving: list[bool]
    cells: Image
    """A mask of all that they cover."""


def outlined(picture: Image, background: Image, threshold: Image) -> Image:
    """Where the difference has a sharp edge, as a soft shadow or a pool of light has not."""
    halved_difference = cv2.addWeighted(picture, 0.5, background, -0.5, 128)
    steps = cv2.morphologyEx(halved_difference, cv2.MORPH_GRADIENT, SQUARE)
    return cv2.compare(cv2.add(steps, steps), threshold, cv2.CMP_GT)


def find_blobs(foreground: Image, sharp: Image, stirred: Image, foreground_before: Image) -> Blobs:
    joined, rectangles = _join(foreground & sharp)
    if len(rectangles) > CLUTTER:
        thick = cv2.morphologyEx(foreground, cv2.MORPH_OPEN, SQUARE)
        foreground = foreground & cv2.dilate(thick | foreground_before, SQUARE)
        joined, rectangles = _join(foreground & sharp)
    blobs = Blobs([], [], np.zeros_like(foreground))
    for left, top, width, height in sorted(rectangles, key=lambda r: -r[2] * r[3])[:MAX_BLOBS]:
        thickness = min(width, height)
        if thickness <= SLIVER_CELLS and max(width, height) >= SLIVER_ASPECT * thickness:
            continue
        inside = np.s_[top : top + height, left : left + width]
        if width * height >= MIN_CELLS and cv2.countNonZero(foreground[inside]) >= MIN_CELLS:
            blobs.rectangles.append((left, top, left + width, top + height))
            blobs.moving.append(cv2.countNonZero(stirred[inside]) >= MIN_MOVING_CELLS)
            blobs.cells[inside] = joined[inside] | foreground[inside]
    return blobs


def ghosts(blobs: Blobs, picture: Image, background: Image) -> Image:
    """A mask of the blobs that show where something was, and no longer is."""
    found = np.zeros_like(blobs.cells)
    outlines = cv2.subtract(blobs.cells, cv2.erode(blobs.cells, SQUARE))
    now, before = (
        cv2.bitwise_and(cv2.morphologyEx(image, cv2.MORPH_GRADIENT, SQUARE), outlines)
        for image in (picture, background)
    )
    for left, top, right, bottom in blobs.rectangles:  # the largest first, so inner ones prevail
        inside = np.s_[top:bottom, left:right]
        is_ghost = cv2.sumElems(before[inside])[0] > GHOST_EDGES * cv2.sumElems(now[inside])[0]
        found[inside] = blobs.cells[inside] if is_ghost else 0
    return found


def shadows(
    blobs: Blobs, suspects: list[int], picture: Image, background: Image
) -> NDArray[np.bool_]:
    """Which of the largest suspects leave the ground's pattern as it was, under one gain."""
    found = np.zeros(len(blobs.rectangles), bool)
    for index in suspects[:MAX_SUSPECTS]:
        left, top, right, bottom = blobs.rectangles[index]
        inside = np.s_[top:bottom, left:right]
        core = cv2.erode(blobs.cells[inside], SQUARE, borderValue=(0,)) > 0
        if np.count_nonzero(core) < MIN_CORE:
            continue
        now, before = (image[inside][core].astype(np.float32) for image in (picture, background))
        gain = median(now / (before + 1))
        misfit = float(np.abs(now - gain * before).mean())
        found[index] = gain > DEEPEST_SHADOW and misfit < SHADOW_MISFIT * float(now.mean())
    return found


def _join(mask: Image) -> tuple[Image, list[cv2.typing.Rect]]:
    joined = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, _UPRIGHT)
    outlines, _ = cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return joined, [cv2.boundingRect(outline) for outline in outlines if len(outline) > 1]


# The `motion` detector: every blob of a fair size is an object.


def moving_objects(blobs: Boxes, size: tuple[int, int]) -> Detections:
    objects = join_parts(blobs)
    objects = objects[areas(objects) >= MIN_AREA * size[0] * size[1]]
    scores = np.full(len(objects), SCORE, np.float32)
    return Detections(objects, scores, [MOTION_LABEL] * len(objects), as_boxes((0, 0, *size)))


def join_parts(blobs: Boxes) -> Boxes:
    """An object falls apart where it is as bright as the ground. Put it together again."""
    blobs = blobs[np.argsort(-areas(blobs), kind="stable")]
    reach = PART_REACH * (blobs[:, 2:] - blobs[:, :2])
    near = coverage(blobs, blobs + np.hstack([-reach, reach])) >= PART_COVERAGE
    boxes = blobs.tolist()
    whole_of: dict[int, int] = {}
    for whole, part in np.argwhere(np.triu(near.T, 1)).tolist():
        if whole not in whole_of and whole_of.setdefault(part, whole) == whole:
            first, second = boxes[whole], boxes[part]
            boxes[whole] = [*map(min, first[:2], second[:2]), *map(max, first[2:], second[2:])]
    return as_boxes([box for index, box in enumerate(boxes) if index not in whole_of])
