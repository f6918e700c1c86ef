"""The stored sightings. Any process may read them, whether the daemon runs or not."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import msgpack

from edged.core.database import PAGE_BYTES, Database, number_from
from edged.core.events import storable, timestamp
from edged.evidence import FOLDER
from edged.evidence.history import LOG_PAGES, HistoryFilter
from edged.evidence.history_file import AgeClock
from edged.vision.observations import Sighting

FORMAT_VERSION = 1
PAGE = 400
REMOVED_AT_ONCE = 200
MAX_DELETED_ALARMS = 1000

_TABLES = """
CREATE TABLE sightings (
    position INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    camera TEXT NOT NULL,
    label TEXT NOT NULL,
    start REAL NOT NULL,
    end REAL NOT NULL,
    rules TEXT NOT NULL,  -- those that it came near, each between slashes
    confirmed INTEGER NOT NULL,
    stored_at REAL NOT NULL,
    sighting BLOB NOT NULL,  -- msgpack
    thumbnail BLOB
);
CREATE INDEX sightings_by_camera ON sightings (camera, start, id, end, label, rules, confirmed);
CREATE INDEX sightings_by_age ON sightings (stored_at);
CREATE TABLE deleted_alarms (id TEXT NOT NULL UNIQUE);  -- whose sightings get no new thumbnail
CREATE TABLE clock (seconds REAL, boot TEXT, uptime REAL, wall_time REAL)
"""
_DECODER = msgpack.Decoder(Sighting)


class SightingStore:
    """Holds nothing open between calls. Raises `DatabaseError`."""

    def __init__(self, state_dir: Path) -> None:
        path = state_dir.absolute() / FOLDER / "sightings.sqlite"
        self.database = Database(path, FORMAT_VERSION, _TABLES, LOG_PAGES, owns_folder=True)

    def newest(self, where: HistoryFilter, limit: int) -> list[tuple[Sighting, bool]]:
        """Those in view at any time in the span, and whether each has a thumbnail."""
        terms, values = _as_sql(where)
        found = f"SELECT position FROM sightings WHERE {terms} ORDER BY start DESC LIMIT ?"
        query = f"SELECT sighting, thumbnail NOT NULL FROM sightings WHERE position IN ({found})"
        rows = self.database.read(f"{query} ORDER BY start DESC", [*values, limit])
        return [(each, bool(pictured)) for blob, pictured in rows if (each := _decoded(blob))]

    def pages(
        self, camera: str, where: HistoryFilter, *, only_confirmed: bool = False
    ) -> Iterator[list[Sighting]]:
        """One camera's, oldest first."""
        terms, values = _as_sql(where)
        query = "SELECT start, id, sighting FROM sightings WHERE camera = ?"
        terms += " AND confirmed" * only_confirmed
        query += f" AND (start, id) > (?, ?) AND {terms} ORDER BY start, id LIMIT {PAGE}"
        after: Sequence[Any] = (float("-inf"), "")
        while rows := self.database.read(query, [storable(camera), *after, *values]):
            after = rows[-1][:2]
            if page := [each for *_, blob in rows if (each := _decoded(blob))]:
                yield page

    def choices(self) -> dict[str, list[str]]:
        rows = self.database.read("SELECT DISTINCT camera, label, rules FROM sightings", [])
        rules = {rule for *_, names in rows for rule in names.split("/") if rule}
        cameras, labels = (sorted({row[column] for row in rows}) for column in (0, 1))
        return {"camera": cameras, "label": labels, "rule": sorted(rules)}

    def thumbnail(self, sighting_id: str) -> bytes | None:
        query = "SELECT thumbnail FROM sightings WHERE id = ?"
        rows = self.database.read(query, [storable(sighting_id)])
        return rows[0][0] if rows else None

    def of_alarm(self, event_id: str, camera: str, wall_time: float) -> Sighting | None:
        around = HistoryFilter(since=wall_time - 120, until=wall_time + 1)
        sightings = (each for page in self.pages(camera, around) for each in page)
        return next((s for s in sightings if any(alarm.id == event_id for alarm in s.alarms)), None)

    def usage(self) -> dict[str, Any]:
        size = f"SELECT page_count * {PAGE_BYTES} FROM pragma_page_count"
        rows = self.database.read(f"SELECT ({size}), count(*), min(start) FROM sightings", [])
        return dict(
            zip(("bytes", "count", "oldest"), rows[0] if rows else (0, 0, None), strict=True)
        )

    def delete_thumbnail(self, event_id: str, sighting_id: str | None) -> None:
        """Of an alarm's sighting, which may still be going on, or not be stored yet."""
        with self.database.as_guest() as db:
            db.execute("UPDATE sightings SET thumbnail = NULL WHERE id = ?", (sighting_id,))
            added = db.execute("INSERT OR REPLACE INTO deleted_alarms VALUES (?)", (event_id,))
            oldest = (added.lastrowid or 0) - MAX_DELETED_ALARMS
            db.execute("DELETE FROM deleted_alarms WHERE rowid < ?", (oldest,))


def write_sightings(db: sqlite3.Connection, sightings: Sequence[Sighting]) -> None:
    """One that comes without a thumbnail keeps the one that it has."""
    now = AgeClock.tick(db)
    deleted = {event_id for (event_id,) in db.execute("SELECT id FROM deleted_alarms")}
    for each in sightings:
        rules = sorted({*(a.rule for a in each.alarms), *(r.rule for r in each.reasons if r.rule)})
        blob = msgpack.encode(msgspec.structs.replace(each, thumbnail=None))
        db.execute(
            "INSERT INTO sightings VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?10, ?7, ?8, ?9)"
            " ON CONFLICT (id) DO UPDATE SET label = ?3, end = ?5, rules = ?6, stored_at = ?7,"
            " confirmed = ?10, sighting = ?8, thumbnail = coalesce(?9, thumbnail) WHERE end <= ?5",
            (
                each.id,
                each.camera,
                each.label,
                each.start,
                each.end,
                f"/{'/'.join(rules)}/",
                now,
                blob,
                each.thumbnail,
                each.track_id is not None,
            ),
        )
        if any(alarm.id in deleted for alarm in each.alarms):
            db.execute("UPDATE sightings SET thumbnail = NULL WHERE id = ?", (each.id,))


def remove_expired(db: sqlite3.Connection, seconds: float) -> int:
    return _remove_oldest(db, AgeClock.tick(db) - seconds, REMOVED_AT_ONCE)


def remove_surplus(db: sqlite3.Connection, limit: int) -> int:
    size = number_from(db, "PRAGMA page_count") * PAGE_BYTES
    count = min(REMOVED_AT_ONCE, 1 + (size - limit) // PAGE_BYTES)
    return _remove_oldest(db, float("inf"), count) if size > limit else 0


def describe_sighting(sighting: Sighting) -> dict[str, Any]:
    """As the commands and the API give it."""
    _, attributes = next(
        (each for each in reversed(sighting.identities) if each[0] == sighting.label), ("", {})
    )
    return {
        "id": sighting.id,
        "camera": sighting.camera,
        "label": sighting.label,
        "start": timestamp(sighting.start),
        "end": timestamp(sighting.end),
        "ongoing": sighting.ongoing,
        "track_id": sighting.track_id,
        "score": sighting.score,
        "attributes": {
            name: {"label": label, "score": score} for name, (label, score) in attributes.items()
        },
        "alarms": [alarm.id for alarm in sighting.alarms],
        "alarm_rules": [alarm.rule for alarm in sighting.alarms],
        "reasons": [msgspec.structs.asdict(reason) for reason in sighting.reasons],
    }


def _remove_oldest(db: sqlite3.Connection, before: float, count: int) -> int:
    oldest = "SELECT position FROM sightings WHERE stored_at < ? ORDER BY stored_at LIMIT ?"
    return db.execute(
        f"DELETE FROM sightings WHERE position IN ({oldest})", (before, count)
    ).rowcount


def _as_sql(where: HistoryFilter) -> tuple[str, list[Any]]:
    terms, values = HistoryFilter(cameras=where.cameras, labels=where.labels).as_sql()
    if where.rules:
        terms += f" AND ({' OR '.join(['instr(rules, ?)'] * len(where.rules))})"
        values += [f"/{storable(rule)}/" for rule in where.rules]
    for term, moment in ((" AND end >= ?", where.since), (" AND start < ?", where.until)):
        if moment is not None:
            terms, values = terms + term, [*values, moment]
    return terms, values


def _decoded(blob: bytes) -> Sighting | None:
    with suppress(msgspec.DecodeError, TypeError, UnicodeDecodeError):
        return _DECODER.decode(blob)
    return None
