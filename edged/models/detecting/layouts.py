"""Tells how to read a detector, from its outputs and whatever its manifest says."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from edged.config.models import MOTION_DETECTOR, DetectorConfig
from edged.core.errors import ModelError
from edged.models.backends.session import Floats
from edged.models.catalogue import COCO_LABELS, YOLOX_NANO
from edged.models.description import describe, plain_labels
from edged.models.detecting.decoder import OutputDecoder
from edged.models.detecting.grids import AnchorGrids, grid_heads
from edged.models.detecting.tables import Ranked, SsdLists, cell_count, table_heads
from edged.models.fallback.choices import model_file
from edged.models.manifest import Manifest, Shapes, Size, manifest_path, shapes_text

UNUSED_COCO_IDS = (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
BACKGROUND_LABELS = ("???", "background", "empty", "unlabeled")


class OutputLayout(NamedTuple):
    head: OutputDecoder
    manifest: Manifest
    """With the family, size, outputs and anchors filled in, and labels if any are known."""


def recognise(
    source: Path, written: Manifest, size: Size, shapes: Shapes, outputs: Sequence[Floats] = ()
) -> OutputLayout:
    """Raises ModelError unless one layout alone fits. Values decide what shapes cannot."""
    heads = [*table_heads(shapes, size), *grid_heads(shapes, size, written.anchors)]
    facts = f"at {size[0]}x{size[1]} its output is {shapes_text(shapes)}"
    manifest = manifest_path(source)
    if not heads:
        raise ModelError(f"{source} is not a detector of a family that edged knows: {facts}.")
    if outputs and not (heads := [head for head in heads if head.suits(outputs)]):
        raise ModelError(
            f"{source} has the shapes of a YOLO detector, but not the values: {facts}. If it is "
            "one, export it with its last sigmoid, so that its scores are from 0 to 1."
        )
    if written.family and not any(written.family in head.families for head in heads):
        raise ModelError(
            f"{source} does not match {manifest.name}: {facts}, which fits {_options(heads)}. "
            f"The family {written.family} would give {_usual_shape(written, size)}."
        )
    heads = [head for head in heads if written.family in (None, *head.families)]
    count = len(written.labels or COCO_LABELS)
    named = [head for head in heads if head.class_count in (None, count)]
    if written.labels and not named:
        raise ModelError(
            f"{source} does not match its {count} labels: {facts}, which fits {_options(heads)}. "
            f"With {count} classes it would give {_usual_shape(written, size, heads[0])}."
        )
    head, *others = named or heads
    if others:
        raise ModelError(
            f"{source} can be read in more than one way: {facts}, which fits "
            f"{_options([head, *others])}. Write its `family` and its `labels` in {manifest}."
        )
    if outputs and isinstance(head, Ranked) and (least := head.least_class_count(outputs)) > count:
        raise ModelError(
            f"{source} has at least {least} classes, but {count} labels are known for it. "
            f"List its `labels` in {manifest}."
        )
    return OutputLayout(head, _completed(written, head, size, shapes))


def require_labels(source: Path, manifest: Manifest, class_count: int | None) -> None:
    if not manifest.labels:
        raise ModelError(
            f"{source} has {class_count} classes, and nothing names them. List them in order as "
            f"`labels` in {manifest_path(source)}."
        )


def _completed(written: Manifest, head: OutputDecoder, size: Size, shapes: Shapes) -> Manifest:
    is_coco = head.class_count in (None, len(COCO_LABELS))
    labels = written.labels or list(COCO_LABELS if is_coco else ())
    if isinstance(head, SsdLists):
        labels = _ssd_labels(written.labels)
    return replace(
        written,
        family=written.family or head.families[0],
        size=size,
        outputs=[list(shape) for shape in shapes],
        anchors=head.anchors if isinstance(head, AnchorGrids) else [],
        labels=labels,
    ).with_habits()


def _ssd_labels(written: list[str]) -> list[str]:
    """Its classes are COCO's ids less one, so they have gaps. A list may begin with id 0."""
    if written:
        return written[written[0].lower().strip("_") in BACKGROUND_LABELS :]
    names = iter(COCO_LABELS)
    return ["n/a" if number in UNUSED_COCO_IDS else next(names) for number in range(1, 91)]


def _options(heads: Sequence[OutputDecoder]) -> str:
    return " or ".join(
        f"`family: {head.families[0]}`"
        + (f" with {head.class_count} classes" if head.class_count else "")
        for head in heads
    )


def _usual_shape(written: Manifest, size: Size, like: OutputDecoder | None = None) -> str:
    """The output of the maker's own export."""
    family = written.family or (like.families[0] if like else None)
    if family == "ssd":
        return "[1, N, 4], [1, N], [1, N], [1]"
    classes, cells = len(written.labels or COCO_LABELS), cell_count(*size)
    shape = {
        "classifier": [1, classes],
        "yolox": [1, cells, 5 + classes],
        "yolov5": [1, 3 * cells, 5 + classes],
        "yolov6": [1, cells, 5 + classes],
    }.get(str(family), [1, 4 + classes, cells])
    return f"{shape} in its usual export"


def detector_labels(config: DetectorConfig) -> Sequence[str] | None:
    """What a detector can find, known without loading it.

    In the model's order. None allows any: for `motion`, and for a file that is missing.
    """
    model = model_file(config)
    if model == YOLOX_NANO:
        return COCO_LABELS
    if model == MOTION_DETECTOR:
        return None
    named = plain_labels(describe(Path(model)).labels)
    return named or (COCO_LABELS if os.path.exists(model) else None)  # noqa: PTH110
