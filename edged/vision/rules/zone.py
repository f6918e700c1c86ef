"""The `zone` rule: an alarm at the start of a visit, and one at its end."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from edged.config.rules import AreaRule, FormField, RuleDisplay
from edged.vision.rules.area import AreaEvaluator, AreaState, Visit
from edged.vision.rules.evaluator import Trigger
from edged.vision.rules.reasons import Cause
from edged.vision.rules.scene import SceneFrame


class ZoneRule(AreaRule, frozen=True, kw_only=True, tag="zone"):
    direction: Literal["in", "out", "both"] = "both"

    directions = ("in", "out")
    coarsest_step = math.inf
    display = RuleDisplay(
        title="Zone",
        about="An alarm when an object enters or leaves.",
        colour="#5cc8ff",
        icon="M4 9l8-5 8 4-2 11-11 1z",
        fields=[
            FormField(
                "direction", "Direction", {"both": "Both", "in": "Entering", "out": "Leaving"}
            )
        ],
    )

    @staticmethod
    def evaluator() -> type["ZoneEvaluator"]:
        return ZoneEvaluator

    @staticmethod
    def phrase(subject: str, event: Mapping[str, Any]) -> str:
        verb = "left" if event.get("direction") == "out" else "entered"
        return f"{subject} {verb} {event.get('rule')}"


class ZoneEvaluator(AreaEvaluator[ZoneRule, AreaState]):
    state_type = AreaState

    def update(self, frame: SceneFrame, armed: bool) -> Iterator[Trigger]:
        over = self.follow(frame)
        if not armed:
            return
        for visit in over:
            # Nobody saw those leave who were gone when a cut stream came back.
            if not visit.before_cut or self.filter.passes_at_last(visit.track, frame.scene):
                yield from self._enter(visit, frame, waited=math.inf)
            if not visit.before_cut:
                yield from self._leave(visit)
        for visit in self.state.visits.values():
            if not (visit.track.lost or visit.before_cut):
                yield from self._enter(visit, frame, waited=frame.waited(visit.since))

    def shortfall_of(self, visit: Visit) -> Cause | None:
        awaited = self.rule.direction == "out" and visit.left_at is None and not visit.orphaned
        return Cause("direction", "has not left the zone") if awaited else None

    def _enter(self, visit: Visit, frame: SceneFrame, waited: float) -> Iterator[Trigger]:
        due = visit.entered and not visit.announced
        if due and self.filter.passes(visit.track, frame.scene, waited):
            visit.announced = True
            if self.rule.direction != "out":
                yield Trigger(visit.track, {"direction": "in"})

    def _leave(self, visit: Visit) -> Iterator[Trigger]:
        if visit.announced and self.rule.direction != "in":
            yield Trigger(visit.track, {"direction": "out", "seconds": visit.seconds})
