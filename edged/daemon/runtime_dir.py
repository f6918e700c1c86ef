"""A folder in memory, for what must outlive the daemon when the disk will not take it.

Unlike a disk it never stalls, so the supervisor's loop may use it. It ends with the board's power.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from pathlib import Path

from edged.daemon.state_dir import socket_name

SHARED_MEMORY = "/dev/shm"


class RuntimeDir:
    """Only for the daemon that has claimed the state directory."""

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
