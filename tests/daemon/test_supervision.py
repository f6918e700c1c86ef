"""Workers that die, freeze or go wrong, under each failure policy."""

import os
import signal

import pytest

from harness.daemon import edged, eventually
from harness.toy_graph import toy_camera, toy_config

pytestmark = pytest.mark.slow

WORKERS = ["ingest.yard", "count", "square.2", "collect", "announce", "publish"]


@pytest.fixture
def config(toy_clip, broker):
    return lambda *count, **rest: toy_config(toy_clip, *count, mqtt={"port": broker.port}, **rest)


def replaced(daemon, name, times=1):
    return daemon.wait_for(
        lambda status: status["healthy"] and daemon.worker(name, status)["restarts"] >= times
    )


def assert_nothing_was_lost(daemon, heard):
    daemon.wait_frames()
    daemon.wait_for(lambda s: s["cameras"]["yard"]["slots_free"] == s["cameras"]["yard"]["slots"])
    assert daemon.stop() == 0
    heard.catch_up()
    # The stage counts its frames, and keeps that count through its own death.
    seen = sorted({event["id"]: event["seen"] for event in heard.events(type="frame")}.values())
    assert seen == list(range(1, len(seen) + 1))


def test_any_killed_worker_is_replaced_and_no_slot_or_event_is_lost(start, config, heard):
    daemon = start(config())
    daemon.wait_healthy()
    for name in WORKERS:
        os.kill(daemon.worker(name)["pid"], signal.SIGKILL)
        (fault, *_) = heard.wait_for_events(type="fault", stage=name)
        assert (fault["reason"], fault["action"]) == ("stage_died", "restart")
        daemon.wait_frames()
    replaced(daemon, "publish")
    times = [event["stream_time"] for event in sorted(heard.events(type="frame"), key=by_count)]
    assert times == sorted(times), "stream time goes on across a new ingest"
    assert_nothing_was_lost(daemon, heard)


def by_count(event):
    return event["seen"]


def test_frozen_workers_show_in_status_and_are_killed_and_replaced(start, config, heard):
    daemon = start(config())
    daemon.wait_healthy()
    for name in WORKERS:
        os.kill(daemon.worker(name)["pid"], signal.SIGSTOP)
    daemon.wait_for(lambda status: "not responding" in " ".join(status["problems"]))
    for name in WORKERS:
        replaced(daemon, name)
        assert heard.wait_for_events(type="fault", stage=name)[0]["reason"] == "stage_hung"
    assert_nothing_was_lost(daemon, heard)


def test_overload_drops_at_admission_and_counts(start, config, tmp_path):
    flag = tmp_path / "flag"
    hanging = {"mischief": "hang", "while_exists": str(flag)}
    daemon = start(config(hanging, stages={"count": {"frame_timeout": 600}}))
    daemon.wait_healthy()
    flag.touch()
    status = daemon.wait_for(lambda s: s["cameras"]["yard"]["dropped"].get("no_slot", 0) > 20)
    assert status["cameras"]["yard"]["slots_free"] == 0
    daemon.wait_for(lambda s: "no frame analysed" in " ".join(s["problems"]))
    assert edged("status", "--state-dir", daemon.state_dir).returncode == 1
    daemon.process.kill()


def test_a_frame_that_kills_a_stage_kills_it_once(start, config, heard, toy_clip):
    settings = config({"mischief": "die", "on": [1]})
    daemon = start(settings)
    assert heard.wait_for_events(type="frame", number=1)[0]["degraded"] == ["count"]
    replaced(daemon, "count")
    assert daemon.worker("count", daemon.wait_frames(30))["restarts"] == 1


def test_a_stage_that_always_fails_is_restarted_while_alarms_go_on(start, config, heard, tmp_path):
    flag = tmp_path / "flag"
    flag.touch()
    daemon = start(config({"mischief": "raise", "while_exists": str(flag)}))
    (fault, *_) = heard.wait_for_events(type="fault")
    assert "count failed on 10 frames in a row (RuntimeError: boom)" in fault["message"]
    assert not daemon.status()["healthy"]
    heard.wait_for_events(10, type="frame", degraded=["count"])
    flag.unlink()
    daemon.wait_healthy()


def test_a_failed_self_test_is_a_fault(start, config, heard, tmp_path):
    flag = tmp_path / "flag"
    wrong = {"mischief": "go_wrong", "while_exists": str(flag)}
    daemon = start(config(wrong, stages={"count": {"self_test_interval": 0.5}}))
    daemon.wait_healthy()
    flag.touch()
    assert "the known picture looks different" in heard.wait_for_events(type="fault")[0]["message"]
    flag.unlink()
    replaced(daemon, "count")


def test_a_worker_that_cannot_come_back_opens_the_circuit(start, config, heard, tmp_path):
    flag = tmp_path / "flag"
    daemon = start(config({"mischief": "refuse_start", "while_exists": str(flag)}))
    daemon.wait_healthy()
    flag.touch()
    os.kill(daemon.worker("count")["pid"], signal.SIGKILL)
    heard.wait_for_events(type="fault", action="retry_later")
    status = daemon.wait_frames()
    assert daemon.worker("count", status)["state"] == "broken"
    assert not status["cameras"]["yard"]["healthy"], "frames flow, but nobody looks at them"


def test_a_stage_that_hangs_on_every_frame_never_looks_healthy(start, config, heard, toy_clip):
    hanging = {"mischief": "hang", "while_exists": str(toy_clip)}
    daemon = start(config(hanging, stages={"count": {"frame_timeout": 0.5}}))

    def given_up(status):
        assert not status["healthy"]
        return daemon.worker("count", status)["state"] == "broken"

    daemon.wait_for(given_up)


def test_a_stage_that_fails_for_one_camera_is_replaced_but_not_over_and_over(
    start, config, heard, toy_clip
):
    cameras = {"good": toy_camera(toy_clip), "bad": toy_camera(toy_clip)}
    daemon = start(config({"mischief": "raise", "camera": "bad"}, cameras=cameras))
    assert "frames of bad in a row" in heard.wait_for_events(type="fault")[0]["message"]
    daemon.wait_frames(60)
    status = daemon.wait_for(lambda status: status["cameras"]["good"]["healthy"])
    assert daemon.worker("count", status)["restarts"] == 1
    assert "camera bad gets no result from count" in status["problems"]


def test_a_stage_that_dies_at_every_start_ends_the_daemon(start, config):
    daemon = start(config({"mischief": "die_starting"}))
    assert daemon.wait() == 1
    assert "count could not start" in daemon.log


def test_hard_stop_publishes_a_fault_and_exits_70(start, config, heard):
    daemon = start(config(on_failure="hard_stop"))
    daemon.wait_healthy()
    os.kill(daemon.worker("count")["pid"], signal.SIGKILL)
    assert daemon.wait() == 70
    assert heard.wait_for_events(type="fault")[0]["action"] == "stop"
    assert not heard.events(type="frame", degraded=["count"])


def test_hard_stop_of_the_publisher_itself_is_still_published(start, config, heard):
    daemon = start(config(on_failure="hard_stop"))
    daemon.wait_healthy()
    os.kill(daemon.worker("publish")["pid"], signal.SIGKILL)
    assert daemon.wait() == 70
    heard.wait_for_events(type="fault", stage="publish")


def test_hard_stop_with_restart_stops_only_the_frames(start, config, heard):
    dying = {"mischief": "die", "on": [1]}
    daemon = start(config(dying, stages={"count": {"on_failure": "hard_stop", "restart": True}}))
    status = replaced(daemon, "count")
    assert status["cameras"]["yard"]["dropped"]["hard_stop"] >= 1
    assert all(e["number"] > 1 and not e["degraded"] for e in heard.wait_for_events(type="frame"))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_workers_are_replaced_even_after_the_zygote_has_failed(start, config, number):
    daemon = start(config())
    daemon.wait_healthy()
    zygote = eventually(lambda: [p for p in daemon.processes() if "zygote" in p.name()])[0]
    zygote.send_signal(number)
    os.kill(daemon.worker("count")["pid"], signal.SIGKILL)
    assert daemon.worker("announce", replaced(daemon, "count"))["restarts"] == 0
