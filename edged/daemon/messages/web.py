"""The messages of the web page's process."""

from __future__ import annotations

from edged.config.schema import Config
from edged.daemon.messages.common import Message
from edged.graph.events import Event
from edged.vision.still import Still


class WebRole(Message):
    config: Config
    config_path: str | None
    state_dir: str
    own_secret: str


class WantShot(Message):
    """Asks for the camera's next frame that has pixels."""

    camera: str


class Shot(Message):
    """The descriptor of its pixels comes with it."""

    still: Still


class WantEvents(Message):
    """Asks for the events since the last `Happened`, as soon as there is one."""


class Happened(Message):
    events: list[Event]
