"""The manifest: a small YAML file beside a user's model, which says what its shapes cannot."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from edged.core.errors import ConfigError, ModelError
from edged.models.backends import rknn
from edged.models.backends.session import Signature, Tensor

MANIFEST_VERSION = 1
MAX_SIDE = 4096
MAX_LABELS = 50_000

IMAGENET_MEAN = 123.675, 116.28, 103.53
IMAGENET_STD = 58.395, 57.12, 57.375
PADDING = 114  # the grey that every YOLO was trained to ignore

Family = Literal[
    "yolox", "yolov5", "yolov6", "yolov8", "yolo11", "yolov10", "yolo26", "ssd", "classifier"
]
Side = Annotated[int, Meta(ge=8, le=MAX_SIDE)]
Label = Annotated[str, Meta(min_length=1, max_length=200)]
Shape = Annotated[list[Annotated[int, Meta(ge=1)]], Meta(min_length=1, max_length=6)]
Positive = Annotated[float, Meta(gt=0)]

Size = tuple[int, int]
Shapes = Sequence[Sequence[int]]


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
        elif self.family == "ssd":
            mean, std = [127.5], [127.5]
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
    from edged.config.yaml_writer import to_yaml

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


# A model's shapes, held against its manifest.


def input_size(source: Path, inputs: Sequence[Tensor], written: Manifest, usual: Size) -> Size:
    """The size of the model's one picture: its own, else the manifest's, else the usual one."""
    picture = _picture_input(source, inputs)
    width, height = picture_sides(picture)
    width, height = written.size or (width or usual[0], height or usual[1])
    # An NPU takes channels last, whatever the model had before its conversion.
    converted = source.suffix.lower() not in (".onnx", ".tflite")
    layout = picture.layout if converted else written.layout or picture.layout
    expected = (1, 3, height, width) if layout == "nchw" else (1, height, width, 3)
    if not picture.takes(expected):
        raise _mismatch(source, "input", [picture.shape], [expected])
    return width, height


def picture_sides(picture: Tensor) -> tuple[int | None, int | None]:
    """Width and height. None is a free side."""
    height, width = picture.shape[2:] if picture.layout == "nchw" else picture.shape[1:3]
    return width, height


def check_outputs(source: Path, shapes: Shapes, written: Manifest) -> None:
    if written.outputs and list(map(list, shapes)) != written.outputs:
        raise _mismatch(source, "output", shapes, written.outputs)


def rknn_signature(source: Path, manifest: Manifest) -> Signature:
    """What the manifest leaves out, the NPU's runtime is asked for."""
    size, shapes = manifest.size, list(map(tuple, manifest.outputs))
    if not (size and shapes):
        if (reported := rknn.reported_shapes(source)) is None:
            raise ModelError(
                f"Without a working NPU to ask for its shapes, {manifest_path(source)} must give "
                "`size` and `outputs`. Run `edged models inspect --write` on the ONNX file that "
                "it was made from, and copy that manifest to this name."
            )
        inputs = [Tensor("picture", shape, "uint8") for shape in reported[0]]
        size, shapes = input_size(source, inputs, manifest, (0, 0)), shapes or reported[1]
    outputs = [Tensor(f"output{n}", shape) for n, shape in enumerate(shapes)]
    return Signature([Tensor("picture", (1, size[1], size[0], 3), "uint8")], outputs)


def shapes_text(shapes: Sequence[Sequence[int | None]]) -> str:
    return ", ".join(str(list(shape)).replace("None", "any") for shape in shapes)


def _mismatch(
    source: Path, what: str, found: Sequence[Sequence[int | None]], expected: Shapes
) -> ModelError:
    return ModelError(
        f"{source} does not match {manifest_path(source).name}: its {what} is "
        f"{shapes_text(found)}, but the manifest has {shapes_text(expected)}."
    )


def _picture_input(source: Path, inputs: Sequence[Tensor]) -> Tensor:
    if len(inputs) == 1 and (tensor := inputs[0]).layout:
        channels = tensor.shape[1 if tensor.layout == "nchw" else 3]
        if (
            (tensor.shape[0] or 1, channels) == (1, 3)
            and max(side or 0 for side in tensor.shape) <= MAX_SIDE
            and tensor.dtype in ("uint8", "float16", "float32")
        ):
            return tensor
    found = ", ".join(f"{tensor.dtype} {shapes_text([tensor.shape])}" for tensor in inputs)
    raise ModelError(
        f"{source} cannot be fed: its input is {found or 'missing'}, not one colour picture of "
        f"floats or uint8 with sides of at most {MAX_SIDE}."
    )
