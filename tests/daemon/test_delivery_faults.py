"""A real daemon whose disk, broker and publisher fail together."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.daemon import edged, eventually
from tests.support.toy_graph import toy_camera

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
    image, folder = tmp_path / "disk", tmp_path / "state"
    folder.mkdir()
    for command in (["mkfs.ext4", "-q", image, "16M"], ["mount", "-o", "loop", image, folder]):
        if subprocess.run(["env", *command], capture_output=True).returncode:
            pytest.skip("only root, outside most containers, can mount a disk to freeze")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def frozen(folder):
    assert folder.is_mount()
    subprocess.run(["fsfreeze", "--freeze", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["fsfreeze", "--unfreeze", folder], check=True)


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
    with frozen(own_disk):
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
