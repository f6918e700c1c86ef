"""Runs the rule engine over stored paths, as if the rule had been there when they were walked."""

import bisect
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from edged.config.rules import Rule
from edged.config.schema import Config
from edged.config.values import Polygon
from edged.core.frame import ArmCommand
from edged.vision.observations import Mark, Paths, Sighting
from edged.vision.rules.engine import Alarm, RuleEngine
from edged.vision.rules.evaluator import TrackFilter
from edged.vision.rules.key_points import points_for
from edged.vision.rules.scene import OUT_OF_SIGHT
from edged.vision.tracks import Attribute, Track, Tracks

PAUSE = 0.001  # seconds after a path's last point at which its track ends
NEVER_CUT = 1e-9  # frames a second: so few that no pause between points passes for a cut stream
_ENDS = -1  # in place of a point's marks
_SEEN, _HIDDEN, _LOST, _RESTING, _MOVED, _UNNAMED, _RIDER, _CONFIRMED, _STANDS, _VIEW_MOVED = map(
    int, Mark
)


class Rerun:
    """One rule of one camera. A sighting's number is its track's key and id."""

    def __init__(self, rule: Rule, config: Config, new_masks: Sequence[Polygon] = ()) -> None:
        self._rule, self._masks = rule, new_masks
        self._engine = RuleEngine([rule], config.timezone, NEVER_CUT, None, config.location)
        self._filter = TrackFilter(rule)
        self._size: tuple[int, int] | None = None
        self._points: list[tuple[Any, ...]] = []
        self._tracks: dict[int, Track] = {}
        self._order: ArmCommand | None = None
        self._ended_at: float | None = None
        """When a track last ended, unless a frame has been shown since that settled it."""
        self._settling = getattr(rule, "grace", 1.0) + PAUSE

    def add(self, sightings: Sequence[Sighting], paths: Paths, first_number: int) -> None:
        """In the order of their starts."""
        size = self._size = self._size or sightings[0].size
        wanted = np.array([self._may_want(sighting) for sighting in sightings])
        shown, ends = points_for(self._rule, paths, size, wanted, self._masks)
        index, scale = np.flatnonzero(shown), np.array(size * 2)[:, None]
        owners, earlier = (
            paths.owners[index],
            np.maximum(index - 1, paths.starts[paths.owners[index]]),
        )
        pause = np.maximum(paths.times[index] - paths.times[earlier], 0.01)
        boxes = paths.boxes[:, index] * scale
        speeds = (boxes[:2] - paths.boxes[:2, earlier] * scale[:2]) / pause
        starts = np.array([sighting.start for sighting in sightings])
        columns = [
            (starts[owners] + paths.times[index]).round(2).tolist(),
            (owners + first_number).tolist(),
            paths.marks[index].tolist(),
            [sightings[owner] for owner in owners.tolist()],
            map(tuple, boxes.T.tolist()),
            map(tuple, speeds.T.tolist()),
            *(values[index].tolist() for values in (paths.scores, paths.stills, paths.identities)),
        ]
        points = list(zip(*columns, strict=True))
        last = np.flatnonzero(ends[index]).tolist()
        self._points += points + [(points[i][0] + PAUSE, points[i][1], _ENDS) for i in last]
        self._points.sort(key=itemgetter(0))

    def run(self, until: float) -> Iterator[Alarm]:
        """Every sighting that starts before this Unix time must have been added."""
        count = bisect.bisect_left(self._points, until, key=itemgetter(0))
        due, self._points = self._points[:count], self._points[count:]
        for now, points in groupby(due, itemgetter(0)):
            yield from self._settle(now)
            seen, view_moved = [], False
            for point in points:
                if point[2] == _ENDS:
                    self._tracks.pop(point[1], None)
                    self._ended_at = now
                else:
                    seen.append(track := self._track(*point))
                    self._tracks[track.key] = track
                    view_moved = view_moved or point[2] & _VIEW_MOVED > 0
            if seen:
                yield from self._show(now, view_moved)
            for track in seen:
                track.unseen = track.unseen or PAUSE
        yield from self._settle(until)

    def _settle(self, before: float) -> list[Alarm]:
        """A track's end shows at the next frame. If that is far off, one is put in."""
        if self._ended_at is None or (then := self._ended_at + self._settling) >= before:
            return []
        self._ended_at = None
        return self._show(then, view_moved=False)

    def _show(self, now: float, view_moved: bool) -> list[Alarm]:
        assert self._size
        tracks = Tracks(
            now, self._size, list(self._tracks.values()), "moving" if view_moved else "steady"
        )
        return self._engine.update(tracks, now, False, self._order)

    def _track(
        self,
        now: float,
        key: int,
        marks: int,
        sighting: Sighting,
        box: tuple[float, float, float, float],
        velocity: tuple[float, float],
        score: float,
        still: float,
        identity: int,
    ) -> Track:
        label, attributes = sighting.identities[identity]
        for since, order in sighting.orders:
            if since <= now - sighting.start + 0.02:
                self._order = order
        return Track(
            key,
            key if marks & _CONFIRMED else None,
            label,
            score,
            box,
            velocity,
            0.0 if marks & _SEEN else OUT_OF_SIGHT if marks & _HIDDEN else PAUSE,
            marks & _LOST > 0,
            marks & _RESTING > 0,
            {name: Attribute(*each) for name, each in attributes.items()} if attributes else {},
            moved=marks & _MOVED > 0,
            still=still,
            by_motion=marks & _UNNAMED > 0,
            rider=marks & _RIDER > 0,
        )

    def _may_want(self, sighting: Sighting) -> bool:
        return any(self._filter.may_want(label) for label, _ in sighting.identities)
