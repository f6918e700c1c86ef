"""The config of the detector and the classifiers, and the backends that they may name."""

from typing import Annotated

import msgspec
from msgspec import Meta

from edged.config.values import Fraction, Live, Section

AUTO = "auto"
CPU = "cpu"
CUDA = "cuda"
TENSORRT = "tensorrt"
TFLITE = "tflite"
RKNN = "rknn"
OPENCL = "opencl"

PROVIDER_SUFFIX = "ExecutionProvider"
"""A backend whose name ends so is that provider of onnxruntime."""

BY_SUFFIX: dict[str, tuple[str, ...]] = {
    ".split": (RKNN, TENSORRT, CUDA, OPENCL, CPU),  # whichever its parts are for
    ".rknn": (RKNN,),
    ".onnx": (TENSORRT, CUDA, OPENCL, CPU),
    ".tflite": (TFLITE,),
}
"""In the order in which `auto` tries them."""

NAMES = tuple(dict.fromkeys(name for names in BY_SUFFIX.values() for name in names))

MOTION_DETECTOR = "motion"
MOTION_LABEL = "object"
"""The label of something that moves and has no other."""
HEAD_SUFFIX = ".head"
"""Of a classifier that `edged train` made. It runs wherever ResNet-18 does."""
DEFAULT_LABELS = ("person", "bicycle", "car", "motorcycle", "bus", "truck", "cat", "dog")
KNOWN_LABELS = (*DEFAULT_LABELS, "bird", "fire hydrant", "parking meter")
"""Looked for even if they are not tracked, so that they pass for no person and no `object`."""

Threads = Annotated[int, Meta(ge=1, le=64)]


def runs(backend: str, suffix: str) -> bool:
    """Whether this backend runs a model file of this kind."""
    if backend.endswith(PROVIDER_SUFFIX):
        return suffix in (".onnx", ".split")
    return suffix in BY_SUFFIX and backend in (AUTO, *BY_SUFFIX[suffix])


class Fallback(Section, frozen=True, kw_only=True):
    """What to run when all that comes before it has failed."""

    model: str = ""
    """By default the section's own. `motion`, for a detector, is the last resort."""
    backend: str = AUTO
    backend_options: dict[str, str] = {}


class ModelConfig(Section, frozen=True, kw_only=True):
    """What the detector and the classifiers have in common."""

    model: str
    """A built-in model, or the path of a model's file or of a folder of its conversions."""
    backend: str = AUTO
    backend_options: dict[str, str] = {}
    fallback: Annotated[list[Fallback], Meta(max_length=8)] = []
    retry_interval: Annotated[float, Meta(ge=0.5, le=86400, extra={"unit": "seconds"})] = 60.0
    """After a fall, how long until the better choices are first tried again."""
    threads: Threads = 1


class DetectorConfig(ModelConfig, frozen=True, kw_only=True):
    model: str = "yolox_nano"
    labels: Live[list[str]] = msgspec.field(default_factory=lambda: list(DEFAULT_LABELS))
    """What is tracked, besides the labels that rules name."""
    mosaic: Live[bool] = True


class ClassifierConfig(ModelConfig, frozen=True, kw_only=True):
    model: str = "resnet18"
    labels: list[str] = []
    """The detections to refine; by default all that the model has something to say about."""
    min_score: Fraction = 0.5
