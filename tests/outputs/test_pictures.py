import json
import threading

import pytest

from edged.outputs.mqtt.link import ShortConnection
from edged.outputs.pictures import MAX_PICTURE_BYTES, MAX_WAITING, PictureQueue
from harness.broker import Broker, Subscriber
from harness.daemon import eventually
from harness.publishing import alarms, ids, picture_of, publishing, status_of

PICTURES = "edged/garage/+/picture/+"


@pytest.fixture(autouse=True)
def no_hold(monkeypatch):
    monkeypatch.setattr("edged.outputs.mqtt.pictures.HOLD", 0.0)


def raise_alarms(publish, count, camera="drive", size=1000):
    publish.store(events := alarms(count, camera))
    for picture in (pictures := [picture_of(event, size) for event in events]):
        publish.add_picture(picture)
    return pictures


def test_a_picture_follows_its_event_under_its_id_and_the_latest_is_retained(
    state, broker, subscriber
):
    with publishing(state, broker.port) as publish:
        pictures = raise_alarms(publish, 3, size=300_000)
        subscriber.wait_for(lambda: len(subscriber.on("+/+/+/picture_id")) == 3)
        retained = broker.retained()
    heard = [(m.topic, m.payload, m.qos) for m in subscriber.on(PICTURES)]
    assert heard == [(f"edged/garage/drive/picture/{p.event_id}", p.jpeg, 0) for p in pictures]
    assert ids(m.json for m in subscriber.messages[1:4]) == [p.event_id for p in pictures]
    assert retained.pop("edged/garage/drive/picture").startswith(pictures[-1].event_id)
    assert json.loads(retained.pop("edged/garage/drive/picture_id"))["id"] == pictures[-1].event_id
    assert retained == {"edged/garage/status": "online"}


def test_alarms_pass_a_picture_that_is_stuck(state, broker, subscriber, monkeypatch):
    stuck, release, publish_now = threading.Event(), threading.Event(), ShortConnection.publish
    monkeypatch.setattr(
        ShortConnection,
        "publish",
        lambda *given: stuck.set() or (release.wait() and publish_now(*given)),
    )
    with publishing(state, broker.port) as publish:
        raise_alarms(publish, 1)
        eventually(stuck.is_set)
        later = raise_alarms(publish, 100)
        subscriber.wait_for_events(101)
        assert publish.statistics()["dropped"] == {"pictures": 100 - MAX_WAITING}
        release.set()
        subscriber.wait_for(lambda: len(subscriber.on(PICTURES)) == 1 + MAX_WAITING)
    assert subscriber.on(PICTURES)[-1].payload == later[-1].jpeg


@pytest.mark.slow
@pytest.mark.usefixtures("no_grace")
def test_pictures_wait_out_an_outage(state, broker):
    with publishing(state, broker.port) as publish:
        raise_alarms(publish, 1)
        eventually(lambda: publish.statistics()["pictures"] == 1)
        broker.stop()
        eventually(lambda: publish.statistics()["broker"] == "disconnected")
        (picture,) = raise_alarms(publish, 1)
        broker.start()
        eventually(lambda: publish.statistics()["pictures"] == 2)
    assert broker.retained()["edged/garage/drive/picture"].startswith(picture.event_id)


def test_a_picture_too_large_for_the_broker_is_reported(tmp_path, state):
    with (
        Broker(tmp_path, settings=["max_packet_size 5000"]) as broker,
        publishing(state, broker.port) as publish,
    ):
        raise_alarms(publish, 1, size=9000)
        (problem,) = eventually(lambda: publish.statistics()["problems"])
        assert problem == "the MQTT broker refuses pictures: packet too large"
        assert "edged/garage/drive/picture_id" not in broker.retained()
        raise_alarms(publish, 1)
        eventually(lambda: not publish.statistics()["problems"])


@pytest.mark.slow
@pytest.mark.usefixtures("no_grace")
def test_a_broker_that_allows_one_connection_gets_pictures_on_that(
    tmp_path, state, caplog, monkeypatch
):
    monkeypatch.setattr("edged.outputs.pictures.LINGER", 0.0)
    guarded = ["allow_anonymous true", "use_username_as_clientid true"]
    with (
        Broker(tmp_path, guarded=guarded) as broker,
        Subscriber(broker) as subscriber,
        publishing(state, broker.guarded_port, username="garage") as publish,
    ):

        def alarm_arrives():
            (picture,) = raise_alarms(publish, 1)
            return subscriber.wait_for(
                lambda: picture.jpeg in [m.payload for m in subscriber.on(PICTURES)]
            )

        eventually(lambda: alarm_arrives() and "one connection" in caplog.text)
        alarm_arrives()
        connections = broker.log.read_text().count("New client")
        alarm_arrives()
        assert broker.log.read_text().count("New client") == connections


def test_a_retained_picture_goes_with_its_camera_and_when_pictures_are_off(state, broker):
    def pictured():
        return sorted(topic.split("/")[2] for topic in broker.retained() if "/picture" in topic)

    with publishing(state, broker.port) as publish:
        publish.report(status_of("a", "b", "c"))
        for camera in "abc":
            raise_alarms(publish, 1, camera)
        eventually(lambda: pictured() == [*"aabbcc"])
        publish.report(status_of("a", "b"))
        eventually(lambda: pictured() == [*"aabb"])
    with publishing(state, broker.port) as publish:
        publish.report(status_of("a"))
        eventually(lambda: pictured() == [*"aa"])
    with publishing(state, broker.port, pictures=False) as publish:
        publish.report(status_of("a"))
        raise_alarms(publish, 1, "a")
        eventually(lambda: pictured() == [])
        assert publish.statistics()["pictures"] == 0


def test_the_queue_is_bounded_in_bytes():
    queue, (event,) = PictureQueue(), alarms(1)
    for size in (MAX_PICTURE_BYTES, MAX_PICTURE_BYTES + 1, MAX_PICTURE_BYTES - 1, 100):
        queue.add(picture_of(event, size))
    assert (len(queue), queue.dropped, len(queue.take().jpeg)) == (2, 2, MAX_PICTURE_BYTES - 1)
