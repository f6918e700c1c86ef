"""Replay every labelled and every empty scene with the default config, and print the scores.

python -m benchmarks.accuracy [CASE...]
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks.scoring import Scores, scene_camera, score_replay, score_tracks
from benchmarks.tracker import read_detections, track
from harness import footage
from harness.needs import data

_WHOLE_PICTURE = [[0, 0], [1, 0], [1, 1], [0, 1]]
_TRAPS: list[dict[str, Any]] = [
    {"name": "upright", "type": "line", "points": [[0.5, 0], [0.5, 1]]},
    {"name": "level", "type": "line", "points": [[0, 0.5], [1, 0.5]]},
    {"name": "zone", "type": "zone", "points": _WHOLE_PICTURE},
    {"name": "stay", "type": "loiter", "seconds": 2, "points": _WHOLE_PICTURE},
]
_COLUMNS = ("hota", "idf1", "line_f1", "line_false", "line_missed", "loiter_f1", "alarms")


@dataclass(frozen=True)
class Replay:
    """A scene of the test data through `edged replay`, perhaps with other footage or at a rate."""

    scene: str
    clip: Callable[[], Path] | None = None
    fps: float | None = None
    zoom: float = 1.0
    share: tuple[float, float] = (1.0, 1.0)
    """How much of the clip's width and height the scene fills, from the top left corner."""
    backend: str = "cpu"

    def run(self, folder: Path) -> Scores:
        camera = scene_camera(self.scene)
        camera["fps"] = self.fps or camera["fps"]
        camera["source"] = str(self.clip()) if self.clip else camera["source"]
        for rule in camera["rules"]:
            rule["points"] = (np.array(rule["points"]) * self.share).tolist()
        events = replay_camera(camera, folder, self.backend)
        return score_replay(self.scene, events, folder, fps=self.fps, zoom=self.zoom)


@dataclass(frozen=True)
class RandomZones:
    """Loitering on PETS, in four-sided zones anywhere on the ground, with limits of 3 to 8 s."""

    count: int
    fps: float

    def run(self, folder: Path) -> Scores:
        random, rules = np.random.default_rng(0), []
        for number in range(self.count):
            sides = random.uniform(0.2, 0.5, 2)
            corner = random.uniform((0, 0.2), (1, 0.9) - sides)
            points = corner + sides * _WHOLE_PICTURE + random.uniform(-0.04, 0.04, (4, 2))
            rules.append(
                {
                    "name": f"zone{number}",
                    "type": "loiter",
                    "labels": ["person"],
                    "seconds": int(random.integers(3, 9)),
                    "points": points.clip(0, 1).round(3).tolist(),
                }
            )
        events = replay_camera(scene_camera("pets") | {"fps": self.fps, "rules": rules}, folder)
        return score_replay("pets", events, folder, fps=self.fps, rules=rules)


@dataclass(frozen=True)
class Quiet:
    """Footage in which no rule should fire."""

    clip: Callable[[], Path]
    labels: tuple[str, ...] = ()

    def run(self, folder: Path) -> Scores:
        rules = [{**rule, "labels": self.labels} for rule in _TRAPS]
        return score_replay(
            None, replay_camera({"source": str(self.clip()), "rules": rules}, folder)
        )


@dataclass(frozen=True)
class Motorway:
    """Eleven cars pass a line across the road, by a model's count on a slit scan of that line."""

    fps: float

    def run(self, folder: Path) -> Scores:
        rules = [{"name": "road", "type": "line", "points": [[0, 0.46], [1, 0.46]]}]
        source = str(data("data/clips/motorway.mp4"))
        return score_replay(
            None, replay_camera({"source": source, "fps": self.fps, "rules": rules}, folder)
        )


@dataclass(frozen=True)
class GivenDetections:
    """The tracker alone, without pictures."""

    sequence: str
    fps: float

    def run(self, folder: Path) -> Scores:
        files = data(f"data/detections/{self.sequence}")
        rows = np.array(list(track(read_detections(files / "det.txt"), self.fps)))
        return score_tracks(files / "gt.txt", rows)


CASES: dict[str, Replay | RandomZones | Quiet | Motorway | GivenDetections] = {
    "pets": Replay("pets"),
    "pets-tflite": Replay("pets", backend="tflite"),
    "pets-5fps": Replay("pets", fps=5),
    "pets-night": Replay("pets", footage.pets_at_night),
    "pets-corner": Replay(
        "pets",
        footage.pets_in_corner,
        zoom=footage.CORNER_SIZE[0] / 768,
        share=tuple(np.divide(footage.CORNER_SIZE, footage.FULL_HD)),
    ),
    "pets-zones": RandomZones(40, fps=5),
    "stadtmitte": Replay("stadtmitte"),
    "one-by-one": Replay("one-by-one"),
    "motorway": Motorway(10),
    "motorway-5fps": Motorway(5),
    "tree": Quiet(lambda: data("data/clips/tree.avi")),
    # Its parked vehicles are real, and rightly in the zone.
    "changing-light": Quiet(footage.empty_in_changing_light, labels=("person",)),
    "MOT17-02": GivenDetections("MOT17-02", 30),
    "MOT17-04": GivenDetections("MOT17-04", 30),
    "TUD-Campus": GivenDetections("TUD-Campus", 25),
    "KITTI-17": GivenDetections("KITTI-17", 10),
}


def replay_camera(camera: dict[str, Any], folder: Path, backend: str = "cpu") -> Path:
    """Leaves the tracks in the folder, and returns the file of events."""
    config, events = folder / "edged.yaml", folder / "events.jsonl"
    config.write_text(json.dumps({"cameras": {"camera": camera}, "detector": {"backend": backend}}))
    command: list[Any] = [sys.executable, "-m", "edged", "replay", config]
    command += ["--executor", "sequential", "--model-dir", data("models")]
    command += ["--events", events, "--mot", folder]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise click.ClickException(f"edged replay failed:\n{done.stderr}")
    return events


@click.command(help=__doc__)
@click.argument("names", metavar="[CASE]...", nargs=-1, type=click.Choice(list(CASES)))
@click.option(
    "--keep",
    type=click.Path(file_okay=False, path_type=Path),
    help="Leave each replay's config, events and tracks here.",
)
def main(names: tuple[str, ...], keep: Path | None) -> None:
    click.echo(f"{'':15}" + "".join(f"{column:>12}" for column in _COLUMNS))
    with tempfile.TemporaryDirectory() as scratch:
        for name in names or CASES:
            folder = (keep or Path(scratch)) / name
            folder.mkdir(parents=True, exist_ok=True)
            scores = CASES[name].run(folder)
            click.echo(f"{name:15}" + "".join(f"{scores.get(c, ''):>12}" for c in _COLUMNS))


if __name__ == "__main__":
    main()
