"""The logins that are in force. The web process alone writes their file."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from edged.web.own_secret import read_private
from edged.whole_file import write_whole

log = logging.getLogger(__name__)

LOGINS_FILE = "web-logins.json"
VERSION = 1
LOGIN_S = 30 * 86400
MAX_LOGINS = 256
DISK_TIMEOUT_S = 2.0


class _StoredLogins(msgspec.Struct):
    version: int
    expiries: dict[str, float]
    """By a digest of the cookie, which cannot be made from it. The oldest comes first."""


class Logins:
    """Memory decides. The file lets logins outlast a restart, and holds none that has ended."""

    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / LOGINS_FILE
        self._expiries = _read(self._path)
        self._writer = ThreadPoolExecutor(1)
        self._waiting: asyncio.Future[None] | None = None

    def __contains__(self, digest: str) -> bool:
        return time.time() < self._expiries.get(digest, 0)

    def begin(self, digest: str) -> None:
        others = [(each, expiry) for each, expiry in self._expiries.items() if each in self]
        self._change(dict([*others[1 - MAX_LOGINS :], (digest, time.time() + LOGIN_S)]))

    def end(self, digest: str) -> None:
        self._change({each: expiry for each, expiry in self._expiries.items() if each != digest})

    def end_all(self) -> None:
        self._change({})

    async def stored(self) -> None:
        """Returns when the disk has the last change, or has kept it waiting too long."""
        if self._waiting:
            await asyncio.wait([self._waiting], timeout=DISK_TIMEOUT_S)

    def _change(self, expiries: dict[str, float]) -> None:
        if expiries == self._expiries:
            return
        self._expiries = expiries
        if self._waiting:
            self._waiting.cancel()  # unless it has begun; so at most one waits for a stalled disk
        self._waiting = asyncio.wrap_future(self._writer.submit(self._write, expiries))

    def _write(self, expiries: dict[str, float]) -> None:
        try:
            write_whole(self._path, msgspec.json.encode(_StoredLogins(VERSION, expiries)), 0o600)
        except OSError as error:
            log.warning("logins will not outlast a restart: %s: %s", self._path, error.strerror)
            with contextlib.suppress(OSError):
                self._path.unlink()  # which a full disk still allows


def _read(path: Path) -> dict[str, float]:
    if not os.access(path.parent, os.W_OK):
        return {}  # a logout could not have been written down
    with contextlib.suppress(ValueError, msgspec.DecodeError):
        stored = msgspec.json.decode(read_private(path), type=_StoredLogins)
        if stored.version == VERSION:
            return stored.expiries
    return {}
