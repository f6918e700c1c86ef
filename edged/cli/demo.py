"""`edged demo`"""

from __future__ import annotations

import os
import signal
import tempfile
from pathlib import Path

import click

from edged.cli import options
from edged.config.camera import Camera
from edged.config.load import LoadedConfig
from edged.config.models import MOTION_DETECTOR, DetectorConfig
from edged.config.rules import Rule
from edged.config.schema import ANY_PORT, Config, Web
from edged.core.errors import EdgedError
from edged.daemon.finished import FinishedFrame
from edged.daemon.supervisor import run_daemon
from edged.models import store
from edged.models.catalogue import RESNET18, YOLOX_NANO
from edged.models.download import download
from edged.models.store import cache_directory
from edged.tools.demo_scene import draw_demo_scene
from edged.tools.recorder import Recorder
from edged.vision.rules.line import LineRule
from edged.vision.rules.loiter import LoiterRule

SECONDS = 22.0
FPS = 10.0
CAMERA = "demo"
WEB = Web(port=ANY_PORT)

PETS_URL = "https://raw.githubusercontent.com/opencv/opencv/4.6.0/samples/data/vtest.avi"
PETS_SHA256 = "45cddc9490be69345cbdab64ca583be65987e864ca408038e648db99e10516cf"
PETS_RULES: list[Rule] = [
    LineRule(name="crossing", points=[(0.5, 0.25), (0.5, 0.9)], labels=["person"]),
    LoiterRule(
        name="corner",
        points=[(0.62, 0.3), (0.95, 0.3), (0.95, 0.7), (0.62, 0.7)],
        seconds=5,
        labels=["person"],
    ),
]


@click.command("demo")
@click.option("--loop", is_flag=True, help="Keep going until Ctrl-C.")
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="edged-demo",
    show_default=True,
    help="The folder for the annotated video.",
)
@options.model_options
def command(loop: bool, output: Path, model_dir: Path | None, detector: str | None) -> None:
    """Show the whole daemon at work, with no set-up and, if need be, no network."""
    with tempfile.TemporaryDirectory(prefix="edged-demo-") as scratch:
        config = _real_footage(model_dir, detector) or _drawn_scene(Path(scratch))
        loaded = options.adjust(LoadedConfig(config).replace(node=CAMERA, web=WEB), None, None)
        if not loop:
            click.echo(f"It ends after {SECONDS:g} s. To explore its web page, add --loop.")
        click.echo(f"In another terminal, try: edged status --state-dir {scratch}\n")
        with Recorder(config.cameras, {CAMERA: FPS}, render=output) as recorder:

            def observe(frame: FinishedFrame) -> None:
                if frame.ref.time < SECONDS:
                    recorder.write(frame)
                elif not loop:
                    signal.raise_signal(signal.SIGTERM)

            run_daemon(lambda: loaded, Path(scratch), observe)
    click.echo(f"\nThe annotated video is {output / CAMERA}.mp4")


def _real_footage(model_dir: Path | None, detector: str | None) -> Config | None:
    if detector == MOTION_DETECTOR:
        return None
    named = os.environ.get("EDGED_TEST_DATA")
    test_data = Path(named) if named and Path(named).is_dir() else None
    model_dir = model_dir or (test_data and test_data / "models")
    try:
        store.locate(detector or YOLOX_NANO, model_dir)
        clip = _pets_clip(model_dir, test_data)
    except EdgedError as error:
        if detector not in (None, YOLOX_NANO):
            raise
        click.echo(f"{error}\n")
        return None
    classifiers = Config(cameras={}).classifiers
    try:
        store.locate(RESNET18, model_dir)
    except EdgedError:
        click.echo("ResNet-18 cannot be had, so vehicles get no attribute.")
        classifiers = {}
    click.echo(f"Running {detector or 'YOLOX-Nano'} on the PETS 2009 clip (University of Reading).")
    return Config(
        cameras={CAMERA: Camera(source=str(clip.resolve()), fps=FPS, loop=True, rules=PETS_RULES)},
        detector=DetectorConfig(model=detector or YOLOX_NANO),
        classifiers=classifiers,
        model_dir=str(model_dir.resolve()) if model_dir else None,
    )


def _pets_clip(model_dir: Path | None, test_data: Path | None) -> Path:
    cached = cache_directory() / "vtest.avi"
    folders = [model_dir, test_data and test_data / "data/pets09-s2l1", cached.parent]
    for path in (folder / cached.name for folder in folders if folder):
        if path.is_file():
            return path
    return download(PETS_URL, cached, PETS_SHA256)


def _drawn_scene(folder: Path) -> Config:
    click.echo("Running the motion detector, which needs no model, on a drawn scene.")
    clip = folder / "scene.mp4"
    rules = draw_demo_scene(clip)
    return Config(
        cameras={CAMERA: Camera(source=str(clip), fps=FPS, loop=True, rules=rules)},
        detector=DetectorConfig(model=MOTION_DETECTOR),
    )
