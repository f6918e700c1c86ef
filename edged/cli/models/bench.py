"""`edged models bench`"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import click
import cv2
import msgspec
import numpy as np

from edged.cli.options import model_dir_option
from edged.cli.tables import print_table
from edged.config.models import AUTO, ClassifierConfig, DetectorConfig, ModelConfig
from edged.config.normalise import normalise_chain
from edged.config.problems import ConfigProblem
from edged.core.errors import EdgedError, ModelError
from edged.core.picture import Picture
from edged.models.catalogue import PUBLISHED, RESNET18, YOLOX_NANO
from edged.models.classifying.trained import is_head
from edged.models.description import describe
from edged.models.fallback.choices import choices
from edged.models.identity import identify
from edged.models.manifest import read_manifest
from edged.models.picture_model import known_picture
from edged.tools.model_timing import ModelTiming, time_choice

FRAME_SIZE = 1280, 720


@click.command("bench")
@click.argument("model", default=YOLOX_NANO)
@click.option("--backend", default=AUTO, help="One backend.  [default: each that is installed]")
@click.option("--option", "options", multiple=True, metavar="KEY=VALUE", help="For the backend.")
@click.option("--threads", type=click.IntRange(1, 64), default=1, show_default=True)
@click.option(
    "--side",
    type=click.IntRange(128, 2048),
    default=416,
    show_default=True,
    help="Of the canvas, for a detector that takes any size.",
)
@click.option("--seconds", type=click.FloatRange(0, 3600), default=3.0, show_default=True)
@click.option(
    "--picture",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Time it on this picture, and show what it finds there.",
)
@click.option("--json", "as_json", is_flag=True, help="Print everything, for a script.")
@model_dir_option
def command(
    model: str,
    backend: str,
    options: tuple[str, ...],
    threads: int,
    side: int,
    seconds: float,
    picture: Path | None,
    as_json: bool,
    model_dir: Path | None,
) -> None:
    """Time a model, from a camera's picture to its boxes or scores.

    MODEL is yolox_nano, resnet18, a model's file or a folder of conversions.
    """
    frame = _read_picture(picture) if picture else Picture.from_bgr(known_picture(*FRAME_SIZE)[0])
    section = _section(model, backend, _pairs(options), threads)
    timings = [
        time_choice(replace(choice, model=file), section, model_dir, frame, (side, side), seconds)
        for choice in choices(section, model_dir)
        for file in (choice.model, *choice.smaller)
    ]
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(timings)))
    if all(timing.error for timing in timings):
        raise ModelError("\n".join(dict.fromkeys(str(timing.error) for timing in timings)))
    if not as_json:
        _print(timings, show_findings=picture is not None)


def _section(model: str, backend: str, options: dict[str, str], threads: int) -> ModelConfig:
    written = ModelConfig(model=model, backend=backend, backend_options=options, threads=threads)
    try:
        section = normalise_chain(written, list(PUBLISHED), Path.cwd())
    except ConfigProblem as problem:
        raise click.UsageError(f"{problem.message}. {problem.suggestion or ''}".strip()) from None
    if is_head(section.model):  # its own work is nothing beside the network's
        section = msgspec.structs.replace(section, model=RESNET18)
    kind = ClassifierConfig if _classifies(section) else DetectorConfig
    return kind(**msgspec.structs.asdict(section))


def _classifies(section: ModelConfig) -> bool:
    path = Path(section.model)
    if section.model in PUBLISHED or not path.exists():
        return section.model == RESNET18
    if path.is_dir():
        manifests = filter(None, map(read_manifest, path.iterdir()))
        return {manifest.family for manifest in manifests} == {"classifier"}
    family = describe(path).family
    if family is None and "delegate" not in section.backend_options:
        family = identify(path).manifest.family
    return family == "classifier"


def _pairs(options: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in option for option in options):
        raise click.BadParameter("write KEY=VALUE", param_hint="--option")
    return dict(option.split("=", 1) for option in options)


def _read_picture(path: Path) -> Picture:
    try:
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    except cv2.error:
        image = None
    if image is None or min(image.shape[:2]) < 2:
        raise EdgedError(f"{path} is not a picture that can be read, such as a JPEG or a PNG.")
    return Picture.from_bgr(np.asarray(image, np.uint8))


def _print(timings: list[ModelTiming], *, show_findings: bool) -> None:
    header = "model", "backend", "input", "load s", "median ms", "95% ms", "CPU ms", "a second"
    print_table(header, [_row(timing) for timing in timings if not timing.error])
    for timing in timings:
        title = f"{Path(timing.model).name} on {timing.backend}"
        if timing.error:
            click.echo(f"\n{title} does not work: {timing.error}")
        elif show_findings:
            click.echo(f"\n{title} finds{':' if timing.found else ' nothing.'}")
            for each in timing.found or ():
                click.echo(f"  {each.label} {each.score:.2f} {each.box or ''}".rstrip())


def _row(timing: ModelTiming) -> tuple[str, ...]:
    assert timing.size
    assert timing.median_ms
    figures = timing.load_s, timing.median_ms, timing.p95_ms, timing.cpu_ms, 1000 / timing.median_ms
    size = "{}x{}".format(*timing.size)
    return Path(timing.model).name, timing.backend, size, *(f"{each:.1f}" for each in figures)
