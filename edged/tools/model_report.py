"""All that can be said about a model's file."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import msgspec
import onnx

from edged.core.errors import ModelError, describe_error
from edged.models.backends.session import Signature, Tensor
from edged.models.identity import identify
from edged.models.manifest import Manifest
from edged.models.preparing.onnx_graph import read_model
from edged.models.store import MAX_MODEL_BYTES

LEAST_WEIGHTS = 16  # smaller constants are shapes, scales and the like

RUNTIME_DOMAINS = "", "ai.onnx", "ai.onnx.ml", "com.microsoft"

IDENTIFIER = b"TFL3"


class StoredTensor(msgspec.Struct):
    """An input or an output, as it is stored."""

    name: str
    shape: list[int | None]
    dtype: str
    scale: float | None = None
    zero_point: int | None = None


class ModelContents(msgspec.Struct, kw_only=True):
    """What a model's file holds, whatever its format."""

    format: str
    inputs: list[StoredTensor]
    outputs: list[StoredTensor]
    operators: dict[str, int]
    """How many of each, the commonest first."""
    custom_operators: list[str] = []
    """Those that only a delegate or a plug-in can run."""
    weights: dict[str, int]
    """How many of each type."""
    quantisation: str


def tally(names: Iterable[str]) -> dict[str, int]:
    return dict(Counter(names).most_common())


def tally_weights(tensors: Iterable[tuple[str, int]]) -> dict[str, int]:
    """From each constant's type and number of elements."""
    counts: Counter[str] = Counter()
    for dtype, size in tensors:
        if size >= LEAST_WEIGHTS:
            counts[dtype] += size
    return dict(counts.most_common())


def quantisation_of(weights: dict[str, int], activations: str | None) -> str:
    """`activations` is their integer type, if they are quantised."""
    stored = next(iter(weights), "float32")
    parts = [f"{activations} activations"] if activations else []
    return ", ".join(parts if stored == "float32" else [*parts, f"{stored} weights"]) or "none"


# The contents of an ONNX file.


def _read_onnx(path: Path) -> ModelContents:
    model = read_model(path)
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            constants[node.output[0]] = node.attribute[0].t
    weights = tally_weights((_dtype(t.data_type), math.prod(t.dims)) for t in constants.values())
    zero_points = [
        constants.get(node.input[2]) if len(node.input) > 2 else None
        for node in graph.node
        if node.op_type == "QuantizeLinear" and node.input[0] not in constants
    ]
    activations = tally(_dtype(zero.data_type) if zero else "uint8" for zero in zero_points)
    opset = max(each.version for each in model.opset_import if each.domain in RUNTIME_DOMAINS[:2])
    known = {*RUNTIME_DOMAINS, *(function.domain for function in model.functions)}
    return ModelContents(
        format=f"ONNX, opset {opset}",
        inputs=[_port(value) for value in graph.input if value.name not in constants],
        outputs=[_port(value) for value in graph.output],
        operators=tally(node.op_type for node in graph.node if node.op_type != "Constant"),
        custom_operators=sorted({n.op_type for n in graph.node if n.domain not in known}),
        weights=weights,
        quantisation=quantisation_of(weights, next(iter(activations), None)),
    )


def _port(value: onnx.ValueInfoProto) -> StoredTensor:
    tensor = value.type.tensor_type
    shape = [side.dim_value if side.dim_value > 0 else None for side in tensor.shape.dim]
    return StoredTensor(value.name, shape, _dtype(tensor.elem_type))


def _dtype(number: int) -> str:
    name = str(onnx.TensorProto.DataType.Name(number)).lower()
    return {"float": "float32", "double": "float64"}.get(name, name)


# The contents of a TFLite file, read without an interpreter, which may lack its delegate.


def _read_tflite(path: Path) -> ModelContents:
    content = path.read_bytes()
    if content[4:8] != IDENTIFIER:
        raise ModelError(f"{path} is empty or not a TFLite model.")
    try:
        from ai_edge_litert import schema_py_generated as schema
    except ImportError:
        raise ModelError(f"To read {path}, run `pip install ai-edge-litert`.") from None

    def listed(item: Callable[[int], Any], count: int) -> list[Any]:
        if 4 * count > len(content):
            raise ValueError("a list is longer than the file")
        return [item(index) for index in range(count)]

    def port(tensor: Any) -> StoredTensor:
        sides = listed(tensor.ShapeSignature, tensor.ShapeSignatureLength())
        sides = sides or listed(tensor.Shape, tensor.ShapeLength())
        name = (tensor.Name() or b"").decode(errors="replace")
        found = StoredTensor(
            name, [side if side > 0 else None for side in sides], types[tensor.Type()]
        )
        if (steps := tensor.Quantization()) and steps.ScaleLength():
            found.scale, found.zero_point = steps.Scale(0), steps.ZeroPoint(0)
        return found

    types = {number: name.lower() for number, name in _names(schema.TensorType).items()}
    model = schema.Model.GetRootAs(content)
    graph = model.Subgraphs(0)
    tensors = listed(graph.Tensors, graph.TensorsLength())
    ports = list(map(port, tensors))
    stored = [_has_data(model.Buffers(tensor.Buffer())) for tensor in tensors]
    weights = tally_weights(
        (each.dtype, math.prod(side or 1 for side in each.shape))
        for each, is_stored in zip(ports, stored, strict=True)
        if is_stored
    )
    activations = tally(
        each.dtype
        for each, is_stored in zip(ports, stored, strict=True)
        if each.scale and not is_stored
    )
    codes = listed(model.OperatorCodes, model.OperatorCodesLength())
    names = [_operator_name(code, _names(schema.BuiltinOperator)) for code in codes]
    operators = listed(graph.Operators, graph.OperatorsLength())
    return ModelContents(
        format="TFLite",
        inputs=[ports[index] for index in listed(graph.Inputs, graph.InputsLength())],
        outputs=[ports[index] for index in listed(graph.Outputs, graph.OutputsLength())],
        operators=tally(names[operator.OpcodeIndex()] for operator in operators),
        custom_operators=[n for n, code in zip(names, codes, strict=True) if code.CustomCode()],
        weights=weights,
        quantisation=quantisation_of(weights, next(iter(activations), None)),
    )


def _has_data(buffer: Any) -> bool:
    """A large model keeps its weights after the flatbuffer, at an offset."""
    return bool(buffer.DataLength() or buffer.Size())


def _operator_name(code: Any, builtins: dict[int, str]) -> str:
    if custom := code.CustomCode():
        return str(custom.decode(errors="replace"))
    number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())  # old files have only the second
    return builtins.get(number, f"operator {number}")


def _names(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if name.isupper()}


class Report(ModelContents, kw_only=True):
    file: str
    size_bytes: int
    kind: str | None = None
    class_count: int | None = None
    manifest: Manifest | None = None
    """As edged would use it: what is written, and what it guesses."""
    problem: str | None = None
    """Why edged cannot use the model."""


def inspect_file(path: Path) -> Report:
    """Raises ModelError if the file is damaged. A sound model that edged cannot use is reported."""
    contents = _contents(path)
    fields = msgspec.structs.asdict(contents)
    report = Report(**fields, file=str(path), size_bytes=path.stat().st_size)
    stored = Signature(*(list(map(_tensor, ports)) for ports in (report.inputs, report.outputs)))
    try:
        identity = identify(path, stored if contents.custom_operators else None)
    except ModelError as error:
        report.problem = str(error)
    else:
        report.kind, report.class_count, report.manifest = identity
    return report


def _contents(path: Path) -> ModelContents:
    if not path.is_file():
        raise ModelError(f"The model {path} does not exist, or is not a file.")
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise ModelError(f"{path} is too big for a model; the limit is 1 GB.")
    read = {".onnx": _read_onnx, ".tflite": _read_tflite}.get(path.suffix.lower())
    if read is None:
        raise ModelError(
            f"{path} is not named as an .onnx or .tflite file, which are the kinds that can be "
            "inspected. For a converted model, inspect the file that it was made from."
        )
    try:
        return read(path)
    except (ModelError, OSError):
        raise
    except Exception as error:  # damage can trip a parser in any way
        raise ModelError(f"{path} is damaged ({describe_error(error, brief=True)}).") from None


def _tensor(port: StoredTensor) -> Tensor:
    return Tensor(port.name, tuple(port.shape), "float32" if port.scale else port.dtype)
