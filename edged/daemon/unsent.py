"""The events that are neither stored nor delivered, with a copy that outlives the daemon."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

import msgspec

from edged.core.events import Event, encode
from edged.core.whole_file import open_whole
from edged.daemon.state_dir import RuntimeDir

FILE_NAME = "unsent.jsonl"
UNSENT_VERSION = 1
SPARE_LINES = 200
"""The file is written afresh once it has this many more than two for each event."""


class _Line(msgspec.Struct):
    version: int
    event: Event | None = None
    safe: list[str] = []


class UnsentEvents:
    def __init__(self, folder: RuntimeDir) -> None:
        self.events: dict[str, Event] = {}
        """By id, oldest first. It begins with those that the last run left."""
        self.error: str | None = None
        """Why the copy is incomplete, if it is."""
        self._folder = folder
        self._lines = 0
        with contextlib.suppress(OSError):
            self._read(folder.file(FILE_NAME).read_bytes())
        self._write_afresh()

    def add(self, event: Event) -> None:
        self.events[event["id"]] = event
        self._append(_event_line(event))

    def remove(self, ids: Iterable[str]) -> None:
        if not (safe := [each for each in ids if self.events.pop(each, None)]):
            return
        if self.events and self._lines < 2 * len(self.events) + SPARE_LINES:
            self._append(_line(safe=safe))
        else:
            self._write_afresh()

    def _read(self, data: bytes) -> None:
        for text in data.splitlines():
            # A kill may have cut it short.
            with contextlib.suppress(ValueError, msgspec.DecodeError):
                line = msgspec.json.decode(text, type=_Line)
                if line.event:
                    self.events[line.event["id"]] = line.event
                for event_id in line.safe:
                    self.events.pop(event_id, None)

    def _append(self, line: bytes) -> None:
        self._lines += 1
        try:
            with self._folder.file(FILE_NAME).open("ab") as file:
                file.write(line)
        except OSError as error:
            self.error = f"{self._folder.path}: {error.strerror}"

    def _write_afresh(self) -> None:
        self._lines, self.error = len(self.events), None
        try:
            path = self._folder.file(FILE_NAME)
            if self.events:
                with open_whole(path, draft=path.with_suffix(".new"), sync=False) as file:
                    file.writelines(map(_event_line, self.events.values()))
            else:
                path.unlink(missing_ok=True)
        except OSError as error:
            self.error = f"{self._folder.path}: {error.strerror}"


def _event_line(event: Event) -> bytes:
    return _line(event=msgspec.Raw(encode(event)))


def _line(**fields: object) -> bytes:
    """The break comes first, so that a line that was cut short spoils no other."""
    return b"\n" + msgspec.json.encode({"version": UNSENT_VERSION, **fields})
