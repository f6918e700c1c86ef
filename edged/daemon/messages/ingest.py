"""The messages of a camera's ingest, besides the stamps of its frames."""

from __future__ import annotations

from edged.config.camera import Camera
from edged.daemon.messages.common import Message
from edged.transport.ring import RingLayout


class IngestRole(Message):
    """The ring's descriptor comes with the `Begin` that carries this."""

    name: str
    camera: Camera
    layout: RingLayout
    live: bool
    resume_at: float
    state_dir: str | None


class Lend(Message):
    slot: int
    scene_active: bool


class Dropped(Message):
    reason: str
    was_frame: bool


class LinkChanged(Message):
    state: str
    detail: str


class Ended(Message):
    """The file is over; `error` says why, if that was early."""

    error: str = ""
