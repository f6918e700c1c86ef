"""A `speed` rule: one alarm for each visitor of a polygon who is too fast."""

import math

from edged.config.problems import ConfigProblem
from edged.config.rules import AreaRule, FormField, RuleDisplay
from edged.vision.rules.area import AreaEvaluator, AreaState
from edged.vision.rules.evaluator import Trigger


class SpeedRule(AreaRule, frozen=True, kw_only=True, tag="speed"):
    fastest: float
    """In pixels a second."""

    display = RuleDisplay(
        title="Speed",
        about="An alarm when an object is too fast.",
        colour="#ff8800",
        icon="M3 12h18M15 6l6 6-6 6",
        fields=[FormField("fastest", "Fastest allowed", start=50)],
    )

    @staticmethod
    def evaluator():
        return SpeedEvaluator

    @staticmethod
    def phrase(subject, event):
        return f"{subject} sped through {event.get('rule')}"

    def check(self):
        if self.fastest <= 0:
            raise ConfigProblem("everything is faster than that", keys=["fastest"])


class SpeedEvaluator(AreaEvaluator):
    state_type = AreaState

    def update(self, frame, armed):
        self.follow(frame)
        for visit in self.occupants:
            speed = math.hypot(*visit.track.velocity)
            if armed and not visit.announced and speed > self.rule.fastest:
                visit.announced = True
                yield Trigger(visit.track, {"speed": round(speed)})
