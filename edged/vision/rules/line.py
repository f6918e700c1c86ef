"""The `line` rule: counts crossings, and raises an alarm for each."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import msgspec

from edged.config.problems import ConfigProblem
from edged.config.rules import FormField, Rule, RuleDisplay
from edged.config.values import Fraction, Polyline
from edged.vision.rules.evaluator import FilterResult, RuleContext, RuleEvaluator, Trigger
from edged.vision.rules.reasons import NOT_CROSSED, Cause
from edged.vision.rules.scene import Point, SceneFrame, Subject
from edged.vision.tracks import Box

Direction = Literal["in", "out"]

SECOND_CHANCE = 0.5  # seconds in which an object that crossed may still come to pass the filters
MAX_HELD = 16  # crossings of one track that wait for its id or attribute

# Shares of the dead band.
LEAST_START = 0.33  # an object first seen nearer to the line came from no known side
LEAST_END = 0.5  # far enough for an object that stays across
LAST_SEEN = 0.33  # far enough for one that goes out of sight there

STAYS_ACROSS = 1.0  # seconds

RESIZED = 0.85  # a box below this share of its other height may have lost its lower part
STEADY_TOP = 0.35  # of that change of height, by which the top may have moved as well
AT_TOP = 0.02  # box heights from the top of the picture at which a box is cut off by it


class LineRule(Rule, frozen=True, kw_only=True, tag="line"):
    points: Polyline
    direction: Literal["in", "out", "both"] = "both"
    dead_band: Fraction = 0.15
    """In box heights."""

    shape = "line"
    directions = ("in", "out")
    reading = "counts"
    coarsest_step = math.inf
    display = RuleDisplay(
        title="Line",
        about="An alarm each time an object crosses it.",
        colour="#ffd24d",
        icon="M8 3v18M8 12h11M15 8l4 4-4 4",
        fields=[
            FormField(
                "direction", "Direction", {"both": "Both ways", "in": "In only", "out": "Out only"}
            ),
        ],
    )

    @staticmethod
    def evaluator() -> type["LineEvaluator"]:
        return LineEvaluator

    @staticmethod
    def phrase(subject: str, event: Mapping[str, Any]) -> str:
        return f"{subject} crossed {event.get('rule')}, {event.get('direction')}"

    def check(self) -> None:
        if self.moving is False:
            raise ConfigProblem(
                "what stands still crosses no line",
                "For a vehicle that has stopped, use a `loiter` rule.",
                keys=["moving"],
            )


class PathSegment(msgspec.Struct, array_like=True, gc=False):
    start: Point
    start_box: Box
    start_time: float
    start_distance: float
    end: Point
    net: int = 0
    """Passages through the line inwards, less those outwards."""
    passed_at: float = 0.0
    """When it last passed through."""


class Crossing(msgspec.Struct, array_like=True):
    direction: Direction
    time: float


class LineState(msgspec.Struct):
    counts: dict[Direction, int] = msgspec.field(default_factory=lambda: {"in": 0, "out": 0})
    paths: dict[int, PathSegment] = {}
    held: dict[int, list[Crossing]] = {}


class LineEvaluator(RuleEvaluator[LineRule, LineState]):
    state_type = LineState
    first_shortfall = NOT_CROSSED

    def __init__(self, rule: LineRule, state: LineState, context: RuleContext) -> None:
        super().__init__(rule, state, context)
        self._crossings = CrossingDetector(rule, state.paths, context.plane)

    def update(self, frame: SceneFrame, armed: bool) -> Iterator[Trigger]:
        for subject in frame.seen:
            distance, direction = self._crossings.follow(subject, frame.now)
            self.note_distance(subject, distance)
            if direction:
                self._hold(subject, direction, frame.now)
        for subject in (*frame.hidden, *frame.ended.values()):
            if direction := self._crossings.lose(subject):
                self._hold(subject, direction, frame.now)
        for key, subject in frame.ended.items():
            self.state.paths.pop(key, None)
            yield from self._release(subject, frame, armed, final=True)
        for key in list(self.state.held):
            yield from self._release(frame.scene.subjects[key], frame, armed, final=False)

    def _hold(self, subject: Subject, direction: Direction, now: float) -> None:
        held = self.state.held.setdefault(subject.track.key, [])
        held.append(Crossing(direction, now))
        del held[:-MAX_HELD]
        wrong_way = Cause("direction", f"crossed in the other direction, {direction}")
        self.note_approach(subject.track.key)
        self.note_shortfall(
            subject.track.key, None if self.rule.direction in (direction, "both") else wrong_way
        )

    def _release(
        self, subject: Subject, frame: SceneFrame, armed: bool, final: bool
    ) -> Iterator[Trigger]:
        """Count the subject's crossings, in order, as far as the filters have decided."""
        track, counts = subject.track, self.state.counts
        held = self.state.held.pop(track.key, [])
        for index, crossing in enumerate(held):
            waited = math.inf if final else frame.waited(crossing.time)
            result = self.filter.judge(track, frame.scene, waited)
            if result is FilterResult.PASS:
                counts[crossing.direction] += 1
                if notes := self.context.notes:
                    notes.crossings[self.filter.label_of(track), crossing.direction] += 1
                if armed and self.rule.direction in (crossing.direction, "both"):
                    yield Trigger(track, {"direction": crossing.direction, "counts": dict(counts)})
            elif not final and (result is FilterResult.WAIT or waited < SECOND_CHANCE):
                self.state.held[track.key] = held[index:]
                return


class CrossingDetector:
    """Decides when a track's path has crossed a line.

    A path is cut into segments that end clear of the dead band. One is a crossing if it went
    through the line itself and ends on the other side, so jitter and detours count for nothing.
    """

    def __init__(
        self, rule: LineRule, paths: dict[int, PathSegment], plane: tuple[int, int]
    ) -> None:
        from edged.vision.rules import geometry  # reading a config needs no OpenCV

        self._paths = paths
        self._line = geometry.Polyline(rule.points, plane)
        self._by_feet, self._dead_band = rule.anchor == "feet", rule.dead_band

    def follow(self, subject: Subject, now: float) -> tuple[float, Direction | None]:
        """Take a detection. Returns its distance from the line, and any crossing it completes."""
        point = subject.feet if self._by_feet else subject.centre
        distance = self._line.distance(point)
        path = self._paths.get(subject.track.key)
        direction = None
        if path is not None and subject.unbroken:
            self._extend(path, point, distance, now)
            if not self._is_complete(path, subject, distance, now):
                return distance, None
            if path.net and not self._has_grown_across(path, subject):
                direction = self._direction(path)
        self._paths[subject.track.key] = PathSegment(point, subject.box, now, distance, point)
        return distance, direction

    def lose(self, subject: Subject) -> Direction | None:
        """Judge one that is out of sight: behind a door or a passer-by, it cannot get clear."""
        path = self._paths.get(subject.track.key)
        if path is None or not path.net or subject.before_cut or subject.track.resting:
            return None
        distance = self._line.distance(path.end)
        if distance <= LAST_SEEN * self._dead_band * subject.height:
            return None
        if self._has_shrunk_across(path, subject):
            return None
        self._paths[subject.track.key] = PathSegment(
            path.end, subject.box, subject.seen_at, distance, path.end
        )
        return self._direction(path)

    def _extend(self, path: PathSegment, point: Point, distance: float, now: float) -> None:
        within_reach = distance <= math.dist(path.end, point) + 1
        if within_reach and (passages := self._line.crossings(path.end, point)):
            path.net += passages
            path.passed_at = now
        path.end = point

    def _is_complete(
        self, path: PathSegment, subject: Subject, distance: float, now: float
    ) -> bool:
        band = self._dead_band * subject.height
        if not path.net:
            return distance > band or distance > path.start_distance
        if now - path.passed_at >= STAYS_ACROSS and not subject.track.resting:
            band *= LEAST_END
        return distance > band and not self._has_shrunk_across(path, subject)

    def _direction(self, path: PathSegment) -> Direction | None:
        sign = 1 if path.net > 0 else -1
        height = path.start_box[3] - path.start_box[1]
        if path.start_distance < LEAST_START * self._dead_band * height:
            return None
        if not sign * self._line.offset(path.start) <= 0 < sign * self._line.offset(path.end):
            return None
        return "in" if sign > 0 else "out"

    def _has_shrunk_across(self, path: PathSegment, subject: Subject) -> bool:
        """Whether the point crossed only because something now hides the object's lower part."""
        true_end = self._uncovered(path.end, subject.box, path.start_box)
        cut_off = true_end != path.end and subject.jolted_at >= path.start_time
        return cut_off and not self._line.crossings(path.start, true_end)

    def _has_grown_across(self, path: PathSegment, subject: Subject) -> bool:
        """Whether it crossed only because the lower part came into view."""
        true_start = self._uncovered(path.start, path.start_box, subject.box)
        uncovered = true_start != path.start and subject.jolted_at > path.start_time
        return uncovered and not self._line.crossings(true_start, path.end)

    def _uncovered(self, point: Point, box: Box, whole: Box) -> Point:
        """Where a box's point belongs, if that box is only the top of `whole`."""
        height, whole_height = box[3] - box[1], whole[3] - whole[1]
        missing = whole_height - height
        if height > RESIZED * whole_height or abs(box[1] - whole[1]) > STEADY_TOP * missing:
            return point
        # Something farther away is narrower too, and at the picture's top no box can rise.
        narrowing = 1 - (box[2] - box[0]) / max(whole[2] - whole[0], 1.0)
        if 2 * narrowing * whole_height > missing or min(box[1], whole[1]) < AT_TOP * whole_height:
            return point
        return point[0], point[1] + (missing if self._by_feet else missing / 2)
