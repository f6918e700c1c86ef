"""Counts by hour, day or month, with the share of each that was watched."""

import bisect
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta, tzinfo
from typing import Any, Literal

from edged.config.scalars import zone_of
from edged.core.errors import EdgedError
from edged.evidence.counts_file import DOWN, WATCHED, CountStore
from edged.evidence.history import HistoryFilter
from edged.vision.observations import COUNT_PERIOD, Count, Span
from edged.vision.rules.schedule import EARLIEST_PLAUSIBLE

Unit = Literal["hour", "day", "month"]
COLUMNS = ("start", "camera", "rule", "label", "in", "out", "peak", "watched")
MAX_PERIODS = 100_000


class _RuleCounts:
    """Of one rule, by the index of each period."""

    def __init__(self) -> None:
        self.is_line = True
        self.watched: defaultdict[int, float] = defaultdict(float)
        self.totals: defaultdict[int, dict[str, list[int]]] = defaultdict(dict)
        self.current = False
        """Whether the camera still had it when it was last watched."""


def count_rows(
    store: CountStore, where: HistoryFilter, unit: Unit, zone: str | None, *, running: bool
) -> Iterator[dict[str, Any]]:
    """Oldest first. A period that was not watched has nulls where a quiet one has zeros."""
    tz, now = zone_of(zone), time.time()
    since = EARLIEST_PLAUSIBLE if where.since is None else max(where.since, EARLIEST_PLAUSIBLE)
    until = now if where.until is None else min(where.until, now)
    since = _start_of(since, unit, tz) if where.since else since
    spans = store.spans(replace(where, since=since, until=None), running=running)
    if where.since is None:
        first = [
            next((c.time for c in store.counts(replace(where, since=since))), until),
            *(s.start for s in spans[:1]),
        ]
        since = _start_of(min(first), unit, tz)
    edges = _edges(since, until, unit, tz)
    earlier = store.setups_at(since, where.cameras).items()
    spans[:0] = [Span("", name, DOWN, since, since + 1, setup=setup) for name, setup in earlier]
    rules: defaultdict[tuple[str, str], _RuleCounts] = defaultdict(_RuleCounts)
    _add_spans(rules, spans, edges, where)
    for count in store.counts(replace(where, since=since, until=edges[-1])):
        _add_count(rules[count.camera, count.rule], count, bisect.bisect(edges, count.time) - 1)
    lives = {key: _life(rule, len(edges)) for key, rule in sorted(rules.items())}
    for index, start in enumerate(edges[:-1]):
        moment = datetime.fromtimestamp(start).astimezone(tz).isoformat()
        length = max(min(edges[index + 1], now) - start, 1.0)
        for key in (key for key, life in lives.items() if index in life):
            for values in _values(rules[key], index, length):
                yield dict(zip(COLUMNS, (moment, *key, *values), strict=True))


def _add_spans(
    rules: dict[tuple[str, str], _RuleCounts],
    spans: list[Span],
    edges: list[float],
    where: HistoryFilter,
) -> None:
    latest = {span.camera: span for span in spans}
    for span in spans:
        for name, reading in span.setup.counted.items():
            if (where.rules and name not in where.rules) or (where.labels and reading != "counts"):
                continue
            rule = rules[span.camera, name]
            rule.is_line, rule.current = reading == "counts", span is latest[span.camera]
            for index in range(
                bisect.bisect(edges, span.start) - 1,
                min(bisect.bisect_left(edges, span.end), len(edges) - 1),
            ):
                overlap = min(span.end, edges[index + 1]) - max(span.start, edges[index])
                rule.watched[index] += overlap * (span.state in WATCHED)


def _add_count(rule: _RuleCounts, count: Count, index: int) -> None:
    rule.is_line = count.peak is None
    inwards, outwards, peak = rule.totals[index].get(count.label, (0, 0, 0))
    rule.totals[index][count.label] = [
        inwards + count.inwards,
        outwards + count.outwards,
        max(peak, count.peak or 0),
    ]


def _life(rule: _RuleCounts, edges: int) -> range:
    known = [*rule.watched, *rule.totals]
    return range(min(known), edges if rule.current else max(known) + 1) if known else range(0)


def _values(rule: _RuleCounts, index: int, length: float) -> Iterator[tuple[Any, ...]]:
    seconds = rule.watched.get(index, 0.0)
    watched = round(min(max(seconds / length, 0.001), 1.0), 3) if seconds else 0.0
    totals = rule.totals.get(index)
    if not (totals or watched):
        yield None, None, None, None, watched
        return
    for label, (inwards, outwards, peak) in sorted((totals or {"": [0, 0, 0]}).items()):
        numbers = (inwards, outwards, None) if rule.is_line else (None, None, peak)
        yield label or None, *numbers, watched or None  # unknown for counts from before coverage


def _start_of(moment: float, unit: Unit, zone: tzinfo | None) -> float:
    local = datetime.fromtimestamp(moment, zone).replace(minute=0, second=0, microsecond=0)
    if unit != "hour":
        local = local.replace(hour=0, day=1 if unit == "month" else local.day, fold=0)
    return local.timestamp()


def _edges(since: float, until: float, unit: Unit, zone: tzinfo | None) -> list[float]:
    """An hour that comes twice is two periods, and a day may have 23 or 25 of them."""
    longest = {"hour": timedelta(hours=1), "day": timedelta(hours=26), "month": timedelta(days=32)}[
        unit
    ]
    if (until - since) / longest.total_seconds() > MAX_PERIODS:
        raise EdgedError(f"that is more than {MAX_PERIODS} {unit}s; choose a shorter time")
    edges = [since]
    while edges[-1] < until:
        following = _start_of(edges[-1] + longest.total_seconds(), unit, zone)
        edges.append(max(following, edges[-1] + COUNT_PERIOD))
    return edges
