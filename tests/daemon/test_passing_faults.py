"""Faults of the board that pass, or that alarms can outlive, with real processes."""

import contextlib
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from edged.core.errors import EdgedError
from edged.daemon.control import ask
from edged.daemon.roles.ingest import Overload
from edged.daemon.zone_note import noted_zone
from edged.evidence.history import History
from harness import daemon as harness
from harness.daemon import edged, eventually, write_config
from harness.models import dead_network
from harness.needs import data
from harness.toy_graph import toy_camera, toy_config

pytestmark = pytest.mark.slow


def entries(daemon):
    events = (entry.event for entry in History(daemon.state_dir).all_after(0))
    return [(event["type"], event["source"]) for event in events if "source" in event]


def test_the_history_tells_who_did_what_and_the_broker_hears_none_of_it(
    start, toy_clip, broker, heard
):
    config = toy_config(toy_clip, mqtt={"port": broker.port, "commands": True})
    daemon = start(config)
    daemon.wait_healthy()
    heard.wait_for_events(type="frame")
    ask(daemon.state_dir, "arm", armed=False)
    heard.publish("edged/box/armed/set", "ON")
    daemon.wait_for(lambda status: status["armed"])
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: ("reloaded", "signal") in entries(daemon))
    daemon.process.kill()
    daemon.wait()
    for _ in range(2):
        (daemon := start(config)).wait_healthy()
        assert daemon.stop() == 0
    assert entries(daemon) == [
        *[("started", "cli"), ("disarmed", "cli"), ("armed", "mqtt"), ("reloaded", "signal")],
        ("unclean_end", "process"),
        *[("started", "cli"), ("stopped", "signal")] * 2,
    ]
    heard.catch_up()
    assert not [event for event in heard.events() if "source" in event]


def test_a_deleted_state_directory_lets_no_second_daemon_in_and_is_made_again(start, toy_clip):
    daemon = start(toy_config(toy_clip, evidence=False, timezone="Asia/Kolkata"))
    daemon.wait_healthy()
    ask(daemon.state_dir, "arm", armed=False)
    for _ in range(2):
        daemon.process.send_signal(signal.SIGSTOP)
        daemon.state_dir.rename(daemon.folder / "gone")
        shutil.rmtree(daemon.folder / "gone")
        second = edged("run", daemon.folder / "edged.yaml", "--state-dir", daemon.state_dir)
        daemon.process.send_signal(signal.SIGCONT)
        assert "already running" in second.stderr
        assert not ask(daemon.state_dir, "status", 60)["armed"]
        eventually((daemon.state_dir / "arming.json").exists)
        eventually(lambda: noted_zone(daemon.state_dir) == "Asia/Kolkata")
        assert not ask(daemon.state_dir, "status", 60)["armed"]


@pytest.mark.parametrize("exists", [True, False])
def test_a_read_only_disk_stops_nothing_and_its_disarm_is_not_believed(
    start, tmp_path, toy_clip, broker, heard, monkeypatch, exists
):
    if subprocess.run(["sh", "-c", "unshare -rm true"], capture_output=True).returncode:
        pytest.skip("this user may not make a mount namespace")
    if exists:
        (tmp_path / "state").mkdir()
        order = {"armed": False, "since": time.time()}
        (tmp_path / "state/arming.json").write_text(
            json.dumps({"version": 1, "node": {"order": order}})
        )
    script = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'
    unshare = ["unshare", "-m" if os.geteuid() == 0 else "-rm", "sh", "-c", script, str(tmp_path)]
    monkeypatch.setattr(harness, "EDGED", [*unshare, *harness.EDGED])
    daemon = start(toy_config(toy_clip, mqtt={"port": broker.port}))
    assert daemon.wait_healthy()["armed"]
    heard.wait_for_events(type="frame")
    disarmed = edged("disarm", "--state-dir", daemon.state_dir)
    assert (disarmed.returncode, "will not survive a restart" in disarmed.stderr) == (0, True)
    second = edged("run", tmp_path / "edged.yaml", "--state-dir", daemon.state_dir)
    assert "already running" in second.stderr
    assert daemon.stop() == 0
    assert "Traceback" not in daemon.log


def test_with_no_network_a_first_start_waits_and_says_so(start, tmp_path, toy_clip):
    (models := tmp_path / "models").mkdir()
    config = {"cameras": {"a": toy_camera(toy_clip)}, "model_dir": models}
    with dead_network(silent=False) as network:
        daemon = start(config, CACHE_DIRECTORY=tmp_path / "cache", **network)
        daemon.wait_for(lambda s: "detect cannot start for now" in str(s["problems"]))
        (models / "yolox_nano.onnx").symlink_to(data("models/yolox_nano.onnx"))
        daemon.wait_healthy()
        daemon.wait_for(lambda s: "ResNet-18 is not on this machine" in str(s["warnings"]))
        faults = [e["stage"] for e in ask(daemon.state_dir, "recent") if e["type"] == "fault"]
    assert faults.count("detect") == 1


def test_no_camera_waits_for_an_optional_stage_or_ends_with_it(start, tmp_path):
    (tmp_path / "extras.py").write_text(
        "import time\nfrom edged.api import Stage\nfrom edged.core.errors import ModelError\n"
        "class Slow(Stage):\n    expendable = True\n"
        "    def setup(self): time.sleep(3600)\n    def process(self, frame): pass\n"
        "class Bad(Slow):\n    def setup(self): raise ModelError('it is damaged')\n"
    )
    with dead_network(silent=False) as network:
        camera = {"source": network["https_proxy"].replace("http", "rtsp")}
        graph = {"slow": {"stage": "extras:Slow"}, "bad": {"stage": "extras:Bad"}}
        daemon = start({"cameras": {"a": camera}, "graph": graph})
        daemon.wait_for(lambda status: status["cameras"]["a"]["state"] == "offline")
        daemon.wait_for(lambda status: "it is damaged" in str(status["problems"]))


def test_a_start_waits_for_memory_and_says_so(start, tmp_path, toy_clip, monkeypatch):
    (hog := tmp_path / "hog").touch()
    script = (
        "import os; from edged.daemon import budget; from edged.cli.main import main\n"
        f"budget.available_bytes = lambda: 1 if os.path.exists({str(hog)!r}) else 1 << 40\nmain()"
    )
    with monkeypatch.context() as patch:
        patch.setattr(harness, "EDGED", [sys.executable, "-c", script])
        daemon = start(toy_config(toy_clip, timezone="Asia/Kolkata"))
    assert daemon.wait_for(bool)["timezone"] == "Asia/Kolkata"
    assert "waiting for memory" in edged("arm", "--state-dir", daemon.state_dir).stderr
    assert "waiting for memory" in edged("status", "--state-dir", daemon.state_dir).stdout
    hog.unlink()
    daemon.wait_healthy()


def test_a_paused_supervisor_blames_nobody(start, toy_clip):
    cameras = {"yard": toy_camera(toy_clip, timeout=2)}
    daemon = start(toy_config(toy_clip, cameras=cameras, evidence={"pictures": False}))
    daemon.wait_healthy()
    daemon.process.send_signal(signal.SIGSTOP)
    time.sleep(8)
    daemon.process.send_signal(signal.SIGCONT)
    status = daemon.wait_frames(40)
    assert not any(stage["restarts"] for stage in status["stages"])
    assert "camera_offline" not in daemon.log
    eventually(lambda: ("paused", "process") in entries(daemon))


def test_a_new_zygote_that_freezes_as_it_starts_is_replaced(start, toy_clip):
    daemon = start(toy_config(toy_clip))
    daemon.wait_healthy()
    daemon.wait_for(lambda status: status["sides"] and status["sides"][0]["pid"])
    known = set(daemon.processes())
    next(process for process in known if "zygote" in process.name()).kill()
    os.kill(daemon.worker("count")["pid"], signal.SIGKILL)

    def fresh_zygote():
        with contextlib.suppress(psutil.Error):
            return [p for p in set(daemon.processes()) - known if "serve(" in str(p.cmdline())]

    eventually(fresh_zygote)[0].suspend()
    daemon.wait_for(lambda s: s["healthy"] and daemon.worker("count", s)["restarts"], seconds=60)


def test_a_reload_that_would_run_out_of_descriptors_is_refused(start, toy_clip):
    config = toy_config(toy_clip, evidence=False)
    daemon = start(config)
    daemon.wait_healthy()
    limit = psutil.Process(daemon.process.pid).num_fds() + 20
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (limit, limit))
    config["cameras"] |= {f"new{number}": toy_camera(toy_clip) for number in range(8)}
    write_config(daemon.folder, config)
    with pytest.raises(EdgedError, match="open files"):
        ask(daemon.state_dir, "reload", 60)
    assert list(daemon.wait_frames()["cameras"]) == ["yard"]


def test_a_camera_that_keeps_dropping_most_frames_is_a_problem(start, tmp_path, toy_clip):
    (tmp_path / "slow.py").write_text(
        "import time\nfrom edged.api import Stage\n"
        "class Slow(Stage):\n    def process(self, frame): time.sleep(0.17)\n"
    )
    daemon = start(toy_config(toy_clip, graph={"slow": {"stage": "slow:Slow"}}))
    status = daemon.wait_for(lambda status: "camera yard drops" in str(status["problems"]))
    assert not status["healthy"]


def test_the_frames_of_one_short_stall_are_no_overload():
    overload, done, dropped = Overload(0, 0, 0), 0, 0
    for second in range(1, 60):
        stalled = 30 <= second < 37
        done, dropped = done + 10 * (not stalled), dropped + 10 * stalled
        overload.update(done, dropped, second)
        assert overload.share == 0
