"""Logging for every process: one line per message, with levels for the journal, and no secrets."""

import contextlib
import logging
import os
import select
import stat
import sys
from collections.abc import Iterable
from datetime import datetime, timezone
from pathlib import Path

from edged.config.scalars import written
from edged.config.secrets import redact

STDERR = 2
_SYSLOG_LEVELS = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3}

_secrets: set[str] = set()
zone: str | None = None
"""The config's `timezone`, so that the log's times are those of the alarms between its lines."""


def hide(secrets: Iterable[str]) -> None:
    """Keep these out of the log, and out of whatever passes through `scrub`."""
    _secrets.update(secrets)


def scrub(text: str) -> str:
    return redact(text, _secrets)


def start_logging() -> None:
    handler = _NeverBlocking()
    handler.setFormatter(_Formatter(_stderr_is_journal()))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("edged").setLevel(logging.INFO)


def others_can_read() -> bool:
    """Whether the log goes to the journal, or to a file that is open to other users."""
    if _stderr_is_journal():
        return True
    try:
        stream = os.fstat(STDERR)
        if not (stat.S_ISREG(stream.st_mode) and stream.st_mode & (stat.S_IRGRP | stat.S_IROTH)):
            return False
        folders = Path(f"/proc/self/fd/{STDERR}").readlink().parents
        return all(folder.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH) for folder in folders)
    except OSError:
        return True


def report_fatal(message: str) -> None:
    """A command's last words."""
    level = "<3>" if _stderr_is_journal() else ""
    for line in scrub(f"edged: {message}").splitlines():
        print(f"{level}{line}", file=sys.stderr)


class _NeverBlocking(logging.Handler):
    """A stalled pager or journal must not stop the alarms, so what does not fit is counted."""

    _lost = 0

    def emit(self, record: logging.LogRecord) -> None:
        note = f"({self._lost} log messages were lost: nobody read them)\n" if self._lost else ""
        data = f"{note}{self.format(record)}\n".encode(errors="backslashreplace")
        room = select.poll()
        room.register(STDERR, select.POLLOUT)
        with contextlib.suppress(OSError):
            while data and room.poll(0):
                data = data[os.write(STDERR, data[: select.PIPE_BUF]) :]
        self._lost = self._lost + 1 if data else 0


class _Formatter(logging.Formatter):
    def __init__(self, journal: bool) -> None:
        super().__init__()
        self._journal = journal

    def format(self, record: logging.LogRecord) -> str:
        text = scrub(super().format(record))
        if self._journal:
            level = _SYSLOG_LEVELS.get(record.levelno, 2)
            return "\n".join(f"<{level}>{line}" for line in text.splitlines())
        label = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        moment = datetime.fromtimestamp(record.created, timezone.utc)
        return f"{written(moment, zone, '%H:%M:%S')} {label}{text}"


def _stderr_is_journal() -> bool:
    """The variable is inherited by anything that a service starts, so compare the stream too."""
    try:
        stream = os.fstat(STDERR)
    except OSError:
        return False
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
