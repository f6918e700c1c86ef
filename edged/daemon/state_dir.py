"""The state directory: where it is, and making sure that only one daemon uses it."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import hashlib
import logging
import os
import socket
import struct
from pathlib import Path

from edged.errors import EdgedError

log = logging.getLogger(__name__)

SERVICE_STATE_DIR = Path("/var/lib/edged")
_DISK_TROUBLE = (errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.EIO)
_CREDENTIALS = struct.Struct("iII")  # process, user and group


def default_state_dir() -> Path:
    if from_systemd := os.environ.get("STATE_DIRECTORY"):
        return Path(from_systemd.split(":")[0])
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "edged"


def socket_name(state_dir: Path) -> str:
    """An abstract socket's, which needs no disk and cannot be deleted."""
    return "edged-" + hashlib.sha256(os.fsencode(os.path.realpath(state_dir))).hexdigest()[:32]


def name_is_held(state_dir: Path) -> bool:
    """By a daemon. Any user can take an abstract name, so a stranger's socket does not count."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            probe.connect(f"\0{socket_name(state_dir)}")
        except OSError:
            return False
        peer = probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    user = _CREDENTIALS.unpack(peer)[1]
    try:
        return user in (0, os.geteuid(), state_dir.stat().st_uid)
    except OSError:  # the service's user is known only by its directory
        return user in (0, os.geteuid()) or (os.geteuid() == 0 and state_dir == SERVICE_STATE_DIR)


class Claim:
    """Holds the directory's name and a lock on it. The kernel frees both however the daemon ends.

    The name outlasts the directory, and the lock also holds between containers.
    """

    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir
        self.descriptor: int | None = None
        self.listener = self._take_name()
        try:
            self._lock()
        except OSError as error:
            if error.errno in _DISK_TROUBLE:
                log.warning("cannot make %s: %s. Alarms go on", state_dir, error.strerror)
                return
            self.close()
            if isinstance(error, BlockingIOError):
                raise self._taken() from None
            raise EdgedError(
                f"cannot use {state_dir} for state: {error.strerror}. "
                "Choose another with --state-dir."
            ) from None

    def renew(self) -> None:
        """Make and lock the directory again if it has gone, and the disk allows."""
        with contextlib.suppress(OSError):
            if self.descriptor is not None and os.path.samestat(
                os.fstat(self.descriptor), self.path.stat()
            ):
                return
        with contextlib.suppress(OSError):
            self._lock()
            self.path.chmod(0o700)  # a worker may have been quicker to make it

    def close(self) -> None:
        if self.listener:
            self.listener.close()
        if self.descriptor is not None:
            os.close(self.descriptor)

    def _take_name(self) -> socket.socket | None:
        listener = socket.socket(socket.AF_UNIX)
        try:
            listener.bind(f"\0{socket_name(self.path)}")
        except OSError:
            listener.close()
            if name_is_held(self.path):
                raise self._taken() from None
            return None
        listener.listen()
        listener.setblocking(False)
        return listener

    def _lock(self) -> None:
        if not self.path.is_dir():
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os.close(descriptor)
            raise
        if self.descriptor is not None:
            os.close(self.descriptor)
        self.descriptor = descriptor

    def _taken(self) -> EdgedError:
        return EdgedError(
            f"another edged is already running on {self.path}. "
            "Stop it, or give this one its own --state-dir."
        )
