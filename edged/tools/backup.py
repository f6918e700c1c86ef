"""A backup of the state directory, as a ZIP file, and its merging into another.

Both are safe beside a running daemon. Outboxes, arming and logins are left out: from another day
they would repeat alarms, disarm the site, or let someone back in.
"""

import encodings.cp437  # noqa: F401  (ZIP files need it, perhaps after root has been given up)
import itertools
import re
import shutil
import tempfile
import time
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

import msgspec

from edged.core.database import Database
from edged.core.errors import EdgedError
from edged.core.events import moment_of, timestamp
from edged.core.state_file import Versioned
from edged.core.whole_file import open_whole, write_whole
from edged.evidence.counts_file import CountStore, write_counts, write_spans
from edged.evidence.history import EVERYTHING, History, HistoryEntry, HistoryPaths
from edged.evidence.history_file import HistoryFile
from edged.evidence.sightings import SightingStore, write_sightings

BACKUP_VERSION = 1
MANIFEST = "edged-backup.json"
MAX_SMALL_FILE = 64 << 20
_SMALL_FILE = re.compile(r"(certificate-[^/]*|learned-[^/]*|timezone)\.json")


class _Manifest(Versioned):
    made: str = ""


def back_up(state_dir: Path, target: Path, *, clips: bool = True) -> Counter[str]:
    """Returns how many files of each kind it holds."""
    state_dir, held = state_dir.absolute(), Counter[str]()
    if not target.absolute().parent.is_dir():
        raise EdgedError(f"there is no folder {target.parent}")
    with (
        tempfile.TemporaryDirectory(dir=target.absolute().parent) as scratch,
        open_whole(target, 0o600) as file,
        zipfile.ZipFile(file, "w", strict_timestamps=False) as archive,
    ):
        archive.writestr(
            MANIFEST, msgspec.json.encode(_Manifest(BACKUP_VERSION, timestamp(time.time())))
        )
        for database in filter(lambda each: each.path.exists(), _databases(state_dir)):
            copy = Path(scratch, database.path.relative_to(state_dir))
            copy.parent.mkdir(exist_ok=True)
            database.copy_to(copy)
            archive.write(copy, copy.relative_to(scratch), zipfile.ZIP_DEFLATED)
        for kind, name in _files_listed(Path(scratch), clips):
            with suppress(FileNotFoundError):  # it has just expired
                if not (state_dir / name).is_symlink():
                    archive.write(state_dir / name, name)
                    held[kind] += 1
        for path in state_dir.iterdir():
            if _SMALL_FILE.fullmatch(path.name) and not path.is_symlink():
                archive.write(path, path.name, zipfile.ZIP_DEFLATED)
    return held


def restore(source: BinaryIO, state_dir: Path) -> Counter[str]:
    """Adds what the state directory lacks, and removes nothing. Returns what was added."""
    try:
        with zipfile.ZipFile(source) as archive, _unpacked(archive, state_dir) as backup:
            added = Counter[str]()
            _restore_counts(backup, state_dir)  # first, or the restored alarms would be counted too
            _restore_history(archive, backup, state_dir, added)
            _restore_sightings(backup, state_dir, added)
            for entry in archive.infolist():
                path = state_dir / entry.filename
                if (
                    _SMALL_FILE.fullmatch(entry.filename)
                    and entry.file_size < MAX_SMALL_FILE
                    and not path.exists()
                ):
                    write_whole(path, archive.read(entry), 0o600)
            return added
    except (zipfile.BadZipFile, EOFError, msgspec.DecodeError) as error:
        raise EdgedError(f"the backup is damaged, or is not one: {error}") from None


def _databases(state_dir: Path) -> list[Database]:
    return [
        HistoryPaths(state_dir).database,
        SightingStore(state_dir).database,
        CountStore(state_dir).database,
    ]


def _files_listed(copy: Path, clips: bool) -> Iterator[tuple[str, Path]]:
    listed: set[Path] = set()
    for entry in History(copy).all_after(0):
        if entry.picture:
            yield "picture", entry.picture.relative_to(copy)
        if clips and entry.clip and entry.clip not in listed:
            listed.add(entry.clip)
            yield "clip", entry.clip.relative_to(copy)


@contextmanager
def _unpacked(archive: zipfile.ZipFile, state_dir: Path) -> Iterator[Path]:
    """A state directory of its own, with the backup's databases."""
    names = set(archive.namelist())
    if MANIFEST not in names:
        raise EdgedError("that ZIP file was not made by `edged backup`")
    if msgspec.json.decode(archive.read(MANIFEST), type=_Manifest).version > BACKUP_VERSION:
        raise EdgedError("the backup is from a newer edged; upgrade first")
    state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=state_dir.absolute(), prefix=".restore-") as scratch:
        for database in _databases(Path(scratch)):
            if (name := str(database.path.relative_to(scratch))) in names:
                if archive.getinfo(name).file_size > shutil.disk_usage(scratch).free / 2:
                    raise EdgedError(f"{state_dir} has too little free space for the backup")
                archive.extract(name, scratch)
        yield Path(scratch)


def _restore_history(
    archive: zipfile.ZipFile, backup: Path, state_dir: Path, added: Counter[str]
) -> None:
    history, names = History(state_dir), set(archive.namelist())
    clips: defaultdict[str, dict[int, float]] = defaultdict(dict)

    def name_of(path: Path | None) -> str:
        return name if path and (name := str(path.relative_to(backup))) in names else ""

    lacking = sorted(
        (moment.timestamp(), entry.position)
        for entry in History(backup).all_after(0)
        if (moment := moment_of(entry.event)) and not history.find(entry.event["id"])
    )
    with closing(HistoryFile(state_dir, guest=True)) as file:
        places = file.make_room_in_order([moment for moment, _ in lacking])
        positions = {old: new for (_, old), new in zip(lacking, places, strict=True)}
        for entry in History(backup).all_after(0):
            if (event_id := entry.event.get("id")) is None:
                continue
            if (present := history.find(event_id)) is None:
                picture = name_of(entry.picture)
                file.add(
                    entry.event,
                    archive.read(picture) if picture else None,
                    position=positions.get(entry.position),
                )
                _restore_marks(file, entry)
                added["event"] += 1
                present = history.find(event_id)
            if present and not (present.clip or present.clip_gone) and name_of(entry.clip):
                clips[name_of(entry.clip)][present.position] = entry.clip_offset or 0.0
        for name, offsets in clips.items():
            with archive.open(name) as video:
                file.add_clip(offsets, partial(shutil.copyfileobj, video))
            added["clip"] += 1


def _restore_marks(file: HistoryFile, entry: HistoryEntry) -> None:
    if entry.verdict or entry.kept or entry.picture_gone:
        file.note(
            entry.event["id"],
            verdict=entry.verdict,
            kept=entry.kept,
            picture_gone=entry.picture_gone,
        )


def _restore_sightings(backup: Path, state_dir: Path, added: Counter[str]) -> None:
    old, store = SightingStore(backup), SightingStore(state_dir)
    before = store.usage()["count"]
    for camera in old.choices()["camera"]:
        for page in old.pages(camera, EVERYTHING):
            for sighting in page:
                sighting.thumbnail = old.thumbnail(sighting.id)
            with store.database.as_guest() as db:
                db.executemany(
                    "DELETE FROM deleted_alarms WHERE id = ?",
                    [(a.id,) for s in page for a in s.alarms],
                )
                write_sightings(db, page)
    added["sighting"] = max(store.usage()["count"] - before, 0)


def _restore_counts(backup: Path, state_dir: Path) -> None:
    old, store = CountStore(backup), CountStore(state_dir)
    for source in (store, old) if store.is_missing else (old,):
        counts = source.counts(EVERYTHING)
        while page := list(itertools.islice(counts, 5000)):
            with store.database.as_guest() as db:
                write_counts(db, page, add=False)
    with store.database.as_guest() as db:
        write_spans(db, old.spans(EVERYTHING, running=False))
        db.execute("INSERT INTO last_batch SELECT '' WHERE NOT EXISTS (SELECT 1 FROM last_batch)")
