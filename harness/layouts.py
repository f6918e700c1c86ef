"""The real YOLOX-Nano, given the input and the outputs of each other family."""

from functools import cache

import cv2
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edged.models.detecting.grids import YOLOV5_ANCHORS
from harness.needs import data

SIDE = 416
LEVELS = [(8, 0, 2704), (16, 2704, 3380), (32, 3380, 3549)]  # stride, first and last cell


@cache
def dog_canvas():
    canvas = np.full((SIDE, SIDE, 3), 114, np.uint8)
    canvas[:312] = cv2.resize(cv2.imread(str(data("data/dog.jpg"))), (SIDE, 312))
    return canvas


class Yolox:
    """The graph, to add nodes to. Its values are 1 x cells x fields, and boxes are in pixels."""

    def __init__(self):
        self.model = onnx.load(data("models/yolox_nano.onnx"))
        self._names = (f"new{number}" for number in range(10**6))
        raw = self.model.graph.output[0].name
        strides = np.concatenate([np.full(end - start, stride) for stride, start, end in LEVELS])
        places = [np.indices((SIDE // s,) * 2)[::-1].reshape(2, -1).T for s, _, _ in LEVELS]
        self.raw, self.strides, self.places = raw, strides[:, None], np.concatenate(places)
        self.offsets, self.objectness = self.cut(raw, 0, 2), self.cut(raw, 4, 5)
        self.classes = self.cut(raw, 5, 85)
        self.scores = self.op("Mul", self.objectness, self.classes)
        self.centres = self.op("Mul", self.op("Add", self.offsets, self.places), self.strides)
        self.sides = self.op("Mul", self.op("Exp", self.cut(raw, 2, 4)), self.strides)
        half = self.op("Mul", self.sides, 0.5)
        self.corners = [self.op(kind, self.centres, half) for kind in ("Sub", "Add")]

    def op(self, kind, *inputs, outputs=1, **settings):
        """Lists become constants of integers, and other numbers of floats."""
        names = []
        for item in inputs:
            names.append(item if isinstance(item, str) else next(self._names))
            if not isinstance(item, str):
                array = np.array(item, np.int64 if isinstance(item, list) else np.float32)
                self.model.graph.initializer.append(numpy_helper.from_array(array, names[-1]))
        made = [next(self._names) for _ in range(outputs)]
        self.model.graph.node.append(helper.make_node(kind, names, made, **settings))
        return made[0] if outputs == 1 else made

    def cut(self, value, start, end, axis=2):
        return self.op("Slice", value, [start], [end], [axis])

    def join(self, *values, axis=2):
        return self.op("Concat", *values, axis=axis)

    def turned(self, value):
        return self.op("Transpose", value, perm=[0, 2, 1])

    def grids(self, value, channels_last=False):
        for stride, start, end in LEVELS:
            side = SIDE // stride
            grid = self.op("Reshape", self.cut(value, start, end, axis=1), [1, side, side, -1])
            yield grid if channels_last else self.op("Transpose", grid, perm=[0, 3, 1, 2])

    def save(
        self, path, outputs, *, rgb=True, channels_last=False, as_npu=False, side=SIDE, notes=None
    ):
        """With `rgb`, it takes RGB from 0 to 1, as all but YOLOX do. An NPU takes bytes."""
        graph = self.model.graph
        body, value = list(graph.node), "picture"
        if as_npu:
            value = self.op("Div", self.op("Cast", value, to=TensorProto.FLOAT), 255)
            channels_last = True
        if channels_last:
            value = self.op("Transpose", value, perm=[0, 3, 1, 2])
        if rgb:
            value = self.op("Mul", self.op("Gather", value, [2, 1, 0], axis=1), 255)
        graph.node.append(helper.make_node("Identity", [value], [graph.input[0].name]))
        shape = [1, side, side, 3] if channels_last else [1, 3, side, side]
        kind = TensorProto.UINT8 if as_npu else TensorProto.FLOAT
        whole = helper.make_graph(
            [*graph.node[len(body) :], *body],
            "other",
            [helper.make_tensor_value_info("picture", kind, shape)],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            graph.initializer,
        )
        model = helper.make_model(whole, ir_version=7, opset_imports=self.model.opset_import)
        helper.set_model_props(model, notes or {})
        onnx.save(model, path)
        return path


def decoded_yolox(y):
    return [y.join(y.centres, y.sides, y.objectness, y.classes)]


def yolov5(y, unit=1):
    rows = y.join(y.op("Div", y.join(y.centres, y.sides), unit), y.objectness, y.classes)
    empty = y.op("Mul", rows, 0)
    return [y.join(empty, rows, empty, axis=1)]


def yolov6(y):
    return [y.join(y.centres, y.sides, y.op("Pow", y.objectness, 0), y.scores)]


def yolov8(y, unit=1, classes=range(80)):
    scores = y.op("Gather", y.scores, list(classes), axis=2)
    return [y.turned(y.join(y.op("Div", y.join(y.centres, y.sides), unit), scores))]


def nms_free(y, unit=1):
    best = y.op("ReduceMax", y.scores, axes=[2])
    label = y.op("Cast", y.op("ArgMax", y.scores, axis=2), to=TensorProto.FLOAT)
    _, ranks = y.op("TopK", y.op("Reshape", best, [-1]), [300], outputs=2)
    rows = y.join(y.op("Div", y.join(*y.corners), unit), best, label)
    return [y.op("Gather", rows, ranks, axis=1)]


def anchor_grids(y, anchors=YOLOV5_ANCHORS):
    """Each anchor gives the boxes that its sigmoids can reach."""
    parts = []
    for sides in np.reshape(anchors, (3, 3, 2)).transpose(1, 0, 2):
        by_cell = np.repeat(sides, [end - start for _, start, end in LEVELS], axis=0)
        doubled = y.join(y.op("Add", y.offsets, 0.5), y.op("Sqrt", y.op("Div", y.sides, by_cell)))
        box = y.op("Mul", doubled, 0.5)
        reach = y.op("ReduceMax", y.op("Abs", y.op("Sub", box, 0.5)), axes=[2])
        reached = y.op("Cast", y.op("Less", reach, 0.5), to=TensorProto.FLOAT)
        parts += [y.op("Clip", box, 0, 1), y.op("Mul", y.objectness, reached), y.classes]
    return list(y.grids(y.join(*parts)))


def distance_grids(y, bins=16, sums=True, channels_last=False):
    middles = (y.places + 0.5) * y.strides
    pixels = y.join(y.op("Sub", middles, y.corners[0]), y.op("Sub", y.corners[1], middles))
    boxes = y.op("Div", pixels, y.strides)
    if bins > 1:  # the two bins around a distance share its probability
        within = y.op("Reshape", y.op("Clip", boxes, 0, bins - 1), [1, -1, 4, 1])
        shares = y.op("Sub", 1, y.op("Abs", y.op("Sub", within, np.arange(bins))))
        boxes = y.op("Reshape", y.op("Log", y.op("Clip", shares, 1e-9, 1)), [1, -1, 4 * bins])
    values = [boxes, y.scores]
    if sums:
        values.append(y.op("Clip", y.op("ReduceSum", y.scores, axes=[2]), 0, 1))
    levels = zip(*(y.grids(value, channels_last) for value in values), strict=True)
    return [grid for level in levels for grid in level]


def reheaded(path, layout, **settings):
    yolox = Yolox()
    return yolox.save(path, layout(yolox), **settings)
