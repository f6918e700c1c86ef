"""The `object` rule: one alarm for each track, wherever it appears."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from edged.config.rules import Rule, RuleDisplay
from edged.config.values import Seconds
from edged.vision.rules.evaluator import RuleContext, RuleEvaluator, Trigger
from edged.vision.rules.scene import Scene, SceneFrame, Subject
from edged.vision.tracks import Box, Track

NAME_WAIT = 3.0  # seconds; the longest that an alarm waits for the model to name its object
LEAVING = 0.5  # seconds before an object reaches the border, at which its alarm waits no longer
MISSING = 0.3  # seconds unseen after which it waits no longer either
BETTER = 1.3  # times the quality of the best picture so far, for another to be kept in its place
CUT_OFF = 0.3  # what is left of the quality of an object that the border cuts


class ObjectRule(Rule, frozen=True, kw_only=True, tag="object"):
    """An object appeared anywhere. A camera without rules behaves as if it had this one."""

    attribute_wait: Seconds = 5.0
    """Longer than the other rules': an object is first seen far off, too small to classify."""

    coarsest_step = math.inf
    display = RuleDisplay(
        title="Anywhere",
        about="An alarm for each object, wherever it appears.",
        colour="#7ee787",
        icon="M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5M12 10a2 2 0 1 0 0 4 2 2 0 0 0 0-4z",
    )

    @staticmethod
    def evaluator() -> type["ObjectEvaluator"]:
        return ObjectEvaluator

    @staticmethod
    def phrase(subject: str, event: Mapping[str, Any]) -> str:
        return f"{subject} appeared"


class _PendingAlarm(msgspec.Struct, array_like=True):
    """An alarm that is sure, and waits only to say more about its object."""

    since: float
    quality: float
    box: Box
    stream_time: float
    """Of the frame that shows the object best."""


class ObjectState(msgspec.Struct):
    announced: set[int] = set()
    waiting: dict[int, _PendingAlarm] = {}


class ObjectEvaluator(RuleEvaluator[ObjectRule, ObjectState]):
    state_type = ObjectState

    def __init__(self, rule: ObjectRule, state: ObjectState, context: RuleContext) -> None:
        super().__init__(rule, state, context)
        self._announced, self._waiting = state.announced, state.waiting
        self._refinements, self._wait = context.refinements, rule.attribute_wait

    @property
    def picture_times(self) -> list[float]:
        return [waiting.stream_time for waiting in self._waiting.values()]

    def update(self, frame: SceneFrame, armed: bool) -> Iterator[Trigger]:
        for subject in frame.seen:
            self.note_approach(subject.track.key)
        for key, subject in frame.ended.items():
            if key in self._waiting or (armed and self._was_waiting(subject, frame)):
                yield self._announce(subject.track, frame.scene, 0.0)
        for key, subject in frame.scene.subjects.items():
            if subject.follows in self._announced:
                self._announced.add(key)
            if key not in self._announced and self._is_ready(subject, frame, armed):
                yield self._announce(subject.track, frame.scene, _quality(subject, frame.scene))
        if frame.ended:
            self._announced &= frame.scene.known_keys()

    def _announce(self, track: Track, scene: Scene, quality: float) -> Trigger:
        self._announced.add(track.key)
        best = self._waiting.pop(track.key, None)
        if best is None or best.stream_time == scene.stream_time or best.quality <= quality:
            return Trigger(track, {})
        return Trigger(replace(track, box=best.box), {"picture_time": round(best.stream_time, 3)})

    def _is_ready(self, subject: Subject, frame: SceneFrame, armed: bool) -> bool:
        track, scene = subject.track, frame.scene
        waiting = self._waiting.get(track.key)
        if waiting is not None and not self.filter.wants(track):  # it has been given a name
            del self._waiting[track.key]
            return False
        if waiting is None:
            if not armed or track.lost or subject.before_cut:
                return False
            if not self.filter.passes(track, scene, frame.waited(subject.born)):
                return False
        since, quality = waiting.since if waiting else frame.now, _quality(subject, scene)
        if waiting is None or quality > BETTER * waiting.quality:
            self._waiting[track.key] = _PendingAlarm(since, quality, track.box, scene.stream_time)
        return frame.waited(since) >= self._longest_wait(track) or _is_going(track, scene.size)

    def _longest_wait(self, track: Track) -> float:
        if track.unnamed:
            return min(self._wait, NAME_WAIT)
        may_be_refined = not track.attributes and any(
            track.label in labels and name not in track.settled
            for name, labels in self._refinements.items()
        )
        return self._wait if may_be_refined else 0.0

    def _was_waiting(self, subject: Subject, frame: SceneFrame) -> bool:
        track = subject.track
        return track.key not in self._announced and self.filter.passes_at_last(track, frame.scene)


def _quality(subject: Subject, scene: Scene) -> float:
    """How well this frame shows it: large, whole, and really seen."""
    left, top, right, bottom = subject.box
    share = 0 if subject.track.unseen else CUT_OFF if scene.at_border(subject) else 1
    return share * (right - left) * (bottom - top)


def _is_going(track: Track, size: tuple[int, int]) -> bool:
    """Whether it is out of sight, or its front is about to leave the picture."""
    if track.lost or (track.unseen >= MISSING and not track.resting):
        return True
    axis = int(abs(track.velocity[1]) > abs(track.velocity[0]))
    step = LEAVING * track.velocity[axis]
    return track.box[axis + 2] + step > size[axis] if step > 0 else track.box[axis] + step < 0
