"""The messages of the publisher."""

from __future__ import annotations

from typing import Any

from edged.config.schema import Config
from edged.daemon.messages.common import Message
from edged.graph.events import Event
from edged.outputs.pictures import EventPicture


class PublishRole(Message):
    config: Config
    state_dir: str
    outage: Event | None = None
    """The fault of a broker that has not come back since."""


class Store(Message):
    events: list[Event]
    status: dict[str, Any] | None
    picture: EventPicture | None


class Taken(Message):
    """The answer to a `Store`. Its events are on their way, and not yet safe."""


class Receipt(Message):
    raised: list[Event]
    """By the publisher itself."""
    safe: list[str]
    """The ids of events that the publisher's death can no longer lose."""
