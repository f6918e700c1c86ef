"""Packs the parts of a picture that matter into one small canvas, and maps boxes back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from edged.core.picture import Picture, Pixels
from edged.vision.boxes import Boxes, as_boxes

Size = tuple[int, int]
Region = tuple[int, int, int, int]

STRIDE = 32  # a canvas's sides are multiples of this
PADDING = 114  # the grey that YOLOX was trained to ignore
MAX_SQUEEZE = 0.92  # tiles may shrink this much to save a stride
MAX_ZOOM = 1.15  # and grow this much into spare room; the rest of it shows more surroundings
MAX_FIXED_ZOOM = 1.6  # the same on a canvas that costs as much however it is filled
MERGE_COST = 1.1  # two tiles become one if that takes at most this many times their pixels
NEARLY = 0.8  # of a scale; it serves as well
EDGE = 4.5  # canvas pixels; a box this near a tile's edge may be cut by it
DARK = 25  # mean level of a tile under which it is brightened
MAX_GAIN = 5.0  # of contrast; more shows only noise


class Tile(NamedTuple):
    """A part of the picture to look at, and at how many canvas pixels per picture pixel."""

    left: float
    top: float
    right: float
    bottom: float
    scale: float

    @property
    def width(self) -> float:
        """On the canvas."""
        return (self.right - self.left) * self.scale

    @property
    def height(self) -> float:
        return (self.bottom - self.top) * self.scale

    @property
    def pixels(self) -> float:
        return self.width * self.height

    def shows(self, other: Tile) -> bool:
        """Whether the other tile would add nothing."""
        across = self.left <= other.left and other.right <= self.right
        down = self.top <= other.top and other.bottom <= self.bottom
        return across and down and NEARLY * other.scale <= self.scale

    def join(self, other: Tile) -> Tile:
        return Tile(
            min(self.left, other.left),
            min(self.top, other.top),
            max(self.right, other.right),
            max(self.bottom, other.bottom),
            max(self.scale, other.scale),
        )


def merge(tiles: Sequence[Tile]) -> list[Tile]:
    """Join neighbours wherever one tile is about as cheap as two."""
    merged: list[Tile] = []
    for tile in sorted(tiles):
        while merged:
            costs = [_cost_of_joining(tile, other) for other in merged]
            if min(costs) > MERGE_COST:
                break
            other = merged.pop(costs.index(min(costs)))
            tile = tile if tile.shows(other) else other if other.shows(tile) else tile.join(other)
        merged.append(tile)
    return merged


def _cost_of_joining(a: Tile, b: Tile) -> float:
    """The pixels of one tile for both, over those of the two."""
    if a.right < b.left - (b.right - b.left) or b.right < a.left - (a.right - a.left):
        return math.inf
    if a.bottom < b.top - (b.bottom - b.top) or b.bottom < a.top - (a.bottom - a.top):
        return math.inf
    return 0.0 if a.shows(b) or b.shows(a) else a.join(b).pixels / (a.pixels + b.pixels)


class Placed(NamedTuple):
    """Boxes found on a canvas, back in picture pixels."""

    boxes: Boxes
    tiles: NDArray[np.intp]
    cut: NDArray[np.bool_]
    """Whether each reaches an edge of its tile beyond which the picture goes on."""


@dataclass(frozen=True)
class Mosaic:
    """Which region of the picture goes to which cell of the canvas."""

    picture_size: Size
    canvas_size: Size
    regions: list[Region]
    cells: list[Region]

    def render(
        self, picture: Picture, padding: int = PADDING, onto: Pixels | None = None
    ) -> Pixels:
        canvas = np.full((*self.canvas_size[::-1], 3), padding, np.uint8) if onto is None else onto
        for region, (left, top, right, bottom) in zip(self.regions, self.cells, strict=True):
            tile = picture.bgr(region, (right - left, bottom - top))
            canvas[top:bottom, left:right] = brightened(tile) if cv2.mean(tile)[1] < DARK else tile
        return canvas

    def place(self, boxes: Boxes) -> Placed:
        """Give each box to the tile nearest its centre. It is not clipped to that tile."""
        cells, regions = as_boxes(self.cells), as_boxes(self.regions)
        tiles = _nearest_cells(boxes, cells)
        cells, regions = cells[tiles], regions[tiles]
        steps = (regions[:, 2:] - regions[:, :2]) / (cells[:, 2:] - cells[:, :2])
        offsets = boxes - cells
        touches = offsets * (1, 1, -1, -1) < EDGE
        cut = (touches & (regions != (0, 0, *self.picture_size))).any(axis=1)
        return Placed(regions + offsets * np.hstack([steps, steps]), tiles, cut)


def brightened(image: Pixels) -> Pixels:
    """Stretch the contrast, which shows the model who is in the dark."""
    levels = np.sort(image[::3, ::3], axis=None, kind="stable")  # for bytes, a radix sort
    darkest, brightest = (int(levels[len(levels) * share // 100]) for share in (1, 99))
    gain = min(255 / (brightest - darkest + 1), MAX_GAIN)
    return np.asarray(cv2.addWeighted(image, gain, image, 0, -gain * darkest), np.uint8)


def letterbox(size: Size, room: Size) -> Mosaic:
    """The whole picture, as large as fits, at the top left of a canvas of size `room`."""
    scale = min(room[0] / size[0], room[1] / size[1])
    cell = 0, 0, max(int(size[0] * scale), 1), max(int(size[1] * scale), 1)
    return Mosaic(size, room, [(0, 0, *size)], [cell])


def pack(tiles: Sequence[Tile], size: Size, fixed_canvas: Size | None = None) -> Mosaic:
    return pack_together([(tiles, size)], fixed_canvas)[0]


def pack_together(
    pictures: Sequence[tuple[Sequence[Tile], Size]], fixed_canvas: Size | None
) -> list[Mosaic]:
    """Lay each picture's tiles in rows on the smallest canvas, or on a fixed one, with no gaps."""
    owned = [(tile, owner) for owner, (tiles, _) in enumerate(pictures) for tile in tiles]
    owned.sort(key=lambda each: -each[0].height)
    sides, layouts = _layouts([tile for tile, _ in owned])
    if fixed_canvas:
        canvas = fixed_canvas
        layout = max(layouts, key=lambda rows: rows.zoom(canvas))
    else:
        layout = min(layouts, key=lambda rows: (math.prod(rows.canvas), -rows.zoom(rows.canvas)))
        canvas = layout.canvas
    zoom = min(layout.zoom(canvas), MAX_FIXED_ZOOM if fixed_canvas else MAX_ZOOM)
    mosaics = [Mosaic(size, canvas, [], []) for _, size in pictures]
    for index, cell in layout.cells(sides, canvas):
        tile, mosaic = owned[index][0], mosaics[owned[index][1]]
        region, cell = _fill(cell, tile, tile.scale * zoom, mosaic.picture_size)
        mosaic.regions.append(region)
        mosaic.cells.append(cell)
    return mosaics


def owners_of(boxes: Boxes, mosaics: Sequence[Mosaic]) -> NDArray[np.intp]:
    """For each box on a shared canvas, the mosaic with the cell nearest its centre."""
    cells = as_boxes([cell for mosaic in mosaics for cell in mosaic.cells])
    owners = np.repeat(np.arange(len(mosaics)), [len(mosaic.cells) for mosaic in mosaics])
    return owners[_nearest_cells(boxes, cells)]


def _nearest_cells(boxes: Boxes, cells: Boxes) -> NDArray[np.intp]:
    centres = ((boxes[:, :2] + boxes[:, 2:]) / 2).T.copy()
    outside = np.maximum(cells[:, :2, None] - centres, centres - cells[:, 2:, None]).max(axis=1)
    return np.asarray(outside.argmin(axis=0))


def fits(tiles: Sequence[Tile], canvas: Size) -> bool:
    """Whether a fixed canvas holds the tiles at about their own scales."""
    _, layouts = _layouts(sorted(tiles, key=lambda tile: -tile.height))
    return any(rows.zoom(canvas) >= MAX_SQUEEZE for rows in layouts)


def _layouts(tiles: Sequence[Tile]) -> tuple[list[tuple[float, float]], list[_Rows]]:
    """Of tiles from the tallest down: their sides, and their rows for each width worth a try."""
    sides = [(tile.width, tile.height) for tile in tiles]
    widest = max(width for width, _ in sides)
    limits = sorted({max(sum_, widest) for sum_ in accumulate(width for width, _ in sides)})
    return sides, [_Rows.fill(sides, limit) for limit in limits]


class _Rows(NamedTuple):
    """Tiles in rows, by index; each row is as tall as its first."""

    rows: list[list[int]]
    width: float
    height: float

    @classmethod
    def fill(cls, sides: list[tuple[float, float]], limit: float) -> _Rows:
        rows: list[list[int]] = []
        widths: list[float] = []
        for index, (width, _) in enumerate(sides):
            for row, used in enumerate(widths):
                if used + width <= limit:
                    rows[row].append(index)
                    widths[row] += width
                    break
            else:
                rows.append([index])
                widths.append(width)
        return cls(rows, max(widths), sum(sides[row[0]][1] for row in rows))

    @property
    def canvas(self) -> Size:
        return (
            STRIDE * math.ceil(self.width * MAX_SQUEEZE / STRIDE),
            STRIDE * math.ceil(self.height * MAX_SQUEEZE / STRIDE),
        )

    def zoom(self, canvas: Size) -> float:
        return min(canvas[0] / self.width, canvas[1] / self.height)

    def cells(self, sides: list[tuple[float, float]], canvas: Size) -> list[tuple[int, Region]]:
        tops = _divide(canvas[1], [sides[row[0]][1] for row in self.rows])
        cells = []
        for number, row in enumerate(self.rows):
            lefts = _divide(canvas[0], [sides[index][0] for index in row])
            for place, index in enumerate(row):
                cell = lefts[place], tops[number], lefts[place + 1], tops[number + 1]
                if cell[0] < cell[2] and cell[1] < cell[3]:
                    cells.append((index, cell))
        return cells


def _divide(length: int, shares: list[float]) -> list[int]:
    """The borders that divide a length in proportion."""
    total = sum(shares)
    return [round(length * part / total) for part in accumulate(shares, initial=0.0)]


def _fill(cell: Region, tile: Tile, scale: float, size: Size) -> tuple[Region, Region]:
    """The region around a tile that fills a cell, and the cell less what stays empty."""
    left, right, width = _span(tile.left + tile.right, cell[2] - cell[0], scale, size[0])
    top, bottom, height = _span(tile.top + tile.bottom, cell[3] - cell[1], scale, size[1])
    return (left, top, right, bottom), (cell[0], cell[1], cell[0] + width, cell[1] + height)


def _span(twice_centre: float, room: int, scale: float, limit: int) -> tuple[int, int, int]:
    """Start, end and canvas length. The first two are even, as colour is shared by pairs."""
    length = 2 * max(round(room / scale / 2), 1)
    if length > limit:
        return 0, limit, max(round(limit * scale), 1)
    start = min(max(2 * round((twice_centre - length) / 4), 0), limit - length)
    return start, start + length, room
