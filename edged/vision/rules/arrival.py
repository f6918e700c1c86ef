"""The `object` rule: one alarm for each track, wherever it appears."""

from collections.abc import Collection, Iterator, Mapping

import msgspec
from msgspec.structs import replace

from edged.config.rules import ObjectRule
from edged.vision.rules.scene import Moment, Scene, Subject
from edged.vision.rules.watcher import Trigger, Watcher
from edged.vision.tracks import Box, Track

Refinements = Mapping[str, Collection[str]]
"""For each attribute, the labels that may be given it."""

NAME_WAIT = 3.0  # seconds; the longest that an alarm waits for the model to name its object
LEAVING = 0.5  # seconds before an object reaches the border, at which its alarm waits no longer
MISSING = 0.3  # seconds unseen after which it waits no longer either
BETTER = 1.3  # times the merit of the best picture so far, for another to be kept in its place
CUT_OFF = 0.3  # what is left of the merit of an object that the border cuts


class _Waiting(msgspec.Struct, array_like=True):
    """An alarm that is sure, and waits only to say more about its object."""

    since: float
    merit: float
    box: Box
    stream_time: float
    """Of the frame that shows the object best."""


class ArrivalState(msgspec.Struct, tag="arrival"):
    announced: set[int] = set()
    waiting: dict[int, _Waiting] = {}


class ArrivalWatcher(Watcher):
    def __init__(self, rule: ObjectRule, state: ArrivalState, refinements: Refinements) -> None:
        super().__init__(rule)
        self._announced, self._waiting = state.announced, state.waiting
        self._refinements, self._wait = refinements, rule.attribute_wait

    @property
    def picture_times(self) -> list[float]:
        return [waiting.stream_time for waiting in self._waiting.values()]

    def update(self, moment: Moment, armed: bool) -> Iterator[Trigger]:
        for key, subject in moment.ended.items():
            if key in self._waiting or (armed and self._was_waiting(subject, moment)):
                yield self._announce(subject.track, moment.scene, 0.0)
        for key, subject in moment.scene.subjects.items():
            if subject.follows in self._announced:
                self._announced.add(key)
            if key not in self._announced and self._is_ready(subject, moment, armed):
                yield self._announce(subject.track, moment.scene, _merit(subject, moment.scene))
        if moment.ended:
            self._announced &= moment.scene.known_keys()

    def _announce(self, track: Track, scene: Scene, merit: float) -> Trigger:
        self._announced.add(track.key)
        best = self._waiting.pop(track.key, None)
        if best is None or best.stream_time == scene.stream_time or best.merit <= merit:
            return Trigger(track, {})
        return Trigger(replace(track, box=best.box), {"picture_time": round(best.stream_time, 3)})

    def _is_ready(self, subject: Subject, moment: Moment, armed: bool) -> bool:
        track, scene = subject.track, moment.scene
        waiting = self._waiting.get(track.key)
        if waiting is not None and not self.filter.wants(track):  # it has been given a name
            del self._waiting[track.key]
            return False
        if waiting is None:
            if not armed or track.lost or subject.before_cut:
                return False
            if not self.filter.passes(track, scene, moment.waited(subject.born)):
                return False
        since, merit = waiting.since if waiting else moment.now, _merit(subject, scene)
        if waiting is None or merit > BETTER * waiting.merit:
            self._waiting[track.key] = _Waiting(since, merit, track.box, scene.stream_time)
        return moment.waited(since) >= self._patience(track) or _is_going(track, scene.size)

    def _patience(self, track: Track) -> float:
        if track.unnamed:
            return min(self._wait, NAME_WAIT)
        may_be_refined = not track.attributes and any(
            track.label in labels and name not in track.settled
            for name, labels in self._refinements.items()
        )
        return self._wait if may_be_refined else 0.0

    def _was_waiting(self, subject: Subject, moment: Moment) -> bool:
        track = subject.track
        return track.key not in self._announced and self.filter.passes_at_last(track, moment.scene)


def _merit(subject: Subject, scene: Scene) -> float:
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
