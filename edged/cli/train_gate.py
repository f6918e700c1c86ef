"""`edged train --gate`"""

from __future__ import annotations

import tempfile
from collections.abc import Iterable
from pathlib import Path

import click
import cv2
from msgspec.structs import replace
from tqdm import tqdm

from edged.cli.tables import print_table
from edged.config.flow import to_yaml
from edged.config.load import LoadedConfig
from edged.config.schema import Config
from edged.daemon.plan import make_plan
from edged.errors import EdgedError
from edged.models.catalogue import RESNET18
from edged.models.files import store
from edged.models.manifest import write_manifest
from edged.teaching.gate.rehearsal import Moment, moments
from edged.teaching.gate.student import MANIFEST, Student
from edged.teaching.gate.teacher import ask_teacher
from edged.teaching.gate.trial import Outcome, try_gates
from edged.teaching.watching import eyes_only
from edged.video.probe import probe_file
from edged.whole_file import write_whole

MAX_SECONDS = 3600.0
TRAINING_SHARE = 0.7
LEAST_EXAMPLES = 10  # frames with a moving object
ENOUGH_OBJECTS = 20
NOISE = 0.05  # two timings of the same work differ by this share
PIXELS, AFTER, ALONE = "pixels", "learned, after pixels", "learned, alone"


def train_gate(loaded: LoadedConfig, recording: Path, camera: str, output: Path) -> None:
    """`camera` lends its settings to the recording."""
    config = _config_of(loaded, recording, camera)
    probe_file(recording)
    output.parent.mkdir(parents=True, exist_ok=True)
    cv2.setNumThreads(1)
    weights = store.locate(RESNET18, config.model_folder)
    truth = ask_teacher(config, _shown("Watching", moments(config, 0, MAX_SECONDS)))
    end = max(truth.record.boxes, default=0.0)
    split = end * TRAINING_SHARE
    samples = [sample for sample in truth.samples if sample.time < split]
    if sum(bool(truth.moving(sample.time)) for sample in samples) < LEAST_EXAMPLES:
        raise EdgedError(
            f"The detector found too little that moves in the first {split:.0f} s of {recording} "
            "to learn from. Record a time when people or vehicles come and go."
        )
    model = Student(weights).learn(samples, truth, config.cameras[camera].masks)

    with tempfile.TemporaryDirectory(prefix="edged-gate-") as scratch:
        draft = Path(scratch, "gate.onnx")
        _write(draft, model)
        pixels = config.cameras[camera].gate
        after = replace(pixels, model=str(draft))
        gates = {PIXELS: pixels, AFTER: after, ALONE: replace(after, alone=True)}
        held_out = _shown("Trying", moments(config, split, MAX_SECONDS))
        outcomes = try_gates(config, gates, held_out, truth)
    click.echo(f"Trained on the first {split:.0f} s, and tried on the next {end - split:.0f} s:\n")
    _report(outcomes)
    _write(output, model)
    click.echo(f"\nWrote {output} and its manifest. To use it, give the camera:\n")
    click.echo(f"  gate: {{model: {to_yaml(str(output.absolute()))}}}")


def _config_of(loaded: LoadedConfig, recording: Path, name: str) -> Config:
    bare = eyes_only(loaded, [name], [])
    camera = replace(bare.config.cameras[name], source=str(recording.absolute()))
    return make_plan(bare.replace(cameras={name: camera})).config


def _shown(doing: str, frames: Iterable[Moment]) -> Iterable[Moment]:
    return tqdm(frames, doing, unit=" frames", disable=None, leave=False)


def _write(path: Path, model: bytes) -> None:
    write_whole(path, model)
    write_manifest(path, MANIFEST)


def _report(outcomes: dict[str, Outcome]) -> None:
    header = "gate", "detector calls", "gate ms", "detector ms", "objects missed", "longest delay"
    print_table(header, (_row(name, outcome) for name, outcome in outcomes.items()))
    pixels = outcomes[PIXELS]
    click.echo(f"\nTimes are this machine's CPU time a frame, over {pixels.record.frames} frames.")
    click.echo(verdict(pixels, outcomes[AFTER]))
    if pixels.objects < ENOUGH_OBJECTS:
        click.echo(f"{pixels.objects} object(s) are too few to be sure of what it misses.")


def _row(name: str, outcome: Outcome) -> tuple[object, ...]:
    record = outcome.record
    seconds = record.gate_seconds, record.detector_seconds
    times = (f"{1000 * each / record.frames:.2f}" for each in seconds)
    missed = f"{outcome.missed} of {outcome.objects}"
    return name, record.looks, *times, missed, f"{outcome.longest_delay:.1f} s"


def verdict(pixels: Outcome, learned: Outcome) -> str:
    cost = learned.record.seconds / pixels.record.seconds
    figure = f"With it, gate and detector take {cost:.0%} of the time that they take without."
    if learned.missed > pixels.missed:
        return f"{figure} It misses objects that the pixel gate finds: do not use it."
    if cost > 1 + NOISE:
        return f"{figure} It costs more than it saves: keep the pixel gate."
    if cost > 1 - NOISE:
        return f"{figure} It saves nothing to speak of: keep the pixel gate."
    return f"{figure} It is worth using."
