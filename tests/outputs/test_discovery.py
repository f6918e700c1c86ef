"""What Home Assistant makes of the messages is checked in tests/home_assistant."""

import json
import re
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.outputs.home_assistant import Announcements, literal
from edged.outputs.mqtt.account import BrokerError
from edged.outputs.mqtt.connection import Connection
from edged.vision.rules.line import LineRule
from edged.vision.rules.object import ObjectRule
from edged.vision.rules.zone import ZoneRule
from harness.broker import Broker, Subscriber
from harness.daemon import eventually
from harness.publishing import alarms, config_for, publishing, status_of

GATE = LineRule(name="gate", points=[(0.5, 0), (0.5, 1)])
PORCH = ZoneRule(name="porch", points=[(0, 0), (1, 0), (1, 1)])
NAMES = st.sampled_from(["a", "A", "a b", "a_b", "b", "门", "窗", "alarm", "a" * 99, "a" * 98])


@contextmanager
def announcing(state, port, cameras, **settings):
    with publishing(state, port, cameras=cameras, **settings) as publish:
        publish.report(status_of(*cameras))
        yield publish


def entities(broker, prefix="homeassistant"):
    announced = map(json.loads, broker.retained(f"{prefix}/#").values())
    return {f"{entity['device']['name']} {entity['name']}" for entity in announced}


def of(camera, *rules):
    return {
        f"{camera} {name}"
        for name in ("Online", "Alarm", "Armed", "Arming", "Picture", "Tamper", *rules)
    }


NODE = {f"garage {name}" for name in ("Online", "Health", "Fault", "Armed", "Arming")}
GATE_ENTITIES = ("gate", "gate in", "gate out")


def test_entities_go_with_their_rule_or_camera_and_leave_other_nodes_alone(state, tmp_path, broker):
    def are(expected):
        eventually(lambda: entities(broker) == expected | barn, explain=lambda: entities(broker))

    barn = of("hay") | {name.replace("garage", "barn") for name in NODE}
    with announcing(tmp_path / "barn", broker.port, {"hay": []}, node="barn"):
        are(set())
    with announcing(state, broker.port, {"a": [GATE, PORCH], "b": []}) as publish:
        are(NODE | of("a", *GATE_ENTITIES, "porch", "porch count", "porch occupied") | of("b"))
        publish.configure(config_for(broker.port, cameras={"a": [GATE], "b": []}))
        publish.report(status_of("a", "b"))
        are(NODE | of("a", *GATE_ENTITIES) | of("b"))
    with announcing(state, broker.port, {"a": []}):
        are(NODE | of("a"))
    with announcing(state, broker.port, {"a": []}, discovery=False):
        are(set())


def test_all_is_sent_again_when_home_assistant_comes_back(state, broker, subscriber):
    def times_heard():
        return len(subscriber.on("ha/image/#")), len(subscriber.on("edged/garage/a/state"))

    with announcing(state, broker.port, {"a": []}, discovery_prefix="ha"):
        subscriber.wait_for(lambda: times_heard() == (1, 1))
        subscriber.publish("ha/status", "offline")
        subscriber.publish("ha/status", "online")
        subscriber.wait_for(lambda: times_heard() == (2, 2))


@pytest.mark.usefixtures("unhurried_stop")
def test_turned_off_it_stays_within_its_own_topics(tmp_path, state):
    with Broker(tmp_path, settings=["log_type all"]) as broker:
        with announcing(state, broker.port, {"a": []}, discovery=False, commands=False):
            eventually(lambda: "edged/garage/a/state" in broker.retained("edged/#"))
        log = broker.log.read_text()
    assert "homeassistant" not in log
    assert "armed/set" not in log


def test_a_refusal_is_logged_once_and_alarms_go_on(tmp_path, state, caplog):
    (rules := tmp_path / "rules").write_text("topic edged/#\n")
    with (
        Broker(tmp_path, guarded=["allow_anonymous true", f"acl_file {rules}"]) as broker,
        Subscriber(broker) as subscriber,
        announcing(state, broker.guarded_port, {"a": []}) as publish,
    ):
        eventually(lambda: "refuses homeassistant/" in caplog.text)
        publish.store(alarms(1))
        subscriber.wait_for_events()
    assert caplog.text.count("refuses") == 1


@pytest.mark.slow
def test_the_backlog_reaches_a_broker_that_hangs_up_on_discovery(
    state, broker, subscriber, monkeypatch
):
    def strict(connection, topic_filter, subscription):
        if topic_filter.startswith("homeassistant"):
            raise BrokerError("it closed the connection")
        subscribe(connection, topic_filter, subscription)

    subscribe = Connection._subscribe
    monkeypatch.setattr(Connection, "_subscribe", strict)
    monkeypatch.setattr("edged.outputs.mqtt.sender.SUBSCRIBER_GRACE", 0.3)
    broker.stop()
    with announcing(state, broker.port, {"a": []}) as publish:
        eventually(lambda: publish.statistics()["broker"] == "disconnected")
        publish.store(alarms(3))
        broker.start()
        subscriber.wait_for_events(3)


@pytest.mark.slow
@given(
    st.sets(NAMES, min_size=1, max_size=3), st.sets(NAMES, max_size=3), st.sets(NAMES, max_size=3)
)
def test_ids_are_valid_and_distinct_for_any_names(cameras, rules, nodes):
    rules = [ObjectRule(name=name) for name in rules]
    topics, unique_ids = set(), set()
    for node in nodes:
        config = config_for(1883, node, dict.fromkeys(cameras, rules))
        for topic, payload in Announcements(config.mqtt, node).of(config).items():
            assert re.fullmatch(r"homeassistant/\w+/\w+/\w+/config", topic, re.ASCII)
            topics.add(topic)
            unique_ids.add(json.loads(payload)["unique_id"])
    assert len(topics) == len(unique_ids) == len(nodes) * (5 + len(cameras) * (6 + len(rules)))


def test_ids_stay_as_they_are_or_users_would_lose_their_entities():
    topic = Announcements(config_for(1883).mqtt, "garage").alarm_topic("drive")
    assert topic == "homeassistant/event/edged_garage_d9f7e5474de4/drive_alarm_89db048a8d57/config"


@given(st.text("aU0 '\"\\{}%#\n\0é门🚪"))
def test_a_name_in_a_template_is_only_text(name):
    inside = literal(name)[1:-1]
    assert not set(inside) & set("'\"{}%\n")
    assert inside.encode().decode("unicode-escape") == name
