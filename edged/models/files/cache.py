"""Where downloaded and prepared models are kept."""

import fcntl
import functools
import logging
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from edged.errors import ModelUnavailableError

log = logging.getLogger(__name__)


def cache_directory() -> Path:
    """Systemd's cache directory for the service, or else the user's. It may not exist yet."""
    if systemd := os.environ.get("CACHE_DIRECTORY"):
        return Path(systemd.split(":")[0])
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "edged"


def readable_caches() -> list[Path]:
    """The cache, after the stand-in if the cache is read-only and has needed one."""
    cache = cache_directory()
    if not os.access(cache, os.W_OK | os.X_OK) and _is_private(_stand_in()):
        return [_stand_in(), cache]
    return [cache]


def writable_cache() -> Path:
    """The cache, or a private temporary folder if the cache cannot be written."""
    cache = cache_directory()
    with suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
        if os.access(cache, os.W_OK | os.X_OK):
            return cache
    with suppress(OSError):
        _stand_in().mkdir(mode=0o700, exist_ok=True)
    if not _is_private(_stand_in()):
        raise ModelUnavailableError(
            f"Cannot write to the model cache {cache}. Set CACHE_DIRECTORY to a writable folder."
        )
    return _stand_in()


@contextmanager
def locked(purpose: str) -> Iterator[Path]:
    """Gives the writable cache to one process at a time. The kernel frees a dead holder's lock."""
    cache = writable_cache()
    if cache != cache_directory():
        _warn_once(cache_directory(), cache)
    try:
        lock = os.open(cache / f".{purpose}.lock", os.O_RDONLY | os.O_CREAT, 0o644)
    except OSError as error:
        raise ModelUnavailableError(
            f"Cannot write to the model cache {cache}: {error.strerror}."
        ) from None
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield cache
    finally:
        os.close(lock)


@functools.cache
def _warn_once(cache: Path, stand_in: Path) -> None:
    log.warning(
        "%s cannot be written, so models are kept in %s, which a reboot may empty. "
        "Set CACHE_DIRECTORY to a writable folder.",
        cache,
        stand_in,
    )


def _stand_in() -> Path:
    return Path(os.environ.get("TMPDIR") or "/tmp") / f"edged-cache-{os.getuid()}"


def _is_private(folder: Path) -> bool:
    """Anyone can make a folder of that name, and plant a model in it."""
    try:
        found = folder.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077
