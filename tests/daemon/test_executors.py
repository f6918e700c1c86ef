"""One behavioural suite for all three executors."""

import json

import pytest

from harness.daemon import edged, write_config
from harness.toy_graph import TOY, toy_camera, toy_config

pytestmark = pytest.mark.parametrize("executor", ["sequential", "task", "pipeline"])


@pytest.fixture
def replay(tmp_path, executor):
    def run(config, exit_code=0):
        events = tmp_path / "events.jsonl"
        path = write_config(tmp_path, config)
        done = edged("replay", path, "--executor", executor, "--events", events)
        assert done.returncode == exit_code, done.stderr
        return [json.loads(line) for line in events.read_text().splitlines()], done.stderr

    return run


def test_every_frame_is_spread_joined_and_fed_back_in_order(replay, toy_clip):
    cameras = {"b": toy_camera(toy_clip), "a": toy_camera(toy_clip)}
    events, report = replay(toy_config(toy_clip, cameras=cameras))
    assert [(e["number"], e["camera"]) for e in events] == [
        (number, camera) for number in range(1, 25) for camera in "ab"
    ]
    for event in events:
        number = event["number"]
        assert event["values"] == ([n * n for n in range(number % 4)] or None)
        assert event["earlier"] == (number - 2 if number > 2 else None)
    assert len({event["id"] for event in events}) == 48
    calls = {line.split()[0]: line.split()[1] for line in report.splitlines()}
    assert (calls["count"], calls["collect"]) == ("48", "36"), "an empty result skips what follows"


@pytest.mark.parametrize("mischief", ["raise", "nonsense", "wrong_field", "wrong_checkpoint"])
def test_soft_skip_lets_the_frame_go_on_and_names_the_stage(replay, toy_clip, mischief):
    events, _ = replay(toy_config(toy_clip, {"mischief": mischief, "on": [3, 7]}))
    assert len(events) == 24
    degraded = [(e["number"], e["values"], e["degraded"]) for e in events if e["degraded"]]
    assert degraded == [(3, None, ["count"]), (7, None, ["count"])]


def test_hard_stop_ends_the_frame_and_many_in_a_row_end_the_run(replay, toy_clip):
    failing = {"mischief": "raise", "on": [3, *range(10, 25)]}
    config = toy_config(toy_clip, failing, stages={"count": {"on_failure": "hard_stop"}})
    events, report = replay(config, exit_code=70)
    assert [event["number"] for event in events] == [1, 2, 4, 5, 6, 7, 8, 9]
    assert "hard stop: count failed on 10 frames in a row (RuntimeError: boom)" in report


def test_pixels_pass_between_stages_in_the_slot_through_nested_subgraphs(replay, toy_clip):
    subgraphs = {
        "inner": {"nodes": {"cut": {"stage": f"{TOY}:Cut"}}, "output": "cut"},
        "outer": {"nodes": {"inner": {}}, "output": "inner"},
        "judge": {
            "inputs": ["piece"],
            "nodes": {"compare": {"stage": f"{TOY}:Compare", "inputs": {"patch": "piece"}}},
        },
    }
    graph = {"outer": {}, "judge": {"inputs": {"piece": "outer"}}}
    events, report = replay(toy_config(toy_clip, graph=graph, subgraphs=subgraphs))
    assert [event["same"] for event in events] == [True] * 24
    assert events[0]["brightness"] == pytest.approx(16 + 60 * 219 / 255, abs=3)
    assert "outer/inner/cut" in report


def test_a_stage_that_cannot_start_is_named(replay, toy_clip):
    refusing = {"mischief": "refuse_start", "while_exists": str(toy_clip)}
    _, report = replay(toy_config(toy_clip, refusing), exit_code=1)
    assert "count could not start: RuntimeError: no accelerator" in report
