"""Small classifiers with real layers, exported in each of the ways that users do."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

SIDE = 32
COLOURS = {"red": (30, 30, 220), "green": (30, 220, 30), "blue": (220, 30, 30)}


def patches(count):
    """BGR pictures of each colour in turn."""
    noise = np.random.default_rng(0).integers(-30, 30, (count, SIDE, SIDE, 3))
    return [(each + list(COLOURS.values())[n % 3]).astype(np.uint8) for n, each in enumerate(noise)]


def classifier(path, *, bytes_last=False, before=None, between=None, softmax=False, outlier=0):
    """It names a picture's colour, in three layers.

    `before` and `between` add a pair of operators that cancel. With `outlier`, one channel of the
    second layer is so much larger than the others, and is then ignored.
    """
    nodes, weights = [], []

    def add(kind, *constants, **settings):
        names = [f"w{len(weights) + n}" for n in range(len(constants))]
        weights.extend(map(numpy_helper.from_array, map(np.float32, constants), names))
        value = nodes[-1].output[0] if nodes else "picture"
        nodes.append(helper.make_node(kind, [value, *names], [f"t{len(nodes)}"], **settings))

    def cancelling(kind):
        for _ in range(2 if kind else 0):
            add(kind)

    if bytes_last:
        add("Transpose", perm=[0, 3, 1, 2])
        add("Cast", to=TensorProto.FLOAT)
    cancelling(before)
    spread = np.tile(np.eye(3), (21, 1)) / (58 if bytes_last else 1)
    add("Conv", spread[..., None, None])
    add("Relu")
    cancelling(between)
    mixing = np.eye(63)
    mixing[-1] += outlier
    add("Conv", mixing[..., None, None] * np.ones((3, 3)) / 9)
    add("Relu")
    add("GlobalAveragePool")
    add("Flatten")
    add("Gemm", np.eye(63, 3) * 2)
    if softmax:
        add("Softmax")
    kind, shape = (TensorProto.FLOAT, ["batch", 3, SIDE, SIDE])
    if bytes_last:
        kind, shape = TensorProto.UINT8, [1, SIDE, SIDE, 3]
    graph = helper.make_graph(
        nodes,
        "colours",
        [helper.make_tensor_value_info("picture", kind, shape)],
        [helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, [None, 3])],
        weights,
    )
    opsets = [helper.make_opsetid("", 12)]
    onnx.save(helper.make_model(graph, ir_version=7, opset_imports=opsets), path)
    path.with_suffix(".txt").write_text("\n".join(COLOURS))
    return str(path)
