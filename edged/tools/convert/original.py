"""The float32 model that a conversion starts from, brought into one form whatever its exporter."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from msgspec.structs import replace
from onnx import ModelProto, TensorProto, helper, numpy_helper

from edged.config.models import CPU
from edged.core.errors import ModelError, describe_error
from edged.core.picture import Pixels
from edged.models import store
from edged.models.backends.opening import open_session
from edged.models.backends.session import Floats, ModelFile, Placement, Session
from edged.models.catalogue import PUBLISHED, RESNET18
from edged.models.classifying.assignments import RESNET18_CROPS
from edged.models.description import plain_labels
from edged.models.detecting.detector import detector_over
from edged.models.detecting.layouts import require_labels
from edged.models.identity import identify
from edged.models.manifest import Manifest
from edged.models.preparing import resnet
from edged.models.preparing.onnx_graph import PIXELS, read_model
from edged.models.preparing.resnet import MEAN, ResNet18
from edged.tools.convert.dataflow import Dataflow
from edged.vision.mosaic.packing import Size

PLANES = "edged/planes"
BYTES = "edged/bytes"
OLDEST_OPSET = 13  # before it, the channels of a tensor cannot have a scale each
QUANTISED = {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "QLinearConv"}


@dataclass(frozen=True)
class Original:
    name: str
    source: Path
    built_in: bool
    graph: ModelProto
    """It reads PLANES: 1 x 3 x height x width floats, normalised as the manifest says."""
    manifest: Manifest
    """With its own size, and without what depends on the size or the layout."""

    @property
    def classifies(self) -> bool:
        return self.manifest.family == "classifier"

    @property
    def size(self) -> Size:
        assert self.manifest.size
        return self.manifest.size

    @property
    def labels(self) -> list[str]:
        return plain_labels(self.manifest.labels)

    def at(self, size: Size) -> Dataflow:
        return Dataflow(self.graph, {PLANES: (1, 3, size[1], size[0])})

    def takes(self, size: Size) -> bool:
        """Many detectors that declare one size work at any; others have their grid built in."""
        if size == self.size or self.classifies:
            return size == self.size
        try:
            with closing(cpu_session(self.at(size).model)) as session:
                manifest = replace(self.manifest, size=size)
                detector_over(session, self.source, manifest, self.labels)
        except ModelError:
            return False
        return True

    def planes(self, picture: Pixels) -> Pixels:
        """A BGR picture in the model's layout and colours, not yet normalised."""
        pixels = picture[..., ::-1] if self.manifest.colours == "rgb" else picture
        return np.ascontiguousarray(pixels.transpose(2, 0, 1)[np.newaxis])

    def normalised(self, picture: Pixels) -> Floats:
        mean, std = self.statistics
        return ((self.planes(picture) - mean) / std).astype(np.float32)

    @property
    def statistics(self) -> tuple[Floats, Floats]:
        """Mean and deviation, each 1 x 3 x 1 x 1."""
        mean, std = (
            np.resize(np.array(values, np.float32), (1, 3, 1, 1))
            for values in (self.manifest.mean, self.manifest.std)
        )
        return mean, std

    def reading_bytes(self, model: ModelProto, size: Size | None) -> ModelProto:
        """A form of `graph` that is fed as an NPU is: channels-last bytes. None is any size."""
        width, height = size or ("width", "height")
        result = ModelProto()
        result.CopyFrom(model)
        mean, std = (f"{BYTES}/{name}" for name in ("mean", "std"))
        result.graph.initializer.extend(map(numpy_helper.from_array, self.statistics, (mean, std)))
        steps = [
            # TensorRT takes bytes only into a Cast.
            helper.make_node("Cast", [BYTES], [f"{BYTES}/1"], to=TensorProto.FLOAT),
            helper.make_node("Transpose", [f"{BYTES}/1"], [f"{BYTES}/2"], perm=[0, 3, 1, 2]),
            helper.make_node("Sub", [f"{BYTES}/2", mean], [f"{BYTES}/3"]),
            helper.make_node("Div", [f"{BYTES}/3", std], [PLANES]),
        ]
        picture = helper.make_tensor_value_info(BYTES, TensorProto.UINT8, [1, height, width, 3])
        _replace_input(result, PLANES, picture, steps)
        return result


def load_original(model: str, model_dir: Path | None) -> Original:
    """A built-in model, downloaded if need be, or an ONNX file."""
    source = store.locate(model, model_dir)
    if model == RESNET18:
        return _resnet18(source)
    if source.suffix.lower() != ".onnx":
        raise ModelError(f"{source} is not an ONNX file. Name the one that it was made from.")
    graph = read_model(source)
    if any(node.op_type in QUANTISED for node in graph.graph.node):
        raise ModelError(f"{source} is quantised already. Name its float32 original.")
    identity = identify(source)
    require_labels(source, identity.manifest, identity.class_count)
    manifest = replace(identity.manifest, layout=None, outputs=[])
    graph = _in_usual_opset(graph, source)
    weights = {tensor.name for tensor in graph.graph.initializer}
    (picture,) = (value for value in graph.graph.input if value.name not in weights)
    kind = picture.type.tensor_type
    if kind.elem_type == TensorProto.FLOAT16:
        raise ModelError(f"{source} computes in float16. Export it in float32.")
    if kind.elem_type == TensorProto.UINT8:  # its own Cast then has nothing to do
        manifest = replace(manifest, mean=[0.0], std=[1.0])
    _read_planes(graph, picture.name, channels_last=kind.shape.dim[1].dim_value != 3)
    built_in = model in PUBLISHED
    return Original(model if built_in else source.stem, source, built_in, graph, manifest)


def cpu_session(model: ModelProto) -> Session:
    return open_session(ModelFile(model.SerializeToString()), Placement(CPU))


def _resnet18(source: Path) -> Original:
    """It gives the features that taught heads read, besides its logits."""
    network = ResNet18(resnet.read_tensors(source))
    network.graph.replace(network.activations["input"], PIXELS)
    size = RESNET18_CROPS.side, RESNET18_CROPS.side
    graph = onnx.load_from_string(network.graph.finish(size))
    graph.graph.output.append(
        helper.make_tensor_value_info(network.features, TensorProto.FLOAT, None)
    )
    _read_planes(graph, PIXELS)
    mean = [round(value, 3) for value in MEAN.ravel()[::-1].tolist()]
    manifest = Manifest(family="classifier", size=size, colours="bgr", mean=mean, std=[1.0])
    return Original(RESNET18, source, True, graph, manifest)


def _in_usual_opset(model: ModelProto, source: Path) -> ModelProto:
    version = max(opset.version for opset in model.opset_import if opset.domain in ("", "ai.onnx"))
    if version >= OLDEST_OPSET:
        return model
    try:
        return onnx.version_converter.convert_version(model, OLDEST_OPSET)
    except Exception as error:  # its C++ raises several kinds
        cause = describe_error(error, brief=True)
        raise ModelError(
            f"{source} has opset {version}, and cannot be updated ({cause}). "
            f"Export it with opset {OLDEST_OPSET} or later."
        ) from None


def _read_planes(model: ModelProto, old: str, *, channels_last: bool = False) -> None:
    """Simplifying the graph later removes the new node, and one of the model's that undoes it."""
    planes = helper.make_tensor_value_info(PLANES, TensorProto.FLOAT, [1, 3, None, None])
    if channels_last:
        step = helper.make_node("Transpose", [PLANES], [old], perm=[0, 2, 3, 1])
    else:
        step = helper.make_node("Identity", [PLANES], [old])
    _replace_input(model, old, planes, [step])


def _replace_input(
    model: ModelProto, old: str, new: onnx.ValueInfoProto, steps: list[onnx.NodeProto]
) -> None:
    graph = model.graph
    next(value for value in graph.input if value.name == old).CopyFrom(new)
    for step in reversed(steps):
        graph.node.insert(0, step)
    del graph.value_info[:]
    for value in graph.output:
        value.type.tensor_type.ClearField("shape")
