"""Follows one camera's objects from frame to frame."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress

import msgspec
import numpy as np

from edged.core.picture import Picture
from edged.vision.boxes import Boxes, as_boxes, iou
from edged.vision.masks import Polygons, stands_in_mask
from edged.vision.results import CameraMotion, Detections, Opinion
from edged.vision.tracking import appearance, carrying, occlusion, succession
from edged.vision.tracking.carrying import join_riders
from edged.vision.tracking.course import Clutter
from edged.vision.tracking.kalman import (
    STATE,
    X_RATE,
    Y_RATE,
    Floats,
)
from edged.vision.tracking.kinds import PERSON
from edged.vision.tracking.lifecycle import MEMORY, TrackState
from edged.vision.tracking.matching import Pair, match
from edged.vision.tracking.measurements import Measurements
from edged.vision.tracking.motion_matching import MotionEvidence
from edged.vision.tracking.movement import LocalMotion, span
from edged.vision.tracking.occlusion import is_leaving, judge_absence
from edged.vision.tracking.perspective import TOO_SMALL_DOUBT, Perspective
from edged.vision.tracking.table import MOST_TRACKS, TrackTable
from edged.vision.tracks import Box, Track, Tracks

CROWD_DOUBT = 0.18
"""The score lost by a box wholly inside another, which is often a part of that object."""
SAME = 0.4
"""Intersection over union from which something that is ignored is a doubted person."""
SURE = 0.7
"""The score from which a confirmed person teaches how large people are."""
LOOK_INTERVAL = 0.39
"""Seconds between updates of the tracks' looks."""
STEADY = 3.0
"""An interval up to this many times the one before is the camera's pace, not a gap."""
LONGEST_STEP = 1.0
"""Seconds. At a slower pace nothing that moves can be followed, but what stands still can."""
LONGEST_MISS = 0.34
"""Seconds that one look can count for, however long ago the frame before it was."""
SNAPSHOT_VERSION = 1


class _TrackerState(msgspec.Struct):
    version: int
    time: float
    interval: float
    learned_at: float
    size: tuple[int, int]
    keys_given: int
    ids_given: int
    tracks: list[TrackState]
    mean: bytes
    covariance: bytes
    looks: bytes
    usual_distance: float
    perspective: Perspective
    camera: CameraMotion
    clutter: Clutter


class Tracker:
    def __init__(self) -> None:
        self.ids_given = 0
        self.turned_away = 0
        """Detections that started no track because there were MOST_TRACKS already."""
        self._time = 0.0
        self._interval = 0.0
        self._learned_at = 0.0
        self._table = TrackTable()
        self._camera = CameraMotion()
        self._masks: Polygons = ()
        self._perspective = Perspective()

    def update(
        self,
        time: float,
        size: tuple[int, int],
        detections: Detections | None,
        picture: Picture | None = None,
        opinions: Sequence[Opinion] = (),
    ) -> Tracks:
        """Take in one frame. `detections` is None if nobody looked, which is not an empty scene."""
        self._table.resize(size)
        if detections is None:
            self.coast(time)
        else:
            elapsed = self._advance(float(time))
            self._camera = detections.camera
            self._table.follow(self._camera)
            self._predict(elapsed)
            self._observe(detections, picture, opinions, elapsed)
            self._end_tracks()
        return Tracks(self._time, size, self._tracks(), self._camera.state, self._camera.sway)

    def coast(self, time: float) -> None:
        """Take in a frame at which nobody looked."""
        elapsed, table = self._advance(float(time)), self._table
        if not all(track.resting for track in table.tracks):
            self._predict(elapsed)
            table.remove(self._miss(set(), as_boxes([]), elapsed))
        self._end_tracks()

    def mask(self, masks: Polygons) -> list[int]:
        """Take the camera's masks. Returns the keys of the tracks in them, which end."""
        self._masks, tracks = masks, self._table.tracks
        masked = stands_in_mask(as_boxes([track.box for track in tracks]), masks, self._table.size)
        self._table.remove(masked.nonzero()[0].tolist())
        return [track.key for track in compress(tracks, masked)]

    def snapshot(self) -> bytes:
        """Everything that `from_snapshot` needs to go on as this tracker would."""
        table = self._table
        saved = _TrackerState(
            version=SNAPSHOT_VERSION,
            time=self._time,
            interval=self._interval,
            learned_at=self._learned_at,
            size=self._table.size,
            keys_given=table.keys_given,
            ids_given=self.ids_given,
            tracks=table.tracks,
            mean=table.filters.mean.tobytes(),
            covariance=table.filters.covariance.tobytes(),
            looks=table.gallery.looks.tobytes(),
            usual_distance=table.gallery.usual_distance,
            perspective=self._perspective,
            camera=self._camera,
            clutter=table.clutter,
        )
        return msgspec.msgpack.encode(saved)

    @classmethod
    def from_snapshot(cls, snapshot: bytes) -> Tracker:
        """Raises ValueError if the bytes are not a snapshot of this version."""
        try:
            saved = msgspec.msgpack.decode(snapshot, type=_TrackerState)
        except msgspec.DecodeError as error:
            raise ValueError(f"not a tracker snapshot: {error}") from error
        if saved.version != SNAPSHOT_VERSION:
            raise ValueError(f"tracker snapshot version {saved.version}, not {SNAPSHOT_VERSION}")
        tracker, count = cls(), len(saved.tracks)
        tracker._time, tracker._interval = saved.time, saved.interval
        tracker._table.size, tracker._camera = saved.size, saved.camera
        tracker._table.keys_given, tracker.ids_given = saved.keys_given, saved.ids_given
        tracker._table.tracks, tracker._table.clutter = saved.tracks, saved.clutter
        filters, gallery = tracker._table.filters, tracker._table.gallery
        filters.mean = np.frombuffer(saved.mean).reshape(count, STATE).copy()
        filters.covariance = np.frombuffer(saved.covariance).reshape(count, STATE, STATE).copy()
        looks = np.frombuffer(saved.looks, np.float32)
        gallery.usual_distance = saved.usual_distance
        gallery.looks = looks.reshape(count, appearance.PARTS, appearance.BINS).copy()
        tracker._perspective, tracker._learned_at = saved.perspective, saved.learned_at
        return tracker

    def _end_tracks(self) -> None:
        table = self._table
        over = {row: track for row, track in enumerate(table.tracks) if track.over(self._time)}
        for track in over.values():
            if track.unnamed and track.id is None:
                table.clutter.note(self._time, track.box, table.size)
        table.remove(over)

    def _advance(self, time: float) -> float:
        """The seconds by which to move the tracks on."""
        elapsed = max(time - self._time, 0.0)
        steady = elapsed <= STEADY * self._interval
        self._time, self._interval = time, elapsed
        return min(elapsed, LONGEST_STEP) if steady else elapsed

    def _predict(self, elapsed: float) -> None:
        table = self._table
        if elapsed > MEMORY:
            table.remove({row for row, track in enumerate(table.tracks) if not track.parked})
        for row, track in enumerate(table.tracks):
            if track.parked:
                table.filters.hold(row, track.head_start(self._time), track.anchor)
        if not all(track.parked for track in table.tracks):
            agility = np.array([track.agility for track in table.tracks])
            table.filters.predict(elapsed, self._table.size, agility)

    def _observe(
        self,
        detections: Detections,
        picture: Picture | None,
        opinions: Sequence[Opinion],
        elapsed: float,
    ) -> None:
        table, activity = self._table, detections.activity
        seen = Measurements(detections, picture)
        motion = (
            MotionEvidence(activity, detections.ignored, self._table.size) if activity else None
        )
        states = enumerate(table.filters.mean.tolist())
        leaving = [row for row, state in states if is_leaving(state, self._table.size[0])]
        pairs = match(table, seen, leaving)
        pairs, glimpsed, taken = occlusion.set_aside(table, seen, pairs)
        self._follow(pairs, seen, picture, motion)
        owners = {seen.sources[column]: table.tracks[row] for row, column in pairs}
        found = {row for row, _ in pairs} | glimpsed
        found |= carrying.by_mount(table, seen, found, taken, self._time)
        ended = self._miss(found, detections.searched, elapsed, picture, leaving, motion)
        table.remove(ended)
        owners |= self._begin(seen, taken, motion)
        if motion and self._camera.state != "moving":
            carrying.begin_unnamed(table, motion, self._time)
        for opinion in opinions:
            if track := owners.get(opinion.detection):
                size = span(detections.boxes[opinion.detection].tolist())
                track.add_opinion(opinion, self._time, size)
        for track in table.tracks if detections.ignored else ():
            if (
                track.doubted
                and iou(as_boxes(track.box), as_boxes(detections.ignored)).max() > SAME
            ):
                track.movement.check.contradict()
        join_riders(table, self._time)
        self._confirm()

    def _follow(
        self,
        pairs: list[Pair],
        seen: Measurements,
        picture: Picture | None,
        motion: MotionEvidence | None,
    ) -> None:
        if not pairs:
            return
        tracks, filters = self._table.tracks, self._table.filters
        rows, columns = map(list, zip(*pairs, strict=True))
        self._table.correct(rows, seen.centred[columns], seen.variance[columns])
        if picture is not None and self._time >= self._learned_at + LOOK_INTERVAL:
            self._learned_at = self._time
            moving = [not tracks[row].parked for row in rows]
            self._table.gallery.learn(rows, seen.looks[columns], seen.scores[columns], moving)
        boxes, scores = filters.boxes(), seen.scores.tolist()
        unsure = motion and not all(tracks[row].moved for row in rows)
        local_motions = self._local_motions(motion, seen, columns) if unsure else [None] * len(rows)
        for (row, column), edges, local in zip(
            pairs, boxes[rows].tolist(), local_motions, strict=True
        ):
            track, label, box = tracks[row], seen.labels[column], tuple(edges)
            doubt = self._doubt(seen, column, box, new=track.id is None)
            track.see(self._time, label, scores[column], doubt, box, local)
            if label == PERSON and track.id and not track.parked and scores[column] >= SURE:
                self._perspective.learn(box, self._table.size[1])
            if picture is not None and track.needs_patch:
                track.patch, track.patched_at = appearance.patch(picture, boxes[row]), self._time

    def _local_motions(
        self, motion: MotionEvidence | None, seen: Measurements, columns: list[int]
    ) -> Sequence[LocalMotion | None]:
        if motion is None:
            return [None] * len(columns)
        if self._camera.state == "moving":
            return [LocalMotion()] * len(columns)
        return motion.local_motions(seen.boxes[columns])

    def _doubt(self, seen: Measurements, column: int, box: Box, new: bool) -> float:
        too_small = (
            new
            and seen.labels[column] == PERSON
            and self._perspective.is_too_small(box, self._table.size[1])
        )
        return CROWD_DOUBT * float(seen.crowding[column]) + TOO_SMALL_DOUBT * too_small

    def _miss(
        self,
        found: set[int],
        searched: Boxes,
        elapsed: float,
        picture: Picture | None = None,
        leaving: Sequence[int] = (),
        motion: MotionEvidence | None = None,
    ) -> set[int]:
        """Follow by their motion the tracks that were not `found`, or else weigh their absence.

        Returns those that have left the picture.
        """
        tracks, filters = self._table.tracks, self._table.filters
        rows = [row for row in range(len(tracks)) if row not in found]
        boxes, errors = filters.boxes(), filters.place_errors()
        views: dict[int, float] = {}
        left: set[int] = set(leaving)
        if rows:
            shares, gone = judge_absence(
                boxes[rows], boxes[sorted(found)], searched, self._table.size
            )
            views = dict(zip(rows, shares.tolist(), strict=True))
            left.update(compress(rows, gone))
        if motion:
            for row in carrying.by_motion(self._table, motion, views, self._masks, self._time):
                del views[row]
        for row, view in views.items():
            track = tracks[row]
            if not (view and picture and self._vouch(track, picture, boxes[row])):
                track.miss(self._time, view * min(elapsed, LONGEST_MISS), float(errors[row]))
        left.intersection_update(views)
        # Someone who was last seen well inside the picture may as well have stopped there.
        for row in [row for row in left if succession.may_return(tracks[row], self._table.size)]:
            filters.hold(row, 0.0, tracks[row].box)
            tracks[row].lost_at = tracks[row].lost_at or self._time
            left.remove(row)
        return left

    def _vouch(self, track: TrackState, picture: Picture, box: Floats) -> bool:
        """Keep a parked object that the detector missed, if its place looks as it did."""
        if not track.may_be_vouched_for(self._time):
            return False
        patch = appearance.patch(picture, box)
        if unchanged := appearance.same_patch(track.patch, patch):
            track.vouch(self._time, patch)
        return unchanged

    def _begin(
        self, seen: Measurements, taken: set[int], motion: MotionEvidence | None
    ) -> dict[int, TrackState]:
        """Start a track on each strong detection that nothing explains."""
        columns: list[int] = []
        for column in range(seen.strong):
            if column not in taken and not seen.is_part_of(column, taken):
                taken.add(column)
                columns.append(column)
        room = MOST_TRACKS - len(self._table.tracks)
        self.turned_away += len(columns[room:])
        del columns[room:]
        if not columns:
            return {}
        born = {}
        for column, local in zip(columns, self._local_motions(motion, seen, columns), strict=True):
            label, box = seen.labels[column], tuple(seen.boxes[column].tolist())
            score, doubt = float(seen.scores[column]), self._doubt(seen, column, box, new=True)
            track = TrackState.begin(self._table.next_key(), self._time, label, score, doubt, box)
            track.note_motion(local)
            born[seen.sources[column]] = track
        tracks = list(born.values())
        self._table.add(tracks, seen.centred[columns], seen.variance[columns], seen.looks[columns])
        return born

    def _confirm(self) -> None:
        """Give ids: a new one, or that of the track that followed the object before."""
        for track in succession.confirm(self._table, self._time, self._table.size):
            self.ids_given += 1
            track.id = self.ids_given

    def _tracks(self) -> list[Track]:
        tracks, filters = self._table.tracks, self._table.filters
        if not tracks:
            return []
        boxes = np.minimum(np.maximum(filters.boxes(), 0), self._table.size * 2).tolist()
        velocities = filters.mean[:, X_RATE : Y_RATE + 1].tolist()
        return [
            track.as_track(self._time, tuple(box), tuple(velocity))
            for track, box, velocity in zip(tracks, boxes, velocities, strict=True)
        ]
