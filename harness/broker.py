"""A real mosquitto on loopback, and a subscriber that keeps what it hears."""

import getpass
import json
import os
import signal
import socket
import subprocess
import threading
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

from paho.mqtt.client import Client, topic_matches_sub
from paho.mqtt.enums import CallbackAPIVersion

from harness.needs import program

PATIENCE = 60.0
"""Seconds; only a failing test waits this long."""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Broker:
    """`port` is open to all. With `guarded`, a list of listener settings, so is `guarded_port`.

    With `persistent`, sessions, their queues and retained messages survive `stop` and `restart`.
    """

    def __init__(self, directory, *, persistent=False, guarded=None, settings=()):
        self.directory = Path(directory) / f"mosquitto-{uuid.uuid4().hex[:8]}"
        self.directory.mkdir(parents=True)
        self.port = free_port()
        self.guarded_port = free_port()
        self.process = None
        self.log = self.directory / "log"
        lines = [
            # Started as root, mosquitto would become a user that cannot read these files.
            f"user {'root' if os.getuid() == 0 else getpass.getuser()}",
            "per_listener_settings true",
            "max_queued_messages 1000000",
            "set_tcp_nodelay true",
            f"persistence {str(persistent).lower()}",
            f"persistence_location {self.directory}/",
            *settings,
            f"listener {self.port} 127.0.0.1",
            "allow_anonymous true",
            *([] if guarded is None else [f"listener {self.guarded_port} 127.0.0.1", *guarded]),
        ]
        self._config = self.directory / "mosquitto.conf"
        self._config.write_text("\n".join(lines) + "\n")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with self.log.open("wb") as log:
            command = [program("mosquitto"), "-c", self._config]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        deadline = time.monotonic() + PATIENCE
        while " running" not in self.log.read_text():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"mosquitto did not start:\n{self.log.read_text()}")
            time.sleep(0.005)

    def stop(self):
        self.process.terminate()
        self.process.wait(PATIENCE)

    def kill(self):
        """Unlike `stop`, this loses what the broker had acknowledged and not yet passed on."""
        self.process.kill()
        self.process.wait(PATIENCE)

    def restart(self):
        self.stop()
        self.start()

    def reload(self):
        self.process.send_signal(signal.SIGHUP)

    def retained(self, topic="#"):
        """What a new subscriber is told, as text by topic."""
        with Subscriber(self, topic) as newcomer:
            newcomer.catch_up()
            return {m.topic: m.text for m in newcomer.messages if m.retained}


@dataclass(frozen=True)
class Received:
    topic: str
    payload: bytes
    retained: bool
    qos: int
    arrived: float
    """By the wall clock, like an event's `time`."""

    @property
    def text(self):
        return self.payload.decode(errors="replace")

    @property
    def json(self):
        return json.loads(self.payload)


class Subscriber:
    """Subscribed on return. It misses nothing across the restarts of a persistent broker."""

    def __init__(self, broker, topic="#"):
        self.messages = []
        self._name = f"test-{uuid.uuid4().hex}"
        self._topics = [(topic, 1), (self._name, 1)]
        self._changed = threading.Condition()
        self._subscribed = False
        self._echoes = set()
        self._client = Client(CallbackAPIVersion.VERSION2, self._name, clean_session=False)
        self._client.on_connect = self._on_connect
        self._client.on_subscribe = self._on_subscribe
        self._client.on_message = self._on_message
        self._client.reconnect_delay_set(0.05, 0.2)
        self._client.connect("127.0.0.1", broker.port)
        self._client.loop_start()
        self.wait_for(lambda: self._subscribed)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._client.disconnect()
        self._client.loop_stop()

    def on(self, pattern):
        """The messages so far on topics that match, such as `edged/+/status`."""
        return [m for m in list(self.messages) if topic_matches_sub(pattern, m.topic)]

    def texts(self, pattern):
        return [message.text for message in self.on(pattern)]

    def events(self, **fields):
        """The events so far that have these fields, repeats included."""
        events = (m.json for m in list(self.messages) if m.topic.endswith("/event"))
        return [e for e in events if all(e.get(name) == fields[name] for name in fields)]

    def wait_for(self, condition, timeout=PATIENCE):
        """Return the first true value of `condition()`, which is tried as messages arrive."""
        with self._changed:
            result = self._changed.wait_for(condition, timeout)
        assert result, f"waited in vain; the last messages were {self.messages[-10:]}"
        return result

    def wait_for_events(self, count=1, timeout=PATIENCE, **fields):
        self.wait_for(lambda: len(self.events(**fields)) >= count, timeout)
        return self.events(**fields)

    def publish(self, topic, payload, retain=False):
        self._client.publish(topic, payload, qos=1, retain=retain).wait_for_publish(PATIENCE)

    def send(self, topic, payload):
        """At most once, and without waiting."""
        self._client.publish(topic, payload)

    def catch_up(self):
        """Wait for all that the broker has accepted so far."""
        token = uuid.uuid4().bytes
        self._client.publish(self._name, token, qos=1)
        self.wait_for(lambda: token in self._echoes)

    def _on_connect(self, client, _data, flags, _reason, _properties):
        if not flags.session_present:
            client.subscribe(self._topics)

    def _on_subscribe(self, *_):
        with self._changed:
            self._subscribed = True
            self._changed.notify_all()

    def _on_message(self, _client, _data, message):
        received = Received(
            message.topic, message.payload, bool(message.retain), message.qos, time.time()
        )
        with self._changed:
            if message.topic.startswith("test-"):
                self._echoes.add(message.payload)
            else:
                self.messages.append(received)
            self._changed.notify_all()
