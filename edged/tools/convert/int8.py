"""Makes an INT8 ONNX model for the CPU, with onnxruntime's quantiser."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from edged.core.errors import ModelError, describe_error
from edged.models.backends.session import Floats
from edged.models.preparing.resnet import MAX_WEIGHT, round_weights
from edged.tools.convert.dataflow import Dataflow
from edged.tools.convert.original import PLANES, cpu_session
from edged.tools.convert.split import ACTIVATIONS, decoding_tail

LEVELS = 64  # on each side of zero, in the quantiser's reduced range

SUSPECTS = 12  # the layers with the coarsest steps, which alone are tried
TRIAL_PICTURES = 6
MAX_HARM = 0.01  # of the variance of the model's outputs, from one layer
FUSED = ("Relu", "Clip")  # a runtime never rounds between a layer and these

Range = tuple[float, float]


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


@dataclass(frozen=True)
class Layer:
    """A node with weights, and its activation.

    In INT8 a layer suffers when one channel's rare extremes set the step for all its channels. In
    YOLOX-Nano that is so in the first two, and rounding them too leaves a detector that finds
    next to nothing.
    """

    nodes: list[int]
    rounded: list[str]
    """The tensors that INT8 keeps in bytes."""


def sensitive_layers(flow: Dataflow, pictures: Sequence[Floats]) -> list[Layer]:
    """In the graph's order. The pictures are normalised."""
    body = sorted(set(range(len(flow.nodes))).difference(decoding_tail(flow)))
    layers = [_layer(flow, index, set(body)) for index in body if flow.is_layer(index)]
    if not layers:
        return []
    model = flow.extract(body)
    ranges, coarseness = _measure(model, [n for layer in layers for n in layer.rounded], pictures)
    suspects = sorted(layers, key=lambda layer: max(map(coarseness.__getitem__, layer.rounded)))
    trial = pictures[:: max(len(pictures) // TRIAL_PICTURES, 1)][:TRIAL_PICTURES]
    exact = _outputs(model, trial)

    def harm(layer: Layer) -> float:
        found = _outputs(_rounding(model, {name: ranges[name] for name in layer.rounded}), trial)
        return float(
            np.mean([_share_of_variance(*pair) for pair in zip(found, exact, strict=True)])
        )

    return [layer for layer in layers if layer in suspects[-SUSPECTS:] and harm(layer) > MAX_HARM]


def float_tensors(flow: Dataflow, layers: Sequence[Layer]) -> list[str]:
    return [name for layer in layers for index in layer.nodes for name in flow.writes(index)]


def _layer(flow: Dataflow, first: int, body: set[int]) -> Layer:
    nodes = [first]
    for index in nodes:
        nodes += [
            follower
            for follower in flow.followers(index)
            if follower in body
            and follower not in nodes
            and flow.nodes[follower].op_type in (*ACTIVATIONS, "Mul")  # SiLU is x * sigmoid(x)
            and set(flow.sources(follower)) <= set(nodes)
        ]
    fused = len(nodes) == 2 and flow.nodes[nodes[1]].op_type in FUSED
    ends = [nodes[-1]] if fused else sorted({first, nodes[-1]})
    return Layer(nodes, [flow.writes(index)[0] for index in ends])


def _measure(
    model: ModelProto, names: list[str], pictures: Sequence[Floats]
) -> tuple[dict[str, Range], dict[str, float]]:
    """Each tensor's range, and that range over the deviation of its middling channel."""
    probed = ModelProto()
    probed.CopyFrom(model)
    given = {value.name for value in model.graph.output}
    probed.graph.output.extend(
        helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
        for name in names
        if name not in given
    )
    ranges = dict.fromkeys(names, (0.0, 0.0))
    spreads = dict.fromkeys(names, 1e-12)
    with closing(cpu_session(probed)) as session:
        for picture in pictures:
            values = session.run({PLANES: picture})
            for name in names:
                value, (low, high) = values[name], ranges[name]
                ranges[name] = min(low, float(value.min())), max(high, float(value.max()))
                channels = value.reshape(value.shape[1] if value.ndim == 4 else 1, -1)
                spreads[name] += float(np.median(channels.std(axis=1)))
    return ranges, {name: (high - low) / spreads[name] for name, (low, high) in ranges.items()}


def _rounding(model: ModelProto, ranges: dict[str, Range]) -> ModelProto:
    """The model with these tensors rounded to 256 levels, and all else in float32."""
    result = ModelProto()
    result.CopyFrom(model)
    nodes: list[NodeProto] = []
    for node in result.graph.node:
        nodes.append(node)
        if (name := node.output[0]) in ranges:
            exact, step, steps, whole = (f"{name}/{n}" for n in ("exact", "step", "steps", "whole"))
            size = np.array(max(ranges[name][1] - ranges[name][0], 1e-6) / 255, np.float32)
            result.graph.initializer.append(numpy_helper.from_array(size, step))
            node.output[0] = exact
            nodes += [
                helper.make_node("Div", [exact, step], [steps]),
                helper.make_node("Round", [steps], [whole]),
                helper.make_node("Mul", [whole, step], [name]),
            ]
    del result.graph.node[:]
    result.graph.node.extend(nodes)
    return result


def _outputs(model: ModelProto, pictures: Sequence[Floats]) -> list[Floats]:
    with closing(cpu_session(model)) as session:
        calls = [session.run({PLANES: picture}).values() for picture in pictures]
    return [np.stack(output) for output in zip(*calls, strict=True)]


def _share_of_variance(found: Floats, exact: Floats) -> float:
    return float(np.square(found - exact).mean() / max(exact.var(), 1e-12))
