"""Opens the history whatever a crash, a bad sector or a hand has done to it."""

import os
import re
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from edged.core.database import DatabaseError, number_from
from edged.evidence.caption import event_in
from edged.evidence.history import FILES_PER_FOLDER, HistoryPaths
from edged.evidence.history_file import HistoryFile, discard

ROOM_TO_WORK = 2_000_000  # bytes


def open_history(state_dir: Path, *, damaged: bool = False) -> HistoryFile:
    """A `damaged` file is set aside, in place of any earlier one, and its rows are rescued."""
    layout = HistoryPaths(state_dir)
    with layout.database.translated_errors():
        _free_room_to_work(layout)
        if damaged:
            layout.database.set_aside()
    file = HistoryFile(state_dir)
    try:
        if damaged:
            _rescue(file)
        _match_pictures(file)
        _match_clips(file)
        file.measure()
    except DatabaseError:
        file.close()
        raise
    return file


def _free_room_to_work(layout: HistoryPaths) -> None:
    """SQLite needs some even to open the file, and so to find what should go."""
    parts = (layout.clips, ".mp4", layout.clip), (layout.pictures, ".jpg", layout.picture)
    for folder, suffix, path_of in parts:
        if folder.is_dir() and shutil.disk_usage(folder).free < ROOM_TO_WORK:
            for number in sorted(_sweep(folder, suffix)):
                discard(path_of(number))
                if shutil.disk_usage(folder).free >= ROOM_TO_WORK:
                    return


def _rescue(file: HistoryFile) -> None:
    with file.transaction() as db:
        file.layout.database.rescue_into(db)
        # New positions must lie beyond those of the lost rows, which a cursor may still hold.
        last = number_from(db, "SELECT max(position) FROM events")
        db.execute("DELETE FROM sqlite_sequence")
        db.execute(
            "INSERT INTO sqlite_sequence VALUES ('events', ?)", (max(last, int(time.time())),)
        )


def _match_pictures(file: HistoryFile) -> None:
    """A picture without a row brings its event back."""
    with file.transaction() as db:
        missing = {n for (n,) in db.execute("SELECT position FROM events WHERE picture_bytes > 0")}
        for position in _sweep(file.layout.pictures, ".jpg"):
            if position in missing:
                missing.remove(position)
            else:
                _adopt_picture(file, db, position)
        db.executemany("UPDATE events SET picture_bytes = 0 WHERE position = ?", zip(missing))


def _adopt_picture(file: HistoryFile, db: sqlite3.Connection, position: int) -> None:
    path = file.layout.picture(position)
    with suppress(OSError):
        picture = path.read_bytes()
        if event := event_in(picture):
            file.add(event, position=position)
            update = "UPDATE events SET picture_bytes = ? WHERE position = ? AND id = ?"
            if db.execute(update, (len(picture), position, str(event["id"]))).rowcount:
                return
    discard(path)


def _match_clips(file: HistoryFile) -> None:
    with file.transaction() as db:
        db.execute("DELETE FROM clips WHERE NOT EXISTS (SELECT 1 FROM events WHERE clip = number)")
        missing = {n for (n,) in db.execute("SELECT number FROM clips")}
        for number in _sweep(file.layout.clips, ".mp4"):
            if number in missing:
                missing.remove(number)
            else:
                _adopt_clip(file.layout.clip(number), db, number)
        db.executemany("DELETE FROM clips WHERE number = ?", zip(missing))
        unlisted = "clip IS NOT NULL AND clip NOT IN (SELECT number FROM clips)"
        db.execute(f"UPDATE events SET clip = NULL, clip_offset = NULL WHERE {unlisted}")


def _adopt_clip(path: Path, db: sqlite3.Connection, number: int) -> None:
    """A clip is numbered after its first event, and goes back to that if no other lists it."""
    lost = "position = :n AND clip IS NULL AND clip_moment IS NULL"
    db.execute(f"UPDATE events SET clip = :n WHERE {lost}", {"n": number})
    if db.execute("SELECT 1 FROM events WHERE clip = ?", (number,)).fetchone():
        db.execute("INSERT INTO clips VALUES (?, ?)", (number, path.stat().st_size))
    else:
        discard(path)


def _sweep(folder: Path, suffix: str) -> Iterator[int]:
    """The numbers of the files that lie where they should. Any others go."""
    proper = re.compile(rf"([1-9][0-9]{{0,14}}){re.escape(suffix)}")
    for part in folder.glob("[0-9]*"):
        # A year's files are 200,000, and a `Path` for each would take seconds.
        for name in os.listdir(part) if part.is_dir() else ():  # noqa: PTH208
            found = proper.fullmatch(name)
            if found and str(int(found[1]) // FILES_PER_FOLDER) == part.name:
                yield int(found[1])
            else:
                discard(part / name)
