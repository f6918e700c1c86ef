"""An ONNX graph as the planner sees it: nodes in order, and the tensors that flow between them."""

import math
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import onnx
from onnx import ModelProto, NodeProto, ValueInfoProto, helper

from edged.core.errors import ModelError, describe_error
from edged.models.backends.session import Shape, Tensor

LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
MIN_LAYER_WEIGHTS = 32  # YOLOv8 decodes its boxes with a convolution of 16, which is no layer
MAX_NODES = 20_000
NEWEST_IR = 10  # that onnxruntime 1.23 and rknn-toolkit2 both read


class Dataflow:
    """Nodes are known by their index, and each comes after those that it reads."""

    def __init__(self, model: ModelProto, shapes: Mapping[str, Shape] | None = None) -> None:
        """`shapes` replaces those of the inputs. Whatever is then constant is computed now."""
        self.model = _simplified(model, shapes or {})
        graph = self.model.graph
        self._weights = {tensor.name: tensor for tensor in graph.initializer}
        self._values = {v.name: v for v in (*graph.value_info, *graph.input, *graph.output)}
        self.nodes: list[NodeProto] = list(graph.node)
        self.inputs = [value.name for value in graph.input if value.name not in self._weights]
        self.outputs = [value.name for value in graph.output]
        self.makers = {name: i for i, node in enumerate(self.nodes) for name in node.output if name}
        if unmade := [name for name in self.outputs if name not in self.makers]:
            raise ModelError(f"The model's output {unmade[0]} is a constant or an input.")
        flowing = {*self.makers, *self.inputs}
        self.reads = [
            [n for n in dict.fromkeys(_read(node)) if n in flowing] for node in self.nodes
        ]
        """For each node, the tensors that it reads other than constants."""
        self.readers: dict[str, list[int]] = defaultdict(list)
        for index, names in enumerate(self.reads):
            for name in names:
                self.readers[name].append(index)

    def sources(self, index: int) -> list[int]:
        return [self.makers[name] for name in self.reads[index] if name in self.makers]

    def followers(self, index: int) -> list[int]:
        return [reader for name in self.writes(index) for reader in self.readers[name]]

    def writes(self, index: int) -> list[str]:
        return [name for name in self.nodes[index].output if name]

    def tensor(self, name: str) -> Tensor:
        """Its type is `unknown` where ONNX cannot tell."""
        kind = self._values.get(name, ValueInfoProto()).type.tensor_type
        shape = tuple(side.dim_value or None for side in kind.shape.dim)
        dtype = (
            helper.tensor_dtype_to_np_dtype(kind.elem_type).name if kind.elem_type else "unknown"
        )
        return Tensor(name, shape if kind.HasField("shape") else (None,), dtype)

    def size(self, name: str) -> int:
        return math.prod(side or 1 for side in self.tensor(name).shape)

    def is_layer(self, index: int) -> bool:
        """Whether the node applies learned weights, as opposed to decoding or rearranging."""
        node = self.nodes[index]
        weights = (self._weights[name] for name in node.input[:2] if name in self._weights)
        return node.op_type in LAYERS and any(
            math.prod(tensor.dims) >= MIN_LAYER_WEIGHTS for tensor in weights
        )

    def work(self, index: int) -> int:
        """Roughly, in multiplications."""
        node = self.nodes[index]
        results = sum(map(self.size, self.writes(index)))
        if node.op_type not in LAYERS:
            return results
        if node.op_type in ("Conv", "ConvTranspose"):
            depth = self._shape(node.input[1])[1:]
        else:
            depth = self._shape(node.input[0])[-1:]
        return results * math.prod(side or 1 for side in depth)

    def border(self, members: Collection[int]) -> tuple[list[str], list[str]]:
        """The tensors that enter a set of nodes, and those that leave it."""
        inside = set(members)
        read = dict.fromkeys(name for index in sorted(inside) for name in self.reads[index])
        made = (name for index in sorted(inside) for name in self.writes(index))
        passed_on = [name for name in made if not inside.issuperset(self.readers[name])]
        results = [name for name in self.outputs if self.makers[name] in inside]
        return (
            [name for name in read if self.makers.get(name) not in inside],
            list(dict.fromkeys([*results, *passed_on])),  # RKNN knows outputs only by their order
        )

    def extract(self, members: Collection[int]) -> ModelProto:
        """These nodes as a model of their own."""
        inputs, outputs = self.border(members)
        if untyped := [n for n in (*inputs, *outputs) if self.tensor(n).dtype == "unknown"]:
            raise ModelError(f"The model cannot be cut at {untyped[0]}, whose type is unknown.")
        nodes = [self.nodes[index] for index in sorted(members)]
        read = dict.fromkeys(name for node in nodes for name in _read(node))
        graph = helper.make_graph(
            nodes,
            self.model.graph.name,
            [self._values[name] for name in inputs],
            [self._values[name] for name in outputs],
            [self._weights[name] for name in read if name in self._weights],
        )
        return helper.make_model(
            graph, ir_version=self.model.ir_version, opset_imports=self.model.opset_import
        )

    def _shape(self, name: str) -> tuple[int | None, ...]:
        return tuple(self._weights[name].dims) if name in self._weights else self.tensor(name).shape


def _read(node: NodeProto) -> Iterator[str]:
    """The branches of an If and the body of a Loop may read any tensor of the graph around them."""
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _read(inner)


def _simplified(original: ModelProto, shapes: Mapping[str, Shape]) -> ModelProto:
    if len(original.graph.node) > MAX_NODES:
        raise ModelError(f"The model has more than {MAX_NODES} nodes.")
    model = _with_shapes(original, shapes)
    try:
        model = _constants_folded(model)
        model = onnx.shape_inference.infer_shapes(model, strict_mode=False, data_prop=True)
    except Exception as error:  # onnxruntime's errors share no base class
        given = "".join(f" with {name} as {list(shape)}" for name, shape in shapes.items())
        raise ModelError(
            f"The model does not load{given}: {describe_error(error, brief=True)}"
        ) from None
    domains = {"", "ai.onnx", *(node.domain for node in model.graph.node)}
    needed = [opset for opset in model.opset_import if opset.domain in domains]
    del model.opset_import[:]
    model.opset_import.extend(needed)
    return model


def _with_shapes(original: ModelProto, shapes: Mapping[str, Shape]) -> ModelProto:
    model = ModelProto()
    model.CopyFrom(original)
    model.ir_version = min(max(model.ir_version, 4), NEWEST_IR)
    graph = model.graph
    # Old exporters list the weights as inputs too, which would keep them from being folded.
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weights]
    del graph.input[:]
    graph.input.extend(inputs)
    for value in graph.input:
        if shape := shapes.get(value.name):
            kind = value.type.tensor_type.elem_type
            value.type.CopyFrom(helper.make_tensor_type_proto(kind, shape))
    if shapes:
        del graph.value_info[:]
        for value in graph.output:
            value.type.tensor_type.ClearField("shape")
    return model


def _constants_folded(model: ModelProto) -> ModelProto:
    """The basic level keeps to ONNX's own operators, and sorts the nodes."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return onnx.load(options.optimized_model_filepath)
