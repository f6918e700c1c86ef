"""`edged models split`"""

from __future__ import annotations

from contextlib import closing, suppress
from pathlib import Path
from typing import get_args

import click
import numpy as np
from msgspec.structs import replace
from onnx import ModelProto

from edged.cli import options
from edged.cli.models import Canvas, model_name
from edged.config.models import CPU
from edged.core.errors import ModelError
from edged.models import store
from edged.models.backends.opening import open_session
from edged.models.backends.session import InferenceError, ModelFile, Placement, Shape, Tensor
from edged.models.backends.split import SUFFIX
from edged.models.catalogue import RESNET18
from edged.models.identity import identify
from edged.models.manifest import Manifest, write_manifest
from edged.models.preparing.onnx_graph import read_model
from edged.tools.convert.dataflow import Dataflow
from edged.tools.convert.original import cpu_session, load_original
from edged.tools.convert.request import drafted
from edged.tools.convert.split import (
    RK3588,
    Precision,
    describe,
    find_device,
    plan,
    write_onnx_parts,
)
from edged.vision.mosaic.packing import Size

TOLERANCE = 1e-3  # of an output's largest value; adding in another order moves it far less


@click.command("split", context_settings={"show_default": True})
@click.argument("model")
@click.option("--device", default=RK3588.name, help="Or opencl, or a YAML file that describes one.")
@click.option(
    "--precision",
    type=click.Choice(get_args(Precision), case_sensitive=False),
    help="In which the device will run its parts.  [default: the first that it lists]",
)
@click.option("--size", type=Canvas(), help="Of the picture, if not the model's own.")
@click.option(
    "--output",
    "-o",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write the parts to this folder, as ONNX files. Without it, only the plan is printed.",
)
@options.model_dir_option
def command(
    model: str,
    device: str,
    precision: Precision | None,
    size: Size | None,
    output: Path | None,
    model_dir: Path | None,
) -> None:
    """Cut a model into parts for a device and for the CPU, and say why at each cut.

    MODEL is an ONNX file, yolox_nano or resnet18. `edged models convert` does this by itself.
    """
    target = find_device(device)
    precision = precision or target.precisions[0]
    if precision not in target.precisions:
        raise click.UsageError(f"{target.name} has only {' and '.join(target.precisions)}")
    name = model_name(model)
    graph, manifest = _read(name, model_dir)
    size = size or (manifest.size if manifest else None)
    flow = Dataflow(graph, _shapes(graph, size))
    parts = plan(flow, target, precision)
    for line in describe(flow, parts, f"{target.name}, in {precision}"):
        click.echo(line)
    if not output:
        return
    file = Path(name).stem + SUFFIX
    with drafted(output) as draft:
        write_onnx_parts(flow, parts, draft / file)
        difference, shapes = _compare(flow, draft / file)
        if manifest:
            write_manifest(draft / file, replace(manifest, size=size, outputs=shapes))
    click.echo(f"Wrote {output / file}. On noise it differs from the whole by {difference:.1g}.")


def _read(name: str, model_dir: Path | None) -> tuple[ModelProto, Manifest | None]:
    """Any graph can be split, though only a detector or a classifier has a manifest."""
    if name == RESNET18:
        original = load_original(name, model_dir)
        return original.graph, original.manifest
    source = store.locate(name, model_dir)
    graph = read_model(source)
    with suppress(ModelError):
        return graph, identify(source).manifest
    return graph, None


def _shapes(graph: ModelProto, size: Size | None) -> dict[str, Shape]:
    """A free batch becomes one, and a picture gets `size`."""
    weights = {tensor.name for tensor in graph.graph.initializer}
    shapes = {}
    for value in (value for value in graph.graph.input if value.name not in weights):
        sides = [max(side.dim_value, 0) for side in value.type.tensor_type.shape.dim]
        if size and (layout := Tensor(value.name, tuple(sides)).layout):
            first = 2 if layout == "nchw" else 1
            sides[first : first + 2] = size[::-1]
        if not all(sides[1:]):
            raise ModelError(f"The input {value.name} has no fixed shape. Give a picture --size.")
        shapes[value.name] = tuple(side or 1 for side in sides)
    return shapes


def _compare(flow: Dataflow, path: Path) -> tuple[float, list[list[int]]]:
    """The largest difference between the parts and the whole, and the outputs' shapes."""
    noise = np.random.default_rng(0)
    with (
        closing(cpu_session(flow.model)) as whole,
        closing(open_session(ModelFile(path), Placement(CPU))) as split,
    ):
        feed = {
            tensor.name: noise.random([side or 1 for side in tensor.shape])
            * (255 if tensor.dtype == "uint8" else 1)
            for tensor in whole.inputs
        }
        try:
            pairs = list(zip(split.run(feed).values(), whole.run(feed).values(), strict=True))
        except InferenceError as error:
            raise ModelError(f"The model fails on noise: {error}") from None
    differences = [0.0]
    for found, expected in pairs:
        scale = np.abs(expected.astype(float)).max(initial=1, where=np.isfinite(expected))
        if found.shape != expected.shape or not np.allclose(
            found, expected, rtol=0, atol=TOLERANCE * scale, equal_nan=True
        ):
            raise ModelError("The parts do not give what the whole model gives; none is written.")
        differences.append(np.nan_to_num(abs(found.astype(float) - expected)).max(initial=0))
    return max(differences), [list(expected.shape) for _, expected in pairs]
