"""Tries rules on the stored sightings, and compares their alarms with those that were raised."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from edged.config.models import MOTION_DETECTOR, MOTION_LABEL
from edged.config.rules import Rule, rule_types
from edged.config.schema import Config
from edged.evidence.counts_file import WATCHED, CountStore
from edged.evidence.history import History, HistoryFilter
from edged.evidence.sightings import SightingStore, describe_sighting
from edged.vision.observations import RaisedAlarm, Sighting, Span, decode_paths, outline_of
from edged.vision.rules.engine import DEFAULT_RULE
from edged.vision.rules.rerun import Rerun

MAX_EXAMPLES = 6
SETTLED_AFTER = 120.0  # seconds after a sighting's end, by which any alarm of it has come
WELL_WATCHED = 0.98

Kind = tuple[str, str | None]
"""Of an alarm: its rule and direction."""


class Tally(msgspec.Struct):
    kept: int = 0
    lost: int = 0
    added: int = 0


class WhatIfResult(Tally):
    """Of one camera."""

    sightings: int = 0
    """Those that were confirmed. No other can raise an alarm."""
    rules: dict[str, Tally] = {}
    marked: dict[str, Tally] = msgspec.field(
        default_factory=lambda: {"right": Tally(), "false": Tally()}
    )
    examples: dict[str, list[dict[str, Any]]] = {}
    """The latest of each: kept, lost and added."""
    unknown: list[str] = []
    """What the stored paths cannot tell, in words."""


def what_if(
    state_dir: Path, config: Config, camera: str, where: HistoryFilter, *, running: bool
) -> WhatIfResult:
    """With `rules` in the filter, only alarms of those names count, be they old or new."""
    settings = config.cameras[camera]
    names = {rule.name for rule in settings.rules or [DEFAULT_RULE]}
    rules = [
        r for r in settings.rules or [DEFAULT_RULE] if r.alarm and r.name in (where.rules or names)
    ]
    if config.detector.model == MOTION_DETECTOR:
        rules = [msgspec.structs.replace(rule, on_motion=True) for rule in rules]
    spans = CountStore(state_dir).spans(replace(where, cameras=[camera]), running=running)
    masks = [
        polygon
        for polygon in (*settings.masks, *settings.privacy)
        if not spans or any(polygon not in span.setup.hidden for span in spans)
    ]
    reruns = [Rerun(rule, config, masks) for rule in rules]
    comparison = _Comparison(names, where, History(state_dir).verdicts())
    times = HistoryFilter(since=where.since, until=where.until)
    for page in SightingStore(state_dir).pages(camera, times, only_confirmed=True):
        comparison.run(reruns, until=page[0].start - 0.01)
        first, paths = comparison.add(page), decode_paths([each.path for each in page])
        for rerun in reruns:
            rerun.add(page, paths, first)
    comparison.run(reruns, until=math.inf)
    comparison.outcome.unknown = list(_unknown(config, camera, rules, spans))
    compared = comparison.outcome.kept + comparison.outcome.lost
    if (pathless := _alarms_raised(state_dir, camera, where) - compared) > 0:
        comparison.outcome.unknown.append(
            f"{pathless} alarm(s) of this time have no stored path, and are left out."
        )
    return comparison.finish()


def _alarms_raised(state_dir: Path, camera: str, where: HistoryFilter) -> int:
    """But for the latest, whose sightings may not be stored yet."""
    until = min(where.until or math.inf, time.time() - SETTLED_AFTER)
    alarms = replace(where, cameras=[camera], types=list(rule_types()), until=until)
    return sum(History(state_dir).counts_per_hour(alarms).values())


def verdict_line(outcome: WhatIfResult) -> str:
    """Such as `removes 9 of 10 false, keeps all 14 right`."""

    def share(part: int, tally: Tally) -> str:
        total = tally.kept + tally.lost
        return f"all {total}" if part == total > 1 else f"{part} of {total}"

    false, right = outcome.marked["false"], outcome.marked["right"]
    parts = [f"removes {share(false.lost, false)} false"] * (false != Tally())
    return ", ".join(parts + [f"keeps {share(right.kept, right)} right"] * (right != Tally()))


class _Comparison:
    def __init__(
        self, names: Collection[str], where: HistoryFilter, verdicts: Mapping[str, str]
    ) -> None:
        self.outcome = WhatIfResult()
        self._names, self._where, self._verdicts = names, where, verdicts
        self._open: dict[int, Sighting] = {}
        self._raised: defaultdict[int, dict[Kind, int]] = defaultdict(lambda: defaultdict(int))
        self._examples: dict[str, list[tuple[Sighting, str, str | None]]] = {
            "kept": [],
            "lost": [],
            "added": [],
        }

    def add(self, page: Sequence[Sighting]) -> int:
        """Returns the first one's number."""
        first = self.outcome.sightings + 1
        self.outcome.sightings += len(page)
        self._open.update(enumerate(page, first))
        return first

    def run(self, reruns: Sequence[Rerun], until: float) -> None:
        for rerun in reruns:
            for _, fields in rerun.run(until):
                self._raised[fields["track_id"]][fields["rule"], fields.get("direction")] += 1
        for number in [n for n, each in self._open.items() if each.end + SETTLED_AFTER < until]:
            sighting, raised = self._open.pop(number), self._raised.pop(number, None)
            if (raised or sighting.alarms) and sighting.label in (
                self._where.labels or [sighting.label]
            ):
                self._compare(sighting, raised or {})
        for examples in self._examples.values():
            del examples[:-MAX_EXAMPLES]

    def finish(self) -> WhatIfResult:
        self.outcome.examples = {
            fate: [
                describe_sighting(sighting)
                | {"rule": rule, "alarm": alarm, "path": outline_of(sighting.path)}
                for sighting, rule, alarm in reversed(examples)
            ]
            for fate, examples in self._examples.items()
        }
        return self.outcome

    def _compare(self, sighting: Sighting, raised: dict[Kind, int]) -> None:
        missing = []
        for alarm in sighting.alarms:
            if self._where.rules and alarm.rule not in self._where.rules:
                continue
            if raised.get(kind := (alarm.rule, alarm.direction)):
                raised[kind] -= 1
                self._note("kept", sighting, alarm.rule, alarm)
            else:
                missing.append(alarm)
        added = [rule for (rule, _), count in raised.items() for _ in range(count)]
        for alarm in missing:
            if added and alarm.rule not in self._names:  # it was renamed, or another took its place
                self._note("kept", sighting, added.pop(), alarm)
            else:
                self._note("lost", sighting, alarm.rule, alarm)
        for rule in added:
            self._note("added", sighting, rule, None)

    def _note(self, fate: str, sighting: Sighting, rule: str, alarm: RaisedAlarm | None) -> None:
        outcome = self.outcome
        tallies = [outcome, outcome.rules.get(rule) or outcome.rules.setdefault(rule, Tally())]
        if alarm and (verdict := self._verdicts.get(alarm.id)):
            tallies.append(outcome.marked[verdict])
        for tally in tallies:
            setattr(tally, fate, getattr(tally, fate) + 1)
        self._examples[fate].append((sighting, rule, alarm.id if alarm else None))


def _unknown(
    config: Config, camera: str, rules: Sequence[Rule], spans: Sequence[Span]
) -> Iterator[str]:
    if not spans:
        yield "Nothing is stored of this camera for this time."
        return
    settings = config.cameras[camera]
    hidden = [*settings.masks, *settings.privacy]
    if any(polygon not in hidden for span in spans for polygon in span.setup.hidden):
        yield "A mask or privacy zone has been removed or changed. What it hid was never seen."
    wanted = {label for rule in rules for label in rule.wanted_labels} - {MOTION_LABEL}
    if untracked := {label for span in spans for label in wanted.difference(span.setup.labels)}:
        yield f"Nothing was looking for {', '.join(sorted(untracked))} for some of this time."
    if any(rule.attributes for rule in rules):
        yield "Attributes are those that the classifiers gave at the time."
    watched = sum(span.end - span.start for span in spans if span.state in WATCHED)
    length = min(spans[-1].end, time.time()) - spans[0].start
    if length > 0 and (share := watched / length) < WELL_WATCHED:
        yield f"The camera was watched for {share:.0%} of the time that has records."
