"""Scores a replay's output with the test data's own `tools/score.py`."""

from __future__ import annotations

import importlib.util
import json
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from harness.needs import data

Scores = dict[str, float]


@dataclass(frozen=True)
class _Labels:
    path: str
    size: tuple[int, int]
    fps: float


_LABELLED_SCENES = {
    "pets": _Labels("data/pets09-s2l1/gt.txt", (768, 576), 10),
    "stadtmitte": _Labels("data/tud-stadtmitte/gt.txt", (640, 480), 25),
}


@cache
def tool(name: str) -> Any:
    """One of the test data's scorers, which share no code with edged."""
    spec = importlib.util.spec_from_file_location(name, data(f"tools/{name}.py"))
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def scene_camera(scene: str) -> dict[str, Any]:
    """The one camera of a scene in the test data, its source made absolute."""
    path = data(f"scenes/{scene}.yaml")
    (camera,) = yaml.safe_load(path.read_text())["cameras"].values()
    return {**camera, "source": str((path.parent / camera["source"]).resolve())}


def score_tracks(truth: Path, tracks: Any, step: int = 1) -> Scores:
    """`hota`, `idf1`, `mota` and `switches` of an array of MOTChallenge rows."""
    scores: Scores = tool("score").score_tracks(tool("score").read_mot(truth), tracks, step)
    return scores


def score_replay(
    scene: str | None,
    events: Path,
    mot: Path | None = None,
    *,
    fps: float | None = None,
    zoom: float = 1.0,
    rules: list[dict[str, Any]] | None = None,
) -> Scores:
    """Score the `--events` file and the `--mot` folder of a one-camera replay.

    Every scene gets `alarms`, the number of events, and a count for each type, as `line_alarms`.
    A labelled one also gets `line_f1`, `line_false` and `line_missed`, the same for `loiter`, and
    with `mot` the scores of its tracks. `fps` is the rate analysed, if it is not the scene's own;
    `zoom` is the size at which the labelled picture was shown, and `rules` replace its own.
    """
    raised = [json.loads(line) for line in events.read_text().splitlines()]
    scores: Scores = {"alarms": len(raised), **Counter(f"{e['type']}_alarms" for e in raised)}
    if scene not in _LABELLED_SCENES:
        return scores
    labels, camera, scorer = _LABELLED_SCENES[scene], scene_camera(scene), tool("score")
    truth = scorer.read_mot(data(labels.path))
    by_type = scorer.score_alarms(truth, raised, rules or camera["rules"], labels.size, labels.fps)
    for kind, figures in by_type.items():
        scores |= {f"{kind}_{name}": value for name, value in figures.items()}
    if mot is not None:
        people = next(mot.glob("*-person.txt"), None)
        tracks = scorer.read_mot(people) if people else np.zeros((0, 10))
        tracks[:, 2:6] /= zoom
        scores |= score_tracks(
            data(labels.path), tracks, round(labels.fps / (fps or camera["fps"]))
        )
    return scores
