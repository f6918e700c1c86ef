"""Writes sightings, counts and coverage within their limits. No trouble with a disk is raised."""

import shutil
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from msgspec import msgpack

from edged.config.schema import Config
from edged.core.database import DamagedDatabaseError, Database, DatabaseError
from edged.core.stage import StageContext
from edged.evidence.archive import EXPIRE_EVERY, SLOW_SECONDS, bytes_to_keep_free
from edged.evidence.counts_file import (
    CountStore,
    counts_in,
    remove_old_counts,
    write_counts,
    write_spans,
)
from edged.evidence.history import EVERYTHING, History
from edged.evidence.sightings import SightingStore, remove_expired, remove_surplus, write_sightings
from edged.vision.observations import SPAN_SAVE_INTERVAL, Count, Observation, Sighting, Span

Written = TypeVar("Written")

_DECODER = msgpack.Decoder(Observation)


class _OpenFile:
    """Opens a database when it is needed, and replaces it if it is damaged or has gone."""

    def __init__(self, database: Database, context: StageContext) -> None:
        self.database, self._context = database, context
        self._db: sqlite3.Connection | None = None
        self._inode = 0

    def write(self, change: Callable[[sqlite3.Connection], Written]) -> Written:
        """One transaction. Raises DatabaseError."""
        try:
            return self._write(change)
        except DamagedDatabaseError as damage:
            with self.database.translated_errors():
                self.database.set_aside()
            self._write(self.database.rescue_into)
            kept = (
                f"what could be read is kept, and the old file is {self.database.damaged_path.name}"
            )
            self._context.announce("fault", f"{damage}; {kept}", reason="history_damaged")
            return self._write(change)

    def close(self) -> None:
        if self._db:
            with suppress(sqlite3.Error):
                self._db.close()
        self._db = None

    def _write(self, change: Callable[[sqlite3.Connection], Written]) -> Written:
        try:
            with (
                self._context.patience(SLOW_SECONDS),
                self.database.translated_errors(),
                self._open() as db,
            ):
                return change(db)
        except DatabaseError:
            self.close()
            raise

    def _open(self) -> sqlite3.Connection:
        path = self.database.path
        if not (self._db and path.exists() and path.stat().st_ino == self._inode):
            self.close()
            self._db = self.database.open("PRAGMA synchronous = FULL", timeout=1)
            self._inode = path.stat().st_ino
        return self._db


class ObservationLog:
    def __init__(
        self, state_dir: Path, config: Config, context: StageContext, started: float
    ) -> None:
        """`started` is the Unix time at which this run of the daemon began."""
        self.config = config
        self.dropped: Counter[str] = Counter()
        self.removed: Counter[str] = Counter()
        self._context, self._started = context, started
        self._history = History(state_dir)
        self._sightings = _OpenFile(SightingStore(state_dir).database, context)
        self._counts = _OpenFile(CountStore(state_dir).database, context)
        self._expired_at = float("-inf")
        self._grown = True

    def prepare(self) -> None:
        """At the start, before the history expires any line alarm that has not been counted."""
        with suppress(DatabaseError):
            self._counts.write(self._count_old_alarms)
            ended = "UPDATE spans SET ongoing = 0 WHERE ongoing AND start < ? AND end > ?"
            recent = self._started, self._started - 2 * SPAN_SAVE_INTERVAL
            self._counts.write(lambda db: db.execute(ended, recent))  # by a crash

    def add(self, batch_id: str, encoded: Sequence[bytes]) -> bool:
        """False if it must be given again. That does no harm, whatever part was stored."""
        observations = [_DECODER.decode(each) for each in encoded]
        sightings = [each for each in observations if isinstance(each, Sighting)]

        def count(db: sqlite3.Connection) -> None:
            self._count_old_alarms(db)
            if db.execute("UPDATE last_batch SET id = ?1 WHERE id != ?1", (batch_id,)).rowcount:
                write_counts(db, (each for each in observations if isinstance(each, Count)))
                write_spans(db, (each for each in observations if isinstance(each, Span)))
                remove_old_counts(db)

        try:
            if len(sightings) < len(observations):
                self._counts.write(count)
            if sightings:
                self._add_sightings(sightings)
        except DatabaseError as error:
            self._context.warn("observations", f"{error}. Sightings and counts wait")
            return False
        self._context.warn("observations", None)
        return True

    def prune(self) -> bool:
        """Call every few seconds. Returns whether more is waiting to be removed."""
        keep, now = self.config.sightings.keep or self.config.evidence.keep, time.monotonic()
        expires = now >= self._expired_at + min(keep / 10, EXPIRE_EVERY)
        with suppress(DatabaseError, OSError):  # the next write reports it
            if not (expires or self._grown) or not self._sightings.database.path.exists():
                return False
            limit = self.config.sighting_bytes
            if surplus := self._sightings.write(lambda db: remove_surplus(db, limit)):
                self.removed["sightings_over_size"] += surplus
                return True
            if expires and (old := self._sightings.write(lambda db: remove_expired(db, keep))):
                self.removed["sightings_too_old"] += old
                return True
        self._expired_at, self._grown = now if expires else self._expired_at, False
        return False

    def follow(self, config: Config) -> None:
        self.config, self._grown = config, True

    def close(self) -> None:
        self._sightings.close()
        self._counts.close()

    def _add_sightings(self, sightings: list[Sighting]) -> None:
        database = self._sightings.database
        with database.translated_errors():
            folder = next(each for each in database.path.parents if each.exists())
            has_room = shutil.disk_usage(folder).free >= bytes_to_keep_free(self.config)
        if has_room:
            self._sightings.write(lambda db: write_sightings(db, sightings))
            self._grown = True
        else:
            self.dropped["sighting_no_room"] += len(sightings)

    def _count_old_alarms(self, db: sqlite3.Connection) -> None:
        if db.execute("SELECT 1 FROM last_batch").fetchone():
            return
        if not db.execute("SELECT 1 FROM counts").fetchone():  # or they were rescued
            with suppress(DamagedDatabaseError):  # the history's own repair reports that
                write_counts(db, counts_in(self._history, EVERYTHING, self._started))
        db.execute("INSERT INTO last_batch VALUES ('')")
