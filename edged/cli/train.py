"""`edged collect` and `edged train`"""

from __future__ import annotations

import os
import shlex
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import click
import cv2
from msgspec.structs import replace
from tqdm import tqdm

from edged.cli import options
from edged.cli.options import loader, targets_argument
from edged.cli.tables import print_table
from edged.config.load import LoadedConfig, config_for_sources, load_config
from edged.config.models import CPU, HEAD_SUFFIX
from edged.config.problems import ConfigProblem
from edged.config.schema import Config
from edged.config.values import check_name
from edged.config.yaml_writer import to_yaml
from edged.core.errors import EdgedError
from edged.core.whole_file import write_whole
from edged.daemon import logs
from edged.daemon.finished import FinishedFrame
from edged.daemon.plan import make_plan
from edged.models import store
from edged.models.backends.session import Placement
from edged.models.catalogue import MOBILENET
from edged.models.classifying.scorer import load_backbone
from edged.models.classifying.trained import encode_head
from edged.models.manifest import write_manifest
from edged.tools.train.classifier import ClassScores, Misclassified, TrainingSet
from edged.tools.train.collector import Collector
from edged.tools.train.examples import MAX_PICTURES, UNSORTED, find_examples
from edged.tools.train.footage import eyes_only, watch
from edged.tools.train.gate_model import MANIFEST, GateTrainer
from edged.tools.train.gate_trial import CapturedFrame, GateResult, ask_teacher, moments, try_gates
from edged.video.files import probe_file
from edged.vision.results import Detections
from edged.vision.tracks import Tracks

MAX_MINUTES = 7 * 24 * 60

MIN_SCORE = 0.7  # of two answers one always scores 0.5, so the usual default would never hold back
ENOUGH_TRACKS = 20
SHOWN_MISTAKES = 5

MAX_SECONDS = 3600.0
TRAINING_SHARE = 0.7
LEAST_EXAMPLES = 10  # frames with a moving object
ENOUGH_OBJECTS = 20
NOISE = 0.05  # two timings of the same work differ by this share
PIXELS, AFTER, ALONE = "pixels", "learned, after pixels", "learned, alone"


@click.command("collect", context_settings={"show_default": True})
@targets_argument
@click.option(
    "--output",
    "-o",
    type=click.Path(file_okay=False, path_type=Path),
    default="crops",
    help="Crops go into its `unsorted` folder, beside any that are there.",
)
@click.option("--label", "labels", multiple=True, help="Only this kind of object; repeatable.")
@click.option("--camera", "cameras", multiple=True, help="Only this camera; repeatable.")
@click.option(
    "--count", type=click.IntRange(1, MAX_PICTURES), default=500, help="Stop at this many crops."
)
@click.option(
    "--minutes",
    type=click.FloatRange(0.001, MAX_MINUTES),
    default=60,
    help="Stop after this long, or this far into each recording.",
)
@click.option("--per-track", type=click.IntRange(1, 50), default=6, help="Views of one object.")
@options.model_options
def collect_command(
    targets: tuple[str, ...],
    output: Path,
    labels: tuple[str, ...],
    cameras: tuple[str, ...],
    count: int,
    minutes: float,
    per_track: int,
    model_dir: Path | None,
    detector: str | None,
) -> None:
    """Save pictures of each tracked object, to sort into folders for `edged train`.

    It publishes nothing, and can run beside the daemon. Ctrl-C ends it early, and loses nothing.
    """
    if not minutes > 0:
        raise click.BadParameter("it must be a number", param_hint="--minutes")
    parts = ",".join(labels).lower().split(",")
    wanted = [" ".join(part.split()) for part in parts if part.strip()]
    loaded = eyes_only(loader(targets, model_dir, detector)(), cameras, wanted)
    # A mistake must leave no folder behind, and must not wait for its recording's turn.
    make_plan(loaded)
    for camera in loaded.config.cameras.values():
        if camera.is_file:
            probe_file(Path(camera.source))
    unsorted = output / UNSORTED
    unsorted.mkdir(parents=True, exist_ok=True)
    collector = Collector(unsorted, wanted or loaded.config.tracked_labels, per_track, count)
    tqdm.monitor_interval = 0  # no thread may be running when the workers are forked
    with tqdm(total=count, unit=" crops", disable=None, leave=False) as progress:

        def observe(frame: FinishedFrame) -> bool:
            detections, tracks = frame.result(Detections), frame.result(Tracks)
            if detections and tracks and frame.ref.has_pixels:
                collector.look(frame.ref.camera, frame.picture, detections, tracks)
                progress.update(collector.saved.total() - progress.n)
            return not collector.full

        watch(loaded, minutes * 60, observe)
    if not collector.saved:
        raise EdgedError(f"No {' or '.join(wanted) or 'object'} was seen, so nothing was saved.")
    rows = [(label, collector.tracks[label], n) for label, n in collector.saved.most_common()]
    print_table(("label", "tracks", "crops"), rows)
    click.echo(
        f"\nThey are in {unsorted}. Make a folder in {output} for each answer, move the pictures "
        f"there without renaming them, and run:\n\n  edged train {shlex.quote(str(output))}"
    )


@click.command("train")
@click.argument(
    "source", metavar="FOLDER | --gate RECORDING", type=click.Path(exists=True, path_type=Path)
)
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write.  [default: FOLDER.head, or CAMERA-gate.onnx]",
)
@click.option("--gate", is_flag=True, help="Train a learned gate on a camera's recording.")
@click.option(
    "--config",
    type=click.Path(path_type=Path),
    help="For a gate: take the detector, the labels and the camera's settings from here.",
)
@click.option("--camera", help="Which of that config's cameras made the recording.")
@options.model_options
def command(
    source: Path,
    output: Path | None,
    gate: bool,
    config: Path | None,
    camera: str | None,
    model_dir: Path | None,
    detector: str | None,
) -> None:
    """Train a classifier on FOLDER, which has a subfolder of pictures for each answer.

    With --gate, train a camera's learned gate on a recording, with the detector as teacher.
    """
    logs.start_logging()
    if output and not output.name:
        raise click.BadParameter("give a file name", param_hint="--output")
    if not gate:
        if config or camera or detector:
            raise click.UsageError("--config, --camera and --detector go with --gate")
        _train_head(source, output, model_dir)
        return

    if source.is_dir():
        raise click.BadParameter(f"{source} is a folder, not a video", param_hint="RECORDING")
    loaded = load_config(config) if config else config_for_sources([str(source.absolute())])
    names = list(loaded.config.cameras)
    if not camera and len(names) > 1:
        raise click.UsageError(f"say which --camera made the recording: {', '.join(names)}")
    camera = camera or names[0]
    output = _with_suffix(output or Path(f"{camera}-gate"), ".onnx")
    train_gate(options.adjust(loaded, model_dir, detector), source, camera, output)


def _with_suffix(path: Path, suffix: str) -> Path:
    return path if path.suffix.lower() == suffix else path.with_name(path.name + suffix)


def _train_head(folder: Path, output: Path | None, model_dir: Path | None) -> None:
    if not folder.is_dir():
        raise click.BadParameter(
            f"{folder} is not a folder; a recording needs --gate", param_hint="FOLDER"
        )
    output = _with_suffix(output or Path(folder.resolve().name or "taught"), HEAD_SUFFIX)
    try:
        check_name(output.stem)
    except ConfigProblem as problem:
        raise click.UsageError(
            f"{output.stem!r} would name the attribute, but {problem.message}. "
            "Choose another name with --output."
        ) from None
    examples = find_examples(folder, _note)
    output.parent.mkdir(parents=True, exist_ok=True)
    backbone = load_backbone(model_dir, Placement(CPU, threads=min(os.cpu_count() or 1, 4)))
    with tqdm(examples, unit=" pictures", disable=None, leave=False) as progress:
        dataset = TrainingSet.read(progress, backbone, folder, _note)
    _report(*dataset.examine(MIN_SCORE))
    write_whole(output, encode_head(dataset.head()))
    click.echo(f"\nWrote {output}, trained on all {len(dataset.examples)} pictures. To use it:\n")
    click.echo(_config_lines(output, dataset))


def _note(text: str) -> None:
    tqdm.write(f"Warning: {text}", file=sys.stderr)


def _report(results: dict[str, ClassScores], mistakes: list[Misclassified]) -> None:
    click.echo("Each track was answered by a classifier that was trained without it:\n")
    print_table(
        ("class", "pictures", "tracks", "right", "wrong", "unsure", "right on new tracks (95%)"),
        (
            (answer, m.pictures, m.tracks, m.right, m.wrong, m.unsure, _range(m))
            for answer, m in results.items()
        ),
    )
    if few := [answer for answer, each in results.items() if each.tracks < ENOUGH_TRACKS]:
        click.echo(
            f"\nToo few tracks to be sure of: {', '.join(few)}. "
            f"Collect {ENOUGH_TRACKS} or more of each, in different light."
        )
    if mistakes:
        click.echo("\nIts surest mistakes. Is any of them in the wrong folder?")
    for mistake in mistakes[:SHOWN_MISTAKES]:
        click.echo(f"  {mistake.example.path}: taken for {mistake.answer} ({mistake.score:.2f})")


def _range(results: ClassScores) -> str:
    return "{:.0%} to {:.0%}".format(*results.likely_range())


def _config_lines(output: Path, dataset: TrainingSet) -> str:
    labels = sorted({example.label for example in dataset.examples if example.label})
    rarest = Counter(example.answer for example in dataset.examples).most_common()[-1][0]
    shown = to_yaml(labels or ["person"])
    remark = "" if labels else "   # change it to what the detector calls these objects"
    name = to_yaml(output.stem)
    return (
        "classifiers:\n"
        + ("  type: resnet18\n" if output.stem.casefold() != "type" else "")
        + f"  {name}:\n"
        f"    model: {to_yaml(str(output.absolute()))}\n"
        f"    labels: {shown}{remark}\n"
        f"    min_score: {MIN_SCORE}\n\n"
        "and in a rule:\n\n"
        f"  labels: {shown}\n"
        f"  attributes: {{{name}: {to_yaml([rarest])}}}"
    )


def train_gate(loaded: LoadedConfig, recording: Path, camera: str, output: Path) -> None:
    """`camera` lends its settings to the recording."""
    config = _config_of(loaded, recording, camera)
    probe_file(recording)
    output.parent.mkdir(parents=True, exist_ok=True)
    cv2.setNumThreads(1)
    weights = store.locate(MOBILENET, config.model_folder)
    truth = ask_teacher(config, _shown("Watching", moments(config, 0, MAX_SECONDS)))
    end = max(truth.record.boxes, default=0.0)
    split = end * TRAINING_SHARE
    samples = [sample for sample in truth.samples if sample.time < split]
    if sum(bool(truth.moving(sample.time)) for sample in samples) < LEAST_EXAMPLES:
        raise EdgedError(
            f"The detector found too little that moves in the first {split:.0f} s of {recording} "
            "to learn from. Record a time when people or vehicles come and go."
        )
    model = GateTrainer(weights).learn(samples, truth, config.cameras[camera].masks)

    with tempfile.TemporaryDirectory(prefix="edged-gate-") as scratch:
        draft = Path(scratch, "gate.onnx")
        _write(draft, model)
        pixels = config.cameras[camera].gate
        after = replace(pixels, model=str(draft))
        gates = {PIXELS: pixels, AFTER: after, ALONE: replace(after, alone=True)}
        held_out = _shown("Trying", moments(config, split, MAX_SECONDS))
        outcomes = try_gates(config, gates, held_out, truth)
    click.echo(f"Trained on the first {split:.0f} s, and tried on the next {end - split:.0f} s:\n")
    _report_gate(outcomes)
    _write(output, model)
    click.echo(f"\nWrote {output} and its manifest. To use it, give the camera:\n")
    click.echo(f"  gate: {{model: {to_yaml(str(output.absolute()))}}}")


def _config_of(loaded: LoadedConfig, recording: Path, name: str) -> Config:
    bare = eyes_only(loaded, [name], [])
    camera = replace(bare.config.cameras[name], source=str(recording.absolute()))
    return make_plan(bare.replace(cameras={name: camera})).config


def _shown(doing: str, frames: Iterable[CapturedFrame]) -> Iterable[CapturedFrame]:
    return tqdm(frames, doing, unit=" frames", disable=None, leave=False)


def _write(path: Path, model: bytes) -> None:
    write_whole(path, model)
    write_manifest(path, MANIFEST)


def _report_gate(outcomes: dict[str, GateResult]) -> None:
    header = "gate", "detector calls", "gate ms", "detector ms", "objects missed", "longest delay"
    print_table(header, (_row(name, outcome) for name, outcome in outcomes.items()))
    pixels = outcomes[PIXELS]
    click.echo(f"\nTimes are this machine's CPU time a frame, over {pixels.record.frames} frames.")
    click.echo(verdict(pixels, outcomes[AFTER]))
    if pixels.objects < ENOUGH_OBJECTS:
        click.echo(f"{pixels.objects} object(s) are too few to be sure of what it misses.")


def _row(name: str, outcome: GateResult) -> tuple[object, ...]:
    record = outcome.record
    seconds = record.gate_seconds, record.detector_seconds
    times = (f"{1000 * each / record.frames:.2f}" for each in seconds)
    missed = f"{outcome.missed} of {outcome.objects}"
    return name, record.looks, *times, missed, f"{outcome.longest_delay:.1f} s"


def verdict(pixels: GateResult, learned: GateResult) -> str:
    cost = learned.record.seconds / pixels.record.seconds
    figure = f"With it, gate and detector take {cost:.0%} of the time that they take without."
    if learned.missed > pixels.missed:
        return f"{figure} It misses objects that the pixel gate finds: do not use it."
    if cost > 1 + NOISE:
        return f"{figure} It costs more than it saves: keep the pixel gate."
    if cost > 1 - NOISE:
        return f"{figure} It saves nothing to speak of: keep the pixel gate."
    return f"{figure} It is worth using."
