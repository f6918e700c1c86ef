"""The `loiter` rule: one alarm for each visit that lasts too long."""

import math
from collections.abc import Iterator

from edged.config.perception import MOTION_LABEL
from edged.config.rules import LoiterRule
from edged.vision.rules.scene import Moment
from edged.vision.rules.visits import AreaState, AreaWatcher, Visit, is_present
from edged.vision.rules.watcher import Trigger


class LoiterWatcher(AreaWatcher):
    def __init__(self, rule: LoiterRule, state: AreaState, plane: tuple[int, int]) -> None:
        super().__init__(rule, state, plane)
        self._limits: dict[str, float] = {}
        self._other_limit = math.inf
        self._only_still = rule.moving is False
        if isinstance(rule.seconds, dict):
            shortest = min(rule.seconds.values(), default=math.inf)
            self._limits = {MOTION_LABEL: shortest, **rule.seconds}
        else:
            self._other_limit = rule.seconds

    def update(self, moment: Moment, armed: bool) -> Iterator[Trigger]:
        over = self.follow(moment)
        if not armed:
            return
        for visit in over:
            due = self._is_due(visit, visit.seconds)
            if due and self.filter.passes_at_last(visit.track, moment.scene):
                yield Trigger(visit.track, {"seconds": visit.seconds})
        for visit in self.state.visits.values():
            stayed = round(moment.now - visit.since, 3)
            if self._only_still:
                stayed = min(stayed, round(visit.track.still, 3))
            if (
                self._is_due(visit, stayed)
                and is_present(visit)
                and self.filter.passes(visit.track, moment.scene, moment.waited(visit.since))
            ):
                visit.announced = True
                yield Trigger(visit.track, {"seconds": stayed})

    def _is_due(self, visit: Visit, stayed: float) -> bool:
        limit = self._limits.get(self.filter.label_of(visit.track), self._other_limit)
        return visit.entered and not visit.announced and stayed >= limit
