"""Shows the model an object turned or widened, as it would look to an upright camera."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from edged.graph.picture import Picture, Pixels
from edged.vision.boxes import Boxes, Floats, as_boxes, iou
from edged.vision.candidates import Candidates
from edged.vision.framing import side_of
from edged.vision.mosaic import PADDING, Size, brightened
from edged.vision.tracks import Box

CELL = 128  # canvas pixels each way
OBJECT_SIDE = 72.0  # of them along the object's longer side
COLUMNS = 2
SAME_OBJECT = 0.3  # intersection over union with the box that was to be looked at


class Warp(NamedTuple):
    turn: int = 0
    """Degrees clockwise."""
    widening: float = 1.0

    @property
    def matrix(self) -> Floats:
        cos, sin = math.cos(math.radians(self.turn)), math.sin(math.radians(self.turn))
        return np.array([[self.widening * cos, -self.widening * sin], [sin, cos]])


class CloseUp(NamedTuple):
    """One track, seen one way."""

    key: int
    box: Box
    warp: Warp
    side: float = OBJECT_SIDE

    @property
    def scale(self) -> float:
        left, top, right, bottom = self.box
        return self.side / side_of((0, top, (right - left) * self.warp.widening, bottom))

    @property
    def centre(self) -> Floats:
        return np.add(self.box[:2], self.box[2:]) / 2


def capacity(canvas: Size | None) -> int:
    """How many close-ups a model takes at once."""
    columns, rows = (min(side // CELL, COLUMNS) for side in canvas or (COLUMNS * CELL,) * 2)
    return columns * rows if columns == COLUMNS else 0


def render(close_ups: Sequence[CloseUp], picture: Picture, padding: int = PADDING) -> Pixels:
    rows, columns = math.ceil(len(close_ups) / COLUMNS), min(len(close_ups), COLUMNS)
    canvas = np.full((rows * CELL, columns * CELL, 3), padding, np.uint8)
    for index, close_up in enumerate(close_ups):
        top, left = (CELL * step for step in divmod(index, COLUMNS))
        canvas[top : top + CELL, left : left + CELL] = _cell(close_up, picture, padding)
    return canvas


def place(raw: Candidates, close_ups: Sequence[CloseUp], size: Size) -> dict[int, Candidates]:
    """By close-up: its best candidate for the object that it shows, in picture pixels."""
    cells, centres = np.divmod((raw.boxes[:, :2] + raw.boxes[:, 2:]) / 2, CELL)
    best = {}
    for index, close_up in enumerate(close_ups):
        here = (cells == divmod(index, COLUMNS)[::-1]).all(axis=1)
        if not here.any():
            continue
        found = raw.pick(here)
        boxes = _unwarped(close_up, centres[here], found.boxes[:, 2:] - found.boxes[:, :2])
        found = found._replace(boxes=np.clip(boxes, 0, np.array(size * 2, np.float32)))
        found = found.pick(iou(found.boxes, as_boxes(close_up.box))[:, 0] > SAME_OBJECT)
        if len(found.scores):
            best[index] = found.pick(np.argsort(-found.scores)[:1])
    return best


def _cell(close_up: CloseUp, picture: Picture, padding: int) -> Pixels:
    centre, scale, warp = close_up.centre, close_up.scale, close_up.warp
    reach = CELL / scale / min(warp.widening, 1) / math.sqrt(2)
    start = np.clip(centre - reach, 0, np.subtract(picture.size, 2)).astype(int) & ~1
    end = np.clip(centre + reach, start + 2, picture.size).astype(int)
    sides = np.maximum((end - start) * scale, 2).round().astype(int)
    region = picture.bgr((*start.tolist(), *end.tolist()), tuple(sides.tolist()))
    matrix = warp.matrix * (scale * (end - start) / sides)
    shift = CELL / 2 - matrix @ ((centre - start) * sides / (end - start))
    move = np.column_stack([matrix, shift])
    cell = cv2.warpAffine(brightened(region), move, (CELL, CELL), borderValue=(padding,) * 3)
    return np.asarray(cell, np.uint8)


def _unwarped(close_up: CloseUp, centres: Floats, sides: Floats) -> Boxes:
    """An object fills its box as an ellipse does, so turning it back adds no empty corners."""
    back = np.linalg.inv(close_up.warp.matrix) / close_up.scale
    middle = close_up.centre + (centres - CELL / 2) @ back.T
    half = np.sqrt(np.square(sides / 2) @ np.square(back).T)
    return as_boxes(np.hstack([middle - half, middle + half]))
