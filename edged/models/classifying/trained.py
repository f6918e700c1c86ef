"""A head: a classifier that `edged train` fitted to ResNet-18's features, and its file."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta

from edged.config.models import HEAD_SUFFIX
from edged.models.backends.json_file import read_json_file
from edged.models.backends.session import Floats

HEAD_VERSION = 1
FEATURE_COUNT = 512
MAX_CLASSES = 100


class TrainedClassifier:
    def __init__(self, classes: list[str], weights: Floats, biases: Floats) -> None:
        self.classes = classes
        self.weights = weights
        """Classes x features."""
        self.biases = biases

    def logits(self, features: Floats) -> Floats:
        """Of one picture, or of one picture a row."""
        return features @ self.weights.T + self.biases


_Weight = Annotated[float, Meta(ge=-1e9, le=1e9)]


class _Class(msgspec.Struct):
    name: Annotated[str, Meta(min_length=1)]
    bias: _Weight
    weights: Annotated[list[_Weight], Meta(min_length=FEATURE_COUNT, max_length=FEATURE_COUNT)]


class _HeadFile(msgspec.Struct):
    version: int
    backbone: Literal["resnet18"]
    classes: Annotated[list[_Class], Meta(min_length=2, max_length=MAX_CLASSES)]


def is_head(model: str) -> bool:
    return model.lower().endswith(HEAD_SUFFIX)


def encode_head(head: TrainedClassifier) -> bytes:
    rows = zip(head.classes, head.biases.tolist(), head.weights.tolist(), strict=True)
    stored = _HeadFile(HEAD_VERSION, "resnet18", [_Class(*row) for row in rows])
    return msgspec.json.encode(stored) + b"\n"


def read_head(path: Path) -> TrainedClassifier:
    classes = read_json_file(path, _HeadFile, "a head from `edged train`", HEAD_VERSION).classes
    return TrainedClassifier(
        [each.name for each in classes],
        np.array([each.weights for each in classes], np.float32),
        np.array([each.bias for each in classes], np.float32),
    )
