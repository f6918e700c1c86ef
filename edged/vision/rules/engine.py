"""All the rules of one camera."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import msgspec

from edged.config.rules import Location, Rule
from edged.core.frame import ArmCommand
from edged.vision.rules.evaluator import Refinements, RuleContext, RuleEvaluator, Trigger
from edged.vision.rules.object import ObjectRule
from edged.vision.rules.reasons import (
    COUNTS_ONLY,
    DISARMED,
    OFF_SCHEDULE,
    Cause,
    RuleNotes,
    cause_of,
)
from edged.vision.rules.scene import Scene
from edged.vision.rules.schedule import Timetable, order_holds, rule_is_armed
from edged.vision.tracks import Track, Tracks

DEFAULT_RULE = ObjectRule(name="object")
CUT_SECONDS = 5.0  # a longer gap between frames is a cut stream...
CUT_FRAMES = 3  # ...unless the camera is analysed so seldom that it is fewer frames than this
COUNTS_VERSION = 1


class Alarm(NamedTuple):
    kind: str
    fields: dict[str, Any]


class _RuleRecord(msgspec.Struct):
    """What is remembered for one rule. It holds as long as the rule's shape stays the same."""

    shape: str
    state: Any
    """Of its evaluator's `state_type`."""
    last_alarm: float | None = None


class _EngineState(msgspec.Struct):
    scene: Scene | None = None
    records: dict[str, _RuleRecord] = {}


class _SavedCounts(msgspec.Struct):
    version: int
    lines: dict[str, tuple[str, dict[str, int]]]
    """By name: the line's shape, and its counts."""


class _ActiveRule(NamedTuple):
    rule: Rule
    record: _RuleRecord
    evaluator: RuleEvaluator[Any, Any]
    timetable: Timetable | None


class RuleEngine:
    """Takes each frame's tracks and gives its alarms. It reads no clock."""

    def __init__(
        self,
        rules: Sequence[Rule],
        timezone: str | None = None,
        fps: float = 10.0,
        refinements: Refinements | None = None,
        location: Location | None = None,
    ) -> None:
        self._memory = _EngineState()
        self._entries: list[_ActiveRule] = []
        self.notes: dict[str, RuleNotes] | None = None
        """By rule. Before `configure`, set it to a dict to have notes taken."""
        self.armed = True
        """Whether any rule could raise an alarm at the last frame that had tracks."""
        self.configure(rules, timezone, fps, refinements or {}, location)

    def configure(
        self,
        rules: Sequence[Rule],
        timezone: str | None,
        fps: float,
        refinements: Refinements,
        location: Location | None = None,
    ) -> None:
        """Change the rules. One that keeps its name, type, points and anchor keeps its memory."""
        self._rules = list(rules) or [DEFAULT_RULE]
        self._timezone, self._refinements, self._location = timezone, refinements, location
        self._longest_gap = max(CUT_SECONDS, CUT_FRAMES / fps)
        self.has_schedule = any(rule.schedule for rule in rules)
        if self.notes is not None:
            self.notes = {r.name: self.notes.get(r.name) or RuleNotes() for r in self._rules}
        self._match_records()

    def update(
        self, tracks: Tracks, wall_time: float, last: bool = False, order: ArmCommand | None = None
    ) -> list[Alarm]:
        """`last` says that no frame follows, so no alarm may wait any longer."""
        memory = self._memory
        if memory.scene is None:
            memory.scene = Scene(tracks.size, tracks.size, tracks.time)
        if not self._entries:
            self._entries = [self._open(rule, memory.scene.plane) for rule in self._rules]
        frame = memory.scene.advance(tracks, self._longest_gap, last)
        if tracks.items or frame.ended:
            entries = self._entries
        else:
            entries = [entry for entry in self._entries if entry.evaluator.has_timers]
        alarms: list[Alarm] = []
        steady, self.armed = tracks.view == "steady", False
        for entry in entries if steady else sorted(entries, key=lambda e: e.rule.shape is not None):
            off = _why_off(entry, order, wall_time)
            self.armed = self.armed or not off
            if notes := entry.evaluator.context.notes:
                notes.off = off
            seen_as = frame if steady or not entry.rule.shape else frame.unplaced()
            for trigger in entry.evaluator.update(seen_as, not off):
                if _has_cooled(entry, trigger, memory.scene.stream_time):
                    alarms.append(_describe(entry, trigger, memory.scene))
        return alarms

    def explain(self, track: Track) -> dict[str, Cause]:
        """For each rule that it came near, why it would have raised no alarm."""
        causes = {}
        for rule, _, evaluator, _ in self._entries:
            if (notes := evaluator.context.notes) and track.key in notes.approaches:
                evaluator.note_visits()
                wrong_label = evaluator.filter.wrong_label(track)
                approach = notes.approaches[track.key]
                causes[rule.name] = cause_of(approach, wrong_label, confirmed=track.id is not None)
        return causes

    def drop_notes(self, key: int) -> None:
        for notes in (self.notes or {}).values():
            notes.approaches.pop(key, None)

    @property
    def counts(self) -> dict[str, dict[str, int]]:
        """The crossings of each line so far, armed or not."""
        return {name: dict(state.counts) for name, state in self._states("counts").items()}

    @property
    def occupancy(self) -> dict[str, int]:
        """How many are in each polygon now, armed or not."""
        return {name: state.count for name, state in self._states("occupancy").items()}

    @property
    def approached(self) -> bool:
        """Whether something is on the move near a line or polygon."""
        subjects = self._memory.scene.subjects.values() if self._memory.scene else ()
        return any(s.near_rule and not (s.track.resting or s.track.lost) for s in subjects)

    @property
    def has_timers(self) -> bool:
        return any(entry.evaluator.has_timers for entry in self._entries)

    @property
    def picture_times(self) -> list[float]:
        return [time for entry in self._entries for time in entry.evaluator.picture_times]

    def saved_counts(self) -> bytes:
        records = self._memory.records
        lines = {name: (records[name].shape, counts) for name, counts in self.counts.items()}
        return msgspec.msgpack.encode(_SavedCounts(COUNTS_VERSION, lines))

    def load_counts(self, data: bytes) -> None:
        """Those of the lines that have kept their name, points and anchor."""
        saved = msgspec.msgpack.decode(data, type=_SavedCounts)
        if saved.version > COUNTS_VERSION:
            raise ValueError("the counts are from a newer edged")
        for name, (shape, counts) in saved.lines.items():
            record = self._memory.records.get(name)
            if record and record.shape == shape:
                record.state.counts.update({"in": counts["in"], "out": counts["out"]})

    def overlook(self, keys: Collection[int]) -> None:
        """These tracks are about to end, though nobody has left."""
        subjects = self._memory.scene.subjects if self._memory.scene else {}
        for key in subjects.keys() & keys:
            subjects[key].before_cut = True

    def snapshot(self) -> bytes:
        return msgspec.msgpack.encode(self._memory)

    def restore(self, snapshot: bytes) -> None:
        """Go on from a snapshot, which may have been taken under other rules."""
        self._memory = msgspec.msgpack.decode(snapshot, type=_EngineState)
        self._match_records()

    def _match_records(self) -> None:
        known, self._memory.records = self._memory.records, {}
        for rule in self._rules:
            record, shape = known.get(rule.name), _shape(rule)
            if record is None or record.shape != shape:
                record = _RuleRecord(shape, {})
            record.state = msgspec.convert(record.state, rule.evaluator().state_type)
            self._memory.records[rule.name] = record
        self._entries = []  # opened at the next frame, which gives the size

    def _open(self, rule: Rule, plane: tuple[int, int]) -> _ActiveRule:
        record = self._memory.records[rule.name]
        schedule = rule.schedule
        timetable = Timetable(schedule, self._timezone, self._location) if schedule else None
        context = RuleContext(plane, self._refinements, (self.notes or {}).get(rule.name))
        evaluator = rule.evaluator()(rule, record.state, context)
        return _ActiveRule(rule, record, evaluator, timetable)

    def _states(self, reading: str) -> dict[str, Any]:
        records = self._memory.records
        return {
            rule.name: records[rule.name].state for rule in self._rules if rule.reading == reading
        }


def _shape(rule: Rule) -> str:
    return repr((rule.kind, rule.anchor, rule.outline or None))


def _why_off(entry: _ActiveRule, order: ArmCommand | None, wall_time: float) -> Cause | None:
    timetable = entry.timetable
    if not entry.rule.alarm:
        return COUNTS_ONLY
    if rule_is_armed(order, timetable, wall_time):
        return None
    ordered = order and (timetable is None or order_holds(order, timetable, wall_time))
    return DISARMED if ordered else OFF_SCHEDULE


def _has_cooled(entry: _ActiveRule, trigger: Trigger, now: float) -> bool:
    record, notes = entry.record, entry.evaluator.context.notes
    if record.last_alarm is None or not 0 <= now - record.last_alarm < entry.rule.cooldown:
        record.last_alarm = now
        return True
    if notes and (approach := notes.approaches.get(trigger.track.key)):
        approach.cooled = True
    return False


def _describe(entry: _ActiveRule, trigger: Trigger, scene: Scene) -> Alarm:
    rule, track = entry.rule, trigger.track
    fields = {
        "rule": rule.name,
        **trigger.details,
        "track_id": track.id,
        "label": entry.evaluator.filter.label_of(track),
        "score": round(float(track.score), 3),
        "box": [round(edge, 4) for edge in scene.fractions(track)],
        "attributes": {
            name: {"label": attribute.label, "score": round(float(attribute.score), 3)}
            for name, attribute in track.attributes.items()
        },
    }
    return Alarm(rule.kind, fields)
