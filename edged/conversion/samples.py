"""Keeps a bounded, even sample of what a model would be shown: canvases, or crops."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from edged.graph.picture import Picture, Pixels
from edged.models.classifying.assignments import HEAD_CROPS
from edged.vision.crops import MIN_SCORE, cut_out, span_of
from edged.vision.detections import Detections
from edged.vision.mosaic import Size, Tile, fits, letterbox, pack

LEAST_PER_SOURCE = 6


class Sight(NamedTuple):
    """One frame, and what the detector made of it."""

    source: str
    picture: Picture
    tiles: Sequence[Tile]
    """Empty if the detector would see the whole picture."""
    detections: Detections


class Samples(NamedTuple):
    calibration: list[Pixels]
    held_out: list[Pixels]
    """The last third of each source: the neighbour of a calibrating frame would prove little."""


class Sieve:
    """Takes ever fewer of each source's pictures as more come, so that they stay evenly spread."""

    def __init__(self, count: int, sources: int) -> None:
        self._count = count
        self._room = max(2 * count // sources, LEAST_PER_SOURCE)
        self._kept: dict[str, list[Pixels]] = defaultdict(list)
        self._seen: dict[str, int] = defaultdict(int)
        self._step: dict[str, int] = defaultdict(lambda: 1)

    def offer(self, source: str, make: Callable[[], Pixels]) -> None:
        kept = self._kept[source]
        if self._seen[source] % self._step[source] == 0:
            kept.append(make())
        self._seen[source] += 1
        if len(kept) > self._room:
            del kept[1::2]
            self._step[source] *= 2

    def samples(self) -> Samples:
        first: list[Pixels] = []
        last: list[Pixels] = []
        for kept in self._kept.values():
            border = len(kept) - len(kept) // 3
            first += kept[:border]
            last += kept[border:]
        return Samples(
            _spread(first, self._count - self._count // 3), _spread(last, self._count // 3)
        )


class Canvases:
    """A detector's mosaics, at each of its sizes."""

    def __init__(
        self, sizes: Sequence[Size], padding: int, subsampler: Callable[[], Sieve]
    ) -> None:
        self.subsamplers = {size: subsampler() for size in sizes}
        self._padding = padding
        self._largest = max(sizes, key=lambda size: size[0] * size[1])

    def see(self, observation: Sight) -> None:
        for size, subsampler in self.subsamplers.items():
            subsampler.offer(observation.source, partial(self._render, observation, size))

    def see_crop(self, source: str, crop: Pixels) -> None:
        """A detector learns nothing from it."""

    def _render(self, observation: Sight, size: Size) -> Pixels:
        tiles, picture = list(observation.tiles), observation.picture
        while tiles and size != self._largest and not fits(tiles, size):
            tiles.pop()  # a small canvas is used only for as much as it holds
        mosaic = pack(tiles, picture.size, size) if tiles else letterbox(picture.size, size)
        return mosaic.render(picture, self._padding)


class Crops:
    """A classifier's crops. With no `labels`, it takes those of any object."""

    def __init__(self, size: Size, side: int, labels: Collection[str], subsampler: Sieve) -> None:
        """They are cut at `side`, as the crop stage does, and then scaled to the model's size."""
        self.subsamplers = {size: subsampler}
        self._size, self._side, self._labels, self._subsampler = size, side, labels, subsampler

    def see(self, observation: Sight) -> None:
        found = observation.detections
        for box, score, label in zip(found.boxes.tolist(), found.scores, found.labels, strict=True):
            wanted = not self._labels or label in self._labels
            if wanted and score >= MIN_SCORE and span_of(box) >= HEAD_CROPS.min_span:
                self._subsampler.offer(
                    observation.source, partial(self._cut, observation.picture, box)
                )

    def see_crop(self, source: str, crop: Pixels) -> None:
        self._subsampler.offer(source, partial(self._scaled, crop))

    def _cut(self, picture: Picture, box: Sequence[float]) -> Pixels:
        return self._scaled(cut_out(picture, box, self._side))

    def _scaled(self, crop: Pixels) -> Pixels:
        return np.asarray(cv2.resize(crop, self._size, interpolation=cv2.INTER_AREA))


def _spread(pictures: list[Pixels], count: int) -> list[Pixels]:
    count = min(count, len(pictures))
    return [pictures[index * len(pictures) // count] for index in range(count)]
