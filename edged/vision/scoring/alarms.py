"""Alarms, compared with those that the same rules give on the labelled tracks.

Each rule is applied to the labels twice. A stricter copy gives the alarms that must come, and a
laxer copy those that may, so that a near thing counts neither as missed nor as false.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from edged.config.perception import MOTION_LABEL
from edged.config.rules import Rule
from edged.graph.events import Event
from edged.vision.rules.line import LineRule
from edged.vision.rules.loiter import LoiterRule
from edged.vision.rules.rulebook import RuleBook
from edged.vision.scoring.labels import Labels
from edged.vision.tracks import Track, Tracks

BAND_MARGIN = 0.05  # box heights added to the dead band for a crossing that must be reported
END_MARGIN = 0.05  # share of a line's first and last segment in which a crossing is a near thing
STAY_MARGIN = 1.5  # seconds either side of a loiter limit in which a stay is a near thing
ON_TIME = 2.0  # seconds by which an alarm may differ from that of the rule as configured


class AlarmScores(NamedTuple):
    hits: int
    false: int
    missed: int
    f1: float


class _Due(NamedTuple):
    direction: str | None
    earliest: float
    latest: float


def score_alarms(
    labels: Labels,
    label: str,
    rules: Sequence[Rule],
    events: Sequence[Event],
    times: Mapping[int, float],
    size: tuple[int, int],
) -> dict[str, AlarmScores]:
    """Score, by name, the line and loiter rules that take `label` and need no attribute.

    `times` gives the stream time of each analysed frame. Schedules and cooldowns must be off.
    """
    sure = list(_as_tracks(labels, labels.scored, label, times, size))
    anyone = list(_as_tracks(labels, labels.scored | labels.tolerated, label, times, size))
    end = max(times.values()) + ON_TIME
    scores = {}
    for rule in rules:
        takes = not rule.wanted_labels or label in (MOTION_LABEL, *rule.wanted_labels)
        if isinstance(rule, LineRule | LoiterRule) and takes and not rule.attributes:
            if rule.moving is False:  # labels do not say who stands still
                continue
            raised = [
                event
                for event in events
                if (event.get("rule"), event.get("label")) == (rule.name, label)
                and event["stream_time"] <= end
            ]
            required = _due(rule, +1, sure)
            hits = _pair(required, raised)
            excused = max(_pair(_due(rule, -1, anyone), raised), hits)
            scores[rule.name] = _tally(hits, len(raised) - excused, len(required) - hits)
    return scores


def _tally(hits: int, false: int, missed: int) -> AlarmScores:
    mistakes = false + missed
    f1 = 2 * hits / (2 * hits + mistakes) if mistakes else 1.0
    return AlarmScores(hits, false, missed, round(f1, 3))


def _as_tracks(
    labels: Labels,
    chosen: NDArray[np.bool_],
    label: str,
    times: Mapping[int, float],
    size: tuple[int, int],
) -> Iterator[Tracks]:
    frames: dict[int, list[Track]] = {number: [] for number in times}
    columns = (column[chosen].tolist() for column in (labels.frames, labels.ids, labels.boxes))
    for number, identity, box in zip(*columns, strict=True):
        if number in frames:
            frames[number].append(Track(identity, identity, label, 1.0, tuple(box), (0.0, 0.0)))
    return (Tracks(times[number], size, items) for number, items in frames.items())


def _due(rule: LineRule | LoiterRule, strictness: int, frames: list[Tracks]) -> list[_Due]:
    """The windows in which alarms answer those of a stricter (+1) or a laxer (-1) copy."""
    early, late = (STAY_MARGIN, 0.0) if strictness > 0 else (0.0, STAY_MARGIN)
    gaps = np.diff([tracks.time for tracks in frames])
    book = RuleBook([_adjusted(rule, strictness)], fps=1 / gaps.max(initial=1.0))
    return [
        _Due(fields.get("direction"), tracks.time - early - ON_TIME, tracks.time + late + ON_TIME)
        for tracks in frames
        for _, fields in book.update(tracks, wall_time=0.0)
    ]


def _adjusted(rule: LineRule | LoiterRule, strictness: int) -> LineRule | LoiterRule:
    if isinstance(rule, LineRule):
        points = np.array(rule.points)
        points[[0, -1]] += strictness * END_MARGIN * (points[[1, -2]] - points[[0, -1]])
        band = rule.dead_band + BAND_MARGIN if strictness > 0 else 0.0
        return replace(rule, points=[(x, y) for x, y in points.tolist()], dead_band=band)
    margin = strictness * STAY_MARGIN
    if isinstance(rule.seconds, dict):
        return replace(rule, seconds={name: limit + margin for name, limit in rule.seconds.items()})
    return replace(rule, seconds=rule.seconds + margin)


def _pair(windows: list[_Due], events: list[Event]) -> int:
    """The most pairs that can be made. Both lists are in order, so taking the first fit is best."""
    free = list(events)
    for due in windows:
        for event in free:
            on_time = due.earliest <= event["stream_time"] <= due.latest
            if on_time and event.get("direction") == due.direction:
                free.remove(event)
                break
    return len(events) - len(free)
