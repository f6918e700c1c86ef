"""The messages of a stage's replica, besides the runtime's tasks and replies."""

from __future__ import annotations

from typing import Any

from edged.config.schema import Config
from edged.daemon.messages.common import Message
from edged.transport.ring import RingLayout


class StageRole(Message):
    node: str
    stage: str
    options: dict[str, Any]
    fed_back: bool
    config: Config
    import_path: list[str]


class Attach(Message):
    """A camera's ring, with its descriptor. It replaces any earlier one of that name."""

    camera: str
    layout: RingLayout


class Restore(Message):
    camera: str
    state: bytes
    remembered: bool = False
    """It is what the stage gave to `remember`, and not its checkpoint."""
