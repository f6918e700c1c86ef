"""The makers' own exports: a table, or lists, with an entry for each candidate."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from edged.models.backends.session import Floats
from edged.models.detecting.decoder import (
    ULTRALYTICS,
    Found,
    Indices,
    OutputDecoder,
    are_scores,
    corners,
    strong,
    yolox_boxes,
)
from edged.models.manifest import Shapes, Size

STRIDES = 8, 16, 32
OTHER_STRIDES = (8, 16, 32, 64), (4, 8, 16, 32), (16, 32)  # the P6, P2 and tiny variants
ANCHORS = 3
MAX_RANKED = 1000  # exports keep their best 100 or 300 boxes
MAX_RAW_BOX = 30.0  # offsets and log sizes are a few units; boxes in pixels go far beyond
MAX_NORMALISED = 8.0  # boxes may overhang the picture, but none in pixels is this small


def cell_count(width: int, height: int, strides: Sequence[int] = STRIDES) -> int:
    return sum(-(-width // stride) * -(-height // stride) for stride in strides)


def table_heads(shapes: Shapes, size: Size) -> Iterator[OutputDecoder]:
    """Every reading that the shapes allow."""
    if ssd := SsdLists.of(shapes):
        yield ssd
    # Older YOLOv5 exports add their raw grids, and some converters add sides of 1.
    if any(len(shape) != 5 for shape in shapes[1:]):
        return
    sides = [side for side in shapes[0] if side != 1]
    if len(sides) != 2:
        return
    fitting = [
        head
        for transposed, (entries, fields) in ((False, sides), (True, sides[::-1]))
        for head in _heads_for_cells(entries, fields, transposed, size)
    ]
    yield from fitting
    if not fitting and sides[1] == 6 and sides[0] <= MAX_RANKED:
        yield Ranked(sides[0])


def _heads_for_cells(
    entries: int, fields: int, transposed: bool, size: Size
) -> Iterator[OutputDecoder]:
    for strides in (STRIDES, *OTHER_STRIDES):
        cells = cell_count(*size, strides)
        kinds: list[type[_Table]] = []
        if entries == cells:
            kinds = [Yolov8Table]
        if entries == cells and not transposed:
            kinds += [Yolov6Table, DecodedYoloxTable] + [YoloxTable] * (strides == STRIDES)
        if entries == cells * ANCHORS:
            kinds = [Yolov5Table]
        for kind in kinds:
            if fields > kind.first_class:
                yield kind(fields - kind.first_class, transposed, max(strides))


class _Table(OutputDecoder):
    """An entry for each cell: a box's centre and sides, perhaps objectness, and class scores."""

    class_count: int
    first_class = 5

    def __init__(self, class_count: int, transposed: bool = False, stride: int = 32) -> None:
        self.class_count = class_count
        self.stride = stride
        self._transposed = transposed

    def suits(self, outputs: Sequence[Floats]) -> bool:
        rows = self._rows(outputs)
        return are_scores(rows[:, 4:]) and self._suits(rows)

    def decode(
        self, outputs: Sequence[Floats], size: Size, classes: Indices, min_score: float
    ) -> Found:
        rows = self._rows(outputs)
        objectness = rows[:, 4] if self.first_class == 5 else None
        cells, scores, found = strong(rows[:, self.first_class :].T, objectness, classes, min_score)
        return self._boxes(rows, cells, size), scores, found

    def _rows(self, outputs: Sequence[Floats]) -> Floats:
        table = outputs[0].squeeze()
        return table.T if self._transposed else table

    def _suits(self, rows: Floats) -> bool:
        return True

    def _boxes(self, rows: Floats, cells: Indices, size: Size) -> Floats:
        return corners(rows[cells, :2], rows[cells, 2:4]) * _unit(rows, size)


class YoloxTable(_Table):
    title = "YOLOX"
    families = ("yolox",)

    def _suits(self, rows: Floats) -> bool:
        return not _is_decoded(rows)

    def _boxes(self, rows: Floats, cells: Indices, size: Size) -> Floats:
        starts = np.array([cell_count(*size, STRIDES[:level]) for level in range(len(STRIDES))])
        level = starts.searchsorted(cells, side="right") - 1
        stride = np.take(STRIDES, level)
        row, column = np.divmod(cells - starts[level], -(-size[0] // stride))
        boxes = yolox_boxes(rows[cells, :4], np.column_stack([column, row]))
        return boxes * stride[:, np.newaxis].astype(np.float32)


class DecodedYoloxTable(_Table):
    title = "YOLOX that decodes its boxes"
    families = ("yolox",)

    def _suits(self, rows: Floats) -> bool:
        return _is_decoded(rows) and not _lacks_objectness(rows)


class Yolov5Table(_Table):
    title = "YOLOv5"
    families = ("yolov5",)


class Yolov6Table(_Table):
    title = "YOLOv6"
    families = ("yolov6",)

    def _suits(self, rows: Floats) -> bool:
        return _is_decoded(rows) and _lacks_objectness(rows)


class Yolov8Table(_Table):
    title = "YOLOv8 or later"
    families = ULTRALYTICS
    first_class = 4

    def _suits(self, rows: Floats) -> bool:
        return self._transposed or (_is_decoded(rows) and not _lacks_objectness(rows))


class Ranked(OutputDecoder):
    """The best boxes, each as its corners, its score and its class."""

    title = "NMS-free"
    families = ("yolov10", "yolo26", "yolov8", "yolo11")
    class_count = None

    def __init__(self, box_count: int) -> None:
        # The model fails on a picture with fewer cells than it has boxes to rank.
        squares = box_count / cell_count(self.stride, self.stride)
        self.least_side = self.stride * math.ceil(math.sqrt(squares))

    def suits(self, outputs: Sequence[Floats]) -> bool:
        rows = outputs[0].reshape(-1, 6)
        # RT-DETR gives normalised centres and sides, which as corners are mostly inside out.
        inside_out = (rows[:, 2:4] < rows[:, :2]).any(axis=1).mean() > 0.5
        return are_scores(rows[:, 4]) and not (inside_out and _is_normalised(rows))

    def decode(
        self, outputs: Sequence[Floats], size: Size, classes: Indices, min_score: float
    ) -> Found:
        rows = outputs[0].reshape(-1, 6)
        scores = (np.rint(rows[:, 5]) == classes[:, np.newaxis]) * rows[:, 4]
        ranks, scores, found = strong(scores, None, np.arange(len(classes)), max(min_score, 1e-9))
        return rows[ranks, :4] * _unit(rows, size), scores, found

    @staticmethod
    def least_class_count(outputs: Sequence[Floats]) -> int:
        return round(float(outputs[0].reshape(-1, 6)[:, 5].max())) + 1


class SsdLists(OutputDecoder):
    """The four outputs of TFLite's detection operator: boxes, classes, scores and their number."""

    title = "SSD"
    families = ("ssd",)
    class_count = None

    def __init__(self, order: tuple[int, int, int, int]) -> None:
        self._order = order

    @classmethod
    def of(cls, shapes: Shapes) -> SsdLists | None:
        """TensorFlow 1 and 2 export them in different orders."""
        sizes = [math.prod(shape) for shape in shapes]
        for order in (0, 1, 2, 3), (1, 3, 0, 2):
            if len(sizes) == 4 and shapes[order[0]][-1] == 4:
                boxes, classes, scores, count = (sizes[index] for index in order)
                if (boxes, classes, count) == (4 * scores, scores, 1):
                    return cls(order)
        return None

    def suits(self, outputs: Sequence[Floats]) -> bool:
        _, classes, scores = self._lists(outputs)
        return are_scores(scores) and bool((classes == np.rint(classes)).all())

    def decode(
        self, outputs: Sequence[Floats], size: Size, classes: Indices, min_score: float
    ) -> Found:
        boxes, named, scores = self._lists(outputs)
        by_class = (named == classes[:, np.newaxis]) * scores
        ranks, scores, found = strong(by_class, None, np.arange(len(classes)), max(min_score, 1e-9))
        return boxes[ranks][:, [1, 0, 3, 2]] * np.array(size * 2, np.float32), scores, found

    def _lists(self, outputs: Sequence[Floats]) -> tuple[Floats, Floats, Floats]:
        """What lies beyond their number is left over from earlier calls."""
        boxes, classes, scores, count = (outputs[index].ravel() for index in self._order)
        valid = int(count[0])
        return boxes.reshape(-1, 4)[:valid], classes[:valid], scores[:valid]


def _unit(rows: Floats, size: Size) -> Floats:
    return np.array(size * 2 if _is_normalised(rows) else [1], np.float32)


def _is_normalised(rows: Floats) -> bool:
    """Quantised exports give fractions of the picture, so that scores survive beside them."""
    return bool(rows[:, :4].max() < MAX_NORMALISED)


def _is_decoded(rows: Floats) -> bool:
    """Decoded centres move down the picture with their cells. Offsets within a cell do not."""
    if abs(rows[:, :4]).max() > MAX_RAW_BOX:
        return True
    heights = rows[: len(rows) // 2, 1]  # all of the finest grid
    return bool(heights.std() and np.corrcoef(heights, np.arange(len(heights)))[0, 1] > 0.7)


def _lacks_objectness(rows: Floats) -> bool:
    """YOLOv6 has none, and fills that column with ones."""
    return bool(rows[:, 4].min() > 0.95)
