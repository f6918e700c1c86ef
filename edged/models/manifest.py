"""The manifest: a small YAML file beside a user's model, which says what its shapes cannot."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from edged.errors import ConfigError, ModelError

MANIFEST_VERSION = 1
MAX_SIDE = 4096
MAX_LABELS = 50_000

IMAGENET_MEAN = 123.675, 116.28, 103.53
IMAGENET_STD = 58.395, 57.12, 57.375
PADDING = 114  # the grey that every YOLO was trained to ignore

Family = Literal["yolox", "yolov5", "yolov6", "yolov8", "yolo11", "yolov10", "yolo26", "classifier"]
Side = Annotated[int, Meta(ge=8, le=MAX_SIDE)]
Label = Annotated[str, Meta(min_length=1, max_length=200)]
Shape = Annotated[list[Annotated[int, Meta(ge=1)]], Meta(min_length=1, max_length=6)]
Positive = Annotated[float, Meta(gt=0)]


class Manifest(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What is left out is read from the model, or is the family's habit: see `with_habits`."""

    version: Annotated[int, Meta(ge=1)] = MANIFEST_VERSION
    family: Family | None = None
    size: Annotated[tuple[Side, Side], Meta(extra={"unit": "size"})] | None = None
    """Width and height of the input."""
    layout: Literal["nchw", "nhwc"] | None = None
    colours: Literal["rgb", "bgr"] | None = None
    mean: list[float] = []
    std: list[Positive] = []
    """The model is fed (byte - mean) / std: one number, or three in the order of `colours`."""
    padding: Annotated[int, Meta(ge=0, le=255)] = PADDING
    outputs: Annotated[list[Shape], Meta(max_length=64)] = []
    """The shape of each output, at `size`."""
    anchors: list[Annotated[list[Positive], Meta(min_length=2)]] = []
    """Of a YOLOv5 exported as grids: for each stride, finest first, widths and heights in turn."""
    scores: Literal["logits", "probabilities"] | None = None
    """What a classifier gives."""
    labels: Annotated[list[Label], Meta(max_length=MAX_LABELS)] = []

    def __post_init__(self) -> None:
        for key, values in (("mean", self.mean), ("std", self.std)):
            if len(values) not in (0, 1, 3):
                raise ValueError(f"`{key}` must be one number, or one for each of three colours")
        if any(len(sides) != len(self.anchors[0]) or len(sides) % 2 for sides in self.anchors):
            raise ValueError("`anchors` must have as many widths as heights, at every stride")

    def with_habits(self) -> Manifest:
        """With the colours and the scaling that the family was trained on, unless it has others."""
        if self.family == "classifier":
            mean, std = list(IMAGENET_MEAN), list(IMAGENET_STD)
        else:
            mean, std = [0.0], [1.0 if self.family == "yolox" else 255.0]
        if self.std and not self.mean:
            mean = [0.0]
        return msgspec.structs.replace(
            self,
            colours=self.colours or ("bgr" if self.family == "yolox" else "rgb"),
            mean=self.mean or mean,
            std=self.std or std,
        )


def manifest_path(model: Path) -> Path:
    """`yard.onnx.yaml`: each conversion of a model has its own, and `yard.yaml` may be a config."""
    return model.with_name(f"{model.name}.yaml")


def read_manifest(model: Path) -> Manifest | None:
    """The manifest beside a model, if it has one. It is read as forgivingly as a config."""
    path = manifest_path(model)
    if not os.path.lexists(path):
        return None
    from edged.config.small_file import read_small_file  # a stage with no manifest needs no YAML

    try:
        return read_small_file(path, Manifest, "manifest", MANIFEST_VERSION)
    except ConfigError as error:
        raise ModelError(str(error)) from None


def manifest_text(manifest: Manifest) -> str:
    from edged.config.flow import to_yaml  # as in read_manifest

    fields = {"version": manifest.version, **msgspec.to_builtins(manifest)}
    if manifest.size:
        fields["size"] = "{}x{}".format(*manifest.size)
    labels = fields.pop("labels", ())
    lines = [f"{key}: {to_yaml(value)}" for key, value in fields.items()]
    if labels:
        lines += ["labels:", *(f"- {to_yaml(label)}" for label in labels)]
    return "\n".join(lines) + "\n"


def write_manifest(model: Path, manifest: Manifest) -> Path:
    path = manifest_path(model)
    path.write_text(manifest_text(manifest), encoding="utf-8")
    return path
