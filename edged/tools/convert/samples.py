"""Keeps a bounded, even sample of what a model would be shown: canvases, or crops."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from edged.config.load import LoadedConfig
from edged.config.schema import Config
from edged.core.errors import SourceError
from edged.core.picture import Picture, Pixels
from edged.daemon.finished import FinishedFrame
from edged.models.classifying.assignments import HEAD_CROPS
from edged.models.detecting.detector import Detector, load_detector
from edged.tools.train.examples import pictures_in, read_picture
from edged.tools.train.footage import watch
from edged.vision.boxes import as_boxes
from edged.vision.crops import MIN_SCORE, cut_out, span_of
from edged.vision.mosaic import framing
from edged.vision.mosaic.candidates import LEAD_SCORE, Candidates, kinds_of, sift
from edged.vision.mosaic.packing import Size, Tile, fits, letterbox, merge, pack
from edged.vision.mosaic.search import TilePlanner
from edged.vision.motion.schedule import SWEEP_SIDE
from edged.vision.results import Activity, Detections
from edged.vision.tracks import Tracks

LEAST_PER_SOURCE = 6

STILL_SECONDS = 2.0  # between samples of a scene in which the detector has nothing to look at
MAX_PICTURES = 600  # that are read from one folder, evenly spread
MAX_CROP_SIDE = 256  # a picture no larger is taken for a crop, such as `edged collect` saves
MAX_TILES = 8


class DetectedFrame(NamedTuple):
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


class Decimator:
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


class CanvasSamples:
    """A detector's mosaics, at each of its sizes."""

    def __init__(
        self, sizes: Sequence[Size], padding: int, subsampler: Callable[[], Decimator]
    ) -> None:
        self.subsamplers = {size: subsampler() for size in sizes}
        self._padding = padding
        self._largest = max(sizes, key=lambda size: size[0] * size[1])

    def see(self, observation: DetectedFrame) -> None:
        for size, subsampler in self.subsamplers.items():
            subsampler.offer(observation.source, partial(self._render, observation, size))

    def see_crop(self, source: str, crop: Pixels) -> None:
        """A detector learns nothing from it."""

    def _render(self, observation: DetectedFrame, size: Size) -> Pixels:
        tiles, picture = list(observation.tiles), observation.picture
        while tiles and size != self._largest and not fits(tiles, size):
            tiles.pop()  # a small canvas is used only for as much as it holds
        mosaic = pack(tiles, picture.size, size) if tiles else letterbox(picture.size, size)
        return mosaic.render(picture, self._padding)


class CropSamples:
    """A classifier's crops. With no `labels`, it takes those of any object."""

    def __init__(
        self, size: Size, side: int, labels: Collection[str], subsampler: Decimator
    ) -> None:
        """They are cut at `side`, as the crop stage does, and then scaled to the model's size."""
        self.subsamplers = {size: subsampler}
        self._size, self._side, self._labels, self._subsampler = size, side, labels, subsampler

    def see(self, observation: DetectedFrame) -> None:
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


# Runs the float detector over cameras, recordings and pictures, for samplers to look on.


Samplers = Sequence[CanvasSamples | CropSamples]
Note = Callable[[str], None]


def watch_cameras(loaded: LoadedConfig, seconds: float, samplers: Samplers, note: Note) -> None:
    """Live cameras are watched together for so long, and recordings are read that far."""
    searches: dict[str, TilePlanner] = defaultdict(TilePlanner)
    earlier: dict[str, Tracks | None] = {}
    sampled: dict[str, float] = {}

    def observe(frame: FinishedFrame) -> bool:
        camera, time, size = frame.ref.camera, frame.ref.time, frame.ref.size
        activity, found = frame.result(Activity), frame.result(Detections)
        tracks, earlier[camera] = earlier.get(camera), frame.tracks
        tiles = []
        if found is None:
            found = Detections(as_boxes([]), as_boxes([])[:, 0], [], as_boxes([]))
            if time < sampled.get(camera, -STILL_SECONDS) + STILL_SECONDS:
                return True
        elif activity and loaded.config.detector.mosaic:
            tiles = searches[camera].plan(time, size, activity, tracks)
        if frame.ref.has_pixels:
            sampled[camera] = time
            for sampler in samplers:
                sampler.see(DetectedFrame(camera, frame.picture, tiles, found))
        return True

    watch(loaded, seconds, observe)
    for camera in loaded.config.cameras.keys() - sampled.keys():
        note(f"The camera {camera} gave no pictures, so it is left out.")


def list_pictures(path: Path, note: Note) -> list[Path]:
    """A picture, or those in a folder however deep."""
    if not path.exists():
        raise SourceError(f"{path}: there is no such file")
    paths = list(pictures_in(path, note)) if path.is_dir() else [path]
    if not paths:
        raise SourceError(f"{path} has no pictures. Name videos one by one, as in {path}/*.mp4.")
    return paths[:: -(-len(paths) // MAX_PICTURES)]


def read_pictures(
    sources: dict[str, list[Path]], config: Config, samplers: Samplers, note: Note
) -> None:
    """Some pictures are shown whole, as in a sweep, and the others as a mosaic of their objects."""
    model_dir = config.model_folder
    with closing(load_detector(config.detector, config.tracked_labels, model_dir)) as detector:
        for source, paths in sources.items():
            for number, path in enumerate(paths):
                try:
                    image = read_picture(path)
                except (OSError, ValueError) as error:
                    note(f"{path} is left out: {error}")
                    continue
                if max(image.shape) <= MAX_CROP_SIDE:
                    for sampler in samplers:
                        sampler.see_crop(source, image)
                    continue
                picture = Picture.from_bgr(image)
                found = _detect(detector, picture)
                # Thinning keeps every second or fourth picture, so take turns in threes.
                boxes = found.boxes[:MAX_TILES].tolist() if number % 3 else []
                tiles = merge([framing.blob_tile(tuple(box), [], picture.size) for box in boxes])
                for sampler in samplers:
                    sampler.see(
                        DetectedFrame(
                            source, picture, tiles if config.detector.mosaic else [], found
                        )
                    )


def _detect(detector: Detector, picture: Picture) -> Detections:
    mosaic = letterbox(picture.size, detector.fixed_size or (SWEEP_SIDE, SWEEP_SIDE))
    raw = Candidates(*detector.detect(mosaic.render(picture, detector.padding), LEAD_SCORE))
    found = sift(raw, mosaic, kinds_of(detector.labels)).found
    labels = [detector.labels[index] for index in found.classes]
    return Detections(found.boxes, found.scores, labels, as_boxes(mosaic.regions))
