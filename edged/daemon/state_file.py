"""A small JSON file in the state directory, written whole and without holding up any frame."""

from __future__ import annotations

import os
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import msgspec


class Versioned(msgspec.Struct):
    version: int


Content = TypeVar("Content", bound=Versioned)
UNREADABLE = (OSError, ValueError, msgspec.DecodeError)


class StateFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.unsaved = False
        """Set by whoever changes the content."""
        self.error: str | None = None
        """Why the last write failed, if it did."""
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def read(self, blank: Content) -> Content:
        """`blank` has the newest version, and serves if there is no file. Raises UNREADABLE."""
        try:
            data = self.path.read_bytes()
        except FileNotFoundError:
            return blank
        if msgspec.json.decode(data, type=Versioned).version > blank.version:
            raise ValueError("it is from a newer edged")
        return msgspec.json.decode(data, type=type(blank))

    def save(self, content: Versioned) -> None:
        """Start to write what is unsaved, unless a write is still under way."""
        if self.unsaved and (self._writing is None or self._writing.done()):
            self.unsaved = False
            self._writing = self._writer.submit(self._write, msgspec.json.encode(content))

    def close(self, content: Versioned) -> None:
        self._writing = None
        self.save(content)
        self._writer.shutdown()

    def _write(self, data: bytes) -> None:
        fresh = self.path.with_suffix(".new")
        try:
            with fresh.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            fresh.replace(self.path)
            folder = os.open(self.path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)  # or a power cut may undo the renaming
            finally:
                os.close(folder)
            self.error = None
        except OSError as error:
            self.error, self.unsaved = f"{self.path}: {error.strerror}", True
