"""Events as lines for people to read."""

import os
import queue
import select
import sys
import threading
from contextlib import suppress

from edged.config.scalars import written
from edged.core.events import Event, moment_of
from edged.drawing.wording import in_full

MAX_WAITING_LINES = 1000


def describe(event: Event, zone: str | None = None, pattern: str = "%H:%M:%S") -> str:
    """Such as `07:15:02 drive: line: car #7 (pickup) crossed gate, in`."""
    moment, line = moment_of(event), what_happened(event)
    return f"{written(moment, zone, pattern)} {line}" if moment else line


def what_happened(event: Event) -> str:
    return printable(in_full(event))


def printable(text: str) -> str:
    """With whatever could steer a terminal spelt out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class Terminal:
    """Prints events from a thread of its own, so that a blocked stdout holds up no alarm."""

    def __init__(self, zone: str | None = None) -> None:
        self.zone = zone
        self.dropped = 0
        self._lines: queue.Queue[str | None] = queue.Queue(MAX_WAITING_LINES)
        self._thread = threading.Thread(target=self._run, name="terminal", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def show(self, event: Event) -> None:
        try:
            self._lines.put_nowait(describe(event, self.zone))
        except queue.Full:
            self.dropped += 1

    def close(self, timeout: float) -> None:
        if not self._thread.is_alive():
            return
        with suppress(queue.Full):
            self._lines.put(None, timeout=timeout / 2)
            self._thread.join(timeout / 2)

    def _run(self) -> None:
        while (line := self._lines.get()) is not None:
            try:
                _write_line(line)
            except (OSError, ValueError):
                self.dropped += 1


def _write_line(line: str) -> None:
    # Not print(): blocked inside it, this thread would hold a lock that the process needs to exit.
    stdout = sys.__stdout__
    if stdout is None:
        raise OSError("there is no stdout")
    data = f"{line}\n".encode(stdout.encoding, "backslashreplace")
    while data:
        select.select([], [stdout], [])
        data = data[os.write(stdout.fileno(), data) :]
