"""`edged train --gate`"""

import pytest

from edged.cli.train import verdict
from edged.tools.train.gate_trial import GateResult, ReferenceLabels, SimulationResult, judge
from harness import footage
from harness.daemon import edged
from harness.models import resnet18_file
from harness.needs import data
from harness.scenes import Watch, path, street, with_person
from harness.windy import windy_street


@pytest.mark.slow
def test_a_trained_gate_sleeps_through_litter_and_wakes_for_a_walker(tmp_path):
    resnet18_file()
    clip = windy_street(walks=3, pause=2)
    done = edged("train", "--gate", clip, "-o", "yard", "--model-dir", data("models"), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (row,) = (line for line in done.stdout.splitlines() if line.startswith("learned, after"))
    assert "0 of 1" in row

    gate = {"model": str(tmp_path / "yard.onnx"), "check_interval": 100}
    empty = list(footage.pictures(clip, 0, 20))
    assert Watch(gate=gate).run(empty).looks(since=0.5) < Watch().run(empty).looks(since=0.5) / 2
    walker = (with_person(empty[-1], x, 380) for x in path((0, 700), (2, 540)))
    assert Watch(gate=gate).run([*empty[-5:], *walker]).ids()


@pytest.mark.slow
def test_a_recording_in_which_nothing_moves_is_refused(tmp_path):
    resnet18_file()
    clip = footage.video("still-2", lambda: footage.still(street(), 2))
    done = edged("train", "--gate", clip, "--model-dir", data("models"), cwd=tmp_path)
    assert (done.returncode, list(tmp_path.iterdir())) == (1, [])
    assert "too little that moves" in done.stderr


def record_of(stays):
    """Each key stands in its own place from one second to another."""
    boxes = {
        time: {k: (k * 50, 0, k * 50 + 20, 40) for k, (a, b) in stays.items() if a <= time <= b}
        for time in range(10)
    }
    return SimulationResult(
        boxes=boxes, confirmed={time: set(keys) for time, keys in boxes.items()}
    )


def test_late_and_missed_objects_are_counted_but_not_parked_ones():
    truth = ReferenceLabels(record_of({1: (0, 9), 2: (2, 8), 3: (4, 6), 4: (0, 9)}), {1, 2, 3}, [])
    outcome = judge(record_of({1: (0, 9), 2: (5, 8)}), truth)
    assert (outcome.objects, outcome.missed, outcome.longest_delay) == (3, 1, 3)


@pytest.mark.parametrize(
    ("gate", "missed", "words"),
    [(9, 0, "costs more"), (7.8, 0, "saves nothing"), (1, 1, "misses"), (1, 0, "worth using")],
)
def test_the_verdict_counts_the_gates_own_cost(gate, missed, words):
    pixels = GateResult(SimulationResult(gate_seconds=1, detector_seconds=9), 30, 0, 0)
    learned = GateResult(SimulationResult(gate_seconds=gate, detector_seconds=2), 30, missed, 0)
    assert words in verdict(pixels, learned)
