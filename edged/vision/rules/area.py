"""Who is in a polygon, and since when: what the rule types with a polygon share."""

from typing import TypeVar

import msgspec

from edged.config.models import MOTION_LABEL
from edged.config.rules import AreaRule
from edged.vision.boxes import as_boxes, iou
from edged.vision.rules.evaluator import RuleContext, RuleEvaluator
from edged.vision.rules.reasons import NOT_ENTERED, Cause
from edged.vision.rules.scene import Scene, SceneFrame, Subject
from edged.vision.tracks import Track

EDGE = 0.05  # box heights either side of the polygon's edge in which a box may just be jittering
SAME_PLACE = 0.4  # overlap at which a new track takes over the visit of one that vanished


class Visit(msgspec.Struct, array_like=True, gc=False):
    track: Track
    since: float
    seen_at: float
    left_at: float | None = None
    """When it stepped outside, if it is outside."""
    entered: bool = False
    """It has been clearly inside."""
    admitted: bool = False
    """It has entered and passed the filters, so it counts for the rest of its visit."""
    announced: bool = False
    orphaned: bool = False
    """Its track has ended. It is kept for the grace time, in case a new track takes it over."""
    before_cut: bool = False

    @property
    def seconds(self) -> float:
        """How long it was seen to last."""
        return round((self.seen_at if self.left_at is None else self.left_at) - self.since, 3)


class AreaState(msgspec.Struct):
    visits: dict[int, Visit] = {}
    count: int = 0


AreaRuleT = TypeVar("AreaRuleT", bound=AreaRule)
AreaStateT = TypeVar("AreaStateT", bound=AreaState)


class AreaEvaluator(RuleEvaluator[AreaRuleT, AreaStateT]):
    first_shortfall = NOT_ENTERED

    def __init__(self, rule: AreaRuleT, state: AreaStateT, context: RuleContext) -> None:
        from edged.vision.rules.geometry import Polygon  # reading a config needs no OpenCV

        super().__init__(rule, state, context)
        self.occupants: list[Visit] = []
        self._anchor, self._grace = rule.anchor, rule.grace
        self._polygon = Polygon(rule.points, context.plane)

    @property
    def has_timers(self) -> bool:
        return bool(self.state.visits)

    def follow(self, frame: SceneFrame) -> list[Visit]:
        """Bring the visits and the count up to date. Returns the visits that are over."""
        for subject in frame.seen:
            self._observe(subject, frame)
        visits = self.state.visits
        over = [key for key, visit in visits.items() if self._is_over(key, visit, frame)]
        ended = [visits.pop(key) for key in over]
        self.occupants = [visit for visit in visits.values() if self._counts(visit, frame)]
        self.state.count = len(self.occupants)
        if self.context.notes:
            for visit in ended:
                self._note_visit(visit)
        return ended

    def note_visits(self) -> None:
        for visit in self.state.visits.values():
            self._note_visit(visit)

    def shortfall_of(self, visit: Visit) -> Cause | None:
        """What a visit that has entered still lacks for an alarm."""
        return None

    def _note_visit(self, visit: Visit) -> None:
        if visit.entered:
            self.note_shortfall(visit.track.key, self.shortfall_of(visit))

    def _observe(self, subject: Subject, frame: SceneFrame) -> None:
        depth = self._polygon.depth(subject.feet if self._anchor == "feet" else subject.centre)
        self.note_distance(subject, -depth)
        track, now = subject.track, frame.now
        visit = self.state.visits.get(track.key)
        if visit is None:
            if depth < 0:
                return
            visit = self.state.visits[track.key] = Visit(track, now, now)
        if visit.track.lost and now - visit.seen_at > self._grace:
            visit.since += now - visit.seen_at  # nobody knows where it was meanwhile
        if track.id is not None and (visit.track.id is None or subject.born == now):
            visit = self._take_over(subject, frame.scene) or visit
        visit.seen_at = now
        edge = min(EDGE * subject.height, self._polygon.half_width / 2)
        visit.entered = visit.entered or depth >= edge
        if depth >= 0:
            visit.left_at = None
        elif depth < -edge and visit.left_at is None:
            visit.left_at = now

    def _take_over(self, successor: Subject, scene: Scene) -> Visit | None:
        """Give a newly confirmed track the visit of one that it follows or replaces on the spot."""
        visits = self.state.visits
        for key, visit in visits.items():
            old, subject = visit.track, scene.subjects.get(key)
            if key == successor.follows or (
                old.id is not None
                and (subject is None or subject.track.lost or subject.before_cut)
                and 0 <= successor.born - visit.seen_at <= self._grace
                and old.label in (successor.track.label, MOTION_LABEL)
                and iou(as_boxes(old.box), as_boxes(successor.track.box)).item() >= SAME_PLACE
            ):
                visit.orphaned = False
                visits[successor.track.key] = visits.pop(key)
                return visit
        return None

    def _is_over(self, key: int, visit: Visit, frame: SceneFrame) -> bool:
        subject = frame.scene.subjects.get(key)
        if subject is not None:
            visit.track, visit.before_cut = subject.track, subject.before_cut
        elif not visit.orphaned:
            visit.orphaned = True
            visit.before_cut = frame.ended[key].before_cut
        if visit.left_at is not None and frame.now - visit.left_at >= self._grace:
            return True
        if visit.orphaned:
            return visit.track.id is None or frame.now - visit.seen_at >= self._grace
        return False

    def _counts(self, visit: Visit, frame: SceneFrame) -> bool:
        if visit.entered and not visit.admitted:
            waited = frame.waited(visit.since)
            visit.admitted = self.filter.passes(visit.track, frame.scene, waited)
        track = visit.track
        if not (visit.admitted and self.filter.wants(track) and self.filter.moves_as_wanted(track)):
            return False
        return is_present(visit) or self._is_hidden(visit, frame)

    def _is_hidden(self, visit: Visit, frame: SceneFrame) -> bool:
        subject = frame.scene.subjects.get(visit.track.key)
        if subject is None or visit.left_at is not None:
            return False
        if not visit.track.lost:
            return True  # nobody has looked since the stream was cut
        # At the border, it has more likely walked out.
        return frame.now - visit.seen_at < self._grace and not frame.scene.at_border(subject)


def is_present(visit: Visit) -> bool:
    """Whether the visitor is inside, as far as anyone knows."""
    return visit.left_at is None and not (visit.orphaned or visit.track.lost or visit.before_cut)
