"""What all the rules of a camera know about its tracks: where and when each was really seen."""

from __future__ import annotations

import math
from collections.abc import Iterable

import msgspec

from edged.vision.tracking.kinds import kind_of, traits_of
from edged.vision.tracks import Box, Track, Tracks

Point = tuple[float, float]

BRIEFLY_HIDDEN = 5.0  # seconds; after longer, nobody knows which way a lost object went
OUT_OF_SIGHT = 0.7  # seconds unseen that are more than the pause between two looks
JOLT = 1.3  # a height this many times above or below its recent mean is no longer just perspective
HEIGHT_MEMORY = 0.5  # seconds over which that mean is taken
AT_BORDER = 0.01  # a box this near the picture's border, as a fraction, is cut off by it
INSET = 0.5  # pixels; keeps feet on the border within a line that is drawn right up to it

SHORT_GAP = 30.0  # seconds; after a longer one, whoever is there may well be someone else
TURNS_UP = 2.0  # seconds after the gap within which all who are in view get their ids
WALKING_PACE = 0.8  # box heights a second


class Subject(msgspec.Struct, array_like=True, gc=False):
    """One track, with its last detection in the scene's plane. Predictions never move it."""

    track: Track
    born: float
    seen_at: float
    box: Box = (0.0, 0.0, 0.0, 0.0)
    height: float = 1.0
    recent_height: float = 0.0
    jolted_at: float = -1.0
    """When its height last changed too fast for something that comes closer or moves away."""
    feet: Point = (0.0, 0.0)
    centre: Point = (0.0, 0.0)
    unbroken: bool = False
    """Whether it came more or less straight from its previous detection."""
    near_rule: bool = False
    before_cut: bool = False
    """It has not been seen since the stream was cut."""
    follows: int | None = None
    """The key that it is taken to have had before a short gap."""


class Scene(msgspec.Struct):
    """The subjects of one camera, on a clock that stands still while the stream is cut."""

    plane: tuple[int, int]
    """The first picture's size. Later sizes are scaled to it, so the rules stay in place."""
    size: tuple[int, int]
    stream_time: float
    now: float = 0.0
    subjects: dict[int, Subject] = {}
    gap: StreamGap | None = None
    sway: Point = (0.0, 0.0)

    def advance(self, tracks: Tracks, longest_gap: float, last: bool = False) -> SceneFrame:
        """Take a frame's tracks. A gap of more than `longest_gap` seconds is a cut."""
        self._pass_time(tracks.time - self.stream_time, longest_gap)
        self.stream_time, self.size, self.sway = tracks.time, tracks.size, tracks.sway
        earlier, self.subjects = self.subjects, {}
        seen, hidden, confirmed = [], [], []
        for track in tracks.items:
            known = earlier.pop(track.key, None)
            subject = self.subjects[track.key] = known or Subject(track, self.now, self.now)
            if known is None or track.unseen == 0:
                subject.unbroken = known is not None and self._kept_in_sight(subject)
                self._observe(subject, track.box)
                seen.append(subject)
            elif track.unseen >= OUT_OF_SIGHT:
                hidden.append(subject)
            if track.id is not None and (known is None or known.track.id is None):
                confirmed.append(subject)
            subject.track = track
        if self.gap and confirmed:
            self._recognise(self.gap, confirmed)
        return SceneFrame(self, self.now, seen, hidden, earlier, last)

    def known_keys(self) -> set[int]:
        """Those that are tracked, and those that a new track may yet turn out to be."""
        return {*self.subjects, *(self.gap.before if self.gap else ())}

    def fractions(self, track: Track) -> list[float]:
        """A track's box as fractions of the picture, cut to fit it."""
        sides = zip(track.box, self.size * 2, strict=True)
        return [min(max(float(edge) / side, 0.0), 1.0) for edge, side in sides]

    def at_border(self, subject: Subject) -> bool:
        left, top, right, bottom = subject.box
        width, height = self.plane
        return min(left / width, top / height, 1 - right / width, 1 - bottom / height) < AT_BORDER

    def _pass_time(self, elapsed: float, longest_gap: float) -> None:
        if 0 <= elapsed <= longest_gap:
            self.now += elapsed
            if self.gap and self.gap.is_settled(self.now):
                self.gap = None
            return
        tracks = [subject.track for subject in self.subjects.values()]
        self.gap = StreamGap.after(elapsed, self.now, tracks, self.size)
        for subject in self.subjects.values():
            subject.before_cut = True

    def _recognise(self, gap: StreamGap, confirmed: list[Subject]) -> None:
        accounted_for = {
            key
            for key, subject in self.subjects.items()
            if not subject.before_cut or (subject.track.resting and not subject.track.lost)
        }
        for subject in confirmed:
            subject.follows = gap.claim(subject.track, accounted_for)

    def _kept_in_sight(self, subject: Subject) -> bool:
        long_lost = subject.track.lost and self.now - subject.seen_at > BRIEFLY_HIDDEN
        return not (long_lost or subject.before_cut)

    def _observe(self, subject: Subject, box: Box) -> None:
        width, height = self.plane
        across, down = width / self.size[0], height / self.size[1]
        if self.sway != (0.0, 0.0):
            box = self._steadied(box)
        left, right = float(box[0]) * across, float(box[2]) * across
        top, bottom = float(box[1]) * down, float(box[3]) * down
        x = _within((left + right) / 2, width)
        subject.box = left, top, right, bottom
        subject.height = bottom - top if bottom - top > 1 else 1.0
        self._follow_height(subject)
        subject.feet = x, _within(bottom, height)
        subject.centre = x, _within((top + bottom) / 2, height)
        subject.seen_at, subject.before_cut, subject.near_rule = self.now, False, False

    def _steadied(self, box: Box) -> Box:
        """The rules were drawn on the ground, which moves when the camera shakes."""
        left, top, right, bottom = (
            edge - sway if AT_BORDER < edge / side < 1 - AT_BORDER else edge
            for edge, sway, side in zip(box, self.sway * 2, self.size * 2, strict=True)
        )
        return left, top, right, bottom

    def _follow_height(self, subject: Subject) -> None:
        recent = subject.recent_height or subject.height
        if not 1 / JOLT < subject.height / recent < JOLT:
            subject.jolted_at = self.now
        weight = min((self.now - subject.seen_at) / HEIGHT_MEMORY, 1.0)
        subject.recent_height = recent + weight * (subject.height - recent)


class SceneFrame(msgspec.Struct):
    """What one frame changed."""

    scene: Scene
    now: float
    seen: list[Subject]
    hidden: list[Subject]
    """Still tracked, but out of sight."""
    ended: dict[int, Subject]
    """Their keys left the tracker's list at this frame."""
    last: bool
    """The file ends here."""

    def unplaced(self) -> SceneFrame:
        """The same frame for rules with points, while those are not where they were drawn."""
        for subject in (*self.scene.subjects.values(), *self.ended.values()):
            subject.before_cut = True
        return SceneFrame(self.scene, self.now, [], [], self.ended, self.last)

    def waited(self, since: float) -> float:
        """Seconds for which an alarm has been held back. At a file's end, every wait is over."""
        return math.inf if self.last else self.now - since


class StreamGap(msgspec.Struct):
    """Who is who after a short gap in the frames, such as the restart of a frozen stage.

    The tracker gives a new id to whatever moved meanwhile. Someone who turns up at once, within
    walking distance of someone who has vanished, is taken to be that one and raises no new alarm.
    """

    seconds: float
    ended_at: float
    before: dict[int, Track]
    """Those who may still be in view, as last known, until a new track is taken to be them."""

    @classmethod
    def after(
        cls, seconds: float, now: float, tracks: Iterable[Track], size: tuple[int, int]
    ) -> StreamGap | None:
        if not 0 < seconds <= SHORT_GAP:
            return None
        return cls(seconds, now, {t.key: t for t in tracks if _may_stay(t, seconds, size)})

    def is_settled(self, now: float) -> bool:
        return now - self.ended_at > TURNS_UP

    def claim(self, successor: Track, accounted_for: set[int]) -> int | None:
        """The key that a newly confirmed track had before the gap, if it was there."""
        walks = [
            (math.dist(_feet(old), _feet(successor)) / max(_height(old), _height(successor)), key)
            for key, old in self.before.items()
            if key not in accounted_for and kind_of(old.label) == kind_of(successor.label)
        ]
        if not walks or min(walks)[0] > WALKING_PACE * self.seconds:
            return None
        return self.before.pop(min(walks)[1]).key


def _within(place: float, side: int) -> float:
    """Several times as fast as `min` and `max`, and called for every track in every frame."""
    return INSET if place < INSET else place if place < side - INSET else side - INSET


def _may_stay(track: Track, seconds: float, size: tuple[int, int]) -> bool:
    """A vehicle under way has gone, and so has anyone who was heading out of the picture."""
    if track.id is None or track.lost or (traits_of(track.label).rigid and not track.resting):
        return False
    path = zip(_feet(track), track.velocity, size, strict=True)
    # Half the time, since people stop and turn.
    return all(-1 <= place + speed * seconds / 2 <= side + 1 for place, speed, side in path)


def _feet(track: Track) -> Point:
    return (track.box[0] + track.box[2]) / 2, track.box[3]


def _height(track: Track) -> float:
    return max(track.box[3] - track.box[1], 1.0)
