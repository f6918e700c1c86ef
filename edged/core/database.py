"""An SQLite file on a disk that may fill up or fail: its format, and what its errors mean."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edged.core.errors import EdgedError

PAGE_BYTES = 4096
IMPLAUSIBLE_VERSION = 100
"""From this on, a version is taken for damage and not for the work of a newer edged."""

_PASSING_TROUBLE = re.compile("disk is full|I/O error|locked|readonly|unable to open|protocol")
"""Python 3.10 gives no error codes, but SQLite's messages are fixed."""


class DatabaseError(EdgedError):
    """The file cannot be used just now, and must be left as it is."""

    WORDING = "cannot use {}: {}"

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(self.WORDING.format(path, cause))
        self.cause = cause


class DamagedDatabaseError(DatabaseError):
    """The file's contents are wrong."""

    WORDING = "{} is damaged ({})"


@dataclass(frozen=True)
class Database:
    path: Path
    version: int
    tables: str
    """The SQL that makes them."""
    log_pages: int
    """The write-ahead log is folded into the file at this size, and then used again."""
    owns_folder: bool = False
    """Whether the files beside it make no sense without it."""
    added_tables: tuple[str, ...] = ()
    """The SQL that makes those of version 2, of version 3, and so on. `tables` has none of it."""

    @property
    def damaged_path(self) -> Path:
        return self.path.with_suffix(".damaged.sqlite")

    def open(self, pragmas: str, timeout: float) -> sqlite3.Connection:
        """For writing, by one thread at a time. Makes the file if need be."""
        with self.translated_errors():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.path.exists():
                self.path.touch(mode=0o644 if self.owns_folder else 0o600)
            db = sqlite3.connect(self.path, timeout=timeout, check_same_thread=False)
            try:
                db.executescript(pragmas)
                self._prepare(db)
            except BaseException:
                db.close()
                raise
        return db

    @contextmanager
    def as_guest(self) -> Iterator[sqlite3.Connection]:
        """One short transaction, beside the daemon. What it deletes is overwritten."""
        with (
            closing(self.open("PRAGMA secure_delete = ON", timeout=10)) as db,
            self.translated_errors(),
            db,
        ):
            yield db

    def read(self, query: str, values: list[Any]) -> list[Any]:
        """Beside any writer. There are no rows until the tables have been made."""
        with self.translated_errors():
            try:
                return self._read("", "NORMAL", query, values) if self.path.exists() else []
            except sqlite3.OperationalError:
                # Sharing the file takes a second one, which a full or read-only disk refuses.
                # Nobody can be writing then, so do without locks.
                return self._read("&vfs=unix-none", "EXCLUSIVE", query, values)

    def set_aside(self) -> None:
        """In place of any damaged file before it. Raises OSError."""
        for part in ("-shm", "-wal", "-journal", ""):
            Path(f"{self.damaged_path}{part}").unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                Path(f"{self.path}{part}").rename(f"{self.damaged_path}{part}")

    def rescue_into(self, db: sqlite3.Connection) -> None:
        """Copy the rows that can be read from the file that was set aside."""
        own = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
        for (table,) in db.execute(own).fetchall():
            for row in _readable_rows(self.damaged_path, table):
                with suppress(sqlite3.IntegrityError):
                    db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)

    def copy_to(self, target: Path) -> None:
        """As it is at one moment, beside any writer."""
        with (
            self.translated_errors(),
            closing(sqlite3.connect(f"{self.path.as_uri()}?mode=ro", uri=True)) as db,
        ):
            db.execute("VACUUM INTO ?", (str(target),))

    @contextmanager
    def translated_errors(self) -> Iterator[None]:
        """Whatever the disk or SQLite raises in the block becomes a `DatabaseError`."""
        try:
            yield
        except OSError as error:
            raise DatabaseError(self.path.parent, str(error.strerror).lower()) from None
        except sqlite3.Error as error:
            kind = DatabaseError if _PASSING_TROUBLE.search(str(error)) else DamagedDatabaseError
            raise kind(self.path, str(error)) from None
        except UnicodeDecodeError:
            raise DamagedDatabaseError(self.path, "its schema is unreadable") from None

    def _prepare(self, db: sqlite3.Connection) -> None:
        if is_new := (version := self._version_of(db)) == 0:
            db.executescript(f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = FULL")
        db.executescript(f"""
            PRAGMA journal_mode = WAL;
            PRAGMA wal_autocheckpoint = {self.log_pages};
            PRAGMA journal_size_limit = {2 * self.log_pages * PAGE_BYTES};
            PRAGMA cache_size = 128;
        """)
        if version < self.version:
            missing = ";".join(
                [self.tables] * is_new + list(self.added_tables[max(version, 1) - 1 :])
            )
            missing = re.sub(
                "CREATE (TABLE|INDEX)", r"\g<0> IF NOT EXISTS", missing
            )  # writers may race
            db.executescript(
                f"BEGIN IMMEDIATE; {missing}; PRAGMA user_version = {self.version}; COMMIT"
            )

    def _read(self, access: str, locking: str, query: str, values: list[Any]) -> list[Any]:
        with closing(sqlite3.connect(f"{self.path.as_uri()}?mode=ro{access}", uri=True)) as db:
            db.execute(f"PRAGMA locking_mode = {locking}")
            if not (version := self._version_of(db)):
                return []
            for missing in self.added_tables[version - 1 :]:  # until a writer upgrades the file
                db.execute("PRAGMA temp_store = MEMORY")
                db.executescript(missing.replace("CREATE TABLE", "CREATE TEMP TABLE"))
            return db.execute(query, values).fetchall()

    def _version_of(self, db: sqlite3.Connection) -> int:
        version = number_from(db, "PRAGMA user_version")
        if not 0 <= version < IMPLAUSIBLE_VERSION:
            raise sqlite3.DatabaseError("its header is garbled")
        if version > self.version:
            advice = f"upgrade, or move {self.path.parent if self.owns_folder else 'it'} away"
            raise DatabaseError(self.path, f"it has format {version}, from a newer edged; {advice}")
        return version


def number_from(db: sqlite3.Connection, query: str, *values: object) -> int:
    """What a query of one value gives, with 0 for NULL."""
    return int(db.execute(query, values).fetchone()[0] or 0)


def check_integrity(db: sqlite3.Connection, *, quick: bool = False) -> None:
    """`quick` does not compare the indexes with the rows."""
    if db.execute(f"PRAGMA {'quick' if quick else 'integrity'}_check(1)").fetchone() != ("ok",):
        raise sqlite3.DatabaseError("it fails SQLite's integrity check")


def _readable_rows(path: Path, table: str) -> Iterator[tuple[object, ...]]:
    """From each end, as far as the damage."""
    for order in ("ASC", "DESC"):
        with suppress(sqlite3.Error, UnicodeDecodeError), closing(sqlite3.connect(path)) as db:
            yield from db.execute(f"SELECT * FROM {table} ORDER BY rowid {order}")
            return
