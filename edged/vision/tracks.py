"""The tracker's result, which also returns to earlier stages as hints for a later frame."""

from __future__ import annotations

import msgspec
from msgspec.structs import replace

from edged.config.models import MOTION_LABEL
from edged.vision.results import ViewState

Box = tuple[float, float, float, float]
"""Left, top, right, bottom in picture pixels."""


class Attribute(msgspec.Struct, frozen=True, array_like=True):
    label: str
    score: float


class Track(msgspec.Struct, array_like=True, gc=False):
    """One object as known at one frame."""

    key: int
    """Stable from the first detection, confirmed or not."""
    id: int | None
    """The public id, from 1 per camera; None until the track is confirmed."""
    label: str
    score: float
    box: Box
    """The best estimate at this frame: a prediction, if the object was not seen."""
    velocity: tuple[float, float]
    """Pixels per second."""
    unseen: float = 0.0
    """Seconds since it was last detected; 0 if it was at this frame."""
    lost: bool = False
    """Missed for so long that `box` is only a guess: it is neither drawn nor scored."""
    resting: bool = False
    """Parked: it needs no look unless motion touches it or the periodic check comes."""
    attributes: dict[str, Attribute] = {}
    """The attributes that have won their vote."""
    settled: list[str] = []
    """The attributes that need no more crops for now, whether or not they have a winner."""
    moved: bool = True
    """It came here, or shows signs of life. A vehicle that has parked no longer counts."""
    still: float = 0.0
    """Seconds for which it has stayed in one place."""
    by_motion: bool = False
    """Only its motion showed it last time. Its label is `object` if the model has given it none."""
    doubted: bool = False
    """It is called a person but has not walked, so the classifier should check."""
    rider: bool = False
    """It is a bicycle or motorcycle with a person on it."""

    @property
    def unnamed(self) -> bool:
        """Whether the model may yet name it, unlike a blob of the `motion` detector."""
        return self.by_motion and self.label == MOTION_LABEL


class Tracks(msgspec.Struct):
    """Every track of one camera that is still remembered, unconfirmed and lost ones included."""

    time: float
    size: tuple[int, int]
    """The picture that the boxes refer to."""
    items: list[Track]
    view: ViewState = "steady"
    sway: tuple[float, float] = (0.0, 0.0)
    """How far a shaking camera has moved the picture from where it usually lies."""

    def __len__(self) -> int:
        return len(self.items)

    def carried_to(self, time: float) -> Tracks:
        """The same a moment later, if each keeps its course."""
        seconds, items = time - self.time, []
        for track in self.items:
            edges = zip(track.box, track.velocity * 2, self.size * 2, strict=True)
            box = tuple(min(max(edge + speed * seconds, 0), side) for edge, speed, side in edges)
            items.append(replace(track, box=box, unseen=track.unseen + seconds))
        return replace(self, time=time, items=items)


class Still(msgspec.Struct):
    """What was known of one frame, for drawing it after its slot has gone back.

    Every coordinate is in pixels of a picture of `size`.
    """

    camera: str
    number: int
    time: float
    wall_time: float
    size: tuple[int, int]
    tracks: list[Track]
    """Unconfirmed and lost ones included."""
    trails: dict[int, list[tuple[float, float]]]
    """By a track's `key`: where its feet were on the last frames, oldest first."""
    motion: list[Box]
    tiles: list[Box]
    """Where the detector looked."""
