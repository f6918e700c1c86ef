"""A real daemon whose disk, broker and publisher fail together."""

import json
import os
import signal

import pytest

from edged.daemon.armed_rules import UNSAVED
from edged.daemon.control import ask
from harness.daemon import edged, eventually
from harness.disk import CannotMountError, Disk
from harness.toy_graph import toy_camera

pytestmark = pytest.mark.slow

GATE = {"name": "gate", "type": "line", "points": [[0.5, 0], [0.5, 1]]}


@pytest.fixture
def config(toy_clip, broker):
    return {
        "node": "box",
        "mqtt": {"port": broker.port},
        "detector": "motion",
        "cameras": {"yard": toy_camera(toy_clip, rules=[GATE])},
    }


@pytest.fixture
def own_disk(tmp_path):
    """The state directory, as a small file system of its own."""
    try:
        disk = Disk(tmp_path / "state")
    except CannotMountError as error:
        pytest.skip(str(error))
    with disk:
        yield disk


def raised(daemon):
    return daemon.wait_for(bool)["events"]["raised"]


def wait_for_more_events(daemon, count):
    wanted = raised(daemon) + count
    return daemon.wait_for(lambda status: status["events"]["raised"] >= wanted)


def kill_publisher(daemon):
    pid = daemon.worker("publish")["pid"]
    os.kill(pid, signal.SIGKILL)
    daemon.wait_for(lambda status: daemon.worker("publish", status)["pid"] not in (pid, None))


def wait_for_every_crossing(daemon, heard):
    counts = daemon.wait_for(bool)["cameras"]["yard"]["readings"]["counts"]["gate"]
    heard.wait_for(
        lambda: len({e["id"] for e in heard.events(type="line")}) >= sum(counts.values())
    )


def test_alarms_leave_a_frozen_disk_even_if_the_publisher_is_killed_in_it(
    own_disk, start, config, broker, heard
):
    daemon = start(config)
    heard.wait_for_events(type="line")
    with own_disk.frozen():
        broker.stop()
        wait_for_more_events(daemon, 3)
        kill_publisher(daemon)
        broker.start()
        wait_for_more_events(daemon, 2)
        daemon.wait_for(lambda status: not status["events"]["unstored"])
        wait_for_every_crossing(daemon, heard)


def test_with_no_disk_and_no_broker_a_killed_publisher_loses_nothing(
    start, config, tmp_path, broker, heard
):
    (tmp_path / "state/outbox.sqlite").mkdir(parents=True)
    broker.stop()
    daemon = start(config)
    status = daemon.wait_for(lambda status: status["events"]["raised"] >= 5)
    assert status["events"]["unstored"] == status["events"]["raised"]
    eventually(lambda: "reason broker_offline" in daemon.log)
    kill_publisher(daemon)
    expected = raised(daemon)
    daemon.wait_for(lambda status: status["events"]["unstored"] >= expected)
    broker.start()
    daemon.wait_for(lambda status: not status["events"]["unstored"])
    wait_for_every_crossing(daemon, heard)
    assert heard.events(reason="outbox_unwritable")

    def history():
        listed = edged("events", "--state-dir", daemon.state_dir, "--format", "jsonl").stdout
        events = map(json.loads, listed.splitlines())
        return {(event["type"], event.get("reason"), event.get("output")) for event in events}

    heard.wait_for_events(type="recovered", reason="broker_offline")
    kept = {
        ("fault", "outbox_unwritable", "mqtt"),
        ("fault", "broker_offline", "mqtt"),
        ("recovered", "broker_offline", "mqtt"),
    }
    eventually(lambda: kept <= history(), explain=history)


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGTERM])
def test_with_no_disk_and_no_broker_a_restart_of_the_daemon_loses_nothing(
    start, config, tmp_path, broker, heard, blow
):
    (tmp_path / "state/outbox.sqlite").mkdir(parents=True)
    broker.stop()
    daemon = start(config)
    daemon.wait_for(lambda status: status["events"]["raised"] >= 4)
    waiting = {event["id"] for event in ask(daemon.state_dir, "recent")}
    daemon.process.send_signal(blow)
    daemon.wait()
    broker.start()
    daemon = start(config)
    heard.wait_for(lambda: waiting <= {event["id"] for event in heard.events()})
    assert daemon.stop() == 0
    assert not list(tmp_path.glob("edged-*"))


def test_an_arm_that_the_disk_never_saw_outlives_a_kill(own_disk, start, config):
    def order(armed):
        ask(daemon.state_dir, "arm", armed=armed)

    def restart_disarmed():
        order(False)
        daemon.wait_for(lambda status: not any(UNSAVED in each for each in status["warnings"]))
        assert daemon.stop() == 0
        return start(config)

    daemon = start(config)
    daemon.wait_healthy()
    daemon = restart_disarmed()
    assert not daemon.wait_healthy()["armed"]
    with own_disk.read_only():
        order(True)
        daemon.process.kill()
    daemon.wait()
    daemon = start(config)
    assert daemon.wait_healthy()["arming_state"] == "armed"
    daemon = restart_disarmed()
    assert not daemon.wait_for(bool)["armed"]
