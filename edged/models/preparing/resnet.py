"""Prepares ResNet-18 from timm's tensors."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from edged.core.errors import ModelError
from edged.models.backends.onnx_runtime import evaluate
from edged.models.backends.session import Floats
from edged.models.catalogue import PUBLISHED, RESNET18
from edged.models.classifying.assignments import RESNET18_CROPS
from edged.models.classifying.trained import FEATURE_COUNT
from edged.models.picture_model import known_picture
from edged.models.preparing.entry import PreparedModel, Recipe
from edged.models.preparing.onnx_graph import OnnxGraph
from edged.models.store import content_digest

log = logging.getLogger(__name__)

CALIBRATION_FILE = Path(__file__).with_name("resnet18_calibration.json")
SIZE = RESNET18_CROPS.side, RESNET18_CROPS.side
MIN_CORRELATION = 0.95  # of INT8 and float32 logits; sound kernels give 0.99
TOLERANCE = 0.05  # of a logit

# ImageNet's statistics, in RGB order and on the scale of a byte.
MEAN = np.array([123.675, 116.28, 103.53], np.float32).reshape(1, 3, 1, 1)
DEVIATION = np.array([58.395, 57.12, 57.375], np.float32).reshape(1, 3, 1, 1)
BATCH_NORM_EPSILON = 1e-5
# x86 without VNNI adds pairs of products in 16 bits, which 7-bit weights cannot overflow.
# Using them everywhere means that the agreement measured on one CPU holds on the others.
MAX_WEIGHT = 63

Ranges = Mapping[str, Sequence[float]]
"""The lowest and highest value to represent, for each tensor between layers."""


class Calibration(msgspec.Struct):
    """Measured on the published weights by benchmarks/classifier.py."""

    version: int
    ranges: dict[str, list[float]]
    logits: list[float]
    """The first of float32's logits for the known picture. Computing them would take 150 MB."""


def build(source: Path, recipe: Recipe) -> PreparedModel:
    tensors = read_tensors(source)
    if recipe.for_cpu and (quantised := _quantised(source, tensors)):
        return quantised
    built = assemble(tensors, ranges=None)
    length = recipe.class_count + FEATURE_COUNT
    if built.expected.shape != (1, length) or not np.isfinite(built.expected).all():
        raise ModelError(f"{source} is damaged or not ResNet-18 for ImageNet.")
    return built


def _quantised(source: Path, tensors: dict[str, Floats]) -> PreparedModel | None:
    if (ranges := ranges_for(source)) is None:
        log.warning("%s runs in float32: the INT8 ranges fit the published weights only", source)
        return None
    built, exact = assemble(tensors, ranges), shipped_calibration().logits
    if np.corrcoef(built.expected[0, : len(exact)], exact)[0, 1] >= MIN_CORRELATION:
        return built
    log.warning("ResNet-18 runs in float32: INT8 gives other results on this machine")
    return None


def ranges_for(source: Path) -> Ranges | None:
    """The INT8 ranges, which fit the published weights only."""
    published = content_digest(source) == PUBLISHED[RESNET18].sha256
    return shipped_calibration().ranges if published else None


def read_tensors(source: Path) -> dict[str, Floats]:
    try:
        tensors = load_file(source)
    except Exception as error:  # safetensors raises its own kind and several built-in ones
        raise ModelError(f"{source} is damaged or not a safetensors file ({error}).") from None
    if "layer4.1.conv2.weight" not in tensors or "layer1.2.conv1.weight" in tensors:
        raise ModelError(f"{source} does not hold the tensors of ResNet-18.")
    return {name: tensor.astype(np.float32, copy=False) for name, tensor in tensors.items()}


def shipped_calibration() -> Calibration:
    return msgspec.json.decode(CALIBRATION_FILE.read_bytes(), type=Calibration)


def assemble(tensors: dict[str, Floats], ranges: Ranges | None) -> PreparedModel:
    """The model gives one row: the logits, and then the features."""
    network = ResNet18(tensors, ranges)
    network.graph.output = network.graph.add("Concat", network.logits, network.features, axis=1)
    model = network.graph.finish(SIZE)
    return PreparedModel(model, SIZE, evaluate(model, [known_picture(*SIZE)])[0], TOLERANCE)


class ResNet18:
    """Assembles ResNet-18 from its published tensors, in float32 or in INT8, with no PyTorch.

    The graph, from BGR pixels to 1000 logits. It is INT8 if ranges are given.
    """

    def __init__(self, tensors: Mapping[str, Floats], ranges: Ranges | None = None) -> None:
        self.graph = OnnxGraph.empty()
        self.activations: dict[str, str] = {}
        """The graph's name for each tensor that needs a range."""
        self._tensors = tensors
        self._ranges = ranges
        self._steps: dict[str, np.float32] = {}

        value = self._stem()
        for layer in range(1, 5):
            value = self._block(value, f"layer{layer}.0", stride=1 if layer == 1 else 2)
            value = self._block(value, f"layer{layer}.1", stride=1)
        add = self.graph.add
        self.features = add("Flatten", add("GlobalAveragePool", value))
        """The 512 numbers that the logits, and every taught head, are computed from."""
        self.logits = add("Gemm", self.features, tensors["fc.weight"], tensors["fc.bias"], transB=1)
        self.graph.output = self.logits

    def _stem(self) -> str:
        add = self.graph.add
        centred = self._activation(add("Sub", self.graph.planes(), MEAN[:, ::-1]), "input")
        weights, bias = folded(self._tensors, "conv1", "bn1")
        value = self._convolve(centred, (weights / DEVIATION)[:, ::-1], bias, stride=2)
        value = self._activation(add("Relu", value), "stem")
        value = add("MaxPool", value, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        return self._activation(value, "stem")

    def _block(self, shortcut: str, name: str, stride: int) -> str:
        add = self.graph.add
        value = self._convolve(
            shortcut, *folded(self._tensors, f"{name}.conv1", f"{name}.bn1"), stride
        )
        value = self._activation(add("Relu", value), f"{name}.conv1")
        value = self._convolve(
            value, *folded(self._tensors, f"{name}.conv2", f"{name}.bn2"), stride=1
        )
        value = self._activation(value, f"{name}.conv2")
        if stride > 1:
            weights, bias = folded(self._tensors, f"{name}.downsample.0", f"{name}.downsample.1")
            shortcut = self._convolve(shortcut, weights, bias, stride)
            shortcut = self._activation(shortcut, f"{name}.downsample")
        return self._activation(add("Relu", add("Add", value, shortcut)), name)

    def _convolve(self, value: str, weights: Floats, bias: Floats, stride: int) -> str:
        shape = {"strides": [stride] * 2, "pads": [weights.shape[-1] // 2] * 4}
        if self._ranges is None:
            return self.graph.add("Conv", value, weights, bias, **shape)
        # The floor keeps the bias of a channel with next to no weights within 32 bits.
        floor = np.maximum(abs(bias) / self._steps[value] / 2.0**30, np.float32(1e-12))
        step = np.maximum(abs(weights).max(axis=(1, 2, 3)) / MAX_WEIGHT, floor)
        whole_weights = round_weights(weights / step.reshape(-1, 1, 1, 1))
        bias_step = step * self._steps[value]
        whole_bias = np.rint(bias / bias_step).astype(np.int32)
        add = self.graph.add
        return add(
            "Conv",
            value,
            add("DequantizeLinear", whole_weights, step, np.zeros(len(step), np.int8), axis=0),
            add("DequantizeLinear", whole_bias, bias_step, axis=0),
            **shape,
        )

    def _activation(self, value: str, name: str) -> str:
        """Pass a tensor through a byte; the runtime fuses such pairs into INT8 operators."""
        self.activations.setdefault(name, value)
        if self._ranges is None:
            return value
        low, high = self._ranges[name]
        step = np.float32((high - low) / 255)
        scale = np.array(step), np.array(round(-low / step), np.uint8)
        value = self.graph.add(
            "DequantizeLinear", self.graph.add("QuantizeLinear", value, *scale), *scale
        )
        self._steps[value] = step
        return value


def folded(tensors: Mapping[str, Floats], convolution: str, norm: str) -> tuple[Floats, Floats]:
    """A convolution's weights and bias, with the batch norm after it folded in."""
    spread = np.sqrt(tensors[f"{norm}.running_var"] + BATCH_NORM_EPSILON)
    gain = tensors[f"{norm}.weight"] / spread
    weights = tensors[f"{convolution}.weight"] * gain.reshape(-1, 1, 1, 1)
    return weights, tensors[f"{norm}.bias"] - tensors[f"{norm}.running_mean"] * gain


def round_weights(steps: Floats) -> NDArray[np.int8]:
    """Round so that the errors cancel within each kernel, and then within each filter.

    Neighbouring activations are alike and all are positive, so it is the sum of the errors that
    does the harm. This halves the error of the logits, and needs no pictures.
    """
    filters, channels = steps.shape[:2]
    whole = np.rint(steps)
    for rows in (filters * channels, filters):
        whole = _balanced(whole.reshape(rows, -1), steps.reshape(rows, -1))
    return whole.clip(-MAX_WEIGHT, MAX_WEIGHT).astype(np.int8).reshape(steps.shape)


def _balanced(whole: Floats, exact: Floats) -> Floats:
    """Round the closest calls in each row the other way, until the row's sum is right."""
    error = whole - exact
    excess = np.rint(error.sum(axis=1, keepdims=True))
    rank = np.argsort(-error * np.sign(excess), axis=1, kind="stable").argsort(axis=1)
    balanced: Floats = whole - np.sign(excess) * (rank < abs(excess))
    return balanced
