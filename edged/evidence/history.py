"""Reads the history. Any process or thread may, whether the daemon runs or not."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from edged.core.database import PAGE_BYTES, Database
from edged.core.events import Event, storable
from edged.evidence import FOLDER

FORMAT_VERSION = 2
FILES_PER_FOLDER = 1000
LOG_PAGES = 128

_TABLES = """
CREATE TABLE events (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    time REAL NOT NULL,
    type TEXT, camera TEXT, rule TEXT, label TEXT,
    stored_at REAL NOT NULL,
    picture_bytes INTEGER NOT NULL DEFAULT 0,
    clip_moment REAL,  -- on the monotonic clock, while its clip is yet to be cut
    clip INTEGER,
    clip_offset REAL,
    event BLOB NOT NULL
);
CREATE INDEX events_in_order ON events (position, stored_at, time, camera, rule, label, type);
CREATE INDEX events_by_time ON events (time, camera, rule, label, type);
CREATE INDEX events_by_clip ON events (clip) WHERE clip IS NOT NULL;
CREATE INDEX events_with_picture ON events (position, picture_bytes) WHERE picture_bytes > 0;
CREATE INDEX events_awaiting_clip ON events (camera) WHERE clip_moment IS NOT NULL;
CREATE TABLE clips (number INTEGER PRIMARY KEY, bytes INTEGER NOT NULL);
CREATE TABLE clock (seconds REAL, boot TEXT, uptime REAL, wall_time REAL)
"""

_NOTES = """
CREATE TABLE notes (
    position INTEGER PRIMARY KEY,  -- its event's
    verdict TEXT,
    kept INTEGER NOT NULL DEFAULT 0,
    picture_gone TEXT,
    clip_gone TEXT
)
"""
"""Added in format 2."""

Verdict = Literal["right", "false"]
PAGE = 500
HOUR = 3600
LARGEST_POSITION = 2**63 - 1
FILTERED_COLUMNS = ("camera", "rule", "label", "type")


class HistoryPaths:
    """Where the history lies in the state directory, and the format of its SQLite file.

    Files are named by numbers alone, so nothing that a user or a camera chose becomes a path.
    """

    def __init__(self, state_dir: Path) -> None:
        self.folder = state_dir.absolute() / FOLDER
        path = self.folder / "events.sqlite"
        self.database = Database(
            path, FORMAT_VERSION, _TABLES, LOG_PAGES, owns_folder=True, added_tables=(_NOTES,)
        )
        self.pictures = self.folder / "pictures"
        self.clips = self.folder / "clips"

    def picture(self, position: int) -> Path:
        return self.pictures / f"{position // FILES_PER_FOLDER:d}" / f"{position:d}.jpg"

    def clip(self, number: int) -> Path:
        return self.clips / f"{number // FILES_PER_FOLDER:d}" / f"{number:d}.mp4"


@dataclass(frozen=True)
class HistoryFilter:
    """An event must match one value in each field that has any. Times are Unix times."""

    cameras: Collection[str] = ()
    rules: Collection[str] = ()
    labels: Collection[str] = ()
    types: Collection[str] = ()
    since: float | None = None
    until: float | None = None
    """The first moment that is left out."""

    def as_sql(self) -> tuple[str, list[Any]]:
        terms = ["1"]
        values: list[Any] = []
        wanted = (self.cameras, self.rules, self.labels, self.types)
        for column, names in zip(FILTERED_COLUMNS, wanted, strict=True):
            if names:
                terms.append(f"{column} IN ({', '.join('?' * len(names))})")
                values += map(storable, names)
        for term, moment in (("time >= ?", self.since), ("time < ?", self.until)):
            if moment is not None:
                terms.append(term)
                values.append(moment)
        return " AND ".join(terms), values


EVERYTHING = HistoryFilter()


@dataclass(frozen=True)
class HistoryEntry:
    position: int
    """The cursor. It grows with each event stored, whatever the wall clock does."""
    event: Event
    picture: Path | None
    clip: Path | None
    """It is added when its last second has been recorded. Alarms that overlap share one."""
    clip_offset: float | None
    """Seconds into the clip at which the event happened."""
    clip_pending: bool
    verdict: Verdict | None = None
    kept: bool = False
    """It does not expire."""
    picture_gone: str | None = None
    clip_gone: str | None = None
    """Why it has none, if it should have: `over_size`, `low_disk` or `no_room`."""


class History:
    """Holds nothing open between calls. With no file yet, it is empty.

    Raises `DatabaseError`. Old events are removed at any time, so a path may be gone when used.
    """

    def __init__(self, state_dir: Path) -> None:
        self._layout = HistoryPaths(state_dir)
        self._database = self._layout.database

    @property
    def exists(self) -> bool:
        with self._database.translated_errors():
            return self._database.path.exists()

    def newest(
        self, where: HistoryFilter = EVERYTHING, *, before: int | None = None, limit: int = 50
    ) -> list[HistoryEntry]:
        """Newest first. For the next page, pass the last entry's position as `before`."""
        cursor = LARGEST_POSITION if before is None else before
        return self._page(where, "DESC", cursor, limit)

    def after(
        self, position: int, where: HistoryFilter = EVERYTHING, *, limit: int = PAGE
    ) -> list[HistoryEntry]:
        """Oldest first: those stored since the one at this position."""
        return self._page(where, "ASC", position, limit)

    def all_after(self, position: int, where: HistoryFilter = EVERYTHING) -> Iterator[HistoryEntry]:
        """A page at a time, so that a slow consumer holds no lock."""
        while page := self.after(position, where):
            yield from page
            position = page[-1].position

    def position_before_newest(self, count: int, where: HistoryFilter = EVERYTHING) -> int:
        """The cursor that this many events follow, or 0 if there are no more than that."""
        terms, values = where.as_sql()
        query = f"SELECT position FROM events WHERE {terms} ORDER BY 1 DESC LIMIT 1 OFFSET ?"
        rows = self._database.read(query, [*values, min(count, LARGEST_POSITION)])
        return int(rows[0][0]) if rows else 0

    def last_position(self) -> int:
        rows = self._database.read("SELECT max(position) FROM events", [])
        return int(rows[0][0] or 0) if rows else 0

    def extent(self) -> tuple[int, int]:
        """The last position and the number of events, one of which any change changes."""
        query = "SELECT (SELECT max(position) FROM events), (SELECT count(*) FROM events)"
        rows = self._database.read(query, [])
        return (rows[0][0] or 0, rows[0][1]) if rows else (0, 0)

    def find(self, event_id: str) -> HistoryEntry | None:
        return next(iter(self._entries("id = ?", [storable(event_id)])), None)

    def counts_per_hour(
        self, where: HistoryFilter = EVERYTHING, utc_offset: int = 0
    ) -> dict[int, int]:
        """By the Unix time at which each hour begins, in order; empty hours are left out.

        `utc_offset`, in seconds, is for time zones whose hours begin on the half-hour.
        """
        terms, values = where.as_sql()
        hour = f"CAST((time + ?) / {HOUR} AS INTEGER) * {HOUR} - ?"
        query = f"SELECT {hour}, count(*) FROM events WHERE {terms} GROUP BY 1 ORDER BY 1"
        return dict(self._database.read(query, [utc_offset, utc_offset, *values]))

    def choices(self) -> dict[str, list[str]]:
        """The values that occur, under `camera`, `rule`, `label` and `type`."""
        rows = self._database.read(f"SELECT DISTINCT {', '.join(FILTERED_COLUMNS)} FROM events", [])
        return {
            column: sorted({row[index] for row in rows} - {None})
            for index, column in enumerate(FILTERED_COLUMNS)
        }

    def verdicts(self) -> dict[str, Verdict]:
        """By the event's id."""
        query = "SELECT id, verdict FROM notes JOIN events USING (position) WHERE verdict NOT NULL"
        return dict(self._database.read(query, []))

    def ids_starting(self, prefix: str) -> list[str]:
        """Two at most."""
        query = "SELECT id FROM events WHERE id >= ?1 AND id < ?1 || '~' LIMIT 2"
        return [event_id for (event_id,) in self._database.read(query, [storable(prefix)])]

    def usage(self) -> dict[str, Any]:
        """Bytes by part, the number of events that are `kept`, and the `oldest` one's Unix time."""
        queries = {
            "events": f"SELECT page_count * {PAGE_BYTES} FROM pragma_page_count",
            "pictures": "SELECT sum(picture_bytes) FROM events WHERE picture_bytes > 0",
            "clips": "SELECT sum(bytes) FROM clips",
            "kept": "SELECT count(*) FROM notes WHERE kept",
            "oldest": "SELECT min(time) FROM events",
        }
        rows = self._database.read(
            "SELECT " + ", ".join(f"({each})" for each in queries.values()), []
        )
        values = rows[0] if rows else [None] * len(queries)
        return {
            key: value if key == "oldest" else value or 0
            for key, value in zip(queries, values, strict=True)
        }

    def _page(
        self, where: HistoryFilter, order: str, cursor: int, limit: int
    ) -> list[HistoryEntry]:
        terms, values = where.as_sql()
        bounds = [max(0, min(number, LARGEST_POSITION)) for number in (cursor, limit)]
        beyond = f"position {'<' if order == 'DESC' else '>'} ?"
        # An index answers this part, so that only the rows that are shown are read.
        found = f"SELECT position FROM events WHERE {terms} AND {beyond} ORDER BY 1 {order} LIMIT ?"
        return self._entries(f"position IN ({found}) ORDER BY position {order}", values + bounds)

    def _entries(self, clauses: str, values: list[Any]) -> list[HistoryEntry]:
        columns = "position, event, picture_bytes, clip, clip_offset, clip_moment IS NOT NULL"
        columns += ", verdict, kept, picture_gone, clip_gone"
        source = "events LEFT JOIN notes USING (position)"
        rows = self._database.read(f"SELECT {columns} FROM {source} WHERE {clauses}", values)
        return [
            HistoryEntry(
                position,
                _decoded(text),
                self._layout.picture(position) if picture_bytes else None,
                self._layout.clip(clip) if isinstance(clip, int) else None,
                offset,
                bool(pending),
                verdict,
                bool(kept),
                *gone,
            )
            for position, text, picture_bytes, clip, offset, pending, verdict, kept, *gone in rows
        ]


def _decoded(text: bytes) -> Event:
    try:
        return msgspec.json.decode(text, type=Event)
    except (msgspec.DecodeError, TypeError, UnicodeDecodeError):
        return {"type": "fault", "reason": "history_damaged", "message": "this event is unreadable"}
