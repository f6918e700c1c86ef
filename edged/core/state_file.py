"""Small JSON files in the state directory, written whole and without holding up any frame."""

from __future__ import annotations

import contextlib
import os
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import TypeVar

import msgspec

from edged.core.whole_file import open_whole, sync_folder

UNREADABLE = (OSError, ValueError, msgspec.DecodeError)


class Versioned(msgspec.Struct):
    version: int


Content = TypeVar("Content", bound=Versioned)


class StateFile:
    def __init__(self, path: Path, *, never_stale: bool = False) -> None:
        """`never_stale` is for content that is better lost than out of date."""
        self.path = path
        self._draft = path.with_suffix(".new")
        self._never_stale = never_stale
        self.unsaved = False
        """Set by whoever changes the content."""
        self.stored = False
        """Whether the disk has held it, or should have."""
        self.error: str | None = None
        """Why the last write failed, if it did."""
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    @property
    def was_interrupted(self) -> bool:
        """Whether an earlier run began a write and did not finish it. Ask before saving."""
        return os.path.exists(self._draft)  # noqa: PTH110  (it never raises)

    def wait(self, seconds: float) -> bool:
        """Whether the write under way, if any, has ended within this time."""
        return self._writing is None or bool(wait([self._writing], seconds).done)

    def read(self, blank: Content) -> Content:
        """`blank` has the newest version, and serves if there is no file. Raises UNREADABLE."""
        try:
            data = self.path.read_bytes()
        except FileNotFoundError:
            return blank
        if msgspec.json.decode(data, type=Versioned).version > blank.version:
            raise ValueError("it is from a newer edged")
        content = msgspec.json.decode(data, type=type(blank))
        self.stored = True
        return content

    def save(self, content: Versioned) -> None:
        """Start to write what is unsaved, unless a write is still under way."""
        if self.unsaved and (self._writing is None or self._writing.done()):
            self.unsaved, self.stored = False, True
            self._writing = self._writer.submit(self._write, msgspec.json.encode(content))

    def close(self, content: Versioned) -> None:
        self._writing = None
        self.save(content)
        self._writer.shutdown()

    def _write(self, data: bytes) -> None:
        try:
            try:
                with open_whole(self.path, draft=self._draft) as file:
                    file.write(data)
            except OSError:
                if not self._never_stale:
                    raise
                self._overwrite(data)
            self.error = None
        except OSError as error:
            self.error, self.unsaved = f"{self.path}: {error.strerror}", True

    def _overwrite(self, data: bytes) -> None:
        """On a full disk this takes the old content's room, or at least empties the file."""
        with self.path.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(OSError):
            self._draft.unlink()
        sync_folder(self.path.parent)


class StateFiles:
    """All that the supervisor keeps in the state directory."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._files: list[StateFile] = []

    def open(self, name: str, *, never_stale: bool = False) -> StateFile:
        self._files.append(file := StateFile(self._state_dir / name, never_stale=never_stale))
        return file

    def save_again(self) -> None:
        """The directory was deleted, or has become writable."""
        for file in self._files:
            if file.stored:
                file.unsaved = True
