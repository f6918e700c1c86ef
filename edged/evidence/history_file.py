"""Writes the history: its SQLite file, and the pictures and clips that the file lists."""

from __future__ import annotations

import heapq
import math
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from edged.core.database import PAGE_BYTES, DatabaseError, check_integrity, number_from
from edged.core.events import Event, encode, moment_of, storable
from edged.core.linux import boot_id
from edged.core.whole_file import open_whole
from edged.evidence.history import HistoryPaths

LONGEST_BELIEVED_GAP = 7 * 86400.0
"""Seconds. Up to this, the wall clock is believed about how long the board was off."""

BATCH = 50

_KEPT = "SELECT position FROM notes WHERE kept"
_KEPT_CLIPS = f"SELECT clip FROM events WHERE position IN ({_KEPT}) AND clip NOT NULL"

_NUMBERED = ("events", "position"), ("events", "clip"), ("notes", "position"), ("clips", "number")

Part = Literal["events", "pictures", "clips"]


class AgeClock(NamedTuple):
    """The clock by which the history ages.

    A board with no battery starts in 1970 and leaps decades when it finds the network. By the
    wall clock that would expire everything, so age is counted in the board's uptime, from boot
    to boot.
    """

    seconds: float
    boot: str
    uptime: float
    wall_time: float

    @classmethod
    def starting_now(cls) -> AgeClock:
        return cls(0.0, boot_id(), time.clock_gettime(time.CLOCK_BOOTTIME), time.time())

    @classmethod
    def tick(cls, db: sqlite3.Connection) -> float:
        """Advance the one in this file's table `clock`, and read it."""
        now = cls.starting_now()
        if row := db.execute("SELECT * FROM clock").fetchone():
            now = cls(*row).advanced_to(now)
        db.execute("DELETE FROM clock")
        db.execute("INSERT INTO clock VALUES (?, ?, ?, ?)", now)
        return now.seconds

    def advanced_to(self, now: AgeClock) -> AgeClock:
        if now.boot == self.boot and now.uptime >= self.uptime:
            passed = now.uptime - self.uptime
        else:
            gap = now.wall_time - self.wall_time
            passed = gap if 0 <= gap <= LONGEST_BELIEVED_GAP else 0.0
        return now._replace(seconds=self.seconds + passed)


class HistoryFile:
    """Every method raises `DatabaseError`. What a crash leaves half done, `repair` mends."""

    def __init__(self, state_dir: Path, *, guest: bool = False) -> None:
        """A `guest` writes beside the daemon, which has checked the file."""
        self.layout = HistoryPaths(state_dir)
        self.kept_bytes: dict[Part, int] = {}
        self._media_bytes: dict[Part, int] = {}
        self._measured_version = 0
        database = self.layout.database
        # Whoever raised the alarm may cut the power next.
        self._db = database.open("PRAGMA synchronous = FULL", timeout=10 if guest else 1)
        try:
            with database.translated_errors():
                if not guest:
                    check_integrity(self._db, quick=True)
                self._inode = database.path.stat().st_ino
            self.measure()
        except DatabaseError:
            self.close()
            raise

    @property
    def is_in_place(self) -> bool:
        """False once someone has removed the file."""
        database = self.layout.database
        with database.translated_errors():
            return database.path.exists() and database.path.stat().st_ino == self._inode

    @property
    def sizes(self) -> dict[Part, int]:
        """In bytes."""
        with self.transaction() as db:
            pages = number_from(db, "PRAGMA page_count")
            changed_by_guest = number_from(db, "PRAGMA data_version") != self._measured_version
        if changed_by_guest:
            self.measure()
        return {"events": pages * PAGE_BYTES, **self._media_bytes}

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self.layout.database.translated_errors(), self._db:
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
                        AgeClock.tick(db),
                        len(picture or b""),
                        clip_moment,
                        encode(event),
                    ),
                )
                if picture and added.rowcount and added.lastrowid:
                    written = self.layout.picture(added.lastrowid)
                    self._media_bytes["pictures"] += _write(written, lambda f: f.write(picture))
        except DatabaseError:
            if written:
                discard(written)
            raise

    def make_room_in_order(self, times: Sequence[float]) -> list[int]:
        """Positions for older events of these times, ascending. Later events move behind them.

        The oldest position is the first to go at the size limit, so that must not be a new event.
        """
        with self.transaction() as db:
            db.execute("BEGIN IMMEDIATE")
            later = "SELECT time, position FROM events WHERE time > ? AND clip_moment IS NULL"
            present = db.execute(f"{later} ORDER BY 1, 2", times[:1] or [math.inf]).fetchall()
            if not db.execute("SELECT 1 FROM sqlite_sequence").fetchone():
                db.execute("INSERT INTO sqlite_sequence VALUES ('events', 0)")
            db.execute("UPDATE sqlite_sequence SET seq = seq + ?", (len(times) + len(present),))
            first = number_from(db, "SELECT seq FROM sqlite_sequence") - len(times) - len(present)
        merged = heapq.merge(((moment, 0) for moment in times), present)
        places = [(old, new) for new, (_, old) in enumerate(merged, first + 1)]
        moves = [(old, new) for old, new in places if old]
        for start in range(0, len(moves), BATCH):
            self._move(moves[start : start + BATCH])
        return [new for old, new in places if not old]

    def _move(self, moves: Sequence[tuple[int, int]]) -> None:
        """A file has both names until the rows have changed, so a crash loses none."""
        linked = []
        with self.transaction() as db:
            for old, new in moves:
                for place in (self.layout.picture, self.layout.clip):
                    if place(old).exists():
                        place(new).parent.mkdir(parents=True, exist_ok=True)
                        os.link(place(old), place(new))
                        linked.append(place(old))
                for table, column in _NUMBERED:
                    db.execute(f"UPDATE {table} SET {column} = ? WHERE {column} = ?", (new, old))
        for path in linked:
            discard(path)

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
        except DatabaseError:
            discard(path)
            raise
        self._media_bytes["clips"] += size

    def forgo_clips(self, positions: Sequence[int]) -> None:
        with self.transaction() as db:
            update = "UPDATE events SET clip_moment = NULL WHERE position = ?"
            db.executemany(update, zip(positions))

    def expire(self, seconds: float) -> int:
        """Remove some of the events that are older than this, and return how many."""
        query = f"SELECT position FROM events WHERE stored_at < ? AND position NOT IN ({_KEPT})"
        query += " ORDER BY 1 LIMIT ?"
        with self.transaction() as db:
            expired = db.execute(query, (AgeClock.tick(db) - seconds, 10 * BATCH)).fetchall()
        return self._remove_events([position for (position,) in expired])

    def remove_oldest(self, part: Part, why: str) -> int:
        """Remove a clip, a picture or some events, and return how many."""
        not_kept = f"SELECT position FROM events WHERE position NOT IN ({_KEPT})"
        query = {
            "clips": f"SELECT number FROM clips WHERE number NOT IN ({_KEPT_CLIPS})"
            " ORDER BY 1 LIMIT 1",
            "pictures": f"{not_kept} AND picture_bytes > 0 ORDER BY 1 LIMIT 1",
            "events": f"{not_kept} ORDER BY 1 LIMIT {BATCH}",
        }[part]
        with self.transaction() as db:
            numbers = [number for (number,) in db.execute(query)]
            if part == "events":
                return self._remove_events(numbers)
            for number in numbers:
                if part == "clips":
                    showing = db.execute(
                        "SELECT position FROM events WHERE clip = ?", (number,)
                    ).fetchall()
                    self._remove_clip(number)
                    for (position,) in showing:
                        _set_note(db, position, "clip_gone", why)
                else:
                    self._remove_picture(number)
                    _set_note(db, number, "picture_gone", why)
        return len(numbers)

    def note(self, event_id: str, **columns: object) -> None:
        with self.transaction() as db:
            for (position,) in self._position_of(event_id):
                for column, value in columns.items():
                    _set_note(db, position, column, value)

    def keep(self, event_id: str, limit: float) -> bool:
        """False, with nothing changed, if more than `limit` bytes would then be kept."""
        with self.transaction() as db:
            for (position,) in self._position_of(event_id):
                _set_note(db, position, "kept", True)
            if not (fits := sum(_kept_bytes(db).values()) <= limit):
                db.rollback()
        return fits

    def delete(self, event_id: str) -> None:
        """With its picture, and its clip unless another event shares that."""
        with self.transaction() as db:
            db.execute("PRAGMA secure_delete = ON")
            self._remove_events([position for (position,) in self._position_of(event_id)])

    def _position_of(self, event_id: str) -> list[tuple[int]]:
        query = "SELECT position FROM events WHERE id = ?"
        return self._db.execute(query, (storable(event_id),)).fetchall()

    def measure(self) -> None:
        with self.transaction() as db:
            pictures = "SELECT sum(picture_bytes) FROM events WHERE picture_bytes > 0"
            self._media_bytes["pictures"] = number_from(db, pictures)
            self._media_bytes["clips"] = number_from(db, "SELECT sum(bytes) FROM clips")
            self.kept_bytes = _kept_bytes(db)
            self._measured_version = number_from(db, "PRAGMA data_version")

    def close(self) -> None:
        with suppress(sqlite3.Error):
            self._db.close()

    def _remove_events(self, positions: list[int]) -> int:
        with self.transaction() as db:
            for position in positions:
                self._remove_picture(position)
                query = "SELECT max(clip) FROM events WHERE position = ?"
                (clip,) = db.execute(query, (position,)).fetchone()
                db.execute("DELETE FROM events WHERE position = ?", (position,))
                db.execute("DELETE FROM notes WHERE position = ?", (position,))
                shared = db.execute("SELECT 1 FROM events WHERE clip = ?", (clip,)).fetchone()
                if clip is not None and not shared:
                    self._remove_clip(clip)
        return len(positions)

    # A file goes before its row: on a full disk, that makes room for the transaction.

    def _remove_picture(self, position: int) -> None:
        discard(self.layout.picture(position))
        query = "SELECT total(picture_bytes) FROM events WHERE position = ?"
        self._media_bytes["pictures"] -= number_from(self._db, query, position)
        self._db.execute("UPDATE events SET picture_bytes = 0 WHERE position = ?", (position,))

    def _remove_clip(self, number: int) -> None:
        discard(self.layout.clip(number))
        query = "SELECT total(bytes) FROM clips WHERE number = ?"
        self._media_bytes["clips"] -= number_from(self._db, query, number)
        self._db.execute("DELETE FROM clips WHERE number = ?", (number,))
        self._db.execute(
            "UPDATE events SET clip = NULL, clip_offset = NULL WHERE clip = ?", (number,)
        )


def _set_note(db: sqlite3.Connection, position: int, column: str, value: object) -> None:
    db.execute(
        f"INSERT INTO notes (position, {column}) VALUES (?1, ?2)"
        f" ON CONFLICT (position) DO UPDATE SET {column} = ?2",
        (position, value),
    )


def _kept_bytes(db: sqlite3.Connection) -> dict[Part, int]:
    pictures = f"SELECT sum(picture_bytes) FROM events WHERE position IN ({_KEPT})"
    clips = f"SELECT sum(bytes) FROM clips WHERE number IN ({_KEPT_CLIPS})"
    return {"pictures": number_from(db, pictures), "clips": number_from(db, clips)}


def discard(path: Path) -> None:
    """With its folder, if that is then empty. What cannot be removed awaits the next repair."""
    with suppress(OSError):
        path.unlink(missing_ok=True)
        path.parent.rmdir()


def _write(path: Path, write: Callable[[BinaryIO], object]) -> int:
    """The file appears whole or not at all. Returns its size."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open_whole(path) as file:
        write(file)
    return path.stat().st_size
