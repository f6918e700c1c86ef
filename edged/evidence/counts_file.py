"""The file of counts and coverage, which outlasts the history. Any process may read it."""

import math
import sqlite3
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from edged.core.database import Database
from edged.core.events import moment_of
from edged.evidence.history import LOG_PAGES, History, HistoryFilter
from edged.vision.observations import COUNT_PERIOD, SPAN_SAVE_INTERVAL, CameraSetup, Count, Span

FORMAT_VERSION = 1
MAX_SPANS = 500_000
MAX_PERIODS = 5_000_000
WATCHED = ("watched", "overloaded")
"""The states in which a camera was counting."""
DOWN = "down"

_TABLES = """
CREATE TABLE counts (
    period INTEGER NOT NULL,  -- the Unix time at which its quarter of an hour begins
    camera TEXT NOT NULL, rule TEXT NOT NULL, label TEXT NOT NULL,
    inwards INTEGER NOT NULL, outwards INTEGER NOT NULL,
    peak INTEGER,
    UNIQUE (period, camera, rule, label)
);
CREATE TABLE spans (
    id TEXT NOT NULL UNIQUE,
    camera TEXT NOT NULL, state TEXT NOT NULL,
    start REAL NOT NULL, end REAL NOT NULL, ongoing INTEGER NOT NULL,
    setup INTEGER NOT NULL
);
CREATE INDEX spans_by_end ON spans (end);
CREATE TABLE setups (number INTEGER PRIMARY KEY, setup BLOB NOT NULL UNIQUE);  -- JSON
CREATE TABLE last_batch (id TEXT NOT NULL)
"""


class CountStore:
    """Holds nothing open between calls. Raises `DatabaseError`."""

    def __init__(self, state_dir: Path) -> None:
        self.database = Database(
            state_dir.absolute() / "counts.sqlite", FORMAT_VERSION, _TABLES, LOG_PAGES
        )
        self._history = History(state_dir)

    @property
    def is_missing(self) -> bool:
        """As in a state directory of release 0.1, until the daemon has run."""
        return not self.database.read("SELECT 1 FROM last_batch", [])

    def counts(self, where: HistoryFilter) -> Iterator[Count]:
        """Of the periods that begin in the span, oldest first, a page at a time."""
        if self.is_missing:
            yield from counts_in(self._history, where)
            return
        terms, values = HistoryFilter(where.cameras, where.rules, where.labels).as_sql()
        columns = "period, camera, rule, label, inwards, outwards, peak"
        query = f"SELECT {columns} FROM counts WHERE {terms} AND period < ?"
        query += " AND (period, camera, rule, label) > (?, ?, ?, ?) ORDER BY 1, 2, 3, 4 LIMIT 5000"
        until = float("inf") if where.until is None else where.until
        after: Any = (where.since or 0, "", "", "")
        while rows := self.database.read(query, [*values, until, *after]):
            after = rows[-1][:4]
            for period, camera, rule, label, *numbers in rows:
                yield Count(camera, rule, label, period, *numbers)

    def spans(self, where: HistoryFilter, *, running: bool) -> list[Span]:
        """Cut to the filter's span, oldest first. While the daemon runs, they reach till now."""
        now, (terms, values) = time.time(), HistoryFilter(where.cameras).as_sql()
        since, until = where.since or 0.0, float("inf") if where.until is None else where.until
        query = f"SELECT * FROM spans WHERE {terms} AND end > ? AND start < ? ORDER BY start"
        rows = self.database.read(query, [*values, since - 2 * SPAN_SAVE_INTERVAL, until])
        setups = {
            number: msgspec.json.decode(setup, type=CameraSetup)
            for number, setup in self.database.read("SELECT * FROM setups", [])
        }
        spans = []
        for span_id, camera, state, start, end, ongoing, setup in rows:
            if running and ongoing and 0 <= now - end < 2 * SPAN_SAVE_INTERVAL:
                end = now
            if end > since:
                edges = max(start, since), min(end, until)
                spans.append(
                    Span(span_id, camera, state, *edges, setup=setups.get(setup, CameraSetup()))
                )
        return spans

    def setups_at(self, moment: float, cameras: Collection[str]) -> dict[str, CameraSetup]:
        """What each camera was last set up to count before this time."""
        terms, values = HistoryFilter(cameras).as_sql()
        query = (
            "SELECT camera, setups.setup, max(end) FROM spans JOIN setups ON number = spans.setup"
        )
        rows = self.database.read(
            f"{query} WHERE {terms} AND start < ? GROUP BY 1", [*values, moment]
        )
        last = max((end for *_, end in rows), default=0.0)
        return {
            camera: msgspec.json.decode(setup, type=CameraSetup)
            for camera, setup, end in rows
            if end > min(last, moment) - 2 * SPAN_SAVE_INTERVAL  # or it had been removed by then
        }

    def cameras(self) -> list[str]:
        return [name for (name,) in self.database.read("SELECT DISTINCT camera FROM spans", [])]

    def choices(self) -> dict[str, list[str]]:
        rows = self.database.read("SELECT DISTINCT camera, rule, label FROM counts", [])
        columns = ("camera", "rule", "label")
        return {key: sorted({row[n] for row in rows}) for n, key in enumerate(columns)}


def coverage(spans: Iterable[Span], camera: str, since: float, until: float) -> list[Span]:
    """The camera's states over this whole time, with `down` where none was recorded."""
    states: list[Span] = []

    def extend(state: str, end: float) -> None:
        start = states[-1].end if states else since
        if states and states[-1].state == state:
            states[-1].end = max(start, end)
        elif end > start:
            states.append(Span("", camera, state, start, end))

    for span in spans:
        if span.camera == camera:
            extend(DOWN, span.start)
            extend(span.state, span.end)
    extend(DOWN, until)
    return states


def counts_in(history: History, where: HistoryFilter, started: float = math.inf) -> Iterator[Count]:
    """From line alarms, which were all that was stored before there were counts.

    Those of a run that `started` then count themselves. No wrong clock can pass off one of release
    0.1 for them, since it has no incident.
    """
    lines = HistoryFilter(
        where.cameras, where.rules, where.labels, ["line"], where.since, where.until
    )
    crossings: Counter[tuple[float, str, str, str, str]] = Counter()
    for entry in history.all_after(0, lines):
        moment = moment_of(event := entry.event)
        if moment and not (moment.timestamp() >= started and "incident" in event):
            camera, rule, label = (str(event.get(key) or "") for key in ("camera", "rule", "label"))
            period = moment.timestamp() // COUNT_PERIOD * COUNT_PERIOD
            crossings[period, camera, rule, label, str(event.get("direction"))] += 1
    for key in sorted({key[:4] for key in crossings}):
        yield Count(*key[1:], key[0], crossings[(*key, "in")], crossings[(*key, "out")])


def write_counts(db: sqlite3.Connection, counts: Iterable[Count], *, add: bool = True) -> None:
    """Unless they are to `add` to their periods, the larger of two numbers stands."""
    sums = "inwards + ?5", "outwards + ?6"
    inwards, outwards = sums if add else ("max(inwards, ?5)", "max(outwards, ?6)")
    db.executemany(
        "INSERT INTO counts VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)"
        " ON CONFLICT (period, camera, rule, label) DO UPDATE"
        f" SET inwards = {inwards}, outwards = {outwards}, peak = max(coalesce(peak, ?7), ?7)",
        (
            (
                int(c.time // COUNT_PERIOD * COUNT_PERIOD),
                c.camera,
                c.rule,
                c.label,
                c.inwards,
                c.outwards,
                c.peak,
            )
            for c in counts
        ),
    )


def write_spans(db: sqlite3.Connection, spans: Iterable[Span]) -> None:
    for span in spans:
        setup = msgspec.json.encode(span.setup)
        db.execute("INSERT OR IGNORE INTO setups VALUES (NULL, ?)", (setup,))
        db.execute(
            "INSERT INTO spans SELECT ?1, ?2, ?3, ?4, ?5, ?6, number FROM setups WHERE setup = ?7"
            " ON CONFLICT (id) DO UPDATE SET end = ?5, ongoing = ?6 WHERE end <= ?5",
            (span.id, span.camera, span.state, span.start, span.end, span.ongoing, setup),
        )


def remove_old_counts(db: sqlite3.Connection) -> None:
    """By their number, not their age, so that no wrong clock can cost years of them."""
    for table, most in (("counts", MAX_PERIODS), ("spans", MAX_SPANS)):
        db.execute(f"DELETE FROM {table} WHERE rowid <= (SELECT max(rowid) FROM {table}) - {most}")
