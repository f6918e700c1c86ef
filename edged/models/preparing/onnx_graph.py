"""Reading and editing ONNX graphs. Only the process that prepares a model imports this."""

from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from edged.core.errors import ModelError

PIXELS = "edged/pixels"


class UnfamiliarGraphError(Exception):
    """The graph is not built the way that a rewrite expects."""


def read_model(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(path, format="protobuf")
    except Exception as error:  # protobuf and onnx share no base class
        raise ModelError(f"{path} is damaged or not an ONNX model ({error}).") from None
    if not model.graph.node or not model.graph.output:
        raise ModelError(f"{path} is empty or not an ONNX model.")
    return model


def attributes(node: NodeProto) -> dict[str, Any]:
    return {item.name: helper.get_attribute_value(item) for item in node.attribute}


class OnnxGraph:
    """An editable copy of a model with one input. Nodes that nothing needs fall away at the end."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = onnx.ModelProto()
        self._model.CopyFrom(model)
        graph = self._model.graph
        self.nodes: list[NodeProto] = list(graph.node)
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        for node in self.nodes:
            if node.op_type == "Constant" and "value" in attributes(node):
                self._constants[node.output[0]] = attributes(node)["value"]
        self.inputs = [item for item in graph.input if item.name not in self._constants]
        self.output = graph.output[0].name if graph.output else ""
        self._names = 0

    @classmethod
    def empty(cls) -> "OnnxGraph":
        return cls(onnx.ModelProto(ir_version=7, opset_import=[helper.make_opsetid("", 13)]))

    @property
    def input_shape(self) -> list[int]:
        """A free side is 0."""
        return [max(side.dim_value, 0) for side in self.inputs[0].type.tensor_type.shape.dim]

    def producer(self, value: str, op_type: str) -> NodeProto:
        for node in self.nodes:
            if value in node.output and node.op_type == op_type:
                return node
        raise UnfamiliarGraphError(f"{value} does not come from a {op_type}")

    def readers(self, value: str, op_type: str) -> list[NodeProto]:
        return [node for node in self.nodes if value in node.input and node.op_type == op_type]

    def constant(self, name: str) -> NDArray[Any]:
        if name not in self._constants:
            raise UnfamiliarGraphError(f"{name} is not a constant")
        return numpy_helper.to_array(self._constants[name])

    def add(self, op_type: str, *inputs: str | NDArray[Any], **settings: Any) -> str:
        """Add a node, and return the name of its output. Arrays become constants."""
        names = [item if isinstance(item, str) else self.add_constant(item) for item in inputs]
        self.nodes.append(helper.make_node(op_type, names, [self._new_name()], **settings))
        return str(self.nodes[-1].output[0])

    def add_constant(self, array: NDArray[Any]) -> str:
        name = self._new_name()
        self._constants[name] = numpy_helper.from_array(array, name)
        return name

    def replace(self, old: str, new: str) -> None:
        """Make every node that reads `old` read `new`."""
        for node in self.nodes:
            node.input[:] = [new if name == old else name for name in node.input]

    def planes(self) -> str:
        """The pixels as 1 x 3 x height x width floats, still BGR from 0 to 255."""
        floats = self.add("Cast", PIXELS, to=TensorProto.FLOAT)  # TensorRT only casts bytes
        return self.add("Transpose", floats, perm=[0, 3, 1, 2])

    def finish(self, size: tuple[int, int] | None) -> bytes:
        """The model, reading pixels of this width and height, or of any."""
        width, height = size or ("width", "height")
        nodes = self._needed_nodes()
        made = {name for node in nodes for name in node.output}
        read = {name for node in nodes for name in node.input} - made
        model = onnx.ModelProto(
            ir_version=max(self._model.ir_version, 4),  # before that, constants had to be inputs
            opset_import=self._model.opset_import,
            functions=self._model.functions,
        )
        model.graph.CopyFrom(
            helper.make_graph(
                nodes,
                "edged",
                [helper.make_tensor_value_info(PIXELS, TensorProto.UINT8, [1, height, width, 3])],
                [helper.make_tensor_value_info(self.output, TensorProto.FLOAT, None)],
                [tensor for name, tensor in self._constants.items() if name in read],
            )
        )
        return bytes(model.SerializeToString())

    def _needed_nodes(self) -> list[NodeProto]:
        """What the output depends on, each node after those that it reads."""
        makers = {name: node for node in self.nodes for name in node.output if name}
        ordered: dict[int, NodeProto] = {}
        opened = set()
        pending = [makers[self.output]]
        while pending:
            node = pending[-1]
            if id(node) in opened:
                ordered.setdefault(id(node), pending.pop())
            else:
                opened.add(id(node))
                sources = (makers[name] for name in node.input if name in makers)
                pending.extend(source for source in sources if id(source) not in opened)
        return list(ordered.values())

    def _new_name(self) -> str:
        self._names += 1
        return f"edged/{self._names}"
