"""Makes an INT8 ONNX model for the CPU, with onnxruntime's quantiser."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx

from edged.conversion.original import PLANES
from edged.conversion.sensitivity import Layer
from edged.errors import ModelError, describe_error
from edged.inference.backend import Floats
from edged.inference.split.dataflow import Dataflow
from edged.inference.split.planner import decoding_tail
from edged.models.preparing.resnet_graph import MAX_WEIGHT, round_weights

LEVELS = 64  # on each side of zero, in the quantiser's reduced range


class _Pictures:
    def __init__(self, pictures: Sequence[Floats]) -> None:
        self._feeds = ({PLANES: picture} for picture in pictures)

    def get_next(self) -> dict[str, Floats] | None:
        return next(self._feeds, None)


def quantised(
    flow: Dataflow, pictures: Sequence[Floats], spared: Sequence[Layer]
) -> onnx.ModelProto:
    """The decoding tail stays in float32, and so do the `spared` layers."""
    from onnxruntime import quantization

    in_float = [*decoding_tail(flow), *(index for layer in spared for index in layer.nodes)]
    model = onnx.ModelProto()
    model.CopyFrom(flow.model)
    for index, node in enumerate(model.graph.node):
        node.name = f"node{index}"
    convolutions = (
        n for i, n in enumerate(model.graph.node) if i not in in_float and n.op_type == "Conv"
    )
    names = {node.input[1] for node in convolutions}
    for tensor in model.graph.initializer:
        if tensor.name in names:
            rounded = _rounded(onnx.numpy_helper.to_array(tensor))
            tensor.CopyFrom(onnx.numpy_helper.from_array(rounded, tensor.name))
    with tempfile.TemporaryDirectory(prefix="edged-") as folder, _without_advice():
        target = Path(folder, "int8.onnx")
        try:
            quantization.quantize_static(
                model,
                target,
                _Pictures(pictures),
                per_channel=True,
                reduce_range=True,  # x86 without VNNI overflows on weights of 8 bits
                activation_type=quantization.QuantType.QUInt8,
                nodes_to_exclude=[f"node{index}" for index in in_float],
            )
        except Exception as error:  # it raises whatever its insides do
            raise ModelError(
                f"onnxruntime cannot quantise the model: {describe_error(error, brief=True)}"
            ) from None
        return onnx.load(target)


def _rounded(weights: Floats) -> Floats:
    """On the quantiser's own grid, but so that the errors cancel, which its rounding does not."""
    largest = abs(weights).max(axis=tuple(range(1, weights.ndim)), keepdims=True)
    step = np.maximum(largest / LEVELS, np.finfo(np.float32).tiny)
    steps = weights / step
    whole = np.where(abs(steps) > MAX_WEIGHT, np.rint(steps), round_weights(steps))
    return np.asarray(whole * step, np.float32)


@contextmanager
def _without_advice() -> Iterator[None]:
    """The quantiser tells the root logger to simplify the graph, which has been done."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
