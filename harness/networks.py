"""Networks in each format, for the backends' tests."""

import numpy as np
import onnx.parser

from edged.models.catalogue import COCO_LABELS
from edged.models.manifest import Manifest, write_manifest
from edged.models.preparing import yolox
from edged.models.preparing.onnx_graph import OnnxGraph, read_model
from harness.needs import data, missing

ONNX_HEAD = '<ir_version: 7, opset_import: ["" : 13]>'


def onnx_bytes(text):
    return onnx.parser.parse_model(ONNX_HEAD + text).SerializeToString()


def npu_yolox(folder, size=(416, 416), name="yard.rknn"):
    """The real YOLOX-Nano as the fake NPU takes it, with its manifest."""
    graph = OnnxGraph(read_model(data("models/yolox_nano.onnx")))
    yolox.read_pixels(graph)
    (path := folder / name).write_bytes(graph.finish(size))
    outputs = [[1, size[0] // 32 * (size[1] // 32) * 21, 85]]
    labels = list(COCO_LABELS)
    write_manifest(path, Manifest(family="yolox", size=size, outputs=outputs, labels=labels))
    return path


def tflite_bytes(tensors, operators, inputs, outputs, constants=None):
    """Tensors are {name: (shape, dtype, (scale, zero point) or None)}; a free side is -1.

    Operators are (name, inputs, outputs), and constants are {name: array}.
    """
    constants = constants or {}
    try:
        import flatbuffers
        from ai_edge_litert import schema_py_generated as schema
    except ImportError:
        return missing("ai-edge-litert is not installed")

    def indices(names):
        return [list(tensors).index(name) for name in names]

    def table(kind, **fields):
        made = getattr(schema, f"{kind}T")()
        vars(made).update(fields)
        return made

    def tensor(name, shape, dtype, steps):
        return table(
            "Tensor",
            name=name,
            buffer=list(constants).index(name) + 1 if name in constants else 0,
            shape=[abs(side) for side in shape],
            shapeSignature=shape,
            type=getattr(schema.TensorType, np.dtype(dtype).name.upper()),
            quantization=steps
            and table("QuantizationParameters", scale=[steps[0]], zeroPoint=[steps[1]]),
        )

    codes = [getattr(schema.BuiltinOperator, name) for name, _, _ in operators]
    graph = table(
        "SubGraph",
        tensors=[tensor(name, *facts) for name, facts in tensors.items()],
        inputs=indices(inputs),
        outputs=indices(outputs),
        operators=[
            table("Operator", opcodeIndex=index, inputs=indices(reads), outputs=indices(writes))
            for index, (_, reads, writes) in enumerate(operators)
        ],
    )
    model = table(
        "Model",
        version=3,
        operatorCodes=[
            table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code) for code in codes
        ],
        subgraphs=[graph],
        buffers=[
            table("Buffer"),
            *(table("Buffer", data=each.view(np.uint8)) for each in constants.values()),
        ],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
