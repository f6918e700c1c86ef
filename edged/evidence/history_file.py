"""Writes the history: its SQLite file, and the pictures and clips that the file lists."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal

from edged.evidence.age import AgeClock
from edged.evidence.history import storable
from edged.evidence.layout import PAGE_BYTES, SCHEMA, HistoryError, Layout
from edged.graph.events import Event
from edged.outputs.payload import encode, moment_of

LOG_PAGES = 128
"""The write-ahead log is folded into the file at this size, and then used again."""
BATCH = 50

Part = Literal["events", "pictures", "clips"]


class HistoryFile:
    """Every method raises `HistoryError`. What a crash leaves half done, `repair` mends."""

    def __init__(self, state_dir: Path) -> None:
        self.layout = Layout(state_dir)
        self._media_bytes: dict[Part, int] = {}
        with self.layout.translated_errors():
            self.layout.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._db = sqlite3.connect(self.layout.database, timeout=1)
        try:
            with self.layout.translated_errors():
                self._prepare()
                self._inode = self.layout.database.stat().st_ino
            self.take_stock()
        except HistoryError:
            self.close()
            raise

    @property
    def is_in_place(self) -> bool:
        """False once someone has removed the file."""
        with self.layout.translated_errors():
            database = self.layout.database
            return database.exists() and database.stat().st_ino == self._inode

    @property
    def sizes(self) -> dict[Part, int]:
        """In bytes."""
        with self.transaction() as db:
            (pages,) = db.execute("PRAGMA page_count").fetchone()
        return {"events": pages * PAGE_BYTES, **self._media_bytes}

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self.layout.translated_errors(), self._db:
            yield self._db

    def add(
        self,
        event: Event,
        picture: bytes | None = None,
        clip_moment: float | None = None,
        position: int | None = None,
    ) -> None:
        """An event that is already there stays as it is."""
        moment = moment_of(event)
        names = [event.get(field) for field in ("type", "camera", "rule", "label")]
        written = None
        try:
            with self.transaction() as db:
                added = db.execute(
                    "INSERT OR IGNORE INTO events (position, id, time, type, camera, rule, label,"
                    " stored_at, picture_bytes, clip_moment, event) VALUES (?,?,?,?,?,?,?,?,?,?,?)",
                    (
                        position,
                        storable(event["id"]),
                        moment.timestamp() if moment else time.time(),
                        *(None if name is None else storable(name) for name in names),
                        self._tick(),
                        len(picture or b""),
                        clip_moment,
                        encode(event),
                    ),
                )
                if picture and added.rowcount and added.lastrowid:
                    written = self.layout.picture(added.lastrowid)
                    self._media_bytes["pictures"] += _write(written, lambda f: f.write(picture))
        except HistoryError:
            if written:
                discard(written)
            raise

    def awaited_clips(self) -> list[tuple[str, int, float]]:
        """The camera, position and moment of each event whose clip is yet to be cut."""
        query = "SELECT camera, position, clip_moment FROM events WHERE clip_moment IS NOT NULL"
        with self.transaction() as db:
            return db.execute(query).fetchall()

    def add_clip(self, offsets: Mapping[int, float], write: Callable[[BinaryIO], object]) -> None:
        """`offsets` is by the position of each event that it shows."""
        number = min(offsets)
        path = self.layout.clip(number)
        try:
            with self.transaction() as db:
                size = _write(path, write)
                db.execute("INSERT INTO clips VALUES (?, ?)", (number, size))
                db.executemany(
                    "UPDATE events SET clip = ?, clip_offset = ?, clip_moment = NULL"
                    " WHERE position = ?",
                    ((number, round(offset, 2), position) for position, offset in offsets.items()),
                )
        except HistoryError:
            discard(path)
            raise
        self._media_bytes["clips"] += size

    def forgo_clips(self, positions: Sequence[int]) -> None:
        with self.transaction() as db:
            update = "UPDATE events SET clip_moment = NULL WHERE position = ?"
            db.executemany(update, zip(positions))

    def expire(self, seconds: float) -> int:
        """Remove some of the events that are older than this, and return how many."""
        query = "SELECT position FROM events WHERE stored_at < ? ORDER BY 1 LIMIT ?"
        with self.transaction() as db:
            expired = db.execute(query, (self._tick() - seconds, 10 * BATCH)).fetchall()
        return self._remove_events([position for (position,) in expired])

    def remove_oldest(self, part: Part) -> int:
        """Remove a clip, a picture or some events, and return how many."""
        query = {
            "clips": "SELECT number FROM clips ORDER BY 1 LIMIT 1",
            "pictures": "SELECT position FROM events WHERE picture_bytes > 0 ORDER BY 1 LIMIT 1",
            "events": f"SELECT position FROM events ORDER BY 1 LIMIT {BATCH}",
        }[part]
        with self.transaction() as db:
            numbers = [number for (number,) in db.execute(query)]
            if part == "events":
                return self._remove_events(numbers)
            for number in numbers:
                (self._remove_clip if part == "clips" else self._remove_picture)(number)
        return len(numbers)

    def take_stock(self) -> None:
        with self.transaction() as db:
            pictures = db.execute("SELECT sum(picture_bytes) FROM events WHERE picture_bytes > 0")
            self._media_bytes["pictures"] = pictures.fetchone()[0] or 0
            clips = db.execute("SELECT sum(bytes) FROM clips")
            self._media_bytes["clips"] = clips.fetchone()[0] or 0

    def close(self) -> None:
        with suppress(sqlite3.Error):
            self._db.close()

    def _prepare(self) -> None:
        if self.layout.format_of(self._db) == 0:
            self._db.executescript(SCHEMA)
        self._db.executescript(f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = FULL;  -- whoever raised the alarm may cut the power next
            PRAGMA wal_autocheckpoint = {LOG_PAGES};
            PRAGMA journal_size_limit = {2 * LOG_PAGES * PAGE_BYTES};
            PRAGMA cache_size = 128;
        """)
        if self._db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("it fails SQLite's integrity check")

    def _tick(self) -> float:
        now = AgeClock.starting_now()
        if row := self._db.execute("SELECT * FROM clock").fetchone():
            now = AgeClock(*row).advanced_to(now)
        self._db.execute("DELETE FROM clock")
        self._db.execute("INSERT INTO clock VALUES (?, ?, ?, ?)", now)
        return now.seconds

    def _remove_events(self, positions: list[int]) -> int:
        with self.transaction() as db:
            for position in positions:
                self._remove_picture(position)
                (clip,) = db.execute(
                    "SELECT clip FROM events WHERE position = ?", (position,)
                ).fetchone()
                db.execute("DELETE FROM events WHERE position = ?", (position,))
                shared = db.execute("SELECT 1 FROM events WHERE clip = ?", (clip,)).fetchone()
                if clip is not None and not shared:
                    self._remove_clip(clip)
        return len(positions)

    # A file goes before its row: on a full disk, that makes room for the transaction.

    def _remove_picture(self, position: int) -> None:
        discard(self.layout.picture(position))
        query = "SELECT total(picture_bytes) FROM events WHERE position = ?"
        self._media_bytes["pictures"] -= int(self._db.execute(query, (position,)).fetchone()[0])
        self._db.execute("UPDATE events SET picture_bytes = 0 WHERE position = ?", (position,))

    def _remove_clip(self, number: int) -> None:
        discard(self.layout.clip(number))
        query = "SELECT total(bytes) FROM clips WHERE number = ?"
        self._media_bytes["clips"] -= int(self._db.execute(query, (number,)).fetchone()[0])
        self._db.execute("DELETE FROM clips WHERE number = ?", (number,))
        self._db.execute(
            "UPDATE events SET clip = NULL, clip_offset = NULL WHERE clip = ?", (number,)
        )


def discard(path: Path) -> None:
    """With its folder, if that is then empty. What cannot be removed awaits the next repair."""
    with suppress(OSError):
        path.unlink(missing_ok=True)
        path.parent.rmdir()


def _write(path: Path, write: Callable[[BinaryIO], object]) -> int:
    """The file appears whole or not at all. Returns its size."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    try:
        with partial.open("w+b") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
        _sync_folder(path.parent)  # or after a power cut it might still be named as partial
        return path.stat().st_size
    finally:
        discard(partial)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    with suppress(OSError):  # some network file systems refuse
        os.fsync(descriptor)
    os.close(descriptor)
