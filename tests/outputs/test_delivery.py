"""No alarm is lost, whatever happens to the broker, the disk or the publisher."""

import random
import signal
import subprocess
import threading
import time

import numpy as np
import pytest

from edged.core.errors import EdgedError
from edged.core.events import make_event
from edged.outputs.outbox_file import OutboxFile
from harness.broker import free_port
from harness.daemon import eventually
from harness.publishing import Publisher, alarms, ids, new_publish, publishing


def wait_until(publish, **wanted):
    eventually(lambda: wanted.items() <= publish.statistics().items(), explain=publish.statistics)


def as_late(events):
    return [{**event, "late": True} for event in events]


@pytest.fixture(autouse=True)
def never_late_for_a_loaded_machine(monkeypatch):
    monkeypatch.setattr("edged.core.events.LATE_AFTER", 600.0)


def test_events_arrive_once_on_their_topics_and_leave_the_outbox(state, broker, subscriber):
    events = [*alarms(1), make_event("fault", "garage", None, time.time())]
    with publishing(state, broker.port) as publish:
        publish.store(events)
        publish.store(events)
        wait_until(publish, backlog=0, delivered=2)
    subscriber.catch_up()
    assert subscriber.events() == events
    assert subscriber.messages[0].text == "online"
    heard = [(m.topic, m.qos) for m in subscriber.messages if m.topic.endswith("event")]
    assert heard == [("edged/garage/drive/event", 1), ("edged/garage/event", 1)]
    with publishing(state, free_port()) as publish:
        publish.store(later := alarms(1))
        publish.wait_until_safe(later)
        assert publish.statistics()["backlog"] == 1


def test_odd_values_from_a_users_stage_are_sent_as_json(state, broker, subscriber):
    with publishing(state, broker.port) as publish:
        publish.store(alarms(1, array=np.arange(2), nan=float("nan"), keys={None: 3}, s="\udc80"))
        (event,) = subscriber.wait_for_events(label="car")
    odd = [event[name] for name in ("array", "nan", "keys", "s")]
    assert odd == [[0, 1], None, {"None": 3}, "\\udc80"]


def test_an_event_that_reaches_the_publisher_late_says_so(state, broker, subscriber):
    old = [make_event("line", "garage", "drive", time.time() - 3600)]
    with publishing(state, broker.port) as publish:
        publish.store(old)
        assert subscriber.wait_for_events() == as_late(old)


@pytest.mark.slow
def test_a_backlog_goes_out_late_and_in_order_behind_new_alarms(state, broker, subscriber):
    backlog, new = alarms(400), alarms(1, "porch")
    with publishing(state, broker.port) as publish:
        wait_until(publish, broker="connected")
        broker.stop()
        eventually(lambda: "nothing is listening" in str(publish.statistics()["problems"]))
        publish.store(backlog)
        broker.start()
        wait_until(publish, broker="connected")
        publish.store(new)
        heard = subscriber.wait_for_events(401)
        wait_until(publish, backlog=0, problems=[])
    assert subscriber.events(camera="drive") == as_late(backlog)
    assert new[0] in heard[:-1]


def test_a_burst_larger_than_any_queue_arrives_whole(state, broker, subscriber, monkeypatch):
    monkeypatch.setattr("edged.outputs.mqtt.connection.MAX_QUEUED", 30)
    with publishing(state, broker.port) as publish:
        publish.store(events := alarms(200))
        wait_until(publish, backlog=0)
    subscriber.catch_up()
    assert sorted(ids(subscriber.events())) == sorted(ids(events))


@pytest.mark.slow
@pytest.mark.usefixtures("no_grace")
def test_a_silent_broker_is_noticed_and_nothing_leaves_unacknowledged(
    state, broker, subscriber, monkeypatch
):
    monkeypatch.setattr("edged.outputs.mqtt.connection.KEEPALIVE", 1)
    with publishing(state, broker.port) as publish:
        wait_until(publish, broker="connected")
        broker.process.send_signal(signal.SIGSTOP)
        publish.store(events := alarms(3))
        wait_until(publish, broker="disconnected", backlog=3)
        assert "answer" in publish.statistics()["problems"][0]
        broker.process.send_signal(signal.SIGCONT)
        assert subscriber.wait_for_events(3, late=True)[:3] == as_late(events)


@pytest.mark.slow
def test_nothing_stored_is_lost_to_kills_and_broker_restarts(state, broker, subscriber):
    chance, stored = random.Random(1), []
    for turn in range(6):
        with Publisher(state, broker.port) as publisher:
            for step in range(8):
                if turn % 2 and step == 3:
                    broker.stop()
                publisher.ask(store=(events := alarms(chance.randint(1, 9))))
                stored += events
            publisher.begin(store=alarms(50))
            time.sleep(chance.random() / 200)  # so that the kill lands in mid-write
        if turn % 2:
            broker.start()
    with publishing(state, broker.port):
        subscriber.wait_for(lambda: set(ids(stored)) <= set(ids(subscriber.events())))
    assert not subscriber.events(type="fault")


@pytest.mark.slow
def test_a_killed_publisher_leaves_its_will(state, broker, subscriber):
    with Publisher(state, broker.port):
        subscriber.wait_for(lambda: subscriber.texts("edged/garage/status") == ["online"])
    subscriber.wait_for(lambda: subscriber.texts("edged/garage/status") == ["online", "offline"])
    assert broker.retained() == {"edged/garage/status": "offline"}


@pytest.mark.slow
def test_a_full_disk_is_reported_once_and_alarms_go_on(state, broker, subscriber):
    with Publisher(state, broker.port) as publisher:
        publisher.ask(file_limit=0)
        broker.process.send_signal(signal.SIGSTOP)
        live = alarms(2)
        publisher.ask(offer=live)
        eventually(lambda: "cannot use" in str(publisher.ask()["problems"]))
        broker.process.send_signal(signal.SIGCONT)
        subscriber.wait_for_events(3)
        broker.stop()
        publisher.ask(offer=(waiting := alarms(2)))
        publisher.ask(file_limit=None)
        eventually(lambda: "cannot use" not in str(publisher.ask()["problems"]))
    broker.start()
    with publishing(state, broker.port):
        subscriber.wait_for(
            lambda: set(ids(subscriber.events(type="line"))) == set(ids(live + waiting))
        )
    assert len(set(ids(subscriber.events(reason="outbox_unwritable")))) == 1


@pytest.mark.slow
def test_a_file_ruined_after_a_kill_is_reported_and_its_log_rescued(state, broker, subscriber):
    with Publisher(state, free_port()) as publisher:
        publisher.ask(store=(events := alarms(3)))
    (state / "outbox.sqlite").write_bytes(b"")
    with publishing(state, broker.port):
        assert subscriber.wait_for_events(3, type="line") == as_late(events)
        (fault,) = subscriber.wait_for_events(type="fault")
    assert (fault["reason"], fault["rescued"], fault["stage"]) == ("outbox_damaged", 3, "publish")


@pytest.mark.slow
@pytest.mark.parametrize("closed", [False, True])
def test_a_blocked_or_closed_stdout_stops_no_alarm(state, broker, subscriber, closed):
    with Publisher(state, broker.port, stdout=subprocess.PIPE) as publisher:
        if closed:
            publisher.process.stdout.close()
            publisher.process.stdout = None
        for batch in range(1, 2 if closed else 4):
            publisher.ask(store=alarms(500, rule="long" * 50))
            eventually(lambda batch=batch: publisher.ask()["delivered"] == 500 * batch)
        assert publisher.ask()["dropped"]["terminal_lines"] > 0
        publisher.process.stdin.close()
        publisher.process.stdin = None
        assert publisher.process.wait(60) == 0


@pytest.mark.usefixtures("unhurried_stop")
def test_a_stop_delivers_although_the_connection_is_only_being_made(
    state, broker, subscriber, monkeypatch
):
    monkeypatch.setattr("edged.outputs.mqtt.sender.SUBSCRIBER_GRACE", 600.0)
    monkeypatch.setattr("edged.outputs.mqtt.link.FIRST_RETRY", 600.0)
    broker.stop()
    with publishing(state, broker.port) as publish:
        wait_until(publish, broker="disconnected")
        publish.store(events := alarms(3))
        broker.start()
    assert subscriber.wait_for_events(3) == as_late(events)


@pytest.mark.slow
def test_a_stop_with_a_frozen_broker_ends_and_keeps_the_events(state, broker):
    broker.process.send_signal(signal.SIGSTOP)
    with publishing(state, broker.port) as publish:
        publish.store(alarms(3))
    with publishing(state, free_port()) as publish:
        wait_until(publish, backlog=3)


def test_idle_it_leaves_the_disk_alone(state, broker, monkeypatch):
    touches = []
    with publishing(state, broker.port) as publish:
        wait_until(publish, broker="connected")
        monkeypatch.setattr(OutboxFile, "write", lambda *_: touches.append("write"))
        for uptime in range(50):
            publish.report({"healthy": uptime % 2 == 0, "uptime": uptime, "cameras": {}})
            publish.self_test()
        broker.restart()
        wait_until(publish, broker="connected")
    assert not touches


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("fate", ["died", "hung"])
def test_the_self_test_finds_a_broken_thread(state, fate, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr("edged.outputs.thread.HUNG_AFTER", 0.0 if fate == "hung" else 600.0)
    monkeypatch.setattr(
        "edged.outputs.mqtt.connection.Connection.dial",
        lambda *_: (fate == "hung" and release.wait(), 1 / 0),
    )
    publish = new_publish(state, free_port())
    publish.setup()

    def complaint():
        try:
            publish.self_test()
        except EdgedError as error:
            return str(error)

    assert eventually(complaint) == f"the MQTT thread has {fate}"
    release.set()
    publish.teardown()
