"""`edged train`"""

from __future__ import annotations

import os
import sys
from collections import Counter
from pathlib import Path

import click
from tqdm import tqdm

from edged.cli import shared_options
from edged.cli.tables import print_table
from edged.config.backends import CPU
from edged.config.flow import to_yaml
from edged.config.load import config_for_sources, load_config
from edged.config.mistakes import Mistake as ConfigMistake
from edged.config.names import check_name
from edged.config.perception import HEAD_SUFFIX
from edged.daemon import logs
from edged.inference.backend import Placement
from edged.models.classifying.head import encode_head
from edged.models.classifying.scorer import load_backbone
from edged.teaching.examples import find_examples
from edged.teaching.lesson import Lesson, Marks, Mistake
from edged.whole_file import write_whole

MIN_SCORE = 0.7  # of two answers one always scores 0.5, so the usual default would never hold back
ENOUGH_TRACKS = 20
SHOWN_MISTAKES = 5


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
@shared_options.model_options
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

    from edged.cli.train_gate import train_gate

    if source.is_dir():
        raise click.BadParameter(f"{source} is a folder, not a video", param_hint="RECORDING")
    loaded = load_config(config) if config else config_for_sources([str(source.absolute())])
    names = list(loaded.config.cameras)
    if not camera and len(names) > 1:
        raise click.UsageError(f"say which --camera made the recording: {', '.join(names)}")
    camera = camera or names[0]
    output = _with_suffix(output or Path(f"{camera}-gate"), ".onnx")
    train_gate(shared_options.adjust(loaded, model_dir, detector), source, camera, output)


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
    except ConfigMistake as mistake:
        raise click.UsageError(
            f"{output.stem!r} would name the attribute, but {mistake.message}. "
            "Choose another name with --output."
        ) from None
    examples = find_examples(folder, _note)
    output.parent.mkdir(parents=True, exist_ok=True)
    backbone = load_backbone(model_dir, Placement(CPU, threads=min(os.cpu_count() or 1, 4)))
    with tqdm(examples, unit=" pictures", disable=None, leave=False) as progress:
        dataset = Lesson.read(progress, backbone, folder, _note)
    _report(*dataset.examine(MIN_SCORE))
    write_whole(output, encode_head(dataset.head()))
    click.echo(f"\nWrote {output}, trained on all {len(dataset.examples)} pictures. To use it:\n")
    click.echo(_config_lines(output, dataset))


def _note(text: str) -> None:
    tqdm.write(f"Warning: {text}", file=sys.stderr)


def _report(results: dict[str, Marks], mistakes: list[Mistake]) -> None:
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


def _range(results: Marks) -> str:
    return "{:.0%} to {:.0%}".format(*results.likely_range())


def _config_lines(output: Path, dataset: Lesson) -> str:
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
