"""Brokers that discard messages, lack a feature, limit sizes, or come and go."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

import cv2
import numpy as np
import pytest

from edged.evidence.caption import event_in, with_event
from edged.outputs.destination import EventPicture
from harness.broker import Broker, Subscriber
from harness.daemon import eventually
from harness.publishing import alarms, ids, publishing, status_of

pytestmark = pytest.mark.usefixtures("no_grace")
PUBLISH = 3


def packets(stream):
    while packet := stream.read(1):
        length, shift = 0, 0
        while byte := stream.read(1):
            packet += byte
            length, shift = length | (byte[0] & 127) << shift, shift + 7
            if byte[0] < 128:
                break
        yield packet + stream.read(length)


@contextmanager
def discarding(broker, discards):
    """A port for the broker, which gets no PUBLISH for which `discards(packet, connection)`."""
    connections = []

    class Filter(socketserver.StreamRequestHandler):
        def handle(self):
            connections.append(self)
            number = len(connections)
            with suppress(OSError), socket.create_connection(("127.0.0.1", broker.port)) as onward:
                threading.Thread(target=self.answer, args=[onward], daemon=True).start()
                for packet in packets(self.rfile):
                    if packet[0] >> 4 != PUBLISH or not discards(packet, number):
                        onward.sendall(packet)

        def answer(self, onward):
            with suppress(OSError):
                while data := onward.recv(65536):
                    self.request.sendall(data)
                self.request.shutdown(socket.SHUT_RDWR)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Filter) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("edged.outputs.mqtt.connection.PATIENCE", 0.5)
    monkeypatch.setattr("edged.outputs.mqtt.connection.KEEPALIVE", 4)
    monkeypatch.setattr("edged.outputs.mqtt.sender.RETRY_REFUSED_AFTER", 0.5)


def all_arrive(subscriber, events):
    subscriber.wait_for(lambda: set(ids(events)) <= set(ids(subscriber.events())))


@pytest.mark.slow
@pytest.mark.usefixtures("impatient")
def test_discarded_events_are_reported_and_kept_and_stop_no_other(state, broker, subscriber):
    unwelcome = [b"/porch/"]
    with (
        discarding(broker, lambda packet, _: any(t in packet for t in unwelcome)) as port,
        publishing(state, port) as publish,
    ):
        publish.store(discarded := alarms(25, "porch"))
        publish.store(others := alarms(3))
        all_arrive(subscriber, others)
        eventually(lambda: "no acknowledgement" in str(publish.statistics()["problems"]))
        assert not subscriber.events(camera="porch")
        unwelcome.clear()
        all_arrive(subscriber, discarded)
        eventually(lambda: not publish.statistics()["problems"])


@pytest.mark.slow
@pytest.mark.usefixtures("impatient")
def test_a_connection_on_which_nothing_is_acknowledged_is_replaced(state, broker, subscriber):
    with (
        discarding(broker, lambda _, connection: connection == 1) as port,
        publishing(state, port) as publish,
    ):
        publish.store(events := alarms(2))
        all_arrive(subscriber, events)
        assert subscriber.texts("edged/garage/status")[-1] == "online"


@pytest.mark.parametrize(
    ("retain", "qos"), [("false", 1), ("true", 0), ("false", 0)], ids=["retain", "QoS 1", "both"]
)
def test_a_broker_that_lacks(tmp_path, state, retain, qos):
    listener = ["allow_anonymous true", f"max_qos {qos}"]
    with (
        Broker(tmp_path, guarded=listener, settings=[f"retain_available {retain}"]) as broker,
        Subscriber(broker) as subscriber,
        publishing(state, broker.guarded_port) as publish,
    ):
        publish.report(status_of("drive"))
        publish.store(events := alarms(50))
        publish.add_picture(EventPicture("drive", events[0]["id"], b"picture"))
        assert ids(subscriber.wait_for_events(50)) == ids(events)
        subscriber.wait_for(lambda: subscriber.on("edged/garage/drive/picture_id"))
        subscriber.wait_for(lambda: subscriber.on("homeassistant/#"))
        eventually(lambda: publish.statistics()["delivered"] == 50)
        assert (publish.statistics()["backlog"], publish.statistics()["problems"]) == (0, [])


@pytest.mark.parametrize("limit", ["message_size_limit 131072", "max_packet_size 20000"])
def test_a_large_picture_is_made_to_fit_and_keeps_its_event(tmp_path, state, limit):
    (event,) = alarms(1)
    scene = cv2.resize(np.random.default_rng(0).integers(0, 255, (90, 160, 3), "u1"), (1920, 1080))
    jpeg = with_event(cv2.imencode(".jpg", scene)[1].tobytes(), event)
    assert len(jpeg) > 131072
    with (
        Broker(tmp_path, settings=[limit]) as broker,
        Subscriber(broker) as subscriber,
        publishing(state, broker.port) as publish,
    ):
        publish.add_picture(EventPicture("drive", event["id"], jpeg))
        (sent,) = subscriber.wait_for(lambda: subscriber.on("+/+/+/picture/+"))
    shown = cv2.imdecode(np.frombuffer(sent.payload, np.uint8), cv2.IMREAD_COLOR)
    assert cv2.absdiff(cv2.resize(shown, (1920, 1080)), scene).mean() < 40
    assert event_in(sent.payload) == event


@pytest.mark.slow
def test_a_broker_that_comes_and_goes_has_one_outage(state, broker, subscriber, monkeypatch):
    def reviewed(state):
        publish.report(status_of())
        return publish.statistics()["broker"] == state

    monkeypatch.setattr("edged.outputs.mqtt.sender.OVER_AFTER", 600.0)
    with publishing(state, broker.port) as publish:
        for _ in range(2):
            eventually(lambda: reviewed("connected"))
            broker.stop()
            eventually(lambda: reviewed("disconnected"))
            broker.start()
        eventually(lambda: reviewed("connected"))
        monkeypatch.setattr("edged.outputs.mqtt.sender.OVER_AFTER", 0.0)
        eventually(lambda: reviewed("connected") and len(publish.raised) > 1)
        assert [event["type"] for event in publish.raised] == ["fault", "recovered"]
        all_arrive(subscriber, publish.raised)
