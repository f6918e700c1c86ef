"""Each run's start and end, for the history. A run that recorded no end had an unclean one."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable
from importlib import metadata

from edged.core.events import timestamp
from edged.core.linux import boot_id
from edged.core.state_file import UNREADABLE, StateFiles, Versioned
from edged.vision.rules.schedule import is_plausible

VERSION = metadata.version("edged")
FILE_NAME = "run.json"
RUN_VERSION = 1
ALIVE_INTERVAL_S = 600.0  # spares the flash


class _Run(Versioned):
    running: bool = False
    boot: str = ""
    alive_at: float = 0.0


class RunLog:
    def __init__(self, files: StateFiles, note: Callable[..., None]) -> None:
        self._file = files.open(FILE_NAME, never_stale=True)
        self._note = note
        self._run = _Run(RUN_VERSION, running=True, boot=boot_id())
        self._alive_due = 0.0
        with contextlib.suppress(*UNREADABLE):
            if (last := self._file.read(_Run(RUN_VERSION))).running:
                self._note_unclean_end(last)
        source = "systemd" if "NOTIFY_SOCKET" in os.environ else "cli"
        note("started", None, source=source, message=f"edged {VERSION} started")

    def review(self, now: float) -> None:
        if now >= self._alive_due:
            self._alive_due = now + ALIVE_INTERVAL_S
            self._run.alive_at, self._file.unsaved = time.time(), True
        self._file.save(self._run)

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
