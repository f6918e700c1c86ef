"""The outbox's SQLite file.

Each row is a line of JSON with its own position and checksum. So a row can be trusted, or found in
the raw bytes, whatever has become of the pages around it.
"""

import os
import re
import sqlite3
import time
import uuid
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from edged.core.database import (
    PAGE_BYTES,
    DamagedDatabaseError,
    Database,
    DatabaseError,
    check_integrity,
    number_from,
)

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

CHUNK_BYTES = 256 * PAGE_BYTES
PENDING = ".pending"
MAX_KEPT = 2
"""Damaged files of one outbox, each with its log. A failing card would fill up with them."""


class OutboxRecord(NamedTuple):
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

    def write(self, add: Collection[OutboxRecord], remove: Collection[str]) -> bool:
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

    def after(self, position: int, limit: int) -> list[OutboxRecord]:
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


def find_records(raw: bytes) -> list[OutboxRecord]:
    """Every intact line in any part of a file."""
    return [record for found in _LINE.finditer(raw) if (record := _record(found))]


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


class _Identified(msgspec.Struct):
    id: str


def _crc(position: int, event: bytes) -> int:
    return zlib.crc32(b"%d%s" % (position, event))


def _line(record: OutboxRecord) -> bytes:
    crc = _crc(record.position, record.event)
    return b'{"position":%d,"crc":%d,"event":%s}\n' % (record.position, crc, record.event)


def _record(line: re.Match[bytes]) -> OutboxRecord | None:
    position, event = int(line[1]), line[3]
    if _crc(position, event) != int(line[2]):
        return None
    return OutboxRecord(position, msgspec.json.decode(event, type=_Identified).id, event)


def _checked(position: object, event_id: object, line: object) -> OutboxRecord:
    found = _LINE.fullmatch(line) if isinstance(line, bytes) else None
    record = _record(found) if found else None
    if record is None or (record.position, record.id) != (position, event_id):
        raise sqlite3.DatabaseError("an event does not match its checksum")
    return record


class OutboxStorage:
    """An outbox's place on the disk. Any call may block for as long as the disk likes.

    Opens the file when it is needed, and replaces one that is damaged.
    """

    def __init__(self, path: Path, on_rescue: Callable[[str, int, list[Path]], None]) -> None:
        """`on_rescue` gets the damage if it is known, the events saved, and the files kept."""
        self.path = path
        self.file: OutboxFile | None = None
        self._on_rescue = on_rescue
        self._damage = ""
        self._rescue_from = 0

    def open(self) -> OutboxFile:
        file = OutboxFile(self.path)
        try:
            kept = rescue(self.path, file, self._rescue_from)
        except (DatabaseError, OSError):
            file.close()
            raise
        self.file = file
        if kept or self._damage:
            self._on_rescue(self._damage, file.count, kept)
            self._damage = ""
        return file

    def mark_damaged(self, damage: DamagedDatabaseError) -> None:
        """The next opening starts a new file, and rescues what it can from this one."""
        self._damage = damage.cause
        self._rescue_from = self.file.first_position if self.file else 0
        try:
            set_aside(self.path)  # before closing, which would write to the file
        finally:
            self.close()

    def close(self) -> None:
        if self.file:
            self.file.close()
        self.file = None


# Set a damaged outbox file aside, and copy what is intact in it to a new one. A file keeps the
# suffix `.pending` until its rescue is complete, so a rescue that is interrupted goes on at the
# next start.


def set_aside(path: Path) -> None:
    label = f"damaged-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{uuid.uuid4().hex[:4]}"
    # While rescues keep failing, each new file holds only copies from those that are pending.
    only_copies = len(_labelled(path, PENDING)) >= MAX_KEPT
    for part in ("-wal", "-journal", ""):
        with suppress(FileNotFoundError):
            if only_copies:
                Path(f"{path}{part}").unlink()
            else:
                Path(f"{path}{part}").rename(f"{path}.{label}{part}{PENDING}")


def rescue(path: Path, into: OutboxFile, first_position: int) -> list[Path]:
    """Rescue from all that was set aside from `path`, and return where those files now are."""
    pending = sorted(path.parent.glob(f"{path.name}.damaged-*{PENDING}"))
    for damaged in pending:
        for records in _scan(damaged):
            into.write([record for record in records if record.position >= first_position], ())
    kept = [damaged.rename(damaged.with_suffix("")) for damaged in pending]
    # By their names alone, the newest would look oldest after the clock was set back.
    newest_last = sorted(_labelled(path), key=lambda files: (files[0] in kept, files))
    for files in newest_last[:-MAX_KEPT]:
        for file in files:
            with suppress(OSError):
                file.unlink()
    return kept


def _labelled(path: Path, suffix: str = "") -> list[list[Path]]:
    """The files that were set aside, in a list for each time."""
    times: dict[str, list[Path]] = {}
    for file in path.parent.glob(f"{path.name}.damaged-*{suffix}"):
        label = file.name.removesuffix(PENDING).removesuffix("-wal").removesuffix("-journal")
        times.setdefault(label, []).append(file)
    return list(times.values())


def _scan(path: Path) -> Iterator[list[OutboxRecord]]:
    with path.open("rb") as file:
        for offset in range(0, path.stat().st_size, CHUNK_BYTES):
            try:
                # Chunks overlap, because pages in the write-ahead log are not aligned.
                chunk = os.pread(file.fileno(), CHUNK_BYTES + PAGE_BYTES, offset)
            except OSError:
                continue  # bad sectors
            yield find_records(chunk)
