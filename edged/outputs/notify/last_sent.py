"""When a destination last took a message. Its sender writes that down, and so does a test."""

import contextlib
import hashlib
import time
from pathlib import Path

from edged.core.events import timestamp
from edged.core.state_file import UNREADABLE, StateFile, Versioned
from edged.core.whole_file import file_stem

VERSION = 1


class _Success(Versioned):
    url_digest: str = ""
    time: str | None = None


class LastSent:
    def __init__(self, state_dir: Path, destination: str) -> None:
        self._file = StateFile(state_dir / f"sent-{file_stem(destination)}.json")

    def read(self, url: str) -> str | None:
        """None if it has taken none at this URL."""
        with contextlib.suppress(*UNREADABLE):
            success = self._file.read(_Success(VERSION))
            return success.time if success.url_digest == _digest(url) else None
        return None

    def note(self, url: str, wait: float = 0.0) -> None:
        self._file.unsaved = True
        self._file.save(_Success(VERSION, _digest(url), timestamp(time.time())))
        self._file.wait(wait)


def _digest(url: str) -> str:
    """Too short to test guesses of the URL against."""
    return hashlib.sha256(url.encode()).hexdigest()[:4]
