"""`edged eval`"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from msgspec.structs import replace
from tqdm import tqdm

from edged.cli import options
from edged.cli.tables import print_table
from edged.config.camera import Camera
from edged.config.models import MOTION_DETECTOR, MOTION_LABEL
from edged.core.errors import EdgedError
from edged.core.events import Event
from edged.daemon.finished import FinishedFrame
from edged.daemon.replay import replay
from edged.tools.mot import Labels, MotRow, MotRows, read_labels
from edged.tools.scores import FrameTracks, load_trackeval, score_alarms, score_tracks


@click.command("eval")
@options.config_argument
@click.option(
    "--truth",
    "truths",
    metavar="[CAMERA=]FILE",
    multiple=True,
    required=True,
    help="MOTChallenge labels. With several cameras, give CAMERA=FILE for each that is scored.",
)
@click.option("--label", help="What the labels show.  [default: person]")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, by camera.")
@options.model_options
def command(
    config: Path,
    truths: tuple[str, ...],
    label: str | None,
    as_json: bool,
    model_dir: Path | None,
    detector: str | None,
) -> None:
    """Replay a config, and score its tracks and alarms against labels."""
    loaded = options.load(config, model_dir, detector)
    paths = _by_camera(truths, list(loaded.config.cameras))
    runs = {name: _Replayed(path, read_labels(path)) for name, path in paths.items()}
    label = (label or "person").lower()
    if loaded.config.detector.model == MOTION_DETECTOR:
        label = MOTION_LABEL
    elif label not in loaded.config.tracked_labels:
        tracked = ", ".join(loaded.config.tracked_labels)
        raise click.BadParameter(f"the config tracks only {tracked}", param_hint="--label")
    load_trackeval()  # fail now, not after the replay
    cameras = {name: _always_armed(loaded.config.cameras[name]) for name in runs}
    with tqdm(unit=" frames", disable=None, leave=False) as progress:

        def observe(frame: FinishedFrame) -> None:
            runs[frame.ref.camera].take(frame)
            progress.update()

        replay(loaded.replace(cameras=cameras), "pipeline", observe)
    scores = {name: run.score(cameras[name], label) for name, run in runs.items()}
    if as_json:
        click.echo(json.dumps(scores))
    else:
        _print(scores)


class _Replayed:
    """What the replay made of the labelled part of one camera's file."""

    def __init__(self, path: Path, labels: Labels) -> None:
        self._path, self._labels = path, labels
        self._last_labelled = int(labels.frames.max())
        self._rows = MotRows()
        self._frames: dict[int, list[MotRow]] = {}
        self._times: dict[int, float] = {}
        self._events: list[Event] = []
        self._size = (0, 0)

    def take(self, frame: FinishedFrame) -> None:
        ref = frame.ref
        if ref.number <= self._last_labelled:
            tracks = frame.tracks
            rows = self._rows.take(ref.number, ref.source_size, tracks)
            self._frames[ref.number] = list(rows)
            self._times[ref.number] = ref.time
            self._events += frame.events
            self._size = ref.source_size

    def score(self, camera: Camera, label: str) -> dict[str, Any]:
        labels = self._labels
        if not (labels.scored & np.isin(labels.frames, list(self._frames))).any():
            raise EdgedError(f"{self._path}: none of the analysed frames has a label to score")
        wanted = {id_ for id_, its_label in self._rows.labels().items() if its_label == label}
        found = [_found(number, rows, wanted) for number, rows in self._frames.items()]
        alarms = score_alarms(labels, label, camera.rules, self._events, self._times, self._size)
        return {
            "frames": len(found),
            **score_tracks(labels, found)._asdict(),
            "rules": {name: scores._asdict() for name, scores in alarms.items()},
        }


def _found(number: int, rows: Sequence[MotRow], wanted: set[int]) -> FrameTracks:
    table = np.array([row[1:6] for row in rows if row.id in wanted], float).reshape(-1, 5)
    table[:, 3:] += table[:, 1:3]
    return FrameTracks(number, table[:, 0].astype(np.int64), table[:, 1:])


def _by_camera(truths: Sequence[str], cameras: Sequence[str]) -> dict[str, Path]:
    paths: dict[str, Path] = {}
    for truth in truths:
        name, named, file = truth.partition("=")
        if not (named and name in cameras):
            if len(cameras) > 1 or (named and not Path(truth).exists()):
                problem = f"give CAMERA=FILE, where CAMERA is one of {', '.join(cameras)}"
                raise click.BadParameter(problem, param_hint="--truth")
            name, file = cameras[0], truth
        if name in paths:
            raise click.BadParameter(f"{name} has two files of labels", param_hint="--truth")
        paths[name] = Path(file).expanduser()
    return paths


def _always_armed(camera: Camera) -> Camera:
    rules = [replace(rule, schedule=None, cooldown=0.0) for rule in camera.rules]
    return replace(camera, rules=rules)


def _print(scores: Mapping[str, Mapping[str, Any]]) -> None:
    columns = ("frames", "hota", "mota", "idf1", "switches", "ids", "true_ids")
    print_table(
        ("camera", "frames", "HOTA", "MOTA", "IDF1", "switches", "ids", "true ids"),
        ([name, *(score[column] for column in columns)] for name, score in scores.items()),
    )
    rules = [
        [name, rule, *figures.values()]
        for name, score in scores.items()
        for rule, figures in score["rules"].items()
    ]
    if rules:
        click.echo()
        print_table(("camera", "rule", "hits", "false", "missed", "F1"), rules)
