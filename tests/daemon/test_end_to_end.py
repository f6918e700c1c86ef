"""Real cameras, real models and a real broker."""

import json

import pytest

from harness.cameras import Publisher, RtspServer, encode_clip
from harness.daemon import edged, write_config
from harness.needs import data, program
from harness.proxy import Proxy
from harness.toy_graph import draw_clip

pytestmark = pytest.mark.slow

LINE = {
    "name": "middle",
    "type": "line",
    "points": [[0.56, 0.2], [0.56, 0.98]],
    "labels": ["person"],
}
EVERYWHERE = [[0, 0], [1, 0], [1, 1], [0, 1]]


@pytest.fixture
def pets():
    return encode_clip(data("data/pets09-s2l1/vtest.avi"))


@pytest.fixture
def server():
    with RtspServer(program("mediamtx")) as running:
        yield running


def test_two_rtsp_cameras_raise_alarms_at_the_broker(start, pets, server, broker, heard):
    cameras = {name: {"source": server.url(name), "rules": [LINE]} for name in ("one", "two")}
    with Publisher(pets, server.url("one")), Publisher(pets, server.url("two"), first_frame=400):
        config = {"node": "box", "mqtt": {"port": broker.port}, "cameras": cameras}
        daemon = start(config, EDGED_MODEL_DIR=data("models"))
        daemon.wait_healthy(240)
        for name in cameras:
            (message, *_) = heard.wait_for(lambda name=name: heard.on(f"edged/box/{name}/event"))
            event = message.json
            assert (message.qos, event["type"], event["rule"]) == (1, "line", "middle")
            assert (event["version"], event["camera"], event["label"]) == (1, name, "person")
            assert event["direction"] in ("in", "out")
            assert event["attributes"] == {}
            assert event["box"][0] - 0.2 < 0.56 < event["box"][2] + 0.2
        daemon.wait_for(lambda status: daemon.worker("classify.1", status)["calls"])


def test_a_vehicle_gets_an_attribute_and_the_executors_agree(tmp_path):
    rule = {"name": "near", "type": "line", "points": [[0, 0.8], [1, 0.8]]}
    cameras = {
        "motorway": {"source": data("data/clips/motorway.mp4"), "rules": [rule]},
        "square": {"source": data("data/tud-stadtmitte/video.mp4"), "fps": 5},
    }
    config = write_config(tmp_path, {"cameras": cameras, "model_dir": data("models")})
    runs = []
    for executor in ("pipeline", "task", "sequential"):
        path = tmp_path / f"{executor}.jsonl"
        done = edged("replay", config, "--executor", executor, "--events", path)
        assert done.returncode == 0, done.stderr
        events = map(json.loads, path.read_text().splitlines())
        runs.append([event | {"id": None, "time": None} for event in events])
    assert runs[0] == runs[1] == runs[2]
    refined = {event["label"] for event in runs[0] if event["attributes"]}
    assert refined & {"car", "truck", "bus"}
    assert "person" in {event["label"] for event in runs[0]} - refined


def test_a_lost_camera_is_reported_and_its_occupancy_is_unknown(
    start, server, broker, heard, tmp_path
):
    clip = encode_clip(draw_clip(tmp_path / "walk.avi", frames=60))
    rule = {"name": "yard", "type": "occupancy", "points": EVERYWHERE}
    with Publisher(clip, server.url()), Proxy(server.port) as proxy:
        camera = {"source": proxy.url(), "timeout": 2, "rules": [rule]}
        config = {"node": "box", "mqtt": {"port": broker.port}, "cameras": {"gate": camera}}
        daemon = start(config, "--detector", "motion")
        daemon.wait_for(lambda s: s["cameras"]["gate"]["readings"].get("occupancy") == {"yard": 1})
        proxy.stall()
        heard.wait_for_events(type="camera_offline", camera="gate")
        status = daemon.status()
        assert not status["healthy"]
        assert status["cameras"]["gate"]["readings"]["occupancy"] is None
        assert broker.retained()["edged/box/gate/status"] == "offline"
        proxy.resume()
        heard.wait_for_events(type="camera_online", camera="gate")
        assert not any(worker["restarts"] for worker in daemon.wait_healthy()["stages"])
