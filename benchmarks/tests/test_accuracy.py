"""Floors a little under what `python -m benchmarks.accuracy` measures, with the real models."""

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks import sites, tracker
from benchmarks.accuracy import CASES

FLOORS = {
    "pets": {"hota": 65, "idf1": 86, "line_f1": 0.975, "loiter_f1": 0.95},
    "pets-tflite": {"hota": 65, "line_f1": 0.98},  # so never 0.02 behind the ONNX model
    "pets-5fps": {"hota": 64.5, "idf1": 86, "line_f1": 0.975, "loiter_f1": 0.94},
    "pets-night": {"hota": 62, "line_f1": 0.96},
    "pets-corner": {"hota": 62, "line_f1": 0.96},
    "pets-zones": {"loiter_f1": 0.95},
    "stadtmitte": {"hota": 60, "line_f1": 0.9},
    "motorway-5fps": {"line_alarms": 10},
    "MOT17-02": {"hota": 52},
    "MOT17-04": {"hota": 78.8},
    "TUD-Campus": {"hota": 54},
    "KITTI-17": {"hota": 46.1},
}
EXACTLY = {
    "stadtmitte": {"line_false": 0},
    "motorway": {"alarms": 11},
    "one-by-one": {"alarms": 6, "loiter_alarms": 6},
    "tree": {"alarms": 0},
    "changing-light": {"alarms": 0},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_accuracy(name, tmp_path):
    scores = CASES[name].run(tmp_path)
    floors, exactly = FLOORS.get(name, {}), EXACTLY.get(name, {})
    assert floors or exactly
    assert {key: scores[key] for key, floor in floors.items() if scores[key] < floor} == {}
    assert {key: scores[key] for key in exactly} == exactly


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *("lobby-a", "lobby-b", "infrared-gate", "dark-walker", "narrow-d1", "overhead-cars"),
        *("sitter", "birds", "water", "quiet-street", "bus-passes", "pan"),
    ],
)
def test_a_hard_view_gives_the_alarms_that_are_due_and_no_other(name, tmp_path):
    marks = sites.run(name, "plain", tmp_path)
    assert (marks.missed, marks.false) == (0, 0)


@pytest.mark.slow
def test_a_shaking_mast_misses_next_to_no_car(tmp_path):
    assert sites.run("shaking", "plain", tmp_path).f1 >= 0.95


def run_tracker(folder, text):
    (folder / "det.txt").write_text(text)
    arguments = [str(folder / "det.txt"), "--fps", "10", "--out", str(folder / "tracks.txt")]
    return CliRunner().invoke(tracker.main, arguments)


def test_the_tracker_alone_writes_tracks_in_the_detections_own_pixels(tmp_path):
    lines = [f"{frame},-1,{5 * frame - 20},50,40,100,0.9,-1,-1,-1\n" for frame in range(1, 21)]
    assert run_tracker(tmp_path, "".join(reversed(lines))).exit_code == 0
    rows = np.loadtxt(tmp_path / "tracks.txt", delimiter=",")
    assert rows[:, 0].tolist() == list(range(2, 21))
    assert rows[-1, 1:6] == pytest.approx([1, 80, 50, 40, 100], abs=2)


def test_the_tracker_alone_takes_an_empty_file(tmp_path):
    assert run_tracker(tmp_path, "").exit_code == 0
    assert (tmp_path / "tracks.txt").read_text() == ""


@pytest.mark.parametrize(
    "line", ["1,-1,5,5", "a,b,c,d,e,f,g", "1e12,-1,5,5,9,9,1", "1,-1,nan,5,9,9,1"]
)
def test_the_tracker_alone_names_a_bad_line(tmp_path, line):
    result = run_tracker(tmp_path, f"1,-1,5,5,9,9,1\n{line}\n")
    assert result.exit_code == 1
    assert "det.txt, line 2" in result.output
