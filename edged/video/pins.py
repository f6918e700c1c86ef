"""The certificate that each camera was last accepted with: a small file for each host and port.

A file each, because ingests, `edged doctor` and `edged trust` all write them, with no lock.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

import msgspec

from edged.core.whole_file import write_whole

log = logging.getLogger(__name__)

PIN_VERSION = 1
PATTERN = "certificate-*.json"
SAVE_SECONDS = 0.5
"""The most that a camera waits for the disk."""
UNREADABLE = "unreadable"
"""Matches no certificate, so that a damaged pin lets nobody in."""


class _Pin(msgspec.Struct):
    version: int
    sha256: str


class Pins:
    def __init__(
        self,
        folder: Path | None = None,
        kept: bytes | None = None,
        keep: Callable[[bytes], None] = lambda _: None,
    ) -> None:
        """Pins outlast a failed disk in memory, and this process through `keep` and `kept`."""
        self.folder = folder
        self._keep = keep
        self._remembered = msgspec.json.decode(kept or b"{}", type=dict[str, str])
        self._saver: threading.Thread | None = None

    def fingerprint(self, address: str) -> str | None:
        stored = self._stored(address)
        return self._remembered.get(address, stored) if stored in (None, UNREADABLE) else stored

    def remember(self, address: str, fingerprint: str) -> None:
        """Writes only what is new, and never fails."""
        if self._remembered.get(address) != fingerprint:
            self._remembered[address] = fingerprint
            self._keep(msgspec.json.encode(self._remembered))
        saving = self._saver and self._saver.is_alive()
        if self.folder and not saving and self._stored(address) != fingerprint:
            self._saver = threading.Thread(target=self._try_to_save, args=[address], daemon=True)
            self._saver.start()
            self._saver.join(SAVE_SECONDS)

    def save(self, address: str, fingerprint: str) -> None:
        """Raises OSError."""
        path = self._path(address)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Root may write it, for the service to read.
        write_whole(path, msgspec.json.encode(_Pin(PIN_VERSION, fingerprint)), 0o644)

    def _try_to_save(self, address: str) -> None:
        try:
            self.save(address, self._remembered[address])
        except OSError as error:
            log.warning(
                "the certificate of %s is pinned only in memory: %s: %s",
                *(address, self.folder, error.strerror),
            )

    def _stored(self, address: str) -> str | None:
        if self.folder is None:
            return None
        try:
            pin = msgspec.json.decode(self._path(address).read_bytes(), type=_Pin)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, msgspec.DecodeError):
            return UNREADABLE
        return pin.sha256 if pin.version <= PIN_VERSION and pin.sha256 else UNREADABLE

    def _path(self, address: str) -> Path:
        assert self.folder
        return self.folder / PATTERN.replace("*", quote(address, safe=":"))
