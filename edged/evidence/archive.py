"""The history within its limits. No trouble with the disk is raised: it is counted and reported."""

import logging
import shutil
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from edged.config.outputs import OUTBOX_MB
from edged.config.schema import Config
from edged.core.database import DamagedDatabaseError, DatabaseError
from edged.core.events import Event
from edged.core.stage import StageContext
from edged.core.units import MB
from edged.evidence.history import HistoryPaths
from edged.evidence.history_file import HistoryFile, Part
from edged.evidence.repair import open_history
from edged.outputs.destination import destination_settings

log = logging.getLogger(__name__)

MAX_UNWRITTEN = 5000
"""Events, without their pictures: about 5 MB."""
RETRY_DISK_AFTER = 15.0
SLOW_SECONDS = 300.0  # to open a large history, or to write all that has waited
REMOVING_SECONDS = 1.0  # at a stretch, since pictures wait meanwhile
REPORT_AGAIN_AFTER = 600.0
"""Seconds. A disk that is nearly full may fail and recover with every event."""
EXPIRE_EVERY = 3600.0
RECOVERIES = {
    "history_unwritable": "the history can be written again",
    "history_no_room": "the history has room for pictures and clips again",
}
SHARES: dict[Part, float] = {"clips": 0.7, "pictures": 0.25, "events": 0.05}
"""Room is made in whichever part is furthest over its share, so that clips never crowd out all."""


class Archive:
    def __init__(self, state_dir: Path, config: Config, context: StageContext) -> None:
        self.config = config
        self.dropped: Counter[str] = Counter()
        self.removed: Counter[str] = Counter()
        self._sizes: dict[Part, int] = {}
        self._state_dir = state_dir
        self._context = context
        self._file: HistoryFile | None = None
        self._unwritten: deque[tuple[Event, float | None]] = deque()
        self._troubles: set[str] = set()
        self._announced: set[str] = set()
        self._quiet_until: dict[str, float] = {}
        self._damage = ""
        self._retry_at = 0.0
        self._expired_at = float("-inf")
        self._is_removing = False

    def statistics(self) -> dict[str, Any]:
        removed = dict(self.removed)
        return {"bytes": self._sizes, "removed": removed, "unwritten": len(self._unwritten)}

    def add(self, event: Event, picture: bytes | None, clip_moment: float | None) -> None:
        with self._attempt() as file:
            if file:
                self._write_backlog(file)
                fits = not picture or self._make_room(file, len(picture))
                file.add(event, picture if fits else None, clip_moment)
                if not fits:
                    self.dropped["picture_no_room"] += 1
                    file.note(event["id"], picture_gone="no_room")
                return
        if picture:
            self.dropped["picture_disk_failed"] += 1
        self._unwritten.append((event, clip_moment))
        if len(self._unwritten) > MAX_UNWRITTEN:
            self._unwritten.popleft()
            self.dropped["event_disk_failed"] += 1

    def awaited_clips(self) -> list[tuple[str, int, float]]:
        with self._attempt() as file:
            return file.awaited_clips() if file else []
        return []

    def add_clip(
        self, offsets: Mapping[int, float], size: int, write: Callable[[BinaryIO], object]
    ) -> None:
        """If the disk fails, the clip is still awaited."""
        with self._attempt() as file:
            if file and self._make_room(file, size):
                file.add_clip(offsets, write)
            elif file:
                self.forgo_clips(list(offsets), "clip_no_room")

    def forgo_clips(self, positions: Sequence[int], reason: str) -> None:
        with self._attempt() as file:
            if file and positions:
                file.forgo_clips(positions)
                self.dropped[reason] += len(positions)

    def prune(self) -> bool:
        """Call every few seconds. Returns whether more is waiting to be removed."""
        self._is_removing = False
        with self._attempt() as file:
            if file:
                self._write_backlog(file)
                self._make_room(file, 0)
                keep = self.config.evidence.keep
                if time.monotonic() >= self._expired_at + min(keep / 10, EXPIRE_EVERY):
                    if expired := file.expire(keep):
                        self.removed["events_too_old"] += expired
                        return True
                    self._expired_at = time.monotonic()
        return self._is_removing

    def close(self) -> None:
        self._retry_at = 0.0
        if self._unwritten:
            self.prune()
        if self._unwritten:
            log.error("%d event(s) are missing from the history", len(self._unwritten))
        self._close_file()

    @contextmanager
    def _attempt(self) -> Iterator[HistoryFile | None]:
        """The file, unless the disk has just failed. A failure ends the block quietly."""
        file = None
        try:
            file = self._open() if time.monotonic() >= self._retry_at else None
        except DatabaseError as error:
            self._fail(error)
        try:
            yield file
            if file and file is self._file:
                self._sizes = file.sizes
                if not self._unwritten:
                    self._clear_warning("history_unwritable")
        except DatabaseError as error:
            self._fail(error)

    def _open(self) -> HistoryFile:
        if self._file and self._file.is_in_place:
            return self._file
        self._close_file()
        with self._context.patience(SLOW_SECONDS):
            self._file = self._open_or_rescue()
        return self._file

    def _open_or_rescue(self) -> HistoryFile:
        damage, self._damage = self._damage, ""
        try:
            if not damage:
                return open_history(self._state_dir)
        except DamagedDatabaseError as error:
            damage = str(error)
        file = open_history(self._state_dir, damaged=True)
        old = file.layout.database.damaged_path.name
        kept = f"what could be read is kept, and the old file is {old}"
        self._context.announce("fault", f"{damage}; {kept}", reason="history_damaged")
        return file

    def _fail(self, error: DatabaseError) -> None:
        was_open = self._file is not None
        self._close_file()
        if isinstance(error, DamagedDatabaseError) and was_open:
            self._damage = str(error)
        else:
            self._retry_at = time.monotonic() + RETRY_DISK_AFTER
            self._warn("history_unwritable", f"{error}. Alarms go on; their history waits")

    def _write_backlog(self, file: HistoryFile) -> None:
        while self._unwritten:
            event, clip_moment = self._unwritten[0]
            with self._context.patience(SLOW_SECONDS):
                file.add(event, None, clip_moment)
            self._unwritten.popleft()

    def _make_room(self, file: HistoryFile, size: int) -> bool:
        """Returns whether a file of this size may now be written."""
        limit, keep_free = self.config.evidence.max_mb * MB, bytes_to_keep_free(self.config)
        if size > limit / 2:
            return False
        pause_at = time.monotonic() + REMOVING_SECONDS
        while time.monotonic() < pause_at:
            sizes = file.sizes
            if sum(sizes.values()) + size > limit and self._remove_from(file, sizes, "over_size"):
                continue
            if _free_bytes(file.layout) >= keep_free + size:
                self._clear_warning("history_no_room")
                return True
            del sizes["events"]
            if not self._remove_from(file, sizes, "low_disk"):
                lack = f"{file.layout.folder} has less than {keep_free / MB:.0f} MB free"
                self._warn("history_no_room", f"{lack}, so it keeps no pictures or clips")
                return False
        self._is_removing = True
        return _free_bytes(file.layout) >= keep_free + size

    def _remove_from(self, file: HistoryFile, sizes: dict[Part, int], reason: str) -> bool:
        part = max(
            sizes, key=lambda part: (sizes[part] - file.kept_bytes.get(part, 0)) / SHARES[part]
        )
        count = file.remove_oldest(part, reason)
        if count:
            self.removed[f"{part}_{reason}"] += count
        return count > 0

    def _warn(self, reason: str, message: str) -> None:
        if reason in self._troubles:
            return
        self._troubles.add(reason)
        self._context.warn(reason, message)
        if time.monotonic() >= self._quiet_until.get(reason, 0.0):
            self._quiet_until[reason] = time.monotonic() + REPORT_AGAIN_AFTER
            self._announced.add(reason)
            self._context.announce("fault", message, reason=reason)

    def _clear_warning(self, reason: str) -> None:
        if reason in self._troubles:
            self._troubles.remove(reason)
            self._context.warn(reason, None)
        if reason in self._announced:
            self._announced.remove(reason)
            self._context.announce("recovered", RECOVERIES[reason], reason=reason)

    def _close_file(self) -> None:
        if self._file:
            self._file.close()
        self._file = None


def bytes_to_keep_free(config: Config) -> float:
    outbox_mb = max(
        (output.outbox_mb for _, output in destination_settings(config)), default=OUTBOX_MB
    )
    return (config.evidence.keep_free_mb + outbox_mb) * MB


def _free_bytes(layout: HistoryPaths) -> int:
    with layout.database.translated_errors():
        return shutil.disk_usage(layout.folder).free
