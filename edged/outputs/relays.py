"""The two ways to switch a relay: an MQTT message and an HTTP request."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol

from edged.config.outputs import Action, HttpSwitch, Mqtt, MqttSwitch
from edged.config.schema import Config
from edged.outputs.destination import DeliveryError
from edged.outputs.http import HttpClient
from edged.outputs.mqtt.account import Account, BrokerError
from edged.outputs.mqtt.link import ShortConnection
from edged.outputs.mqtt.session import Message
from edged.outputs.mqtt.topics import level


class Relay(Protocol):
    """Used by one thread. Each method may block, and raise DeliveryError or ConfigError."""

    def connect(self) -> None:
        """Before `start`. If this fails, nothing has been switched."""

    def start(self) -> None: ...

    def stays_on(self) -> bool:
        """Call every second or so. False if it may have gone off by itself."""

    def stop(self) -> None: ...

    def leave_on(self) -> None:
        """In place of `stop`, since another action still holds it."""


def relay_for(name: str, action: Action, config: Config) -> Relay:
    if action.http:
        return HttpRelay(name, action.http)
    assert action.mqtt
    assert config.mqtt
    return MqttRelay(name, action.mqtt, config.mqtt, config.node)


class HttpRelay:
    def __init__(self, name: str, settings: HttpSwitch) -> None:
        self._section, self._settings = f"actions.{name}.http", settings

    def connect(self) -> None:
        self._starter = HttpClient(self._section, self._settings, "start")
        self._starter.connect()

    def start(self) -> None:
        self._request(self._starter, self._settings.start_body)

    def stays_on(self) -> bool:
        return True

    def stop(self) -> None:
        self._request(HttpClient(self._section, self._settings, "stop"), self._settings.stop_body)

    def leave_on(self) -> None:
        pass

    def _request(self, client: HttpClient, body: str) -> None:
        headers = {"content_type": self._settings.content_type} if body else {}
        with contextlib.closing(client):
            client.request(self._settings.method, body.encode() or None, **headers)


class MqttRelay:
    """While it is on, a connection stays open whose last will switches it off."""

    def __init__(self, name: str, settings: MqttSwitch, broker: Mqtt, node: str) -> None:
        self._name, self._settings = name, settings
        self._broker, self._node = broker, node
        self._connection: ShortConnection | None = None
        self._was_cut = False
        """A broker with one connection for each account would cut every further one too."""

    def connect(self) -> None:
        self._open(with_will=not self._was_cut)

    def start(self) -> None:
        self._publish(self._settings.start)
        if self._was_cut:
            self._close()

    def stays_on(self) -> bool:
        try:
            if self._connection:
                self._connection.wait(lambda: False, 0.001)
        except BrokerError:
            self._close()
            self._was_cut = True
            return False
        return True

    def stop(self) -> None:
        self._open(with_will=False)
        self._publish(self._settings.stop)
        self._close()
        self._was_cut = False

    def leave_on(self) -> None:
        self._close()

    def _open(self, *, with_will: bool) -> None:
        if self._connection is None:
            will = (self._settings.topic, self._settings.stop.encode()) if with_will else None
            account = replace(Account.of(self._broker, self._node), guest_will=will)
            with self._closing_on_error():
                self._connection = ShortConnection(account, f"action.{level(self._name)}")

    def _publish(self, payload: str) -> None:
        assert self._connection
        topic = self._settings.topic
        with self._closing_on_error():
            if refusal := self._connection.publish(Message(topic, payload.encode())):
                raise BrokerError(f"it refuses {topic} ({refusal}); check its access rules")

    @contextlib.contextmanager
    def _closing_on_error(self) -> Iterator[None]:
        try:
            yield
        except BrokerError as error:
            self._close()
            raise DeliveryError(f"the MQTT broker at {self._broker.address}: {error}") from None

    def _close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None
