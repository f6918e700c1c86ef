"""The state directory: where it is, and making sure that only one daemon uses it."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import hashlib
import logging
import os
import socket
import stat
import struct
from contextlib import suppress
from pathlib import Path

from edged.core.errors import EdgedError
from edged.video.pins import PATTERN

log = logging.getLogger(__name__)

SERVICE_STATE_DIR = Path("/var/lib/edged")
_DISK_TROUBLE = (errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.EIO)
_CREDENTIALS = struct.Struct("iII")  # process, user and group


SHARED_MEMORY = "/dev/shm"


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


class StateDirLock:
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


class RuntimeDir:
    """A folder in memory, for what must outlive the daemon when the disk will not take it.

    Unlike a disk it never stalls, so the supervisor's loop may use it. It ends with the board's
    power. Only for the daemon that has claimed the state directory.
    """

    def __init__(self, state_dir: Path) -> None:
        parent = os.environ.get("RUNTIME_DIRECTORY", "").split(":")[0] or SHARED_MEMORY
        self.path = Path(parent) / socket_name(state_dir)

    def file(self, name: str) -> Path:
        """Raises OSError, also if the folder is not this user's alone: anyone can take a name."""
        self.path.mkdir(mode=0o700, exist_ok=True)
        found = self.path.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o77:
            raise PermissionError(errno.EACCES, "it is not this user's own folder")
        return self.path / name

    def close(self) -> None:
        with contextlib.suppress(OSError):  # it stays while it holds something for the next run
            self.path.rmdir()


def pins_folder(state_dir: Path | None) -> Path:
    """Where a command finds the certificates that the daemon has pinned.

    With no directory given: the service's if it has pins that this user may read.
    """
    with suppress(OSError):
        if state_dir is None and any(SERVICE_STATE_DIR.glob(PATTERN)):
            return SERVICE_STATE_DIR
    return state_dir or default_state_dir()
