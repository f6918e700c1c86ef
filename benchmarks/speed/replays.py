"""The CPU that `edged replay` spends on a frame, beside the baselines and with its scores."""

from __future__ import annotations

import statistics
import tempfile
from pathlib import Path
from typing import Any

from benchmarks import sites
from benchmarks.scoring import scene_camera, score_replay
from benchmarks.speed.baselines import Baselines
from benchmarks.speed.clips import first_frame_of
from benchmarks.speed.findings import Effort, Finding, InvalidRunError, Row
from benchmarks.speed.meter import ended_children_cpu_seconds
from edged.video.files import probe_file
from harness.daemon import edged, write_config
from harness.needs import data

EVENTS = "events.jsonl"
PLAIN_FRAMES = 60
CHAIN_FRAMES = 6
VISITORS = 6  # in one-by-one.mp4, each of whom loiters once


def pets(effort: Effort) -> Finding:
    with tempfile.TemporaryDirectory() as folder:
        figures = _compare("pets", Path(folder), effort.rounds(3))
        scores = score_replay("pets", Path(folder, EVENTS), Path(folder))
    text = "HOTA {hota}, IDF1 {idf1}, line F1 {line_f1}, loiter F1 {loiter_f1}".format(**scores)
    row = _row("PETS replay, CPU per frame", figures, text, limit=0.4)
    return Finding([row], {**figures, "scores": scores})


def hard_views(_: Effort) -> Finding:
    """No time is measured: it shows what the speed has cost."""
    with tempfile.TemporaryDirectory() as folder:
        rows = [sites.run(name, "plain", Path(folder)) for name in sites.cases()]
    summary = sites.summary(rows)
    return Finding([Row("Accuracy on the [hard views](#hard-views)", summary)], {"sites": summary})


def one_by_one(effort: Effort) -> Finding:
    with tempfile.TemporaryDirectory() as folder:
        figures = _compare("one-by-one", Path(folder), effort.rounds(2))
        scores = score_replay("one-by-one", Path(folder, EVENTS))
    text = f"{scores.get('loiter_alarms', 0)} loiter alarms for {VISITORS} visitors"
    row = _row("The same with one person at a time", figures, text, limit=0.3)
    return Finding([row], {**figures, "scores": scores})


def _row(measure: str, figures: dict[str, Any], scores: str, limit: float) -> Row:
    ms, ratio = figures["cpu_ms_per_frame"], figures["ratio"]
    result = (
        f"**{ratio:.2f}** of the plain loop: {ms['edged']:.1f} ms against {ms['plain loop']:.1f} "
        f"(serial chain {ms['serial chain']:.0f}); {scores}"
    )
    return Row(measure, result, f"at most {limit}", ratio <= limit)


def _compare(scene: str, folder: Path, rounds: int) -> dict[str, Any]:
    """The machine's pace drifts, so each replay stands between two stretches of the baselines."""
    camera = scene_camera(scene)
    video = Path(camera["source"])
    facts = probe_file(str(video))
    frames = round(facts.seconds * facts.rate)
    only_start = {**camera, "source": first_frame_of(video)}
    baselines = Baselines()
    _replay(only_start, folder)  # prepares the models, if they are not cached
    plain, chain, ours = [], [], []
    for turn in range(rounds + 1):
        first = (2 * turn + 1) * (frames - PLAIN_FRAMES) // (2 * rounds + 2)
        step = frames // CHAIN_FRAMES
        samples = range(turn * step // (rounds + 1), frames - 1, step)[:CHAIN_FRAMES]
        chain.append(baselines.serial_chain(video, samples))
        plain.append(baselines.plain_loop(video, first, PLAIN_FRAMES))
        if turn < rounds:
            start_up = _replay(only_start, folder)
            ours.append(1000 * (_replay(camera, folder) - start_up) / (frames - 1))
    runs = {"serial chain": chain, "plain loop": plain, "edged": ours}
    means = {name: statistics.mean(values) for name, values in runs.items()}
    return {"cpu_ms_per_frame": means, "ratio": means["edged"] / means["plain loop"], "runs": runs}


def _replay(camera: dict[str, Any], folder: Path) -> float:
    """The CPU seconds of the command and all its processes, each of which it waits for."""
    config = write_config(folder, {"cameras": {"camera": camera}, "model_dir": data("models")})
    before = ended_children_cpu_seconds()
    run = edged("replay", config, "--events", folder / EVENTS, "--mot", folder)
    if run.returncode or "Traceback" in run.stderr:  # a stage that fails is cheap
        raise InvalidRunError(run.stderr)
    return ended_children_cpu_seconds() - before
