"""The `occupancy` rule: one alarm each time that a polygon holds too many."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from msgspec import Meta

from edged.config.rules import AreaRule, FormField, Moving, RuleDisplay
from edged.config.values import Seconds
from edged.vision.rules.area import AreaEvaluator, AreaState, Visit, is_present
from edged.vision.rules.evaluator import Trigger
from edged.vision.rules.reasons import Cause
from edged.vision.rules.scene import SceneFrame


class OccupancyRule(AreaRule, frozen=True, kw_only=True, tag="occupancy"):
    limit: Annotated[int, Meta(ge=0)] = 0
    seconds: Seconds = 1.0
    """How long the count must stay above the limit."""
    moving: Moving = "any"

    coarsest_step = 0.3
    display = RuleDisplay(
        title="Occupancy",
        about="An alarm when too many are inside.",
        colour="#ff9ed2",
        icon="M9 5a3 3 0 1 0 0 6 3 3 0 0 0 0-6zM3 20a6 6 0 0 1 12 0"
        "M16 5a3 3 0 0 1 0 6M21 20a6 6 0 0 0-3-5",
        fields=[FormField("limit", "Most allowed"), FormField("seconds", "After, in seconds")],
    )

    @staticmethod
    def evaluator() -> type["OccupancyEvaluator"]:
        return OccupancyEvaluator

    @staticmethod
    def phrase(subject: str, event: Mapping[str, Any]) -> str:
        return f"{event.get('count')} in {event.get('rule')}, limit {event.get('limit')}"


class OccupancyState(AreaState):
    over_since: float | None = None
    under_since: float | None = None
    announced: bool = False


class OccupancyEvaluator(AreaEvaluator[OccupancyRule, OccupancyState]):
    state_type = OccupancyState

    @property
    def has_timers(self) -> bool:
        return super().has_timers or self.state.announced

    def shortfall_of(self, visit: Visit) -> Cause | None:
        rule = self.rule
        if not visit.admitted:
            return None  # the filter says why
        return Cause(
            "occupancy", f"it did not take the count above {rule.limit} for {rule.seconds:g} s"
        )

    def update(self, frame: SceneFrame, armed: bool) -> Iterator[Trigger]:
        self.follow(frame)
        state, rule, now = self.state, self.rule, frame.now
        if state.count <= rule.limit:
            state.over_since = None
            if state.under_since is None:
                state.under_since = now
            if now - state.under_since >= rule.grace:
                state.announced = False
            return
        state.under_since = None
        if state.over_since is None:
            state.over_since = now
        if armed and not state.announced and round(now - state.over_since, 3) >= rule.seconds:
            # The hidden keep the timer going, but one of them may be back under a new id.
            present = [visit for visit in self.occupants if is_present(visit)]
            if len(present) > rule.limit:
                state.announced = True
                newest = max(present, key=lambda visit: visit.since)
                yield Trigger(newest.track, {"count": state.count, "limit": rule.limit})
