"""The outbox's SQLite file.

Each row is a line of JSON with its own position and checksum. So a row can be trusted, or found in
the raw bytes, whatever has become of the pages around it.
"""

import re
import sqlite3
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from edged.database import PAGE_BYTES, Database, DatabaseError, check_integrity, number_from

FORMAT_VERSION = 1
LOG_PAGES = 64

_TABLES = """
CREATE TABLE events (position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, record BLOB NOT NULL)
"""
_PRAGMAS = """
PRAGMA locking_mode = EXCLUSIVE;  -- needs no shared-memory file, which a full disk cannot provide
PRAGMA secure_delete = ON;  -- or a rescue would find events long since delivered
"""
_LINE = re.compile(rb'\{"position":(\d{1,18}),"crc":(\d{1,10}),"event":([^\x00-\x1f]+)\}\n')


class Letter(NamedTuple):
    position: int
    id: str
    event: bytes
    """As JSON."""


class OutboxFile:
    """Every method but `close` raises `DatabaseError`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._known_fingerprint = 0, 0, 0
        database = Database(path, FORMAT_VERSION, _TABLES, LOG_PAGES)
        self._translated_errors = database.translated_errors
        with self._translated_errors():
            if _size(Path(f"{path}-wal")) and not _size(path):
                raise sqlite3.DatabaseError("only its log is left")  # which SQLite would delete
        self._db = database.open(_PRAGMAS, timeout=0)
        try:
            with self._changing():
                check_integrity(self._db)
                self.count = number_from(self._db, "SELECT count(*) FROM events")
                self.last_position = number_from(self._db, "SELECT max(position) FROM events")
                self._measure()
        except DatabaseError:
            self.close()
            raise

    def write(self, add: Collection[Letter], remove: Collection[str]) -> bool:
        """One transaction. What it adds survives a power cut; what it only removes may return.

        Returns whether all were new. One that it holds already keeps its position.
        """
        with self._changing():
            self._db.execute(f"PRAGMA synchronous = {'FULL' if add else 'NORMAL'}")
            with self._db:
                removed = self._db.executemany(
                    "DELETE FROM events WHERE id = ?", ((event_id,) for event_id in remove)
                ).rowcount
                added = self._db.executemany(
                    "INSERT OR IGNORE INTO events VALUES (?, ?, ?)",
                    ((record.position, record.id, _line(record)) for record in add),
                ).rowcount
            self.count += added - removed
            self.last_position = max([self.last_position, *(record.position for record in add)])
            self._measure()
        return added == len(add)

    def probe(self) -> None:
        """Raise unless the disk takes a write."""
        with self._changing():
            self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def after(self, position: int, limit: int) -> list[Letter]:
        query = "SELECT position, id, record FROM events WHERE position > ? ORDER BY 1 LIMIT ?"
        with self._translated_errors():
            rows = self._db.execute(query, (position, limit)).fetchall()
            return [_checked(*row) for row in rows]

    def check(self) -> None:
        """Raise the damage that SQLite would write on regardless of."""
        with self._translated_errors():
            found = self._fingerprint() if self._path.exists() else None
            if found == self._known_fingerprint:
                return
            if found is None or found[:2] != self._known_fingerprint[:2]:
                raise sqlite3.DatabaseError("another program changed or removed it")
            # Only its time differs, as after a backup. The contents decide, read afresh.
            self._db.execute("PRAGMA shrink_memory")
            check_integrity(self._db)
            self._known_fingerprint = found

    def close(self) -> None:
        with suppress(sqlite3.Error):
            self._db.close()

    def _measure(self) -> None:
        self.bytes = number_from(self._db, "PRAGMA page_count") * PAGE_BYTES
        first = number_from(self._db, "SELECT min(position) FROM events")
        self.first_position = first or self.last_position + 1

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._translated_errors():
            try:
                yield
            finally:
                self._known_fingerprint = self._fingerprint()

    def _fingerprint(self) -> tuple[int, int, int]:
        status = self._path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns


def find_records(raw: bytes) -> list[Letter]:
    """Every intact line in any part of a file."""
    return [record for found in _LINE.finditer(raw) if (record := _record(found))]


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


class _Identified(msgspec.Struct):
    id: str


def _crc(position: int, event: bytes) -> int:
    return zlib.crc32(b"%d%s" % (position, event))


def _line(record: Letter) -> bytes:
    crc = _crc(record.position, record.event)
    return b'{"position":%d,"crc":%d,"event":%s}\n' % (record.position, crc, record.event)


def _record(line: re.Match[bytes]) -> Letter | None:
    position, event = int(line[1]), line[3]
    if _crc(position, event) != int(line[2]):
        return None
    return Letter(position, msgspec.json.decode(event, type=_Identified).id, event)


def _checked(position: object, event_id: object, line: object) -> Letter:
    found = _LINE.fullmatch(line) if isinstance(line, bytes) else None
    record = _record(found) if found else None
    if record is None or (record.position, record.id) != (position, event_id):
        raise sqlite3.DatabaseError("an event does not match its checksum")
    return record
