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

FORMAT_VERSION = 1
IMPLAUSIBLE_VERSION = 100
"""From this on, a version is taken for damage and not for the work of a newer edged."""
PAGE_BYTES = 4096
LOG_PAGES = 64
"""The write-ahead log is folded into the file at this size, and then used again."""

_SCHEMA = f"""
BEGIN;
CREATE TABLE events (position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, record BLOB NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_RECORD = re.compile(rb'\{"position":(\d{1,18}),"crc":(\d{1,10}),"event":([^\x00-\x1f]+)\}\n')
_PASSING_TROUBLE = re.compile("disk is full|I/O error|locked|readonly|unable to open")
"""Python 3.10 gives no error codes, but SQLite's messages are fixed."""


class Letter(NamedTuple):
    position: int
    id: str
    event: bytes
    """As JSON."""


class DamagedError(Exception):
    """The file's contents are wrong."""


class UnusableError(Exception):
    """The file cannot be used just now, and must be left as it is."""


class OutboxFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._known_fingerprint = 0, 0, 0
        with _translated_errors():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if _size(Path(f"{path}-wal")) and not _size(path):
                raise DamagedError("only its log is left")  # which SQLite would delete
            if not path.exists():
                path.touch(mode=0o600)
            self._db = sqlite3.connect(path, timeout=0, check_same_thread=False)
        try:
            with _translated_errors(), self._changing():
                self._prepare()
                self.count = self._number("SELECT count(*) FROM events")
                self.last_position = self._number("SELECT max(position) FROM events")
                self._take_stock()
        except (DamagedError, UnusableError):
            self.close()
            raise

    def write(self, add: Collection[Letter], remove: Collection[str]) -> bool:
        """One transaction. What it adds survives a power cut; what it only removes may return.

        Returns whether all were new. One that it holds already keeps its position.
        """
        with _translated_errors(), self._changing():
            self._db.execute(f"PRAGMA synchronous = {'FULL' if add else 'NORMAL'}")
            with self._db:
                removed = self._db.executemany(
                    "DELETE FROM events WHERE id = ?", ((event_id,) for event_id in remove)
                ).rowcount
                added = self._db.executemany(
                    "INSERT OR IGNORE INTO events VALUES (?, ?, ?)",
                    ((letter.position, letter.id, _record(letter)) for letter in add),
                ).rowcount
            self.count += added - removed
            self.last_position = max([self.last_position, *(letter.position for letter in add)])
            self._take_stock()
        return added == len(add)

    def probe(self) -> None:
        """Raise unless the disk takes a write."""
        with _translated_errors(), self._changing():
            self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def after(self, position: int, limit: int) -> list[Letter]:
        query = "SELECT position, id, record FROM events WHERE position > ? ORDER BY 1 LIMIT ?"
        with _translated_errors():
            rows = self._db.execute(query, (position, limit)).fetchall()
        return [_checked(*row) for row in rows]

    def check(self) -> None:
        """Raise the damage that SQLite would write on regardless of."""
        with _translated_errors():
            found = self._fingerprint() if self._path.exists() else None
            if found == self._known_fingerprint:
                return
            if found is None or found[:2] != self._known_fingerprint[:2]:
                raise DamagedError("another program changed or removed it")
            # Only its time differs, as after a backup. The contents decide, read afresh.
            self._db.execute("PRAGMA shrink_memory")
            self._check_integrity()
            self._known_fingerprint = found

    def close(self) -> None:
        with suppress(sqlite3.Error):
            self._db.close()

    def _prepare(self) -> None:
        # Exclusive locking needs no shared-memory file, which a full disk could not provide.
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
        version = self._number("PRAGMA user_version")
        if not 0 <= version < IMPLAUSIBLE_VERSION:
            raise DamagedError("its header is garbled")
        if version > FORMAT_VERSION:
            raise UnusableError(
                f"it has format {version}, from a newer edged; upgrade, or move it away"
            )
        if version == 0:
            self._db.executescript(f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = FULL")
        self._db.executescript(f"""
            PRAGMA journal_mode = WAL;
            PRAGMA wal_autocheckpoint = {LOG_PAGES};
            PRAGMA journal_size_limit = {2 * LOG_PAGES * PAGE_BYTES};
            PRAGMA cache_size = 128;
            PRAGMA secure_delete = ON;  -- or a rescue would find events long since delivered
        """)
        if version == 0:
            self._db.executescript(_SCHEMA)
        self._check_integrity()

    def _check_integrity(self) -> None:
        (verdict,) = self._db.execute("PRAGMA integrity_check(1)").fetchone()
        if verdict != "ok":
            raise DamagedError("it fails SQLite's integrity check")

    def _take_stock(self) -> None:
        self.bytes = self._number("PRAGMA page_count") * PAGE_BYTES
        first = self._number("SELECT min(position) FROM events")
        self.first_position = first or self.last_position + 1

    @contextmanager
    def _changing(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._known_fingerprint = self._fingerprint()

    def _fingerprint(self) -> tuple[int, int, int]:
        status = self._path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _number(self, query: str) -> int:
        return int(self._db.execute(query).fetchone()[0] or 0)


def find_letters(raw: bytes) -> list[Letter]:
    """Every intact record in any part of a file."""
    return [letter for found in _RECORD.finditer(raw) if (letter := _letter(found))]


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


class _Identified(msgspec.Struct):
    id: str


def _crc(position: int, event: bytes) -> int:
    return zlib.crc32(b"%d%s" % (position, event))


def _record(letter: Letter) -> bytes:
    crc = _crc(letter.position, letter.event)
    return b'{"position":%d,"crc":%d,"event":%s}\n' % (letter.position, crc, letter.event)


def _letter(record: re.Match[bytes]) -> Letter | None:
    position, event = int(record[1]), record[3]
    if _crc(position, event) != int(record[2]):
        return None
    return Letter(position, msgspec.json.decode(event, type=_Identified).id, event)


def _checked(position: object, event_id: object, record: object) -> Letter:
    found = _RECORD.fullmatch(record) if isinstance(record, bytes) else None
    letter = _letter(found) if found else None
    if letter is None or (letter.position, letter.id) != (position, event_id):
        raise DamagedError("an event does not match its checksum")
    return letter


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnusableError(str(error.strerror).lower()) from None
    except sqlite3.Error as error:
        passing = _PASSING_TROUBLE.search(str(error))
        raise (UnusableError if passing else DamagedError)(str(error)) from None
    except UnicodeDecodeError:
        raise DamagedError("its schema is unreadable") from None
