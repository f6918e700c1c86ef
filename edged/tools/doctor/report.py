"""`edged doctor --report`: what a board's owner can send to those who have no such board."""

from __future__ import annotations

import re
import shlex
import shutil
from collections.abc import Iterable, Iterator
from functools import partial
from importlib import metadata
from pathlib import Path

import msgspec

from edged.config.camera import AUTO, PRESETS, Camera
from edged.config.models import (
    MOTION_DETECTOR,
    ClassifierConfig,
    DetectorConfig,
    ModelConfig,
)
from edged.config.schema import Config
from edged.core.errors import EdgedError
from edged.core.picture import Picture
from edged.core.whole_file import write_whole
from edged.models import store
from edged.models.backends.opencl import BUILD_SECONDS
from edged.models.catalogue import PUBLISHED, RESNET18
from edged.models.fallback.choices import Choice, choices
from edged.models.picture_model import known_picture
from edged.tools.demo_scene import draw_demo_scene
from edged.tools.doctor import links
from edged.tools.doctor.checkup import run_checks
from edged.tools.doctor.machine import Check, Finding, failure, installed, ok, warning
from edged.tools.model_timing import time_choice
from edged.video.hardware.commands import chosen
from edged.video.pins import Pins

FORMAT_VERSION = 1
TIMING_SECONDS = 2.0
BOARD_OF = {"rkmpp": "rkmpp", "mppvideodec": "rkmpp", "jetson": "jetson"}
"""By preset: what `auto` means on the boards that have it."""
OTHER_PACKAGES = ("edged", "onnxruntime-gpu", "tflite-runtime")


def trials(config: Config, scratch: Path) -> Iterator[Finding]:
    """The models' timings and the decoders' results, one at a time so that none slows another."""
    sections = [
        config.detector,
        *config.classifiers.values(),
        DetectorConfig(),
        ClassifierConfig(model=RESNET18),
    ]
    timings = Check("timing", BUILD_SECONDS, partial(_time_all, sections, config.model_folder))
    for check in (timings, *_decoders(scratch / "street.mp4")):
        yield from run_checks([check])


def write_report(path: Path, findings: Iterable[Finding], tried: Iterable[Finding]) -> None:
    needed = (re.split(r"[^\w-]", line)[0] for line in metadata.requires("edged") or ())
    versions = {name: installed(name) for name in sorted({*needed, *OTHER_PACKAGES})}
    report = {
        "version": FORMAT_VERSION,
        "packages": {name: version for name, version in versions.items() if version},
        "findings": [finding._asdict() for finding in findings],
        "trials": [finding._asdict() for finding in tried],
    }
    try:
        write_whole(path, msgspec.json.format(msgspec.json.encode(report)))
    except OSError as error:
        raise EdgedError(f"Cannot write {path}: {error.strerror}.") from None


def _time_all(sections: list[ModelConfig], folder: Path | None) -> Iterator[Finding]:
    ways = {str(way): (way, section) for section in sections for way in choices(section, folder)}
    for choice, section in ways.values():
        if choice.model != MOTION_DETECTOR:
            yield _timed(choice, section, folder)


def _timed(choice: Choice, section: ModelConfig, folder: Path | None) -> Finding:
    subject = f"timing of {choice}"
    if choice.model in PUBLISHED and not store.find(choice.model, folder):
        return warning(subject, "it has not been downloaded", "Run `edged models fetch`.")
    picture = Picture.from_bgr(known_picture(1280, 720)[0])
    timing = time_choice(choice, section, folder, picture, (416, 416), TIMING_SECONDS)
    if timing.error or not timing.size:
        return failure(subject, "it does not work", timing.error or "")
    return ok(
        subject,
        f"{timing.median_ms:.1f} ms a call at {timing.size[0]}x{timing.size[1]}, "
        f"{timing.cpu_ms:.1f} ms of CPU; loaded in {timing.load_s:g} s",
    )


def _decoders(clip: Path) -> Iterator[Check]:
    """The presets of this kind of board, and those of no board whose program is installed."""
    draw_demo_scene(clip)
    for name, command in PRESETS.items():
        installed = shutil.which(shlex.split(command)[0]) is not None
        worth_trying = BOARD_OF[name] == chosen(AUTO) if name in BOARD_OF else installed
        if worth_trying:
            streams = {name: Camera(source=str(clip), loop=True, decoder=name)}
            yield Check(name, 2 * links.LOOK_SECONDS, partial(_decoded, streams))


def _decoded(streams: dict[str, Camera]) -> Iterator[Finding]:
    findings = links.check_streams(streams, Pins())
    return (each for each in findings if each.subject not in streams or each.verdict != "ok")
