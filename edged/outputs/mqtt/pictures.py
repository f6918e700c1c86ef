"""Pictures to the broker, over a connection of their own, so that no alarm queues behind one."""

import logging
import time

import cv2
import numpy as np

from edged.core.events import PAYLOAD_VERSION, encode
from edged.outputs.destination import DeliveryError, EventPicture
from edged.outputs.mqtt.account import Account, BrokerError
from edged.outputs.mqtt.connection import PACKET_OVERHEAD, Connection
from edged.outputs.mqtt.link import BrokerLink, ShortConnection
from edged.outputs.mqtt.session import Message
from edged.outputs.mqtt.topics import Topics
from edged.outputs.pictures import MAX_JPEG_BYTES

log = logging.getLogger(__name__)

HOLD = 0.2
"""Seconds that a picture stays its camera's latest, for an automation to save it."""
CLASHES_TO_SHARE = 2

QUALITY = 70
SMALLEST_SIDE = 32
_COMMENT = b"\xff\xfe"


def picture_messages(topics: Topics, picture: EventPicture) -> list[Message]:
    camera, event_id, jpeg = picture
    tie = encode({"version": PAYLOAD_VERSION, "id": event_id})
    # QoS 0, or pictures would crowd out alarms in an absent subscriber's queue.
    return [
        Message(topics.event_picture(camera, event_id), jpeg, qos=0),
        Message(topics.latest_picture(camera), jpeg, qos=0, retain=True),
        Message(topics.latest_picture_id(camera), tie, retain=True),
    ]


class BrokerPictures:
    title = "the MQTT broker"

    def __init__(self, account: Account, link: BrokerLink) -> None:
        self._account = account
        self._link = link
        self._connection: ShortConnection | None = None
        self._began_beside: Connection | None = None
        self._clashes = 0
        self._held_until: dict[str, float] = {}

    def ready(self) -> bool:
        return not self._sharing or self._link.connection.idle

    def send_picture(self, picture: EventPicture) -> None:
        time.sleep(max(0.0, self._held_until.get(picture.camera, 0.0) - time.monotonic()))
        messages = picture_messages(self._account.topics, self._fitted(picture))
        if self._sharing:
            for message in messages:
                self._link.connection.send(message)
            self._link.wake()
        else:
            self._send_apart(messages)
        self._held_until[picture.camera] = time.monotonic() + HOLD

    def close(self) -> None:
        self._held_until.clear()
        if self._connection is None:
            return
        self._connection.close()
        self._connection = None
        self._clashes = 0 if self._link.connection is self._began_beside else self._clashes + 1
        if self._sharing:
            log.warning(
                "the MQTT broker seems to allow one connection for each account, "
                "so pictures now share the alarms'"
            )

    @property
    def _sharing(self) -> bool:
        return self._clashes >= CLASHES_TO_SHARE

    def _fitted(self, picture: EventPicture) -> EventPicture:
        topic = self._account.topics.event_picture(picture.camera, picture.event_id)
        largest = self._link.connection.abilities.largest_packet
        limit = min(MAX_JPEG_BYTES, largest - len(topic.encode()) - PACKET_OVERHEAD)
        return picture._replace(jpeg=shrunk(picture.jpeg, limit))

    def _send_apart(self, messages: list[Message]) -> None:
        try:
            if self._connection is None:
                self._began_beside = self._link.connection
                self._connection = ShortConnection(self._account, "pictures")
            refusal = self._connection.publish(*messages)
        except BrokerError as error:
            self.close()
            raise DeliveryError(str(error)) from None
        if refusal:
            raise DeliveryError(refusal, refused=True)


def shrunk(jpeg: bytes, limit: int) -> bytes:
    """A picture in fewer bytes, for a receiver with a limit.

    With its comment, which holds its event. One that cannot be made to fit stays as it is.
    """
    if len(jpeg) <= limit or limit <= 0:
        return jpeg
    image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    place = _end_of_segment(jpeg, 2)
    comment = (
        jpeg[place : _end_of_segment(jpeg, place)] if jpeg.startswith(_COMMENT, place) else b""
    )
    while image is not None and min(image.shape[:2]) >= SMALLEST_SIDE:
        small = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, QUALITY))[1].tobytes()
        if (size := len(small) + len(comment)) <= limit:
            place = _end_of_segment(small, 2)
            return small[:place] + comment + small[place:]
        scale = max(0.5, 0.95 * (limit / size) ** 0.5)
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return jpeg


def _end_of_segment(jpeg: bytes, start: int) -> int:
    return start + 2 + int.from_bytes(jpeg[start + 2 : start + 4], "big")
