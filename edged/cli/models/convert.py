"""`edged models convert`"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import click

from edged.cli import options
from edged.cli.models import Canvas, model_name
from edged.cli.options import loader
from edged.config.load import LoadedConfig
from edged.config.schema import Config
from edged.config.yaml_writer import to_yaml
from edged.core.errors import ModelError, SourceError
from edged.models.catalogue import YOLOX_NANO
from edged.tools.convert import request
from edged.tools.convert.converter import Converter, sizes_of
from edged.tools.convert.npu import find_toolkit
from edged.tools.convert.original import Original, load_original
from edged.tools.convert.request import add_original, drafted, home_of, require_room
from edged.tools.convert.samples import list_pictures, read_pictures, watch_cameras
from edged.tools.convert.split import RK3588, Precision
from edged.tools.train.examples import PICTURE_SUFFIXES
from edged.vision.mosaic.packing import Size

LOOSE_PICTURES = "pictures"


@click.command("convert", context_settings={"show_default": True})
@click.argument("sources", metavar="FOOTAGE...", nargs=-1, required=True)
@click.option(
    "--output", "-o", type=click.Path(file_okay=False, path_type=Path), default="converted"
)
@click.option(
    "--model",
    "models",
    multiple=True,
    help="yolox_nano, resnet18 or an ONNX file; repeatable.  [default: the config's, or both]",
)
@click.option(
    "--target",
    type=click.Choice([RK3588.name, "cpu"], case_sensitive=False),
    default=RK3588.name,
    help="RKNN for the NPU, or INT8 ONNX for any CPU.",
)
@click.option(
    "--precision", type=click.Choice(RK3588.precisions, case_sensitive=False), default="int8"
)
@click.option(
    "--size",
    "sizes",
    type=Canvas(),
    multiple=True,
    help="A detector's canvas; repeatable.  [default: 416x416 and 256x256, or its only one]",
)
@click.option(
    "--samples",
    "count",
    type=click.IntRange(12, 1500),
    default=120,
    help="Frames or crops for each model and size. A third are held out.",
)
@click.option(
    "--seconds",
    type=click.IntRange(1, 7 * 86400),
    default=120,
    help="How long to watch cameras, and how far to read each recording.",
)
@click.option(
    "--toolkit",
    envvar="EDGED_RKNN_TOOLKIT",
    show_envvar=True,
    type=click.Path(path_type=Path),
    help="The virtual environment that has rknn-toolkit2.  [default: in edged's cache]",
)
@options.model_dir_option
def command(
    sources: tuple[str, ...],
    output: Path,
    models: tuple[str, ...],
    target: str,
    precision: Precision,
    sizes: tuple[Size, ...],
    count: int,
    seconds: int,
    toolkit: Path | None,
    model_dir: Path | None,
) -> None:
    """Make RKNN or INT8 models, calibrated on your footage, in a folder to copy to the board.

    FOOTAGE is a config, for its cameras and models, or else videos and camera URLs; and any
    pictures or folders of pictures.
    """
    if target == "cpu" and precision != "int8":
        raise click.UsageError("--target cpu makes INT8 models only")
    loaded, pictures = _read_sources(sources, model_dir)
    python = None if target == "cpu" else find_toolkit(toolkit)
    config = loaded.config
    model_dir = config.model_folder
    names = list(dict.fromkeys(map(model_name, models))) or request.models_of(config)
    originals = [load_original(name, model_dir) for name in names]
    require_room(originals, output)
    detector = next((each for each in originals if not each.classifies), None)
    watcher = request.watcher(loaded, detector or load_original(YOLOX_NANO, model_dir))
    samplers = [
        request.sampler(
            each, _sizes(each, sizes), config, count, len(config.cameras) + len(pictures)
        )
        for each in originals
    ]
    with drafted(output) as draft:
        if config.cameras:
            cameras = ", ".join(config.cameras)
            _note(f"Watching {cameras} for up to {seconds} s each. Ctrl-C goes on to convert.")
            watch_cameras(watcher, seconds, samplers, _note)
        if pictures:
            read_pictures(pictures, watcher.config, samplers, _note)
        for original, sampler in zip(originals, samplers, strict=True):
            home = home_of(original, draft)
            home.mkdir(exist_ok=True)
            samples = {
                size: subsampler.samples() for size, subsampler in sampler.subsamplers.items()
            }
            converter = Converter(original, samples, request.labels_of(original, config), home)
            lines = converter.for_npu(python, precision) if python else converter.for_cpu()
            _report(original, lines, home / f"{original.name}.report.txt")
            add_original(original, home)
        if not python and not any(draft.rglob("*-int8.onnx")):
            raise SourceError("Nothing was converted. Give footage with objects in view.")
    click.echo(f"Copy {output} to the board, beside the config, and put this in the config:\n")
    for line in _config_lines(originals, output):
        click.echo(f"  {line}")


def _read_sources(
    sources: Sequence[str], model_dir: Path | None
) -> tuple[LoadedConfig, dict[str, list[Path]]]:
    """The config of the videos and cameras, and the pictures by folder."""
    pictures: dict[str, list[Path]] = {}
    moving = []
    for source in sources:
        path = Path(source)
        if "://" not in source and (path.is_dir() or path.suffix.lower() in PICTURE_SUFFIXES):
            key = f"{source}/" if path.is_dir() else LOOSE_PICTURES
            pictures.setdefault(key, []).extend(list_pictures(path, _note))
        else:
            moving.append(source)
    if moving:
        return loader(tuple(moving), model_dir, None)(), pictures
    return options.adjust(LoadedConfig(Config(cameras={})), model_dir, None), pictures


def _sizes(original: Original, wanted: Sequence[Size]) -> list[Size]:
    sizes = sizes_of(original, wanted)
    if not original.classifies and (refused := set(wanted).difference(sizes)):
        raise ModelError(
            "{} does not work at {}x{}. Export it at that size, or leave --size out.".format(
                original.source, *min(refused)
            )
        )
    return sizes


def _report(original: Original, lines: Iterable[str], path: Path) -> None:
    click.secho(original.name, bold=True)
    with path.open("w", encoding="utf-8") as report:
        for line in lines:
            click.echo(line)
            print(line, file=report)
    click.echo()


def _config_lines(originals: Sequence[Original], output: Path) -> Iterator[str]:
    """With paths from a config that lies beside the folder."""
    name = Path(output.resolve().name)
    if any(original.built_in for original in originals):
        yield f"model_dir: {to_yaml(str(name))}"
    own = [(each, to_yaml(str(name / each.name))) for each in originals if not each.built_in]
    yield from (f"detector: {{model: {path}}}" for each, path in own if not each.classifies)
    if classifiers := [(to_yaml(each.name), path) for each, path in own if each.classifies]:
        yield "classifiers:"
        for attribute, path in classifiers:
            yield f"  {attribute}: {{model: {path}, labels: [person]}}   # the objects to show it"


def _note(text: str) -> None:
    click.echo(text, err=True)
