"""What survives the death of the tracker, and of the whole daemon."""

import base64
import json
import os
import shutil
import signal

import msgspec
import numpy as np
import pytest

from harness import footage
from harness.daemon import eventually, is_gone, write_config
from harness.needs import data
from harness.scenes import path, street, with_person, with_pickup
from harness.toy_graph import draw_clip, toy_camera

pytestmark = pytest.mark.slow

YARD = [[0.05, 0.4], [0.95, 0.4], [0.95, 0.9], [0.05, 0.9]]
RULES = [
    {"name": "gate", "type": "line", "points": [[0.2, 0.3], [0.2, 0.9]]},
    {"name": "yard", "type": "zone", "points": YARD, "moving": "any"},
    {"name": "stay", "type": "loiter", "seconds": 2, "points": YARD},
    {"name": "any", "type": "object", "moving": "any"},
]
EXPECTED = {"gate": 1, "yard": 3, "stay": 3, "any": 3}


def yard():
    """A pickup is parked, one person stands, and one comes through the gate and paces about."""
    scene = with_person(with_pickup(street(), 384), 600)
    pacing = [(4 + 4 * turn, 240 + 120 * (turn % 2)) for turn in range(1, 15)]
    return (with_person(scene, x, y=480) for x in path((0, 40), (4, 240), *pacing))


def test_a_killed_or_frozen_tracker_goes_on_without_alarming_again(start, broker, heard):
    camera = {"source": footage.video("pacing", yard), "fps": 5, "rules": RULES}
    config = {"mqtt": {"port": broker.port}, "cameras": {"yard": camera}, "classifiers": False}
    daemon = start(config, EDGED_MODEL_DIR=data("models"))
    for rule, count in EXPECTED.items():
        heard.wait_for_events(count, rule=rule)
    before = daemon.wait_frames(10)["cameras"]["yard"]["readings"]
    assert before["counts"] == {"gate": {"in": 1, "out": 0}}

    def ids_after(blow):
        """A rule that is added by a reload names all who are in view."""
        faults = len(heard.events(type="fault", stage="track"))
        os.kill(daemon.worker("track")["pid"], blow)
        heard.wait_for_events(faults + 1, type="fault", stage="track")
        daemon.wait_healthy()
        assert daemon.wait_frames(15)["cameras"]["yard"]["readings"] == before
        camera["rules"] = [*RULES, {"name": blow.name, "type": "object", "moving": "any"}]
        write_config(daemon.folder, config)
        daemon.process.send_signal(signal.SIGHUP)
        return {event["track_id"] for event in heard.wait_for_events(3, rule=blow.name)}

    assert ids_after(signal.SIGKILL) == {1, 2, 3}
    pacer = heard.events(rule="gate")[0]["track_id"]
    assert ids_after(signal.SIGSTOP) - {pacer, 4} == {1, 2, 3} - {pacer}

    assert daemon.stop() == 0
    heard.catch_up()
    assert {rule: len(heard.events(rule=rule)) for rule in EXPECTED} == EXPECTED


def test_alarms_of_an_outage_outlive_a_killed_daemon(start, tmp_path, broker, heard):
    gate = {"name": "gate", "type": "line", "points": [[0.5, 0], [0.5, 1]]}
    camera = toy_camera(draw_clip(tmp_path / "walk.avi"), rules=[gate])
    config = {"mqtt": {"port": broker.port}, "detector": "motion", "cameras": {"yard": camera}}
    broker.stop()
    daemon = start(config)
    # Three alarms, and the outage's own fault.
    daemon.wait_for(lambda s: daemon.worker("publish", s)["statistics"].get("backlog", 0) >= 4)
    daemon.wait_for(lambda s: not s["events"]["unstored"])
    processes = daemon.processes()
    daemon.process.kill()
    eventually(lambda: all(map(is_gone, processes)))

    broker.start()
    camera["rules"] = [gate | {"name": "renamed"}]
    start(config)

    stored = heard.wait_for_events(3, rule="gate")
    assert all(event["late"] for event in stored)
    assert [sum(event["counts"].values()) for event in stored[:3]] == [1, 2, 3]


@pytest.mark.parametrize("blow", [signal.SIGTERM, signal.SIGKILL])
def test_line_counts_go_on_after_a_restart_unless_the_line_has_moved(start, tmp_path, blow):
    lines = [{"name": name, "type": "line", "points": [[0.5, 0], [0.5, 1]]} for name in "ab"]
    camera = toy_camera(draw_clip(tmp_path / "walk.avi"), rules=lines)
    config = {"detector": "motion", "cameras": {"yard": camera}}

    def counts(status):
        readings = status["cameras"]["yard"]["readings"]
        return {name: sum(each.values()) for name, each in readings.get("counts", {}).items()}

    daemon = start(config)
    before = counts(daemon.wait_for(lambda status: counts(status).get("a", 0) >= 1))
    file = daemon.state_dir / "learned-track.json"
    if blow == signal.SIGKILL:
        eventually(lambda: file.exists() and stored_counts(file)["a"] >= before["a"], 30)
    processes = daemon.processes()
    daemon.process.send_signal(blow)
    eventually(lambda: all(map(is_gone, processes)))

    camera["masks"] = [[[0, 0], [1, 0], [1, 1], [0, 1]]]  # so that nothing more is counted
    lines[1]["points"] = [[0.4, 0], [0.4, 1]]
    after = counts(start(config).wait_for(counts))
    assert after["a"] >= before["a"]
    assert after["b"] == 0


def stored_counts(file):
    state = base64.b64decode(json.loads(file.read_text())["cameras"]["yard"]["state"])
    lines = msgspec.msgpack.decode(state)["lines"]
    return {name: sum(counts.values()) for name, (_, counts) in lines.items()}


def test_a_covered_camera_stays_covered_through_a_restart_until_it_sees_again(start, tmp_path):
    clear = footage.video("clear", lambda: footage.still(street(), 30))
    covered = footage.video(
        "covered",
        lambda: footage.during(footage.still(street(), 60), 4, 60, np.zeros_like),
    )
    black = footage.video("black", lambda: footage.still(np.zeros_like(street()), 30))
    source = tmp_path / "camera.mp4"
    config = {"detector": "motion", "cameras": {"yard": {"source": source, "fps": 3}}}

    def restarted_on(clip):
        shutil.copy(clip, source)
        return start(config)

    def tamper(status):
        return status["cameras"]["yard"]["readings"].get("tamper", "unknown")

    daemon = restarted_on(covered)
    daemon.wait_for(lambda status: tamper(status) == "covered")
    assert daemon.stop() == 0
    daemon = restarted_on(black)
    assert tamper(daemon.wait_frames(12)) == "covered"
    assert daemon.stop() == 0
    restarted_on(clear).wait_for(lambda status: tamper(status) is None)
