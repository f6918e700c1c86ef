"""The broker as an output, and a test alarm that a subscriber is shown to get."""

import uuid
from collections.abc import Iterator
from contextlib import closing

from edged.config.outputs import Mqtt
from edged.core.events import Event, encode
from edged.outputs.destination import DeliveryResult, Destination, EventPicture
from edged.outputs.home_assistant import Announcements
from edged.outputs.mqtt.account import Account, BrokerError
from edged.outputs.mqtt.link import ShortConnection
from edged.outputs.mqtt.pictures import picture_messages
from edged.outputs.mqtt.sender import MqttSender
from edged.outputs.mqtt.session import Message

ECHO_SECONDS = 5.0


class MqttDestination(Destination[Mqtt]):
    own_sender = MqttSender

    @property
    def title(self) -> str:
        return f"the MQTT broker at {self.settings.address}"

    def test(self, event: Event, picture: EventPicture) -> Iterator[DeliveryResult]:
        settings, guest = self.settings, uuid.uuid4().hex[:6]
        account = Account.of(settings, event["node"])
        parts = {"the alarm": [Message(account.topics.event(event["camera"]), encode(event))]}
        if settings.pictures:
            parts["the picture"] = picture_messages(account.topics, picture)
        entity = Announcements(settings, event["node"]).alarm_topic(event["camera"])
        wanted = [messages[0].topic for messages in parts.values()]
        try:
            with closing(ShortConnection(account, f"listen-{guest}")) as connection:
                listener = _Listener(
                    connection, [entity, *wanted] if settings.discovery else wanted
                )
                with closing(ShortConnection(account, f"test-{guest}")) as sender:
                    refusals = {what: sender.publish(*part) for what, part in parts.items()}
                for what, (message, *_) in parts.items():
                    yield listener.judge(what, message, refusals[what])
        except BrokerError as error:
            yield DeliveryResult("failed", f"the alarm did not arrive: {error}")
            return
        if not settings.pictures:
            yield self._no_picture()
        if settings.discovery and entity in listener.heard:
            found = "the camera is announced to Home Assistant: see its Alarm entity"
            yield DeliveryResult("ok", found)
        elif settings.discovery:
            missing = "found no announcement to Home Assistant, which `edged run` makes"
            yield DeliveryResult("note", missing)


class _Listener:
    """Stands in for the receiver."""

    def __init__(self, connection: ShortConnection, topics: list[str]) -> None:
        self.heard: dict[str, set[int]] = {}
        self._connection = connection
        connection.subscribe(dict.fromkeys(topics, self._hear))

    def judge(self, what: str, message: Message, refusal: str | None) -> DeliveryResult:
        topic, digest = message.topic, hash(message.payload)
        if refusal:
            advice = "check its access rules and its size limit"
            return DeliveryResult("failed", f"it refused {what} on {topic} ({refusal}); {advice}")
        if self._connection.wait(lambda: digest in self.heard.get(topic, ()), ECHO_SECONDS):
            return DeliveryResult("ok", f"{what} reached a subscriber on {topic}")
        return DeliveryResult(
            "failed",
            f"{what} was not refused, but no subscriber could be shown to get it; "
            f"let this account read and write {topic}",
        )

    def _hear(self, message: Message) -> None:
        self.heard.setdefault(message.topic, set()).add(hash(message.payload))
