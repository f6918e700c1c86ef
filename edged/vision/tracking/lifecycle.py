"""When a track earns an id, rests, is lost and ends."""

from __future__ import annotations

import msgspec

from edged.config.models import MOTION_LABEL
from edged.vision.results import LOOKALIKE, Opinion
from edged.vision.tracking.course import BlobPath, transformed
from edged.vision.tracking.kinds import PERSON, kind_of, traits_of
from edged.vision.tracking.movement import (
    CLEAR_SMALL_SCORE,
    ROAM,
    LastDetection,
    LocalMotion,
    Movement,
    shift,
    span,
)
from edged.vision.tracking.votes import AttributeVote, LabelVote, results
from edged.vision.tracks import Box, Track

NEUTRAL_SCORE = 0.38
"""Each detection adds its score, less this, to the evidence that the object is real."""
KEEPING_SCORE = 0.25
"""In its place, for a vehicle on the move and for whatever has an id.

A track with an id is lost if its evidence runs out.
"""
CONFIRMING_EVIDENCE = 0.33
"""Two clear detections reach this; one alone gives no id, however clear."""
LEAST_EVIDENCE = -1.0
MOST_EVIDENCE = 3.0
"""Bounds, so that a long past does not outweigh the last few seconds."""
FRESH_LOOK = 0.05
"""Seconds. Detections closer together than this repeat each other's mistakes, and count less."""
SCORE_BLEND = 0.2
"""How much of a track's score each detection replaces."""
UNNAMED_SCORE = 0.5

UNCONFIRMED_PATIENCE = 0.25
"""Seconds missed after which a track without an id ends."""
LOST_AFTER = 0.27
"""Seconds missed in plain view after which the box is only a guess."""
LOST_ERROR = 0.2
"""The same when the box's place is uncertain by this many spans, as behind another object."""
UNLOOKED_ERROR = 0.4
"""The same while nobody has looked: the detector does not look for a lost track."""
MEMORY = 5.0
"""Seconds unseen for which a moving object may still be recognised."""

REST_AFTER = 3.0
"""Seconds in one place after which an object is parked."""
REST_RADIUS = 0.1
"""Spans by which a box may wander in that place."""
PLACE_MEMORY = 20.0
"""Seconds of detections over which a parked object's place is averaged."""
SEEN_STILL = 1.0
"""Seconds for which it must have been seen there, to be parked while nobody looks."""
LONGEST_HEAD_START = 0.7
"""Seconds for which it may move before the detector looks at it again."""
PARKED_PATIENCE = 1.0
"""Seconds missed after which a parked object is lost."""
PARKED_MEMORY = 120.0
"""Seconds from then until it ends, if it had stood that long."""
PATCH_INTERVAL = 1.0
"""Seconds between thumbnails of a parked object that is being detected."""
STALE_PATCH = 60.0
"""The same while it is not: enough to follow the sun, too seldom to follow it leaving."""
VOUCHED_STAYS = 10.0
"""Its thumbnail vouches for a parked object this many times as long as it was seen to stand."""

CARRIED_STILL = 60.0
"""Seconds without the model for which motion keeps a track in one place. It may be leaves."""
MOVER_PATIENCE = 0.45
"""Seconds unseen after which a blob without an id ends."""
RIDER_MEMORY = 3.0
"""Seconds for which a person is a rider after the two-wheeler was last seen."""


class TrackState(msgspec.Struct, array_like=True):
    """All that is known of one object, apart from its filter and its histograms."""

    key: int
    label: LabelVote
    score: float
    born_at: float
    seen_at: float
    box: Box
    """Where it was last seen."""
    movement: Movement
    place: Box
    arrived_at: float
    """The box around which it has stayed, and since when."""
    id: int | None = None
    evidence: float = 0.0
    roamed: float = 0.0
    """From 0, while it is at its origin, to 1 once it has plainly moved."""
    missed: float = 0.0
    """Seconds, since it was last seen, for which it should have been seen and was not."""
    lost_at: float | None = None
    parked: bool = False
    patch: bytes = b""
    """A thumbnail of a parked object, which vouches for it when the detector fails to."""
    patched_at: float = 0.0
    votes: dict[str, AttributeVote] = {}
    detected_at: float = 0.0
    """When the model last saw it."""
    trajectory: BlobPath | None = None
    """Only while it has no name."""
    hints: dict[str, float] = {}
    """By kind: the evidence of names that were tried on it and not confirmed."""
    mount: str = ""
    mounted_at: float = 0.0
    """The label of the two-wheeler that it rides, and when that was last seen."""

    @classmethod
    def begin(
        cls, key: int, time: float, label: str, score: float, doubt: float, box: Box
    ) -> TrackState:
        track = cls(
            key, LabelVote(label, {label: score}), score, time, time, box, Movement(box), box, time
        )
        track.detected_at = time
        track._weigh(score, doubt, 1.0)
        return track

    @classmethod
    def begin_unnamed(cls, key: int, time: float, box: Box) -> TrackState:
        track = cls(
            key, LabelVote(MOTION_LABEL), UNNAMED_SCORE, time, time, box, Movement(box), box, time
        )
        track.trajectory = BlobPath.begin(time, box)
        return track

    @property
    def unnamed(self) -> bool:
        return self.trajectory is not None

    @property
    def by_motion(self) -> bool:
        return self.unnamed or self.seen_at > self.detected_at

    @property
    def claim(self) -> tuple[bool, bool, float]:
        """Its place in the queue for a blob."""
        return self.lost, self.id is None, -self.detected_at if self.id else self.born_at

    @property
    def doubted(self) -> bool:
        """Whether the classifier should look at it."""
        return self.movement.check.is_open and not (self.id and self.moved)

    @property
    def moved(self) -> bool:
        return self.movement.moved

    @property
    def origin(self) -> Box:
        return self.movement.origin

    @property
    def _look(self) -> LastDetection:
        return LastDetection(self.detected_at, self.label.winner, self.score, self.box)

    @property
    def lost(self) -> bool:
        return self.lost_at is not None

    @property
    def resting(self) -> bool:
        """A parked object that was just missed asks for more looks until the doubt is settled."""
        return self.parked and (self.lost or not self.missed)

    @property
    def agility(self) -> float:
        return traits_of(self.label.winner).agility

    @property
    def anchor(self) -> Box | None:
        """Where a parked vehicle belongs: if its box changes shape, something is in front of it."""
        return self.place if traits_of(self.label.winner).rigid else None

    @property
    def stay(self) -> float:
        """Seconds for which it was seen in its present place."""
        return self.seen_at - self.arrived_at

    def deserves_id(self) -> bool:
        if self.evidence < CONFIRMING_EVIDENCE or not (
            self.seen_at > self.born_at or self.movement.travel
        ):
            return False
        # A blob that goes nowhere is a swaying branch, or the hole that something left.
        if self.label.winner == MOTION_LABEL:
            return self.roamed >= 1
        # Over a long time, lucky scores would add up for any post or perched bird.
        lifeless = self.parked and self.label.winner == PERSON and self.score < CLEAR_SMALL_SCORE
        return self.moved or (not lifeless and self.movement.is_believed(self._look))

    @property
    def needs_patch(self) -> bool:
        # A blob that stays put may be the hole that something left, so nothing vouches for it.
        due = self.parked and self.seen_at - self.patched_at >= PATCH_INTERVAL
        return due and self.label.winner != MOTION_LABEL

    def see(
        self,
        time: float,
        label: str,
        score: float,
        doubt: float,
        box: Box,
        motion: LocalMotion | None,
    ) -> None:
        """Note a detection. `box` is the filter's, after taking it in.

        `doubt` is how much less than its score the detection says that the object is real.
        `motion` is None if nothing watches for any.
        """
        if self.roamed < 1 and self.id is None:
            self.roamed = max(self.roamed, min(shift(self.origin, box) / ROAM, 1.0))
        freshness = min((time - self.detected_at) / FRESH_LOOK, 1.0)
        self._weigh(score, doubt, freshness)
        self.score += SCORE_BLEND * (score - self.score)
        self.label.add(label, score)
        for vote in self.votes.values():
            vote.review(time, span(box), ambiguous=self.lost)
        self.box, self.detected_at, self.lost_at = box, time, None
        if not self.moved:
            self.note_motion(motion)
        # A parked vehicle's box jumps when it takes in a neighbour. Only motion says it has left.
        held = motion is not None and self.parked and self.anchor and not self.moved
        self._arrive(time, self.place if held and shift(self.place, box) > REST_RADIUS else box)
        if self.id is not None and self.evidence < 0:
            self.lost_at = time

    def note_motion(self, motion: LocalMotion | None) -> None:
        self.movement.weigh(self._look, self.detected_at - self.born_at, motion)

    def carry(self, time: float, box: Box) -> None:
        """Note that motion, or what it rides, shows it where the model does not."""
        self._arrive(time, box)
        self.lost_at = None

    def may_be_carried(self, time: float) -> bool:
        if self.unnamed:
            return self.stay < CARRIED_STILL
        stuck = min(self.stay, time - self.detected_at) > CARRIED_STILL
        return self.id is not None and self.moved and not stuck

    def back_up(self, mover: TrackState) -> None:
        """Take the word of the motion that this unconfirmed track lies on."""
        if not mover.moved:
            return
        kind, traits = kind_of(self.label.winner), traits_of(self.label.winner)
        if self.born_at == self.seen_at:
            # It is no thing that has never moved, and earlier glimpses count.
            neutral = KEEPING_SCORE if traits.rigid or mover.id else NEUTRAL_SCORE
            self.evidence += traits.still_doubt + NEUTRAL_SCORE - neutral + mover.hints.get(kind, 0)
        mover.hints[kind] = max(self.evidence, 0.0)
        self.roamed = 1.0
        self.movement.take_over(self._look, proven=mover.id is not None)

    def add_opinion(self, opinion: Opinion, time: float, size: float) -> None:
        if opinion.attribute == LOOKALIKE:
            self.movement.check.add(opinion)
        else:
            self.votes.setdefault(opinion.attribute, AttributeVote()).add(opinion, time, size)

    def ride(self, mount: TrackState, time: float) -> None:
        """Become one object with a two-wheeler, which ends."""
        self.mount, self.mounted_at = mount.label.winner, time
        self.evidence = max(self.evidence, mount.evidence)
        if self.id is None and (mount.id or mount.born_at < self.born_at):
            self.inherit(mount)
        self.roamed = max(self.roamed, mount.roamed)

    def is_riding(self, time: float) -> bool:
        return bool(self.mount) and time - self.mounted_at < RIDER_MEMORY

    def as_track(self, time: float, box: Box, velocity: tuple[float, float]) -> Track:
        riding = self.is_riding(self.seen_at)
        return Track(
            self.key,
            self.id,
            self.mount if riding else self.label.winner,
            self.score,
            box,
            (0.0, 0.0) if self.parked else velocity,
            time - self.seen_at,
            self.lost,
            self.resting,
            *results(self.votes),
            moved=self.moved,
            still=time - self.arrived_at if self.parked else self.stay,
            by_motion=self.by_motion,
            doubted=self.doubted,
            rider=riding,
        )

    def inherit(self, old: TrackState) -> None:
        """Go on as the object that `old` followed."""
        self.key, self.id, self.born_at = old.key, old.id, old.born_at
        self.movement.moved |= old.moved
        self.votes = self.votes | old.votes

    def head_start(self, time: float) -> float:
        """Seconds for which a parked object may have been under way. Vehicles start slowly."""
        if self.lost:
            return 0.0
        return min(time - self.seen_at, LONGEST_HEAD_START) / self.agility

    def may_be_vouched_for(self, time: float) -> bool:
        return self.parked and bool(self.patch) and time - self.seen_at < VOUCHED_STAYS * self.stay

    def vouch(self, time: float, patch: bytes) -> None:
        """Note that a parked object's place looks as it did when the object was last detected."""
        self.missed, self.lost_at = 0.0, None
        if time - self.patched_at >= STALE_PATCH:
            self.patch, self.patched_at = patch, time

    def miss(self, time: float, seconds_in_view: float, error: float) -> None:
        """Note a frame without a detection. `error` is the doubt on its place, in spans."""
        self.missed += seconds_in_view
        # What stood still when last seen is taken to stay, for as long as nobody looks.
        if not self.missed and not self.lost and self.stay >= SEEN_STILL:
            self._park(self.parked or time - self.arrived_at >= REST_AFTER or error > LOST_ERROR)
        if self.parked:
            gone = self.missed > PARKED_PATIENCE
        else:
            limit = self.agility * (LOST_ERROR if self.missed else UNLOOKED_ERROR)
            gone = self.missed > LOST_AFTER or (self.id is not None and error > limit)
        if gone and not self.lost:
            self.lost_at = time

    def over(self, time: float) -> bool:
        if self.unnamed and self.id is None:
            return self.parked or time - self.seen_at > MOVER_PATIENCE
        if self.parked:
            memory = min(max(self.stay, MEMORY), PARKED_MEMORY)
            return self.lost_at is not None and time - self.lost_at > memory
        if self.id is None and self.missed > UNCONFIRMED_PATIENCE:
            return True
        return time - self.seen_at > MEMORY

    def transform(self, scale: tuple[float, float], shift: tuple[float, float]) -> None:
        self.box, self.movement.origin, self.place = (
            transformed(box, scale, shift) for box in (self.box, self.origin, self.place)
        )
        if self.trajectory:
            self.trajectory.transform(scale, shift)

    def _arrive(self, time: float, box: Box) -> None:
        if shift(self.place, box) > REST_RADIUS:
            self.place, self.arrived_at = box, time
        elif self.parked:
            self.place = _blend(self.place, box, min(time - self.seen_at, 1.0) / PLACE_MEMORY)
        elif time - self.arrived_at >= REST_AFTER:
            self.place = box
        self.box, self.seen_at, self.missed = box, time, 0.0
        self._park(self.stay >= REST_AFTER)

    def _park(self, parked: bool) -> None:
        if parked and self.moved and traits_of(self.label.winner).rigid:
            self.movement = Movement(self.place)
        self.parked = parked

    def _weigh(self, score: float, doubt: float, freshness: float) -> None:
        traits = traits_of(self.label.winner)
        driving = self.roamed >= 1 and traits.rigid
        support = score - doubt - (KEEPING_SCORE if self.id or driving else NEUTRAL_SCORE)
        if self.id is None:
            support -= traits.still_doubt * (1 - self.roamed)
        elif self.stay >= SEEN_STILL:
            support = max(support, 0.0)  # dusk lowers the score of a car that is still there
        self.evidence = min(max(self.evidence + support * freshness, LEAST_EVIDENCE), MOST_EVIDENCE)


def _blend(old: Box, new: Box, weight: float) -> Box:
    left, top, right, bottom = (a + weight * (b - a) for a, b in zip(old, new, strict=True))
    return left, top, right, bottom
