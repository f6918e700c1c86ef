"""What an outbox knows without asking the disk. It has no lock of its own."""

import heapq
import itertools
from collections.abc import Collection, Iterable

from edged.outputs.outbox.file import Letter

MAX_COPIES = 1000
"""Of the newest stored events, so that a short outage's backlog needs no disk."""


class Ledger:
    def __init__(self) -> None:
        self.unwritten: dict[str, Letter] = {}
        self.unremoved: set[str] = set()
        self._on_disk = 0
        self._copies: dict[str, Letter] = {}
        self._copied_after = 0
        """Every stored record past this position has a copy."""
        self._read_ahead: dict[str, Letter] = {}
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

    def after(self, position: int, limit: int) -> list[Letter] | None:
        """None if the disk must be read first."""
        if position >= self._copied_after or self._stored <= len(self._copies):
            return self.in_memory_after(position, limit)
        if position not in self._read_span:
            return None
        records = self.in_memory_after(position, limit)
        if self._read_span.stop >= self._copied_after:
            return records
        return [record for record in records if record.position <= self._read_span.stop] or None

    def in_memory_after(self, position: int, limit: int) -> list[Letter]:
        records = (self._read_ahead | self._copies | self.unwritten).values()
        return heapq.nsmallest(limit, (each for each in records if each.position > position))

    def note_file(self, count: int, last_position: int) -> None:
        """A file has been opened or closed."""
        self._on_disk, self._copied_after = count, last_position if count else 0
        self._copies, self._read_ahead, self._read_span = {}, {}, range(0)

    def note_write(self, added: Collection[Letter], removed: set[str], count: int) -> None:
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

    def note_read(self, position: int, records: list[Letter]) -> None:
        """These are the first stored records after the position that have not been dealt with."""
        self._read_ahead = {each.id: each for each in records if each.id not in self.unremoved}
        self._read_span = range(position, records[-1].position if records else position)
        if not records:
            self._copied_after = min(self._copied_after, position)

    @property
    def _stored(self) -> int:
        return max(0, self._on_disk - len(self.unremoved))
