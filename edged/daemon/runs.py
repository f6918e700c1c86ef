"""Each run's start and end, for the history. A run that recorded no end had an unclean one.

The troubles that a run left open pass to the next, so that whoever heard of one hears of its end.
"""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Callable, Iterator
from typing import Any

from edged import __version__
from edged.core.events import Event, is_recovery, subject_of, timestamp
from edged.core.linux import boot_id
from edged.core.state_file import UNREADABLE, StateFiles, Versioned
from edged.vision.rules.schedule import is_plausible

FILE_NAME = "run.json"
RUN_VERSION = 1
ALIVE_INTERVAL_S = 600.0  # spares the flash
SETTLED_AFTER_S = 60.0  # by then a fault that is still there shows in the status
MAX_TROUBLES = 500
LASTING = re.compile(
    "fell_back|certificate_changed|history_(no_room|unwritable)|.*_(failed|offline)"
)
"""The reasons of the faults that end with a `recovered`."""


class _Run(Versioned):
    running: bool = False
    boot: str = ""
    alive_at: float = 0.0
    troubles: dict[str, Event] = {}
    """Those that have not ended, by subject."""


class RunLog:
    def __init__(self, files: StateFiles, note: Callable[..., None]) -> None:
        self._file = files.open(FILE_NAME, never_stale=True)
        self._note = note
        self._run = _Run(RUN_VERSION, running=True, boot=boot_id())
        self._alive_due = 0.0
        with contextlib.suppress(*UNREADABLE):
            last = self._file.read(_Run(RUN_VERSION))
            self._run.troubles = last.troubles
            if last.running:
                self._note_unclean_end(last)
        self._inherited = set(self._run.troubles)
        source = "systemd" if "NOTIFY_SOCKET" in os.environ else "cli"
        note("started", None, source=source, message=f"edged {__version__} started")

    def review(self, now: float) -> None:
        if now >= self._alive_due:
            self._alive_due = now + ALIVE_INTERVAL_S
            self._run.alive_at, self._file.unsaved = time.time(), True
        self._file.save(self._run)

    def follow(self, event: Event) -> None:
        troubles, began = self._run.troubles, _is_lasting(event)
        if began or is_recovery(event):
            self._inherited.discard(subject := subject_of(event))
            if began and subject not in troubles and len(troubles) < MAX_TROUBLES:
                troubles[subject], self._file.unsaved = event, True
            elif not began and subject in troubles:
                del troubles[subject]
                self._file.unsaved = True

    def recoveries(self, status: dict[str, Any]) -> Iterator[tuple[str, str | None, Event]]:
        """The type, camera and fields of each event that ends one of the last run's troubles."""
        is_well = status["healthy"] and not status["warnings"]
        for subject in list(self._inherited):
            event = self._run.troubles[subject]
            camera = event.get("camera")
            if camera and camera not in status["cameras"]:
                self._inherited.remove(subject)
                del self._run.troubles[subject]
            elif event["type"] == "camera_offline":
                if status["cameras"][camera]["healthy"]:
                    yield "camera_online", camera, {}
            elif is_well and status["uptime"] > SETTLED_AFTER_S:
                fields = {key: event[key] for key in event.keys() & {"stage", "output", "reason"}}
                message = f"this has ended with the restart: {event.get('message')}"
                yield "recovered", camera, {**fields, "message": message}

    def end(self, source: str, message: str) -> None:
        self._note("stopped", None, source=source, message=message)
        self._run.running, self._file.unsaved = False, True

    def close(self) -> None:
        self._file.close(self._run)

    def _note_unclean_end(self, last: _Run) -> None:
        if last.boot == self._run.boot:
            source, message = "process", "the last run was killed, or crashed"
        else:
            source, message = "board", "the last run ended in a power cut or a reset of the board"
        alive_at = timestamp(last.alive_at) if is_plausible(last.alive_at) else None
        self._note("unclean_end", None, source=source, message=message, alive_at=alive_at)


def _is_lasting(event: Event) -> bool:
    if event["type"] != "fault":
        return bool(event["type"] == "camera_offline")
    if "action" in event:  # a worker's
        return bool(event["action"] != "restart")
    return bool(LASTING.fullmatch(str(event.get("reason"))))
