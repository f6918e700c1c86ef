"""The secret that edged makes for a page whose config has none, and the link that carries it.

The supervisor holds it in memory, so the file serves only to keep it the same after a restart.
"""

from __future__ import annotations

import contextlib
import logging
import os
import re
import secrets
import threading
from pathlib import Path

from edged.core.whole_file import write_whole

log = logging.getLogger(__name__)

SECRET_FILE = "web.secret"
LINK_PARAMETER = "login"
SECRET_BYTES = 16


def own_secret(state_dir: Path) -> str:
    """The stored one, or else a new one, which is stored without waiting for the disk."""
    path = state_dir / SECRET_FILE
    stored = read_private(path).strip()
    if re.fullmatch(rb"[0-9a-f]{%d}" % (2 * SECRET_BYTES), stored):
        return stored.decode()
    secret = secrets.token_hex(SECRET_BYTES)
    threading.Thread(target=_store, args=(path, secret), name="secret", daemon=True).start()
    return secret


def login_link(url: str, secret: str) -> str:
    return f"{url}/?{LINK_PARAMETER}={secret}"


def read_private(path: Path) -> bytes:
    """Empty unless the file is this user's alone: another could have read it, or planted it."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        found = os.fstat(file.fileno())
        if found.st_uid == os.geteuid() and not found.st_mode & 0o077:
            return file.read()
    return b""


def _store(path: Path, secret: str) -> None:
    try:
        write_whole(path, f"{secret}\n", 0o600)
    except OSError as error:
        log.warning("the page's link will change at the next start: %s: %s", path, error.strerror)
