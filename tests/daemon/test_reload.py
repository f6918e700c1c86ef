import signal

import pytest

from harness.daemon import edged, write_config
from harness.toy_graph import draw_clip, toy_camera

pytestmark = pytest.mark.slow


def line(name):
    return {"name": name, "type": "line", "points": [[0.5, 0], [0.5, 1]]}


def pids(status):
    return {stage["name"]: stage["pid"] for stage in status["stages"]}


def test_rules_and_cameras_change_without_touching_the_others(start, tmp_path, broker, heard):
    clip = draw_clip(tmp_path / "walk.avi", frames=60)
    names = "kept", "slower", "wider", "gone"
    cameras = {name: toy_camera(clip, rules=[line("old")]) for name in names}
    config = {
        "node": "box",
        "mqtt": {"port": broker.port},
        "detector": "motion",
        "cameras": cameras,
    }
    daemon = start(config)
    heard.wait_for_events(type="line", camera="kept", rule="old")
    before = pids(daemon.wait_healthy())

    cameras["kept"]["rules"].append(line("new"))
    cameras["slower"] |= {"fps": 10, "slots": 4}
    cameras["wider"]["aspect"] = "2:1"
    cameras["added"] = cameras.pop("gone")
    write_config(tmp_path, config | {"node": "renamed"})
    reloaded = edged("reload", "--state-dir", daemon.state_dir)

    assert reloaded.returncode == 0, reloaded.stderr
    assert "Not applied until a restart: node" in reloaded.stdout
    heard.wait_for_events(type="line", camera="kept", rule="new", node="box")
    heard.wait_for_events(type="line", camera="added")
    status = daemon.wait_healthy()
    assert set(status["cameras"]) == {"kept", "slower", "wider", "added"}
    assert status["cameras"]["slower"]["slots"] == 4
    changed = {name for name, pid in pids(status).items() if before.get(name) != pid}
    assert changed == {"ingest.slower", "ingest.wider", "ingest.added"}
    assert not heard.events(type="fault")


def test_a_bad_config_is_refused_and_the_old_one_runs_on(start, tmp_path, toy_clip, broker, heard):
    config = {"mqtt": {"port": broker.port}, "detector": "motion"}
    daemon = start(config | {"cameras": {"yard": toy_camera(toy_clip)}})
    before = pids(daemon.wait_healthy())
    write_config(tmp_path, config | {"cameras": {"yard": toy_camera(toy_clip, fsp=3)}})

    refused = edged("reload", "--state-dir", daemon.state_dir)
    daemon.process.send_signal(signal.SIGHUP)

    assert refused.returncode == 78
    assert "fsp" in refused.stderr
    heard.wait_for_events(2, type="fault", reason="config_refused")
    assert pids(daemon.wait_frames()) == before
