"""Who is in a polygon, and since when: the ground that loiter, zone and occupancy share."""

import msgspec

from edged.config.perception import MOTION_LABEL
from edged.config.rules import AreaRule
from edged.vision.boxes import as_boxes, iou
from edged.vision.rules.geometry import Polygon
from edged.vision.rules.scene import Moment, Scene, Subject
from edged.vision.rules.watcher import Watcher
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


class AreaState(msgspec.Struct, tag="area"):
    visits: dict[int, Visit] = {}
    count: int = 0
    # The rest is the occupancy rule's.
    over_since: float | None = None
    under_since: float | None = None
    announced: bool = False


class AreaWatcher(Watcher):
    def __init__(self, rule: AreaRule, state: AreaState, plane: tuple[int, int]) -> None:
        super().__init__(rule)
        self.state = state
        self.occupants: list[Visit] = []
        self._anchor, self._grace = rule.anchor, rule.grace
        self._polygon = Polygon(rule.points, plane)

    @property
    def has_timers(self) -> bool:
        return bool(self.state.visits) or self.state.announced

    def follow(self, moment: Moment) -> list[Visit]:
        """Bring the visits and the count up to date. Returns the visits that are over."""
        for subject in moment.seen:
            self._sight(subject, moment)
        visits = self.state.visits
        over = [key for key, visit in visits.items() if self._is_over(key, visit, moment)]
        ended = [visits.pop(key) for key in over]
        self.occupants = [visit for visit in visits.values() if self._counts(visit, moment)]
        self.state.count = len(self.occupants)
        return ended

    def _sight(self, subject: Subject, moment: Moment) -> None:
        depth = self._polygon.depth(subject.feet if self._anchor == "feet" else subject.centre)
        self.note_distance(subject, -depth)
        track, now = subject.track, moment.now
        visit = self.state.visits.get(track.key)
        if visit is None:
            if depth < 0:
                return
            visit = self.state.visits[track.key] = Visit(track, now, now)
        if visit.track.lost and now - visit.seen_at > self._grace:
            visit.since += now - visit.seen_at  # nobody knows where it was meanwhile
        if track.id is not None and (visit.track.id is None or subject.born == now):
            visit = self._take_over(subject, moment.scene) or visit
        visit.seen_at = now
        edge = min(EDGE * subject.height, self._polygon.half_width / 2)
        visit.entered = visit.entered or depth >= edge
        if depth >= 0:
            visit.left_at = None
        elif depth < -edge and visit.left_at is None:
            visit.left_at = now

    def _take_over(self, heir: Subject, scene: Scene) -> Visit | None:
        """Give a newly confirmed track the visit of one that it follows or replaces on the spot."""
        visits = self.state.visits
        for key, visit in visits.items():
            old, subject = visit.track, scene.subjects.get(key)
            if key == heir.follows or (
                old.id is not None
                and (subject is None or subject.track.lost or subject.before_cut)
                and 0 <= heir.born - visit.seen_at <= self._grace
                and old.label in (heir.track.label, MOTION_LABEL)
                and iou(as_boxes(old.box), as_boxes(heir.track.box)).item() >= SAME_PLACE
            ):
                visit.orphaned = False
                visits[heir.track.key] = visits.pop(key)
                return visit
        return None

    def _is_over(self, key: int, visit: Visit, moment: Moment) -> bool:
        subject = moment.scene.subjects.get(key)
        if subject is not None:
            visit.track, visit.before_cut = subject.track, subject.before_cut
        elif not visit.orphaned:
            visit.orphaned = True
            visit.before_cut = moment.ended[key].before_cut
        if visit.left_at is not None and moment.now - visit.left_at >= self._grace:
            return True
        if visit.orphaned:
            return visit.track.id is None or moment.now - visit.seen_at >= self._grace
        return False

    def _counts(self, visit: Visit, moment: Moment) -> bool:
        if visit.entered and not visit.admitted:
            waited = moment.waited(visit.since)
            visit.admitted = self.filter.passes(visit.track, moment.scene, waited)
        track = visit.track
        if not (visit.admitted and self.filter.wants(track) and self.filter.moves_as_wanted(track)):
            return False
        return is_present(visit) or self._is_hidden(visit, moment)

    def _is_hidden(self, visit: Visit, moment: Moment) -> bool:
        subject = moment.scene.subjects.get(visit.track.key)
        if subject is None or visit.left_at is not None:
            return False
        if not visit.track.lost:
            return True  # nobody has looked since the stream was cut
        # At the border, it has more likely walked out.
        return moment.now - visit.seen_at < self._grace and not moment.scene.at_border(subject)


def is_present(visit: Visit) -> bool:
    """Whether the visitor is inside, as far as anyone knows."""
    return visit.left_at is None and not (visit.orphaned or visit.track.lost or visit.before_cut)
