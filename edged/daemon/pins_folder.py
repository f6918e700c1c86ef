"""Where a command finds the certificates that the daemon has pinned."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from edged.daemon.state_dir import SERVICE_STATE_DIR, default_state_dir
from edged.video.pins import PATTERN


def pins_folder(state_dir: Path | None) -> Path:
    """With no directory given: the service's if it has pins that this user may read."""
    with suppress(OSError):
        if state_dir is None and any(SERVICE_STATE_DIR.glob(PATTERN)):
            return SERVICE_STATE_DIR
    return state_dir or default_state_dir()
