"""Exports for an NPU, as in Rockchip's model zoo: a grid for each stride, with no decoding."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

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

STRIDES = 64, 32, 16, 8, 4  # of two that give one grid, the later counts
BOX_CHANNELS = 64, 68, 4  # four sides, each in 16 or 17 bins or as one distance
YOLOV5_ANCHORS = [
    [10.0, 13.0, 16.0, 30.0, 33.0, 23.0],
    [30.0, 61.0, 62.0, 45.0, 59.0, 119.0],
    [116.0, 90.0, 156.0, 198.0, 373.0, 326.0],
]


class Level(NamedTuple):
    """Which outputs hold the grid of one stride."""

    stride: int
    boxes: int
    scores: int


def grid_heads(
    shapes: Shapes, size: Size, anchors: Sequence[Sequence[float]]
) -> Iterator[OutputDecoder]:
    """Every reading that the shapes allow. Converters reorder outputs, so any order will do."""
    if any(len(shape) != 4 for shape in shapes):
        return
    for channels_last in (False, True):
        planar = [[shape[3], *shape[1:3]] if channels_last else shape[1:] for shape in shapes]
        by_stride = _by_stride(planar, size)
        widths = {tuple(sorted(planar[n][0] for n in found)) for found in by_stride.values()}
        if len(by_stride) < 2 or len(widths) != 1:
            continue
        if len(by_stride) == len(shapes):
            levels = [Level(stride, n, n) for stride, (n,) in by_stride.items()]
            yield from _joint_heads(levels, planar[0][0], channels_last, anchors)
        else:
            yield from _separate_heads(by_stride, [shape[0] for shape in planar], channels_last)


def _by_stride(planar: Shapes, size: Size) -> dict[int, list[int]]:
    """The outputs of each stride, finest first; nothing unless every output has one."""
    grids = {(-(-size[1] // stride), -(-size[0] // stride)): stride for stride in STRIDES}
    strides = [grids.get((height, width), 0) for _, height, width in planar]
    if not all(strides):
        return {}
    return {s: [n for n, own in enumerate(strides) if own == s] for s in sorted(set(strides))}


def _joint_heads(
    levels: list[Level], channels: int, channels_last: bool, anchors: Sequence[Sequence[float]]
) -> Iterator[OutputDecoder]:
    if channels > 5:
        yield YoloxGrids(levels, channels - 5, channels_last)
    anchors = anchors or YOLOV5_ANCHORS
    fields, rest = divmod(channels, len(anchors[0]) // 2)
    if len(anchors) == len(levels) and fields > 5 and not rest:
        yield AnchorGrids(levels, fields - 5, channels_last, anchors)


def _separate_heads(
    by_stride: dict[int, list[int]], channels: list[int], channels_last: bool
) -> Iterator[OutputDecoder]:
    """A stride has boxes and scores, and perhaps the sum of its scores, which is not needed."""
    for box_channels in BOX_CHANNELS:
        levels = []
        for stride, found in by_stride.items():
            boxes = next((n for n in found if channels[n] == box_channels), None)
            others = sorted((n for n in found if n != boxes), key=lambda n: -channels[n])
            if boxes is not None and [channels[n] for n in others[1:]] in ([], [1]):
                levels.append(Level(stride, boxes, others[0]))
        if levels:
            class_count = channels[levels[0].scores]
            yield DistanceGrids(levels, class_count, channels_last, box_channels)


class _Grids(OutputDecoder):
    class_count: int

    def __init__(self, levels: Sequence[Level], class_count: int, channels_last: bool) -> None:
        self.class_count = class_count
        self.stride = levels[-1].stride
        self._levels = levels
        self._channels_last = channels_last

    def decode(
        self, outputs: Sequence[Floats], size: Size, classes: Indices, min_score: float
    ) -> Found:
        parts = []
        for level in self._levels:
            columns = outputs[level.boxes].shape[2 if self._channels_last else 3]
            for part, (raw, objectness, scores) in enumerate(self._parts(outputs, level)):
                cells, best, found = strong(scores, objectness, classes, min_score)
                places = np.column_stack(np.divmod(cells, columns)[::-1])
                boxes = self._boxes(raw[:, cells].T, places, level, part) * level.stride
                parts.append((boxes, best, found))
        boxes, best, found = map(np.concatenate, zip(*parts, strict=True))
        return boxes.astype(np.float32), best, found

    def suits(self, outputs: Sequence[Floats]) -> bool:
        parts = (part for level in self._levels for part in self._parts(outputs, level))
        return all(are_scores(scores) for _, _, scores in parts)

    def _planes(self, output: Floats) -> Floats:
        """As channels x cells."""
        if self._channels_last:
            return output.reshape(-1, output.shape[3]).T
        return output.reshape(output.shape[1], -1)

    def _parts(
        self, outputs: Sequence[Floats], level: Level
    ) -> Iterator[tuple[Floats, Floats | None, Floats]]:
        """The raw boxes, objectness and class scores of each anchor, or of the one grid."""
        planes = self._planes(outputs[level.boxes])
        for part in np.split(planes, len(planes) // (5 + self.class_count)):
            yield part[:4], part[4], part[5:]

    @abstractmethod
    def _boxes(self, raw: Floats, places: Indices, level: Level, part: int) -> Floats:
        """Corners, in cells, from a row of raw values and a column and row for each box."""


class YoloxGrids(_Grids):
    title = "YOLOX, a grid for each stride"
    families = ("yolox",)

    def _boxes(self, raw: Floats, places: Indices, level: Level, part: int) -> Floats:
        return yolox_boxes(raw, places)


class AnchorGrids(_Grids):
    title = "YOLOv5, a grid for each stride"
    families = ("yolov5",)

    def __init__(
        self,
        levels: Sequence[Level],
        class_count: int,
        channels_last: bool,
        anchors: Sequence[Sequence[float]],
    ) -> None:
        super().__init__(levels, class_count, channels_last)
        self.anchors = [list(sides) for sides in anchors]
        self._in_cells = {
            level: np.reshape(sides, (-1, 2)) / level.stride
            for level, sides in zip(levels, anchors, strict=True)
        }

    def suits(self, outputs: Sequence[Floats]) -> bool:
        return all(map(are_scores, outputs))  # its boxes pass through a sigmoid too

    def _boxes(self, raw: Floats, places: Indices, level: Level, part: int) -> Floats:
        centres = 2 * raw[:, :2] - 0.5 + places
        return corners(centres, (2 * raw[:, 2:]) ** 2 * self._in_cells[level][part])


class DistanceGrids(_Grids):
    """A box is the distance from a cell's centre to each side, or a spread of bins for each."""

    title = "YOLOv6, v8 or later, with grids for each stride"

    def __init__(
        self, levels: Sequence[Level], class_count: int, channels_last: bool, box_channels: int
    ) -> None:
        super().__init__(levels, class_count, channels_last)
        self._bins = box_channels // 4
        self.families = (*ULTRALYTICS, "yolov6") if self._bins == 16 else ("yolov6", *ULTRALYTICS)

    def _parts(
        self, outputs: Sequence[Floats], level: Level
    ) -> Iterator[tuple[Floats, Floats | None, Floats]]:
        yield self._planes(outputs[level.boxes]), None, self._planes(outputs[level.scores])

    def _boxes(self, raw: Floats, places: Indices, level: Level, part: int) -> Floats:
        if self._bins > 1:
            logits = raw.reshape(-1, 4, self._bins)
            weights = np.exp(logits - logits.max(axis=2, keepdims=True))
            raw = weights @ np.arange(self._bins) / weights.sum(axis=2)
        return np.hstack([places + 0.5 - raw[:, :2], places + 0.5 + raw[:, 2:]])
