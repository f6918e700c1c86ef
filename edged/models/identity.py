"""What kind of model a file is, told without an accelerator."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from edged.core.errors import ModelError
from edged.models.backends import split
from edged.models.backends.session import Floats, Placement, Signature
from edged.models.catalogue import RESNET18
from edged.models.classifying.imagenet import CLASS_COUNT
from edged.models.classifying.trained import FEATURE_COUNT
from edged.models.description import describe
from edged.models.detecting.layouts import recognise
from edged.models.manifest import (
    Manifest,
    Shapes,
    Size,
    check_outputs,
    input_size,
    rknn_signature,
    shapes_text,
)
from edged.models.picture_model import open_to_examine

FREE_SIZE = 448, 448  # for a model that takes any: every family's strides divide it
FREE_CLASSIFIER_SIZE = 224, 224


class Identity(NamedTuple):
    title: str
    class_count: int | None
    manifest: Manifest
    """Complete, but for labels that nothing names."""


def identify(source: Path, signature: Signature | None = None) -> Identity:
    """Raises ModelError for a model that is of no known kind, or does not match its manifest.

    The model runs once on the CPU. If it cannot, its `signature` has to do.
    """
    written = describe(source)
    if source.suffix.lower() == ".rknn":
        signature = rknn_signature(source, written)
    elif source.suffix.lower() == split.SUFFIX:
        parts = split.read_index(source)
        signature = Signature(parts.inputs, parts.outputs)
    usual = FREE_CLASSIFIER_SIZE if written.family == "classifier" else FREE_SIZE
    if signature:
        shapes = [[side or 1 for side in tensor.shape] for tensor in signature.outputs]
        check_outputs(source, shapes, written)
        size = input_size(source, signature.inputs, written, usual)
        return _identity(source, written, size, shapes, ())
    with closing(open_to_examine(source, written, Placement(), usual)) as model:
        shapes = [list(output.shape) for output in model.known]
        size = model.size
        if model.free_size and not written.size and _are_rows(shapes):
            size = FREE_CLASSIFIER_SIZE
        return _identity(source, written, size, shapes, model.known)


def is_backbone(model: str) -> bool:
    """Whether it is ResNet-18, or a conversion that gives both its logits and its features."""
    if model == RESNET18:
        return True
    return sorted(map(math.prod, describe(Path(model)).outputs)) == [FEATURE_COUNT, CLASS_COUNT]


def _identity(
    source: Path, written: Manifest, size: Size, shapes: Shapes, outputs: Sequence[Floats]
) -> Identity:
    if written.family in (None, "classifier") and _are_rows(shapes):
        counts = [max(math.prod(shape), 2) for shape in shapes]  # one score speaks for two classes
        if written.labels and len(written.labels) not in counts:
            raise ModelError(
                f"{source} does not match its {len(written.labels)} labels: its output is "
                f"{shapes_text(shapes)}, not [1, {len(written.labels)}]."
            )
        filled = replace(written, family="classifier", size=size, outputs=list(map(list, shapes)))
        return Identity("image classifier", len(written.labels) or counts[0], filled.with_habits())
    head, manifest = recognise(source, written, size, shapes, outputs)
    return Identity(f"detector, {head.title}", head.class_count, manifest)


def _are_rows(shapes: Shapes) -> bool:
    return all(math.prod(shape) in shape for shape in shapes)
