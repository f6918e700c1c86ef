"""Decides which nodes run on the device, and groups them into parts."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import onnx
from msgspec import Meta
from msgspec.structs import replace

from edged.config.problems import ConfigProblem, suggest
from edged.config.small_file import read_small_file
from edged.core.errors import ConfigError
from edged.models.backends.split import PartFile, SplitIndex, part_name, write_index
from edged.tools.convert.dataflow import Dataflow

DEVICE_VERSION = 1

Precision = Literal["int8", "float16", "float32"]
Cost = Annotated[int, Meta(ge=0)]

FLOATS = ("float32", "float16")
ACTIVATIONS = ("Clip", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Sigmoid", "Tanh")
TAIL = "decoding tail, in which INT8 would put unlike values on one scale"
TOO_SMALL = "too little work to be worth a transfer"

Reasons = Mapping[int, str]
"""Why each node that stays on the CPU does."""

TENSORS_SHOWN = 3


class Device(msgspec.Struct, frozen=True, kw_only=True):
    """What an accelerator can run, and what it costs to hand it work."""

    version: Annotated[int, Meta(ge=1)] = DEVICE_VERSION
    name: str = ""
    precisions: Annotated[list[Precision], Meta(min_length=1)]
    """The usual one first."""
    operators: Annotated[list[str], Meta(min_length=1, max_length=1000)]
    input_rank: Annotated[int, Meta(ge=1, le=8)] | None = None
    """The only number of axes that its runtime accepts in an input."""
    call_cost: Cost = 2_000_000
    value_cost: Cost = 10
    """Of a call, and of each number sent or fetched, in multiplications on the CPU."""


# From Rockchip's list for rknn-toolkit2, less what computes indices or truth values.
_RKNN_OPERATORS = (
    "Add AveragePool BatchNormalization Clip Concat Conv ConvTranspose Cos DepthToSpace Div "
    "Dropout Elu Erf Exp Expand Flatten Floor GRU Gather Gemm GlobalAveragePool GlobalMaxPool "
    "HardSigmoid HardSwish Identity InstanceNormalization LRN LSTM LayerNormalization LeakyRelu "
    "Log LogSoftmax LpNormalization MatMul Max MaxPool MeanVarianceNormalization Min Mish Mul "
    "PRelu Pad Pow ReduceMax ReduceMean ReduceMin ReduceSum Relu Reshape Resize Sigmoid Sin Slice "
    "Softmax Softplus SpaceToDepth Split Sqrt Squeeze Sub Tanh Tile Transpose Unsqueeze"
)
RK3588 = Device(
    name="rk3588", precisions=["int8", "float16"], operators=_RKNN_OPERATORS.split(), input_rank=4
)
# tinygrad has all of those but the recurrent ones.
OPENCL = Device(
    name="opencl",
    precisions=["float32"],
    operators=[name for name in RK3588.operators if name not in ("GRU", "LSTM")],
)


def find_device(name: str) -> Device:
    """A built-in device, or the one that a YAML file describes."""
    built_in = {device.name: device for device in (RK3588, OPENCL)}
    if device := built_in.get(name.strip().lower()):
        return device
    path = Path(name)
    if not path.exists():
        raise ConfigError(f"The device {name} is neither {', '.join(built_in)} nor a file.")
    device = read_small_file(path, Device, "device file", DEVICE_VERSION, _as_onnx_spells)
    return replace(device, name=device.name or path.stem)


def _as_onnx_spells(device: Device) -> Device:
    known = {schema.name.lower(): schema.name for schema in onnx.defs.get_all_schemas()}
    for index, written in enumerate(device.operators):
        if written.lower() not in known:
            hint = suggest(written, known.values())
            raise ConfigProblem("ONNX has no such operator", hint, keys=["operators", index])
    return replace(device, operators=[known[written.lower()] for written in device.operators])


@dataclass(frozen=True)
class Part:
    on_device: bool
    nodes: list[int]
    inputs: list[str]
    outputs: list[str]
    reasons: Reasons


def plan(flow: Dataflow, device: Device, precision: Precision) -> list[Part]:
    """The parts, each after all those that it reads."""
    reasons = dict.fromkeys(decoding_tail(flow) if precision == "int8" else (), TAIL)
    for index in range(len(flow.nodes)):
        if reason := _unsupported(flow, index, device):
            reasons[index] = reason
    while True:
        groups = _groups(flow, reasons)
        on_device = [nodes for nodes in groups if nodes[0] not in reasons]
        moved = _unfed(flow, on_device, device) or _too_small(flow, on_device, device)
        if not moved:
            break
        reasons |= moved
    parts = []
    for nodes in groups:
        own = {index: reasons[index] for index in nodes if index in reasons}
        parts.append(Part(not own, nodes, *flow.border(nodes), own))
    return parts


def decoding_tail(flow: Dataflow) -> list[int]:
    """The nodes that follow the last layers and their activations."""
    everything = range(len(flow.nodes))
    body = set(filter(flow.is_layer, everything))
    if not body:
        return []
    activations = {
        follower
        for layer in body
        for follower in flow.followers(layer)
        if flow.nodes[follower].op_type in ACTIVATIONS and len(flow.reads[follower]) == 1
    }
    for index in reversed(everything):
        if index in activations or body.intersection(flow.followers(index)):
            body.add(index)
    return [index for index in everything if index not in body]


def _unsupported(flow: Dataflow, index: int, device: Device) -> str | None:
    node = flow.nodes[index]
    if node.op_type not in device.operators or node.domain not in ("", "ai.onnx"):
        return f"{device.name} lacks the operator"
    for tensor in map(flow.tensor, (*flow.reads[index], *flow.writes(index))):
        if tensor.dtype not in FLOATS:
            return f"{device.name} does not compute in {tensor.dtype}"
        if not tensor.fixed:
            return "the shape is not known in advance"
    return None


def _groups(flow: Dataflow, reasons: Reasons) -> list[list[int]]:
    """Group the nodes by place, and by the most changes of place on any path that leads to them.

    That count never falls along an edge, and rises along every edge between the two places, so
    the groups cannot form a cycle.
    """
    changes: list[int] = []
    groups = defaultdict(list)
    for index in range(len(flow.nodes)):
        on_cpu = index in reasons
        counts = (changes[s] + ((s in reasons) != on_cpu) for s in flow.sources(index))
        changes.append(max(counts, default=0))
        groups[changes[index], on_cpu].append(index)
    return [groups[key] for key in sorted(groups)]


def _unfed(flow: Dataflow, groups: list[list[int]], device: Device) -> dict[int, str]:
    """The nodes that would need an input that the device's runtime refuses."""
    reason = f"{device.name} takes only inputs with {device.input_rank} axes"
    return {
        reader: reason
        for nodes in groups
        for name in flow.border(nodes)[0]
        if device.input_rank not in (None, len(flow.tensor(name).shape))
        for reader in flow.readers[name]
        if reader in nodes
    }


def _too_small(flow: Dataflow, groups: list[list[int]], device: Device) -> dict[int, str]:
    """The fragments that save the CPU less than they cost it. The largest always stays."""

    def work(nodes: list[int]) -> int:
        return sum(map(flow.work, nodes))

    def cost(nodes: list[int]) -> int:
        moved = sum(flow.size(name) for names in flow.border(nodes) for name in names)
        return device.call_cost + device.value_cost * moved

    fragments = sorted((piece for nodes in groups for piece in _connected(flow, nodes)), key=work)
    return {i: TOO_SMALL for nodes in fragments[:-1] if work(nodes) < cost(nodes) for i in nodes}


def _connected(flow: Dataflow, nodes: list[int]) -> Iterator[list[int]]:
    """The sets of nodes that share no tensor with each other."""
    unseen = set(nodes)
    for first in nodes:
        if first in unseen:
            unseen.remove(first)
            piece = [first]
            for index in piece:
                fellows = (reader for name in flow.reads[index] for reader in flow.readers[name])
                near = unseen & {*flow.sources(index), *flow.followers(index), *fellows}
                unseen -= near
                piece += near
            yield piece


# Turns a plan into files, and into words.


def index_of(flow: Dataflow, parts: Sequence[Part], path: Path, device_suffix: str) -> SplitIndex:
    files = [
        PartFile(
            part_name(path, number, device_suffix if part.on_device else ".onnx"),
            part.on_device,
            [flow.tensor(name) for name in part.inputs],
            [flow.tensor(name) for name in part.outputs],
        )
        for number, part in enumerate(parts, start=1)
    ]
    return SplitIndex(
        inputs=[flow.tensor(name) for name in flow.inputs],
        outputs=[flow.tensor(name) for name in flow.outputs],
        parts=files,
    )


def write_onnx_parts(flow: Dataflow, parts: Sequence[Part], path: Path) -> None:
    """The index at `path`, and every part beside it."""
    index = index_of(flow, parts, path, ".onnx")
    for part, entry in zip(parts, index.parts, strict=True):
        onnx.save(flow.extract(part.nodes), path.with_name(entry.file))
    write_index(path, index)


def describe(flow: Dataflow, parts: Sequence[Part], device: str) -> Iterator[str]:
    """For each part: where it runs, what it reads, and what keeps it off the device."""
    total = sum(map(flow.work, range(len(flow.nodes)))) or 1
    for number, part in enumerate(parts, start=1):
        share = sum(map(flow.work, part.nodes)) / total
        nodes = f"{len(part.nodes)} node{'s' * (len(part.nodes) > 1)}"
        place = device if part.on_device else "the CPU"
        yield f"Part {number} on {place}: {nodes}, {share:.1%} of the work"
        origins = {"the input": flow.inputs}
        origins |= {f"part {n}": other.outputs for n, other in enumerate(parts, start=1)}
        for origin, given in origins.items():
            if names := [name for name in part.inputs if name in given]:
                yield f"  from {origin}: {_listed(flow, names)}"
        operators: dict[str, Counter[str]] = defaultdict(Counter)
        for index, reason in part.reasons.items():
            operators[reason][flow.nodes[index].op_type] += 1
        for reason, counts in operators.items():
            yield f"  cut for {', '.join(f'{n} {kind}' for kind, n in counts.items())}: {reason}"


def _listed(flow: Dataflow, names: Sequence[str]) -> str:
    shown = [
        f"{name} [{'x'.join(str(side or '?') for side in flow.tensor(name).shape)}]"
        for name in names[:TENSORS_SHOWN]
    ]
    more = len(names) - len(shown)
    return ", ".join(shown) + (f" and {more} more" if more else "")
