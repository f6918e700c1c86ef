"""What survives the death of the tracker, and of the whole daemon."""

import os
import signal

from tests.support import footage
from tests.support.daemon import eventually, is_gone, write_config
from tests.support.needs import data
from tests.support.scenes import path, street, with_person, with_pickup
from tests.support.toy_graph import draw_clip, toy_camera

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
