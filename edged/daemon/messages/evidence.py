"""The messages of evidence, and of whoever keeps packets for its clips."""

from __future__ import annotations

from edged.config.camera import Camera
from edged.config.schema import Config
from edged.daemon.messages.common import Message
from edged.graph.events import Event
from edged.vision.still import Still


class EvidenceRole(Message):
    config: Config
    state_dir: str


class RecordRole(Message):
    """The descriptor of the camera's packet ring comes with the `Begin` that carries this."""

    stream: Camera
    camera: str
    state_dir: str | None


class Witness(Message):
    """An event for evidence. With a `still` comes the descriptor of its pixels."""

    event: Event
    moment: float | None
    still: Still | None


class AttachPackets(Message):
    """A camera's packet ring, with its descriptor. It replaces any earlier one."""

    camera: str
    fallback: bool = False
    """It goes with the ring just attached, and serves where that has no video."""


class DetachPackets(Message):
    pass


class Pictured(Message):
    jpeg: bytes


class Tally(Message):
    """What was dropped since the last tally, by reason."""

    counts: dict[str, int]
