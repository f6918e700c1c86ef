"""Turns one camera's tracks, and its rules' notes, into sightings and counts."""

from __future__ import annotations

import math
import uuid
from collections import deque
from collections.abc import Iterator, Sequence

import cv2

from edged.config.camera import Camera
from edged.config.schema import Config
from edged.core.frame import ArmCommand, Frame
from edged.core.picture import Pixels
from edged.vision.boxes import as_boxes, iou
from edged.vision.crops import cut_out
from edged.vision.masks import touches_mask
from edged.vision.observations import (
    COUNT_PERIOD,
    Count,
    Mark,
    PathPoint,
    RaisedAlarm,
    Reason,
    Sighting,
    encode_path,
)
from edged.vision.rules import reasons
from edged.vision.rules.engine import Alarm, RuleEngine
from edged.vision.rules.evaluator import STANDS_STILL
from edged.vision.rules.scene import OUT_OF_SIGHT
from edged.vision.tracks import Box, Track, Tracks

MAX_POINTS = 3000  # of a path; a longer one loses every second point
MAX_ALARMS = 500
MAX_IDENTITIES = MAX_ORDERS = 50
JITTER = 0.04  # box heights by which something that stands must move, for a new point
FIRST_SAVE, SAVE_EVERY, SAVE_AT_REST = 15.0, 60.0, 3600.0
"""Seconds until a sighting that goes on is stored, and stored again: if it has moved, or not."""
AFTERMATH = (
    0.5  # seconds, beyond the rules' `grace`, in which an ended track may yet raise an alarm
)
LONGEST_AFTERMATH = 60.0
FLICKER_SECONDS, FLICKER_OVERLAP = 1800.0, 0.4
"""What is never confirmed is stored once in this time for one place: it may be a bush."""
THUMBNAIL_SIDE = 128  # as the crops of `edged collect`
THUMBNAIL_QUALITY = 45
BETTER = 1.3  # times the area of the best view so far

_SEEN, _HIDDEN, _LOST, _RESTING, _MOVED, _UNNAMED, _RIDER, _CONFIRMED, _STANDS, _VIEW_MOVED = map(
    int, Mark
)
_NEVER_GOT_THERE = reasons.NOT_CROSSED, reasons.NOT_ENTERED


class _OpenSighting:
    def __init__(self, track: Track, frame: Frame) -> None:
        self.id = ""
        self.track = track
        self.start, self.born = frame.wall_time, frame.time
        self.seen_at = frame.time
        self.last_box, self.size = track.box, frame.size
        self.detections = 0
        self.score = 0.0
        self.points: list[PathPoint] = []
        self.identities: list[tuple[str, dict[str, tuple[str, float]]]] = []
        self.identity = 0
        self.orders: list[tuple[float, ArmCommand | None]] = []
        self.alarms: list[RaisedAlarm] = []
        self.crop: Pixels | None = None
        self.crop_quality = 0.0
        self.saved_at, self.changed = frame.time + FIRST_SAVE - SAVE_EVERY, True
        self.ended_at = math.inf

    def follow(self, track: Track, tracks: Tracks, order: ArmCommand | None) -> None:
        before, self.track, age = self.track, track, tracks.time - self.born
        seen = track.unseen == 0 or not self.points
        marks = _marks_of(track, tracks)
        renamed = not self.points or (track.label, track.attributes) != (
            before.label,
            before.attributes,
        )
        if renamed:
            renamed = self._identify(track)
        if (not self.orders or order != self.orders[-1][1]) and len(self.orders) < MAX_ORDERS:
            self.orders.append((round(age, 2), order))
        if seen:
            self.seen_at, self.last_box, self.size = tracks.time, track.box, tracks.size
            self.detections += 1
            self.score = max(self.score, track.score)
        elif not renamed and marks == self.points[-1].marks & ~_SEEN:
            return
        (width, height), (sway_x, sway_y) = self.size, tracks.sway
        left, top, right, bottom = self.last_box
        box = (
            (left - sway_x) / width,
            (top - sway_y) / height,
            (right - sway_x) / width,
            (bottom - sway_y) / height,
        )
        point = PathPoint(age, *box, track.score, track.still, marks | _SEEN * seen, self.identity)
        if renamed or not (marks & _STANDS and _is_same(point, self.points[-1])):
            self.points.append(point)
            self.changed = True
            if len(self.points) > MAX_POINTS:
                del self.points[1:-1:2]

    def path(self) -> bytes:
        """It lasts until the last detection, even if that showed nothing new."""
        last, age = self.points[-1], self.seen_at - self.born
        rest = [last._replace(time=age, still=last.still + age - last.time)] * (age > last.time)
        return encode_path([*self.points, *rest])

    def _identify(self, track: Track) -> bool:
        """Whether it has changed in more than its scores."""
        attributes = {
            name: (each.label, round(each.score, 2)) for name, each in track.attributes.items()
        }
        names = {name: label for name, (label, _) in attributes.items()}
        before = self.identity if self.identities else None
        alike = (
            index
            for index, (label, known) in enumerate(self.identities)
            if label == track.label and names == {name: each[0] for name, each in known.items()}
        )
        self.identity = next(alike, min(len(self.identities), MAX_IDENTITIES - 1))
        self.identities[self.identity : self.identity + 1] = [(track.label, attributes)]
        return self.identity != before


class CameraObserver:
    def __init__(self, camera: str, rules: RuleEngine) -> None:
        self._name, self._rules = camera, rules
        self._open: dict[int, _OpenSighting] = {}
        self._flickers: deque[tuple[float, Box]] = deque(maxlen=32)
        self._peaks: dict[str, tuple[float, int]] = {}

    def configure(self, config: Config) -> None:
        self._camera: Camera = config.cameras[self._name]
        self._stores = config.sightings.store
        self._thumbnails = config.sightings.thumbnails if config.evidence.pictures else "never"
        graces = (getattr(rule, "grace", 0.0) for rule in self._camera.rules)
        self._aftermath = min(max(graces, default=0.0) + AFTERMATH, LONGEST_AFTERMATH)

    def follow(
        self, frame: Frame, tracks: Tracks, alarms: Sequence[tuple[str, Alarm]]
    ) -> Iterator[Sighting | Count]:
        """After the rules have had the frame. `alarms` come with their ids."""
        if not (tracks.items or self._open):
            return
        pictured = self._thumbnails == "always" or (
            self._thumbnails == "armed" and self._rules.armed
        )
        for track in tracks.items:
            if (sighting := self._open.get(track.key)) is None:
                sighting = self._open[track.key] = _OpenSighting(track, frame)
            if self._stores:
                sighting.follow(track, tracks, frame.order)
                if pictured and track.unseen == 0 and (track.id or not track.unnamed):
                    _look_at(sighting, frame)
        for event_id, (_, fields) in alarms:
            for sighting in self._open.values():
                if sighting.track.id == fields["track_id"] and len(sighting.alarms) < MAX_ALARMS:
                    sighting.alarms.append(
                        RaisedAlarm(event_id, fields["rule"], fields.get("direction"))
                    )
                    sighting.changed = True
        yield from self._counts(frame.wall_time)
        yield from self._due(frame.time, {track.key for track in tracks.items})
        if frame.last:
            yield from self.close()

    def unsaved(self) -> Iterator[Sighting]:
        """For a camera that has stopped giving frames, perhaps at the hands of who is in view."""
        for sighting in self._open.values():
            if sighting.changed and self._is_worth_storing(sighting):
                yield self._describe(sighting, ongoing=False)

    def close(self) -> Iterator[Sighting]:
        for key in list(self._open):
            yield from self._end(key)

    def _counts(self, wall_time: float) -> Iterator[Count]:
        for rule, notes in (self._rules.notes or {}).items():
            while notes.crossings:
                (label, way), count = notes.crossings.popitem()
                yield Count(
                    self._name,
                    rule,
                    label,
                    wall_time,
                    count * (way == "in"),
                    count * (way == "out"),
                )
        period = wall_time // COUNT_PERIOD
        for rule, inside in self._rules.occupancy.items():
            known, peak = self._peaks.get(rule, (period, 0))
            if inside > (peak if known == period else 0):
                self._peaks[rule] = period, inside
                yield Count(self._name, rule, "", wall_time, peak=inside)

    def _due(self, now: float, tracked: set[int]) -> Iterator[Sighting]:
        for key, sighting in list(self._open.items()):
            if key not in tracked:
                sighting.ended_at = min(sighting.ended_at, now)
                if now - sighting.ended_at >= self._aftermath or sighting.track.id is None:
                    yield from self._end(key)
            elif now - sighting.saved_at >= (SAVE_EVERY if sighting.changed else SAVE_AT_REST):
                sighting.saved_at = now
                if sighting.track.id is not None and self._stores:
                    yield self._describe(sighting, ongoing=True)

    def _end(self, key: int) -> Iterator[Sighting]:
        sighting = self._open.pop(key)
        if self._is_worth_storing(sighting):
            if sighting.track.id is None:
                self._flickers.append((sighting.born, sighting.last_box))
            yield self._describe(sighting, ongoing=False)
        self._rules.drop_notes(key)

    def _is_worth_storing(self, sighting: _OpenSighting) -> bool:
        track = sighting.track
        if not (self._stores and sighting.points):
            return False
        if track.id is not None:
            return True
        if track.unnamed or sighting.detections < 2:
            return False
        recent = [box for at, box in self._flickers if sighting.born - at < FLICKER_SECONDS]
        return (
            not recent or iou(as_boxes(sighting.last_box), as_boxes(recent)).max() < FLICKER_OVERLAP
        )

    def _describe(self, sighting: _OpenSighting, *, ongoing: bool) -> Sighting:
        sighting.id, sighting.changed = sighting.id or uuid.uuid4().hex, False
        thumbnail = None
        if sighting.crop is not None:  # one that has been stored stays, and may have been deleted
            quality = cv2.IMWRITE_JPEG_QUALITY, THUMBNAIL_QUALITY, cv2.IMWRITE_JPEG_OPTIMIZE, 1
            thumbnail, sighting.crop = (
                cv2.imencode(".jpg", sighting.crop, quality)[1].tobytes(),
                None,
            )
        return Sighting(
            id=sighting.id,
            camera=self._name,
            label=sighting.track.label,
            start=sighting.start,
            end=sighting.start + sighting.seen_at - sighting.born,
            track_id=sighting.track.id,
            score=round(float(sighting.score), 3),
            size=sighting.size,
            identities=sighting.identities,
            orders=sighting.orders,
            alarms=sighting.alarms,
            reasons=self._reasons(sighting),
            path=sighting.path(),
            ongoing=ongoing,
            thumbnail=thumbnail,
        )

    def _reasons(self, sighting: _OpenSighting) -> list[Reason]:
        alarmed = {alarm.rule for alarm in sighting.alarms}
        outside_cause = None
        if any(point.marks & _VIEW_MOVED for point in sighting.points):
            outside_cause = reasons.VIEW_MOVED
        elif self._went_into_mask(sighting):
            outside_cause = reasons.MASKED
        found = [
            Reason(rule, *(outside_cause if outside_cause and cause in _NEVER_GOT_THERE else cause))
            for rule, cause in self._rules.explain(sighting.track).items()
            if rule not in alarmed
        ]
        return found if found or alarmed else [Reason(None, *outside_cause or reasons.NO_RULE_NEAR)]

    def _went_into_mask(self, sighting: _OpenSighting) -> bool:
        (across, down), box = sighting.track.velocity, as_boxes(sighting.last_box)
        soon = box + as_boxes([across, down, across, down]) / 2
        return any(
            touches_mask(each, self._camera.masks, sighting.size).any() for each in (box, soon)
        )


def _marks_of(track: Track, tracks: Tracks) -> int:
    return (
        _HIDDEN * (track.unseen >= OUT_OF_SIGHT and not track.resting)
        | _LOST * track.lost
        | _RESTING * track.resting
        | _MOVED * track.moved
        | _UNNAMED * track.unnamed
        | _RIDER * track.rider
        | _CONFIRMED * (track.id is not None)
        | _STANDS * (track.still >= STANDS_STILL)
        | _VIEW_MOVED * (tracks.view != "steady")
    )


def _is_same(point: PathPoint, last: PathPoint) -> bool:
    slack = JITTER * (last.bottom - last.top) * (5 if point.marks & _RESTING else 1)
    moved = any(abs(new - old) > slack for new, old in zip(point[1:5], last[1:5], strict=True))
    return not moved and point.marks | _SEEN == last.marks | _SEEN


def _look_at(sighting: _OpenSighting, frame: Frame) -> None:
    """Keep the view in which it is largest, whole and surely seen."""
    track, (width, height) = sighting.track, frame.size
    left, top, right, bottom = track.box
    whole = min(left, top, width - right, height - bottom) > 2
    quality = (
        (right - left) * (bottom - top) * (1 if whole else 0.3) * (0.3 if track.by_motion else 1)
    )
    visible = min(right, width) - max(left, 0) >= 4 and min(bottom, height) - max(top, 0) >= 4
    if frame.picture and visible and quality > BETTER * sighting.crop_quality:
        sighting.crop = cut_out(frame.picture, track.box, THUMBNAIL_SIDE)
        sighting.crop_quality = quality
