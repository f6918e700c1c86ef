"""Events that their receiver has not acknowledged: in memory at once, and on disk when it can.

Only `flush` touches the disk, and a thread of the outbox's own calls it. So any thread may use the
rest, and none ever waits for the disk. No trouble with the disk is raised. It becomes a `fault`
event, which is kept like any other.
"""

import heapq
import itertools
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

import msgspec

from edged.core.database import DamagedDatabaseError, DatabaseError
from edged.core.events import Event, encode, make_event
from edged.core.units import MB
from edged.core.whole_file import file_stem
from edged.outputs.destination import MAIN_OUTPUT
from edged.outputs.outbox_file import OutboxFile, OutboxRecord, OutboxStorage
from edged.outputs.thread import WatchedThread

MAX_COPIES = 1000
"""Of the newest stored events, so that a short outage's backlog needs no disk."""

log = logging.getLogger(__name__)

MAX_IN_MEMORY = 5000
"""Events, about 3 MB."""
DROPPED_SHARE = 10
"""A full outbox drops one part in this many, so that it need not report every event."""
MAX_DROPPED_AT_ONCE = 2000
READ_AHEAD = 100
PASS_DISK_AFTER = 1.0
"""Seconds. Once the disk has been busy for this long, events in memory overtake those on it."""
STALLED_AFTER = 15.0
"""Seconds. Longer than a poor SD card takes to sync."""
RETRY_DISK_AFTER = 5.0
REPORT_DISK_AGAIN_AFTER = 600.0
"""Seconds. A disk that is nearly full may fail and recover with every event."""


class OutboxIndex:
    """What an outbox knows without asking the disk. It has no lock of its own."""

    def __init__(self) -> None:
        self.unwritten: dict[str, OutboxRecord] = {}
        self.unremoved: set[str] = set()
        self._on_disk = 0
        self._copies: dict[str, OutboxRecord] = {}
        self._copied_after = 0
        """Every stored record past this position has a copy."""
        self._read_ahead: dict[str, OutboxRecord] = {}
        self._read_span = range(0)
        """The positions whose next stored record is among those read ahead, or has a copy."""

    def __len__(self) -> int:
        return self._stored + len(self.unwritten)

    def forget(self, event_ids: Iterable[str]) -> None:
        for event_id in event_ids:
            self._copies.pop(event_id, None)
            self._read_ahead.pop(event_id, None)
            if self.unwritten.pop(event_id, None) is None:
                self.unremoved.add(event_id)

    def after(self, position: int, limit: int) -> list[OutboxRecord] | None:
        """None if the disk must be read first."""
        if position >= self._copied_after or self._stored <= len(self._copies):
            return self.in_memory_after(position, limit)
        if position not in self._read_span:
            return None
        records = self.in_memory_after(position, limit)
        if self._read_span.stop >= self._copied_after:
            return records
        return [record for record in records if record.position <= self._read_span.stop] or None

    def in_memory_after(self, position: int, limit: int) -> list[OutboxRecord]:
        records = (self._read_ahead | self._copies | self.unwritten).values()
        return heapq.nsmallest(limit, (each for each in records if each.position > position))

    def note_file(self, count: int, last_position: int) -> None:
        """A file has been opened or closed."""
        self._on_disk, self._copied_after = count, last_position if count else 0
        self._copies, self._read_ahead, self._read_span = {}, {}, range(0)

    def note_write(self, added: Collection[OutboxRecord], removed: set[str], count: int) -> None:
        self._on_disk = count
        self.unremoved -= removed
        for record in added:
            if self.unwritten.pop(record.id, None) is None:  # delivered while it was being written
                self.unremoved.add(record.id)
            else:
                self._copies[record.id] = record
        surplus = max(0, len(self._copies) - MAX_COPIES)
        for record in list(itertools.islice(self._copies.values(), surplus)):
            del self._copies[record.id]
            self._copied_after = max(self._copied_after, record.position)

    def note_read(self, position: int, records: list[OutboxRecord]) -> None:
        """These are the first stored records after the position that have not been dealt with."""
        self._read_ahead = {each.id: each for each in records if each.id not in self.unremoved}
        self._read_span = range(position, records[-1].position if records else position)
        if not records:
            self._copied_after = min(self._copied_after, position)

    @property
    def _stored(self) -> int:
        return max(0, self._on_disk - len(self.unremoved))


class Outbox:
    """Each destination has its own, so that none waits for another."""

    def __init__(
        self,
        state_dir: Path,
        destination: str,
        limit_bytes: int,
        node: str,
        on_fault: Callable[[Event], None],
    ) -> None:
        self.problem = ""
        """Why events are not reaching the disk; empty while they are."""
        self.dropped: Counter[str] = Counter()
        self.openings = 0
        """When this changes, events may have appeared at any position."""
        is_main = destination == MAIN_OUTPUT
        self._destination = destination
        self._title = "the outbox" if is_main else f"the outbox of {destination}"
        self._limit_bytes = limit_bytes
        self._node = node
        self._on_fault = on_fault
        stem = "outbox" if is_main else file_stem(destination)
        self._storage = OutboxStorage(state_dir / f"{stem}.sqlite", self._report_damage)
        self._lock = threading.RLock()
        self._cache = OutboxIndex()
        self._last_position = 0
        self._read_wanted: int | None = None
        self._overtaken = False
        self._busy_since: float | None = None
        self._failing = False
        self._retry_at = 0.0
        self._quiet_until = 0.0
        self._stopping = False
        self._work = threading.Event()
        self._thread: WatchedThread | None = None

    def __len__(self) -> int:
        with self._lock:
            return len(self._cache)

    def start(self, on_progress: Callable[[], None]) -> None:
        """`on_progress` runs on the outbox's thread, after each turn at the disk."""
        self._thread = WatchedThread("disk", lambda: self._run(on_progress))
        self._thread.start()

    def check(self) -> None:
        """A stalled disk is no reason to raise: another process would fare no better."""
        if self._thread:
            self._thread.check()

    def notice_stall(self) -> None:
        """Call now and then."""
        with self._lock:
            if self._busy_for() > STALLED_AFTER:
                self._complain("the disk has stalled")

    def add(self, events: Iterable[Event]) -> None:
        with self._lock:
            for event in events:
                self._hold(event)
            while len(unwritten := self._cache.unwritten) > MAX_IN_MEMORY:
                oldest = itertools.islice(unwritten.values(), MAX_IN_MEMORY // DROPPED_SHARE)
                self._drop(list(oldest), "memory_full", "the disk has failed and memory is full")

    def remove(self, event_ids: Iterable[str]) -> None:
        with self._lock:
            self._cache.forget(event_ids)
        self._work.set()

    def only_in_memory(self) -> set[str]:
        """The ids of the events that would be lost with this process."""
        with self._lock:
            return set(self._cache.unwritten)

    def after(self, position: int, limit: int) -> list[OutboxRecord] | None:
        """The oldest events that follow a position, or None while they are being read."""
        with self._lock:
            if (records := self._cache.after(position, limit)) is not None:
                return records
            self._read_wanted = position
            self._work.set()
            if self._busy_for() < PASS_DISK_AFTER:
                return None
            self._overtaken = True
            return self._cache.in_memory_after(position, limit)

    def flush(self) -> None:
        """Open the file if need be, and bring it up to date. Writes nothing if it already is."""
        self._busy_since = time.monotonic()
        if self._busy_since >= self._retry_at:
            self._try(self._write_or_start_afresh)
        self._try(self._read_or_start_afresh)
        with self._lock:
            self._busy_since = None
            self.openings += self._overtaken
            self._overtaken = False
            recovered = self.problem and not self._failing
            if recovered:
                self.problem = ""
        if recovered:
            log.info("%s is on disk again", self._title)

    def stop(self, deadline: float) -> None:
        """Have the thread close the file, and wait for that until this monotonic time at most."""
        self._stopping = True
        self._work.set()
        if self._thread:
            self._thread.join(deadline)

    def close(self) -> None:
        self._retry_at = 0.0
        self.flush()
        self._storage.close()

    def _run(self, on_progress: Callable[[], None]) -> None:
        while not self._stopping:
            self.flush()
            on_progress()
            self._work.wait(RETRY_DISK_AFTER if self._failing else None)
            self._work.clear()
        self.close()

    def _busy_for(self) -> float:
        since = self._busy_since
        return 0.0 if since is None else time.monotonic() - since

    def _hold(self, event: Event) -> None:
        # Positions follow the clock so that a rescue does not meet the same one from two runs.
        self._last_position = max(self._last_position + 1, time.time_ns() // 1000)
        record = OutboxRecord(self._last_position, event["id"], encode(event))
        self._cache.unwritten.setdefault(record.id, record)
        self._work.set()

    def _try(self, work: Callable[[], None]) -> None:
        try:
            work()
        except (DatabaseError, OSError) as error:
            self._failing, self._retry_at = True, time.monotonic() + RETRY_DISK_AFTER
            cause = error.cause if isinstance(error, DatabaseError) else str(error.strerror)
            with self._lock:
                self._complain(cause)
                if self._storage.file is None:
                    self._cache.note_file(0, 0)

    def _write_or_start_afresh(self) -> None:
        try:
            self._write()
        except DamagedDatabaseError as damage:
            self._storage.mark_damaged(damage)
            self._write()

    def _write(self) -> None:
        file, cache = self._storage.file or self._open(), self._cache
        file.check()
        if self._failing:
            file.probe()
        while True:
            with self._lock:
                adding, removing = list(cache.unwritten.values()), set(cache.unremoved)
            if adding or removing:
                all_new = file.write(adding, removing)
                with self._lock:
                    cache.note_write(adding, removing, file.count)
                    if not all_new:
                        self._read_afresh(file)
            if not self._make_room(file):
                break
        self._failing = False

    def _open(self) -> OutboxFile:
        file = self._storage.open()
        with self._lock:
            self._last_position = max(self._last_position, file.last_position)
            self._read_afresh(file)
        return file

    def _read_afresh(self, file: OutboxFile) -> None:
        self._cache.note_file(file.count, file.last_position)
        self.openings += 1

    def _read_or_start_afresh(self) -> None:
        with self._lock:
            position, self._read_wanted = self._read_wanted, None
        if position is None or self._storage.file is None:
            return
        try:
            records = self._waiting_in(self._storage.file, position, READ_AHEAD)
        except DamagedDatabaseError as damage:
            self._storage.mark_damaged(damage)
            self._write()
        except DatabaseError:
            self._storage.close()
            raise
        else:
            with self._lock:
                self._cache.note_read(position, records)

    def _waiting_in(self, file: OutboxFile, position: int, limit: int) -> list[OutboxRecord]:
        while records := file.after(position, limit):
            if waiting := [each for each in records if each.id not in self._cache.unremoved]:
                return waiting
            position = records[-1].position
        return []

    def _make_room(self, file: OutboxFile) -> bool:
        if file.bytes <= self._limit_bytes or file.count <= 1:
            return False
        oldest = file.after(0, min(MAX_DROPPED_AT_ONCE, 2 + file.count // DROPPED_SHARE))
        limit = f"{self._title} reached its limit of {self._limit_bytes / MB:g} MB"
        with self._lock:
            if waiting := [each for each in oldest if each.id not in self._cache.unremoved]:
                self._drop(waiting, "outbox_full", limit)
        return True

    def _drop(self, records: list[OutboxRecord], reason: str, cause: str) -> None:
        """Replace events with a report of them. A report that is dropped joins the new one."""
        events: list[Event] = [msgspec.json.decode(record.event) for record in records]
        count = sum(event["dropped"] if self._is_loss(event) else 1 for event in events)
        since = min(str(event["since" if self._is_loss(event) else "time"]) for event in events)
        self.dropped[reason] += sum(not self._is_loss(event) for event in events)
        self._cache.forget(record.id for record in records)
        message = f"{cause}: its oldest {count} events, from {since} on, were dropped"
        self._report(reason, message, dropped=count, since=since)

    def _report_damage(self, damage: str, rescued: int, kept: list[Path]) -> None:
        cause = f" ({damage})" if damage else ""
        message = f"{self._title} was damaged{cause}; {rescued} events were rescued"
        if kept:
            message += f", and the old file is kept as {min(kept)}"
        with self._lock:
            self._report("outbox_damaged", message, rescued=rescued)

    def _complain(self, cause: str) -> None:
        now = time.monotonic()
        is_news = not self.problem and now >= self._quiet_until
        self.problem = f"cannot use {self._storage.path}: {cause}"
        if is_news:
            self._quiet_until = now + REPORT_DISK_AGAIN_AFTER
            consequence = "Alarms go on, but those not yet sent would not survive a power cut"
            self._report("outbox_unwritable", f"{self.problem}. {consequence}")

    def _report(self, reason: str, message: str, **fields: Any) -> None:
        fault = make_event("fault", self._node, None, time.time(), reason=reason, **fields)
        fault.update(message=message, stage="publish", output=self._destination)
        self._hold(fault)
        self._on_fault(fault)

    def _is_loss(self, event: Event) -> bool:
        is_own = (event.get("stage"), event.get("output")) == ("publish", self._destination)
        return is_own and event.get("reason") in ("outbox_full", "memory_full")
