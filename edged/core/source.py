"""What a camera tells whoever runs it. A source never sleeps and never queues: it yields."""

from __future__ import annotations

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Literal, Protocol

from edged.core.picture import Picture


@dataclass(frozen=True, slots=True)
class Capture:
    """A frame that `fps` selected. Nothing is copied or converted unless `fill` is called."""

    number: int
    time: float
    wall_time: float
    size: tuple[int, int]
    """Upright, even, and with no more pixels than the camera's `max_size`."""
    source_size: tuple[int, int]
    """Upright, before scaling."""
    fill: Callable[[Picture], None] | None
    """Writes the pixels into a picture of `size`. None for a tick of a sleeping decoder."""
    last: bool = False
    """No frame follows: the file ends here."""


@dataclass(frozen=True, slots=True)
class Pause:
    """Come back after this long: a file's pacing, or the wait before reconnecting."""

    seconds: float


@dataclass(frozen=True, slots=True)
class Busy:
    """A sign of life: the next item comes within this long, or the source has hung."""

    seconds: float


@dataclass(frozen=True, slots=True)
class Discarded:
    """Something was thrown away, such as a corrupt packet."""

    reason: str
    was_frame: bool = False
    """`fps` would have selected it, so it counts as a dropped frame."""


@dataclass(frozen=True, slots=True)
class LinkState:
    """The connection changed. `waiting` means that packets flow, but no keyframe has come."""

    state: Literal["connecting", "waiting", "online", "offline"]
    detail: str = ""
    refused: bool = False
    """It is offline because the camera refused the login."""
    distrusted: bool = False
    """It is offline because its certificate was refused."""


@dataclass(frozen=True, slots=True)
class DecoderChanged:
    """Another decoder has taken over: one in hardware, or software because of a `problem`."""

    decoder: str
    problem: str = ""


SourceItem = Capture | Pause | Busy | Discarded | LinkState | DecoderChanged


class Source(Protocol):
    scene_active: bool
    """Set by the runner: whether any stage asked for attention on the newest finished frame."""

    def read(self) -> Generator[SourceItem, None, None]:
        """Yield until a file ends; a camera never does. An unreadable file raises."""
        ...
