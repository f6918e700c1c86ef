"""Events as lines for people to read."""

import os
import queue
import select
import sys
import threading
from contextlib import suppress
from typing import Any

from edged.config.local_time import written
from edged.graph.events import Event
from edged.outputs.payload import moment_of

MAX_WAITING_LINES = 1000

_NOT_LISTED = {
    *("version", "id", "node", "stream_time", "picture_time", "box", "score"),
    *("time", "camera", "type", "rule", "label", "track_id", "direction", "attributes", "message"),
}
"""Fields that are of no use on a terminal, and those that have their own place in the line."""


def describe(event: Event, zone: str | None = None, pattern: str = "%H:%M:%S") -> str:
    """Such as `07:15:02 drive: line gate, car #7 (pickup), in`."""
    moment = moment_of(event)
    return _words(moment and written(moment, zone, pattern), what_happened(event))


def what_happened(event: Event) -> str:
    what = _words(*dict.fromkeys((event.get("type"), event.get("rule"))))
    others = [
        f"{name} {text}"
        for name, value in event.items()
        if name not in _NOT_LISTED and value is not None and (text := _plain(value))
    ]
    parts = [what, _subject(event), event.get("direction"), *others]
    line = f"{event.get('camera') or event.get('node')}:"
    line += " " + ", ".join(str(part) for part in parts if part)
    if message := event.get("message"):
        line += f": {message}"
    return printable(line)


def printable(text: str) -> str:
    """With whatever could steer a terminal spelt out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _subject(event: Event) -> str:
    track_id = event.get("track_id")
    attributes = event.get("attributes")
    labels = _plain(list(attributes.values())) if isinstance(attributes, dict) else ""
    return _words(
        event.get("label"),
        None if track_id is None else f"#{track_id}",
        labels and f"({labels})",
    )


def _words(*words: object) -> str:
    return " ".join(str(word) for word in words if word)


def _plain(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:g}"
    if isinstance(value, list | tuple):
        return ", ".join(map(_plain, value))
    if isinstance(value, dict):
        if "label" in value:
            return str(value["label"])
        return " ".join(f"{name}={_plain(item)}" for name, item in value.items())
    return str(value)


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
