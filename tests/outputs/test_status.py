import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.outputs.mqtt.topics import level
from harness.daemon import eventually
from harness.publishing import alarms, publishing

READINGS = {"counts": {"gate": {"in": 2, "out": 1}}, "occupancy": {"porch": 1}, "tamper": None}
COVER = {"arming_state": "armed", "arming_reason": "armed", "arming_until": None, "silenced": []}


def status(frames=0, **healthy):
    cameras = {
        name: {
            "state": "online" if well else "offline",
            "healthy": well,
            "detail": "",
            "armed": True,
            **COVER,
            "frames_done": frames,
            "readings": READINGS,
        }
        for name, well in healthy.items()
    }
    well = all(healthy.values())
    return {"node": "garage", "healthy": well, "problems": [], "uptime": frames, "cameras": cameras}


def statuses(broker):
    retained = broker.retained().items()
    return {topic.split("/")[-2]: text for topic, text in retained if topic.endswith("/status")}


def test_camera_topics_follow_health_and_are_sent_only_on_change(state, broker, subscriber):
    topic = "edged/garage/drive/status"
    with publishing(state, broker.port) as publish:
        publish.report(status(drive=True))
        subscriber.wait_for(lambda: subscriber.on(topic))
        for frames in range(20):
            publish.report(status(frames, drive=True))
        publish.report(status(drive=False))
        subscriber.wait_for(lambda: subscriber.texts(topic) == ["online", "offline"])
        first, _ = subscriber.on("edged/garage/drive/state")
    assert first.json == {
        "version": 1,
        "state": "online",
        "healthy": True,
        "detail": "",
        "armed": True,
        "arming": False,
        **COVER,
        "readings": READINGS,
    }


def test_a_broker_that_forgot_everything_is_told_again(state, broker):
    expected = {"garage": "online", "drive": "online", "porch": "offline"}
    with publishing(state, broker.port) as publish:
        publish.report(status(drive=True, porch=False))
        eventually(lambda: statuses(broker) == expected)
        broker.kill()
        broker.start()
        eventually(lambda: statuses(broker) == expected)


@pytest.mark.usefixtures("unhurried_stop")
def test_a_clean_stop_marks_everything_offline(state, broker, subscriber):
    with publishing(state, broker.port) as publish:
        publish.report(status(drive=True))
        subscriber.wait_for(lambda: subscriber.on("edged/garage/drive/status"))
    eventually(lambda: statuses(broker) == {"garage": "offline", "drive": "offline"})
    last = json.loads(broker.retained()["edged/garage/drive/state"])
    assert (last["healthy"], last["readings"]["occupancy"]) == (False, None)


def test_the_nodes_state_follows_changes_but_not_wording(state, broker, subscriber, monkeypatch):
    def problems():
        return [message.json["problems"] for message in subscriber.on("edged/garage/state")]

    with publishing(state, broker.port, heartbeat=3600) as publish:
        for seconds in range(5):
            publish.report({**status(drive=False), "problems": [f"quiet for {seconds} s"]})
        subscriber.wait_for(problems)
        publish.report(status(drive=True))
        subscriber.wait_for(lambda: problems() == [["quiet for 0 s"], []])
        monkeypatch.setattr("edged.outputs.mqtt.status.SUPERVISOR_SILENCE", 0.0)
        publish.self_test()
        subscriber.wait_for(lambda: problems()[-1] == ["the supervisor is not responding"])
        assert statuses(broker) == {"garage": "online", "drive": "offline"}


def test_a_removed_cameras_topics_are_cleared(state, broker):
    def cameras_are(*names):
        return eventually(lambda: {t.split("/")[2] for t in broker.retained("+/+/+/+")} == {*names})

    with publishing(state, broker.port) as publish:
        publish.report(status(a=True, b=True, c=True, d=True))
        cameras_are("a", "b", "c", "d")
        publish.report(status(a=True, b=True, c=True))
        cameras_are("a", "b", "c")
        broker.stop()
        publish.report(status(a=True, b=True))
        broker.start()
        cameras_are("a", "b")
    with publishing(state, broker.port) as publish:
        publish.report(status(a=True))
        cameras_are("a")


def test_the_heartbeat_comes_at_once_and_then_on_a_change_of_health(state, broker, subscriber):
    with publishing(state, broker.port, heartbeat=3600) as publish:
        eventually(lambda: publish.statistics()["broker"] == "connected")
        for uptime in range(5):
            publish.report(status(uptime, drive=uptime < 3))
        subscriber.wait_for(lambda: len(subscriber.on("+/+/heartbeat")) == 2)
    beats = [message.json for message in subscriber.on("edged/garage/heartbeat")]
    assert [(beat["uptime"], beat["healthy"], beat["cameras"]) for beat in beats] == [
        (0, True, {"drive": "online"}),
        (3, False, {"drive": "offline"}),
    ]
    assert "edged/garage/heartbeat" not in broker.retained()


def test_the_heartbeat_repeats(state, broker, subscriber):
    with publishing(state, broker.port, heartbeat=0.1) as publish:
        eventually(lambda: publish.report(status()) or len(subscriber.on("+/+/heartbeat")) >= 3)


def test_no_name_escapes_its_topic_level(state, broker, subscriber):
    with publishing(state, broker.port, node="a/#", prefix="site/edged") as publish:
        publish.store(alarms(1, "前门 +/\0\uffff%"))
        subscriber.wait_for(
            lambda: subscriber.on("site/edged/a%2F%23/前门 %2B%2F%00%EF%BF%BF%25/event")
        )


@given(st.text("a/%2F+#\0é", max_size=4), st.text("a/%2F+#\0é", max_size=4))
def test_different_names_get_different_levels(one, other):
    assert (level(one) == level(other)) == (one == other)
    assert not set(level(one)) & set("/+#\0")
