"""The network behind one or more classifiers: a picture in, logits and perhaps features out."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from msgspec.structs import replace

from edged.core import linux
from edged.core.errors import ModelError
from edged.core.picture import Pixels
from edged.models.backends.opening import means_cpu
from edged.models.backends.session import Floats, Placement
from edged.models.catalogue import RESNET18
from edged.models.classifying import imagenet
from edged.models.classifying.assignments import OTHER_CROPS, RESNET18_CROPS, class_names
from edged.models.classifying.trained import FEATURE_COUNT
from edged.models.description import describe, labels_file
from edged.models.manifest import Manifest, manifest_path, shapes_text
from edged.models.picture_model import (
    PictureModel,
    closed_on_error,
    known_picture,
    open_to_examine,
)
from edged.models.preparing.entry import Recipe
from edged.models.preparing.prepared import load_prepared

LEAST_PROBABILITY = 1e-12  # keeps the logarithm finite
SUM_ERROR = 0.01
QUANTISED_STEP = 1 / 256  # a probability below half of this may have been rounded away


class Scores(NamedTuple):
    logits: Floats
    features: Floats
    """Empty unless the network is ResNet-18."""


class Scorer:
    """A user's classifier. `names` are its classes."""

    def __init__(self, model: PictureModel, names: list[str]) -> None:
        self.model = model
        self.names = names

    def run(self, picture: Pixels) -> Scores:
        """One pass over a BGR picture of any size."""
        if (picture.shape[1], picture.shape[0]) != (size := self.model.size):
            picture = np.asarray(cv2.resize(picture, size, interpolation=cv2.INTER_AREA))
        outputs = [output.ravel() for output in self.model.run(picture)]
        if not all(np.isfinite(output).all() for output in outputs):
            raise FloatingPointError("the classifier's scores are not finite numbers")
        return self._read(outputs)

    def self_test(self) -> None:
        self.model.self_test()

    def close(self) -> None:
        self.model.close()

    def _read(self, outputs: list[Floats]) -> Scores:
        scores = outputs[_output_of(self.model, self.names)]
        is_probability = self.model.manifest.scores == "probabilities"
        if len(scores) == 1:  # it speaks for the second of two classes
            scores = np.array([1 - scores[0] if is_probability else 0, scores[0]], np.float32)
        logits = np.log(scores.clip(LEAST_PROBABILITY)) if is_probability else scores
        return Scores(logits, np.empty(0, np.float32))


class Backbone(Scorer):
    """ResNet-18. Prepared, it gives one row; converted, its logits and features in either order."""

    def __init__(self, model: PictureModel) -> None:
        super().__init__(model, [])

    def _read(self, outputs: list[Floats]) -> Scores:
        row = np.concatenate(sorted(outputs, key=len, reverse=True))
        return Scores(row[: imagenet.CLASS_COUNT], row[imagenet.CLASS_COUNT :])


def load_backbone(
    model_dir: Path | None, placement: Placement | None = None, model: str = RESNET18
) -> Backbone:
    """`model` may be the file of a conversion. The built-in one is fetched and prepared once."""
    placement = placement or Placement()
    if model == RESNET18:
        recipe = Recipe(
            "resnet", RESNET18, imagenet.CLASS_COUNT, for_cpu=means_cpu(placement.backend)
        )
        return Backbone(load_prepared(recipe, model_dir, placement))
    opened = _examine(Path(model), placement, RESNET18_CROPS.side)
    with closed_on_error(opened.session):
        if sorted(output.size for output in opened.known) != [FEATURE_COUNT, imagenet.CLASS_COUNT]:
            wanted = shapes_text([[1, imagenet.CLASS_COUNT], [1, FEATURE_COUNT]])
            raise ModelError(
                f"{model} gives {_shapes(opened)}, but ResNet-18's logits and features are "
                f"{wanted}. Make it with `edged models convert`."
            )
    return Backbone(opened.placed(placement))


def load_scorer(model: str, placement: Placement) -> Scorer:
    """A user's file. One that does not fit its manifest or its labels is refused."""
    names = class_names(model)
    opened = _examine(Path(model), placement, OTHER_CROPS.side)
    with closed_on_error(opened.session):
        index = _output_of(opened, names)
        if opened.manifest.scores is None:
            opened.manifest = replace(opened.manifest, scores=_guess_scores(opened, index))
    linux.trim_heap()
    return Scorer(opened.placed(placement), names)


def _examine(path: Path, placement: Placement, side: int) -> PictureModel:
    manifest = describe(path) if path.is_file() else Manifest()
    if manifest.family not in (None, "classifier"):
        raise ModelError(f"{path} is a detector of the {manifest.family} family, not a classifier.")
    return open_to_examine(path, replace(manifest, family="classifier"), placement, (side, side))


def _output_of(model: PictureModel, names: list[str]) -> int:
    """The first output with a score for each class, or with one score for two."""
    sizes = [output.size if output.size in output.shape else 0 for output in model.known]
    if len(names) < 2:
        raise ModelError(f"{model.source} has one label; a classifier needs at least two.")
    if len(names) in sizes:
        return sizes.index(len(names))
    if len(names) == 2 and sizes == [1]:
        return 0
    files = manifest_path(model.source).name, labels_file(str(model.source)).name
    raise ModelError(
        f"{model.source} gives {_shapes(model)}, but its {len(names)} labels call for "
        f"[1, {len(names)}]. They come from {' or else '.join(files)}."
    )


def _guess_scores(model: PictureModel, index: int) -> str:
    """Whether it ends in a softmax, from what it makes of two pictures."""
    if model.known[index].size == 1:
        raise ModelError(
            f"{model.source} gives one score. Say what it is in {manifest_path(model.source)}: "
            "`scores: probabilities` if the model ends in a sigmoid, or else `scores: logits`."
        )
    negative = model.run(255 - known_picture(*model.size)[0])[index]
    rows = np.stack([model.known[index].ravel(), negative.ravel()])
    error = SUM_ERROR + rows.shape[1] * QUANTISED_STEP / 2
    softmax = rows.min() >= 0 and rows.max() <= 1 and np.allclose(rows.sum(axis=1), 1, atol=error)
    return "probabilities" if softmax else "logits"


def _shapes(model: PictureModel) -> str:
    return shapes_text([output.shape for output in model.known])
