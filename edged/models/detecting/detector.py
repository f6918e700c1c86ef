"""The object detector: a model, and the head that reads its outputs."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from edged.config.models import DetectorConfig
from edged.core.errors import ConfigError
from edged.core.picture import Pixels
from edged.models.backends.session import Floats, InferenceError, Placement, Session
from edged.models.catalogue import COCO_LABELS, YOLOX_NANO
from edged.models.description import describe, plain_labels
from edged.models.detecting.decoder import Found, Indices, OutputDecoder
from edged.models.detecting.layouts import OutputLayout, recognise, require_labels
from edged.models.detecting.tables import YoloxTable
from edged.models.manifest import Manifest, Size
from edged.models.picture_model import PictureModel, closed_on_error, open_to_examine
from edged.models.preparing.entry import Recipe
from edged.models.preparing.prepared import load_prepared

USUAL_SIZE = 416, 416  # for a model that takes any, on a backend that needs one
LARGEST_CANVAS = 640, 576  # a full mosaic beside a sweep, with room wasted in packing
COARSEST_STRIDE = 64  # of any family
YOLOX_HABITS = Manifest(family="yolox").with_habits()

_NOTHING: Found = np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, np.intp)


class Detector:
    def __init__(
        self,
        model: PictureModel,
        head: OutputDecoder,
        known: Sequence[str],
        wanted: Collection[str],
    ) -> None:
        """`known` names each of the model's classes. Only the `wanted` ones are looked for."""
        self._model = model
        self._head = head
        self._classes = np.array(_classes(str(model.source), known, wanted))
        self.labels = tuple(known[index] for index in self._classes)
        self.padding = model.manifest.padding
        self.fixed_size = (
            None if model.free_size and _takes_other_sizes(model, head) else model.size
        )
        """Width and height, if the model takes no other. A smaller image is padded to it."""

    @property
    def backend(self) -> str:
        return self._model.backend

    def detect(self, image: Pixels, min_score: float) -> Found:
        """Every candidate in a BGR image, not yet suppressed."""
        return self._head.decode(*self._run(image), self._classes, min_score)

    def detect_each(self, image: Pixels, groups: Sequence[tuple[Indices, float]]) -> list[Found]:
        """The same for each group of indices into `labels`, with its least score, in one pass."""
        outputs, size = self._run(image)
        found = []
        for group, min_score in groups:
            classes = self._classes[group]
            boxes, scores, chosen = (
                self._head.decode(outputs, size, classes, min_score) if len(group) else _NOTHING
            )
            found.append((boxes, scores, group[chosen]))
        return found

    def self_test(self) -> None:
        """Raise unless the known picture gives what it did when the model was loaded."""
        self._model.self_test()

    def close(self) -> None:
        self._model.close()

    def _run(self, image: Pixels) -> tuple[Sequence[Floats], Size]:
        height, width = (max(side, self._head.least_side) for side in image.shape[:2])
        stride = self._head.stride
        size = self.fixed_size or (width + -width % stride, height + -height % stride)
        return self._model.run(self._padded(image, *size)), size

    def _padded(self, image: Pixels, width: int, height: int) -> Pixels:
        if image.shape[:2] == (height, width):
            return image
        if image.shape[0] > height or image.shape[1] > width:
            raise ValueError(f"the image is larger than the model's fixed {width}x{height}")
        canvas = np.full((height, width, 3), self.padding, np.uint8)
        canvas[: image.shape[0], : image.shape[1]] = image
        return canvas


def load_detector(
    config: DetectorConfig,
    labels: Collection[str],
    model_dir: Path | None,
    placement: Placement | None = None,
    canvas: Size = USUAL_SIZE,
) -> Detector:
    """Load a detector for those of `labels` that it knows. The first time, fetch and prepare it.

    `canvas` is the size that a backend with fixed shapes gets, if the model leaves the choice.
    """
    placement = placement or Placement(config.backend, config.threads)
    if config.model == YOLOX_NANO:
        return _prepared_yolox(YOLOX_NANO, COCO_LABELS, labels, model_dir, placement, canvas)
    source = Path(config.model)
    written = describe(source)
    usual = canvas[0] + -canvas[0] % COARSEST_STRIDE, canvas[1] + -canvas[1] % COARSEST_STRIDE
    first = open_to_examine(source, written, placement, usual)
    with closed_on_error(first.session):
        head, manifest = read_detector(first, written)
        known = plain_labels(manifest.labels)
        if _can_be_prepared(source, head, manifest, first):
            first.close()
            return _prepared_yolox(config.model, known, labels, None, placement, canvas)
        model = PictureModel(source, first.session, manifest, usual).placed(placement)
    with closed_on_error(model.session):
        return _warmed(Detector(model, head, known, labels))


def detector_over(
    session: Session, source: Path, written: Manifest, labels: Collection[str]
) -> Detector:
    """A detector on a session that is already open, such as a simulator's."""
    head, manifest = read_detector(PictureModel(source, session, written, USUAL_SIZE), written)
    model = PictureModel(source, session, manifest, USUAL_SIZE)
    return Detector(model, head, plain_labels(manifest.labels), labels)


def read_detector(model: PictureModel, written: Manifest) -> OutputLayout:
    shapes = [output.shape for output in model.known]
    reading = recognise(model.source, written, model.size, shapes, model.known)
    require_labels(model.source, reading.manifest, reading.head.class_count)
    return reading


def detector_recipe(model: str, known: Sequence[str], labels: Collection[str]) -> Recipe:
    return Recipe("yolox", model, len(known), _classes(model, known, labels))


def _classes(model: str, known: Sequence[str], wanted: Collection[str]) -> tuple[int, ...]:
    """The default labels are wanted of every model, so it need not have them all."""
    classes = tuple(index for index, label in enumerate(known) if label in wanted)
    if not classes:
        raise ConfigError(f"The detector {model} has none of the labels {', '.join(wanted)}.")
    return classes


def _can_be_prepared(
    source: Path, head: OutputDecoder, manifest: Manifest, model: PictureModel
) -> bool:
    """Whether it is an ONNX file as YOLOX's own exporter writes them."""
    (picture,) = model.session.inputs
    fed_as_usual = all(
        getattr(manifest, key) == getattr(YOLOX_HABITS, key)
        for key in ("colours", "mean", "std", "padding")
    )
    return (
        source.suffix.lower() == ".onnx"
        and isinstance(head, YoloxTable)
        and (picture.layout, picture.dtype, model.known[0].ndim) == ("nchw", "float32", 3)
        and fed_as_usual
    )


def _prepared_yolox(
    name: str,
    known: Sequence[str],
    labels: Collection[str],
    model_dir: Path | None,
    placement: Placement,
    canvas: Size,
) -> Detector:
    recipe = detector_recipe(name, known, labels)
    model = load_prepared(recipe, model_dir, placement, canvas)
    kept = [known[index] for index in recipe.classes]
    with closed_on_error(model.session):
        return _warmed(Detector(model, YoloxTable(len(kept)), kept, kept))


def _warmed(detector: Detector) -> Detector:
    """The runtime keeps the memory of its largest call, so make that at the start."""
    if not detector.fixed_size:
        detector.detect(np.zeros((*LARGEST_CANVAS[::-1], 3), np.uint8), min_score=1)
    return detector


def _takes_other_sizes(model: PictureModel, head: OutputDecoder) -> bool:
    """An input may be declared free in a graph that has one size built in."""
    try:
        model.run(np.zeros((7 * head.stride, 5 * head.stride, 3), np.uint8))
    except InferenceError:
        return False
    return True
