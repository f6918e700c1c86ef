"""The `loiter` rule: one alarm for each visit that lasts too long."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from edged.config.models import MOTION_LABEL
from edged.config.problems import ConfigProblem, shown
from edged.config.rules import AreaRule, FormField, Moving, RuleDisplay
from edged.config.values import Seconds
from edged.vision.rules.area import AreaEvaluator, AreaState, Visit, is_present
from edged.vision.rules.evaluator import RuleContext, Trigger
from edged.vision.rules.reasons import Cause
from edged.vision.rules.scene import SceneFrame


class LoiterRule(AreaRule, frozen=True, kw_only=True, tag="loiter"):
    seconds: Seconds | dict[str, Seconds]
    """One limit, or one per label."""
    moving: Moving = "any"

    per_label = "seconds"
    coarsest_step = math.inf
    display = RuleDisplay(
        title="Loiter",
        about="An alarm when an object stays too long.",
        colour="#c5a3ff",
        icon="M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 7v5l3 2",
        fields=[FormField("seconds", "After, in seconds", start=20)],
    )

    @staticmethod
    def evaluator() -> type["LoiterEvaluator"]:
        return LoiterEvaluator

    @staticmethod
    def phrase(subject: str, event: Mapping[str, Any]) -> str:
        seconds = event.get("seconds")
        stay = f" for {seconds:.0f} s" if isinstance(seconds, int | float) else ""
        return f"{subject} loitered at {event.get('rule')}{stay}"

    @property
    def shortest_stay(self) -> float:
        return min(self.seconds.values()) if isinstance(self.seconds, dict) else self.seconds

    def check(self) -> None:
        if (limits := self.by_label) is None:
            return
        if not limits:
            raise ConfigProblem("this cannot be empty", keys=["seconds"])
        if self.labels and (unmatched := sorted(set(self.labels) ^ set(limits))):
            raise ConfigProblem(
                f"{shown(unmatched[0], 'a label')} is in only one of `labels` and `seconds`, "
                "so it could raise no alarm",
                "Give each label its limit here, and leave `labels` out.",
                keys=["seconds"],
            )


class LoiterEvaluator(AreaEvaluator[LoiterRule, AreaState]):
    state_type = AreaState

    def __init__(self, rule: LoiterRule, state: AreaState, context: RuleContext) -> None:
        super().__init__(rule, state, context)
        self._limits: dict[str, float] = {}
        self._other_limit = math.inf
        if isinstance(rule.seconds, dict):
            shortest = min(rule.seconds.values(), default=math.inf)
            self._limits = {MOTION_LABEL: shortest, **rule.seconds}
        else:
            self._other_limit = rule.seconds

    def update(self, frame: SceneFrame, armed: bool) -> Iterator[Trigger]:
        over = self.follow(frame)
        if not armed:
            return
        for visit in over:
            due = self._is_due(visit, visit.seconds)
            if due and self.filter.passes_at_last(visit.track, frame.scene):
                yield Trigger(visit.track, {"seconds": visit.seconds})
        for visit in self.state.visits.values():
            stayed = round(frame.now - visit.since, 3)
            if self.rule.moving is False:
                stayed = min(stayed, round(visit.track.still, 3))
            if (
                self._is_due(visit, stayed)
                and is_present(visit)
                and self.filter.passes(visit.track, frame.scene, frame.waited(visit.since))
            ):
                visit.announced = True
                yield Trigger(visit.track, {"seconds": stayed})

    def shortfall_of(self, visit: Visit) -> Cause | None:
        limit, stayed = self._limit(visit), visit.seconds
        if self.rule.moving is False:
            stayed = min(stayed, visit.track.still)
        return (
            None if stayed >= limit else Cause("too_short", f"stayed {int(stayed)} s of {limit:g}")
        )

    def _is_due(self, visit: Visit, stayed: float) -> bool:
        return visit.entered and not visit.announced and stayed >= self._limit(visit)

    def _limit(self, visit: Visit) -> float:
        return self._limits.get(self.filter.label_of(visit.track), self._other_limit)
