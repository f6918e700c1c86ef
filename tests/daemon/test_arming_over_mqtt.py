"""A real daemon, armed and disarmed through a real broker."""

import pytest

from harness.daemon import edged, eventually, write_config
from harness.toy_graph import toy_camera

GATE = {"name": "gate", "type": "line", "points": [[0.5, 0], [0.5, 1]]}


def latest(heard, topic):
    messages = heard.on(f"edged/box/{topic}")
    return messages[-1].json if messages else {}


def crossings(heard, camera):
    return (
        (latest(heard, f"{camera}/state").get("readings") or {}).get("counts", {}).get("gate", {})
    )


def wait_for_a_crossing(heard, camera):
    before = crossings(heard, camera).get("in", 0)
    heard.wait_for(lambda: crossings(heard, camera).get("in", 0) > before)


@pytest.mark.slow
def test_orders_silence_alarms_wait_out_the_delay_and_survive_a_restart(
    start, tmp_path, toy_clip, broker, heard
):
    cameras = {name: toy_camera(toy_clip, rules=[GATE]) for name in ("yard", "shed")}
    config = {
        "node": "box",
        "mqtt": {"port": broker.port, "commands": True},
        "detector": "motion",
        "cameras": cameras,
    }
    daemon = start(config)
    (alarm, *_) = heard.wait_for_events(type="line")
    (picture,) = heard.wait_for(lambda: heard.on(f"edged/box/+/picture/{alarm['id']}"))
    assert picture.payload.startswith(b"\xff\xd8")

    heard.publish("edged/box/armed/set", "OFF")
    heard.wait_for(lambda: latest(heard, "state")["armed"] is False)
    heard.publish("edged/box/shed/armed/set", "ON")
    heard.publish("edged/box/yard/armed/set", '{"armed": true, "exit_delay": 3000}')
    heard.wait_for(lambda: latest(heard, "yard/state")["arming"])
    heard.publish("edged/box/armed/set", "ON", retain=True)
    assert daemon.stop() == 0

    heard.catch_up()
    heard.messages.clear()
    daemon = start(config)
    wait_for_a_crossing(heard, "yard")
    heard.wait_for_events(type="line", camera="shed")
    assert not heard.events(type="line", camera="yard")
    assert [latest(heard, "yard/state")[key] for key in ("armed", "arming")] == [False, True]
    assert daemon.log.count("it is retained") == 2
    heard.publish("edged/box/yard/armed/set", '{"armed": true, "exit_delay": 0.2}')
    heard.wait_for_events(type="line", camera="yard")

    del cameras["shed"]
    write_config(tmp_path, config)
    assert edged("reload", "--state-dir", daemon.state_dir).returncode == 0
    eventually(lambda: not [topic for topic in broker.retained() if "shed" in topic])
