"""Prepares a detector of the YOLOX family, and proves it against the original."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from edged.core.errors import ModelError
from edged.models.backends.onnx_runtime import evaluate
from edged.models.backends.session import Floats
from edged.models.detecting.tables import MAX_RAW_BOX, cell_count
from edged.models.picture_model import agrees, known_picture
from edged.models.preparing.entry import PreparedModel, Recipe
from edged.models.preparing.onnx_graph import (
    OnnxGraph,
    UnfamiliarGraphError,
    attributes,
    read_model,
)

log = logging.getLogger(__name__)

USUAL_SIDE = 416
TOLERANCE = 0.005  # of raw output; adding in another order moves it by about 0.0001
TEST_SIZE = 96, 64  # pixels: a self-test takes about a millisecond

BOX_AND_OBJECTNESS = 5


def build(source: Path, recipe: Recipe) -> PreparedModel:
    original = read_model(source)
    size = _input_size(OnnxGraph(original), source)
    plain = OnnxGraph(original)
    read_pixels(plain)
    raw = _answer(plain.finish(size), size)
    _check_output(raw, size, recipe.class_count, source)
    pick_classes(plain, recipe.classes)
    expected = _answer(plain.finish(size), size)
    try:
        fast = _rewritten(original, recipe.classes)
        small = _answer(plain.finish(None), TEST_SIZE)
        _require_same(fast, size, expected)
        _require_same(fast, TEST_SIZE, small)
    except Exception as error:  # whatever stops a rewrite, the original still works
        log.warning("%s runs as it is, at %dx%d and more slowly: %s", source, *size, error)
        return PreparedModel(plain.finish(size), size, expected, TOLERANCE)
    return PreparedModel(fast, TEST_SIZE, small, TOLERANCE)


def _rewritten(original: onnx.ModelProto, classes: Sequence[int]) -> bytes:
    graph = OnnxGraph(original)
    fold_stem(graph)
    cascade_pools(graph)
    convolve_before_enlarging(graph)
    remove_classes(graph, classes)
    return graph.finish(None)


def _answer(model: bytes, size: tuple[int, int]) -> Floats:
    return evaluate(model, [known_picture(*size)])[0]


def _require_same(model: bytes, size: tuple[int, int], expected: Floats) -> None:
    if not agrees(_answer(model, size), expected, TOLERANCE):
        raise ValueError("the rewritten graph gives other results")


def _input_size(graph: OnnxGraph, source: Path) -> tuple[int, int]:
    shape = graph.input_shape if len(graph.inputs) == 1 else []
    if len(shape) != 4 or shape[1] != 3 or shape[2] % 32 or shape[3] % 32:
        raise ModelError(
            f"{source} is not a YOLOX detector: its input is {shape}, not one picture of "
            "1 x 3 x height x width with sides that are multiples of 32."
        )
    return shape[3] or USUAL_SIDE, shape[2] or USUAL_SIDE


def _check_output(raw: Floats, size: tuple[int, int], class_count: int, source: Path) -> None:
    if raw.ndim != 3 or raw.shape[:2] != (1, cell_count(*size)):
        raise ModelError(
            f"{source} is not a YOLOX detector: its output is {list(raw.shape)}, "
            f"not [1, {cell_count(*size)}, 5 + classes]."
        )
    if (found := raw.shape[2] - BOX_AND_OBJECTNESS) != class_count:
        raise ModelError(
            f"{source} has {found} classes, but {class_count} labels are known for it. Name it "
            f"by its path, and list its labels in {source.with_suffix('.txt')}, one a line."
        )
    if not np.isfinite(raw).all():
        raise ModelError(f"{source} is damaged: its results are not finite numbers.")
    if abs(raw[..., :4]).max() > MAX_RAW_BOX:
        raise ModelError(
            f"{source} is damaged, or decodes its own boxes; export it without decode_in_inference."
        )


# Exact rewrites of a YOLOX graph. Each finds its place by structure, never by a node's name.


def read_pixels(graph: OnnxGraph) -> None:
    graph.replace(graph.inputs[0].name, graph.planes())


def pick_classes(graph: OnnxGraph, classes: Sequence[int]) -> None:
    """Drop the other classes' columns from the output. It saves nothing, but suits any graph."""
    columns = [*range(BOX_AND_OBJECTNESS), *(BOX_AND_OBJECTNESS + index for index in classes)]
    graph.output = graph.add("Gather", graph.output, np.array(columns, np.int64), axis=2)


def remove_classes(graph: OnnxGraph, classes: Sequence[int]) -> None:
    """Cut the other classes out of each head's last convolution, so they are never computed."""
    joined = graph.producer(graph.producer(graph.output, "Transpose").input[0], "Concat")
    for level in joined.input:
        flatten = graph.producer(level, "Reshape")
        head = graph.producer(flatten.input[0], "Concat")
        convolution = graph.producer(graph.producer(head.input[-1], "Sigmoid").input[0], "Conv")
        for index, name in enumerate(convolution.input[1:], start=1):
            convolution.input[index] = graph.add_constant(graph.constant(name)[list(classes)])
        shape = [1, BOX_AND_OBJECTNESS + len(classes), -1]
        flatten.input[1] = graph.add_constant(np.array(shape, np.int64))


def fold_stem(graph: OnnxGraph) -> None:
    """Turn the four half-size slices and their 3x3 convolution into one 6x6 of stride 2."""
    stem = next((node for node in graph.nodes if node.op_type == "Conv"), None)
    if stem is None or graph.constant(stem.input[1]).shape[1:] != (12, 3, 3):
        raise UnfamiliarGraphError("the first convolution is not 3x3 over four slices")
    weights = graph.constant(stem.input[1])
    folded = np.zeros((len(weights), 3, 6, 6), np.float32)
    for index, piece in enumerate(graph.producer(stem.input[0], "Concat").input):
        row, column = _slice_origin(graph, piece)
        folded[:, :, row::2, column::2] = weights[:, 3 * index : 3 * index + 3]
    wide = graph.add("Conv", graph.planes(), folded, *stem.input[2:], strides=[2, 2], pads=[2] * 4)
    graph.replace(stem.output[0], wide)


def cascade_pools(graph: OnnxGraph) -> None:
    """A 9x9 maximum is the 5x5 maximum of a 5x5 one, and a 13x13 one follows likewise."""
    pools = [node for node in graph.nodes if node.op_type == "MaxPool"]
    windows = [attributes(pool)["kernel_shape"] for pool in pools]
    if windows != [[5, 5], [9, 9], [13, 13]] or len({pool.input[0] for pool in pools}) != 1:
        return
    value = pools[0].output[0]
    for pool in pools[1:]:
        value = graph.add("MaxPool", value, **attributes(pools[0]))
        graph.replace(pool.output[0], value)


def convolve_before_enlarging(graph: OnnxGraph) -> None:
    """A 1x1 convolution of a doubled map is the doubled convolution, for a quarter of the work."""
    for resize in [node for node in graph.nodes if node.op_type == "Resize"]:
        joins = graph.readers(resize.output[0], "Concat")
        if len(joins) != 1 or joins[0].input[:-1] != resize.output[:]:
            continue
        for convolution in graph.readers(joins[0].output[0], "Conv"):
            coarse_weights, fine_weights = np.split(graph.constant(convolution.input[1]), 2, axis=1)
            coarse = graph.add("Conv", resize.input[0], coarse_weights)
            enlarged = graph.add("Resize", coarse, *resize.input[1:], **attributes(resize))
            fine = graph.add("Conv", joins[0].input[1], fine_weights, *convolution.input[2:])
            graph.replace(convolution.output[0], graph.add("Add", fine, enlarged))


def _slice_origin(graph: OnnxGraph, value: str) -> tuple[int, int]:
    """The row and column at which a chain of slices of the input begins."""
    origin = {2: 0, 3: 0}
    while value != graph.inputs[0].name:
        node = graph.producer(value, "Slice")
        origin.update(
            zip(graph.constant(node.input[3]), graph.constant(node.input[1]), strict=True)
        )
        value = node.input[0]
    return int(origin[2]), int(origin[3])
