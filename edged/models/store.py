"""Finds a model's file: in the user's model folder, then in the cache, then at its publisher."""

import fcntl
import functools
import hashlib
import logging
import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from edged.core.errors import ModelError, ModelUnavailableError
from edged.core.units import GB, MB
from edged.core.whole_file import open_whole
from edged.models.catalogue import DOWNLOADS, PUBLISHED, Published

log = logging.getLogger(__name__)

MAX_MODEL_BYTES = GB
REMEMBER_ABOVE_BYTES = 8 * MB  # hashing less than this takes no time worth saving
# A first try gives up soon, since most silent networks are dead. A retry waits for a slow one.
RETRY_CONNECT_SECONDS = 45.0
RETRY_WITHIN_SECONDS = 120.0


# Where downloaded and prepared models are kept.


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


def find(name: str, model_dir: Path | None) -> Path | None:
    """The file of a published model, or of a path, if it is on this machine. It is not checked."""
    return next(_copies(name, model_dir), None)


def locate(name: str, model_dir: Path | None) -> Path:
    """The file of a model, downloaded if this machine has no sound copy."""
    if name not in DOWNLOADS:
        if found := find(name, model_dir):
            return found
        raise ModelError(
            f"The model {name} does not exist or cannot be reached. A model is the path of an "
            f"ONNX file, or one of {', '.join(PUBLISHED)}."
        )
    if found := _sound_copy(name, model_dir):
        return found
    with locked(f"download-{name}") as cache:
        return _sound_copy(name, model_dir) or _download(name, cache, model_dir)


def import_file(name: str, source: Path) -> Path:
    """Copy a file into the cache, to serve as the published model of this name."""
    with locked(f"download-{name}") as cache:
        target = cache / DOWNLOADS[name].file
        try:
            with source.open("rb") as original, open_whole(target) as copy:
                shutil.copyfileobj(original, copy)
            _receipt(target).write_text(_sha256(target))
        except OSError as error:
            raise ModelError(f"Cannot copy {source} to {target}: {error.strerror}.") from None
    return target


def content_digest(path: Path) -> str:
    """A file's SHA-256. A large file's is remembered for as long as the file is not touched."""
    found = path.stat()
    if found.st_size <= REMEMBER_ABOVE_BYTES:
        return _sha256(path)
    stamp = f"{found.st_ino}-{found.st_size}-{found.st_mtime_ns}-{found.st_ctime_ns}"
    for cache in readable_caches():
        with suppress(OSError, ValueError):
            if len(digest := (cache / "digests" / stamp).read_text()) == 64:
                return digest
    digest = _sha256(path)
    with suppress(OSError):
        note = readable_caches()[0] / "digests" / stamp
        note.parent.mkdir(exist_ok=True)
        note.write_text(digest)
    return digest


def _sha256(path: Path) -> str:
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise ModelError(f"{path} is too big for a model; the limit is 1 GB.")
    digest = hashlib.sha256()
    try:
        with path.open("rb") as file:
            while chunk := file.read(1 << 16):
                digest.update(chunk)
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from None
    return digest.hexdigest()


def _copies(name: str, model_dir: Path | None) -> Iterator[Path]:
    if name in DOWNLOADS:
        folders = [model_dir, *readable_caches()]
        paths = [folder / DOWNLOADS[name].file for folder in folders if folder]
    else:
        paths = [Path(name)]
    # Unlike Path.is_file, this does not raise for a folder that may not be entered.
    return filter(os.path.isfile, paths)


def _sound_copy(name: str, model_dir: Path | None) -> Path | None:
    sound = (path for path in _copies(name, model_dir) if not _decayed(path, DOWNLOADS[name]))
    return next(sound, None)


def _decayed(path: Path, model: Published) -> bool:
    """Whether a file that edged stored has changed since. Others are judged by their shapes."""
    try:
        stored = _receipt(path).read_text(errors="replace")
    except OSError:
        return False
    return _sha256(path) not in (stored, model.sha256)


def _receipt(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")


def _is_recent(path: Path) -> bool:
    try:
        return abs(time.time() - path.stat().st_mtime) < RETRY_WITHIN_SECONDS
    except OSError:
        return False


def _download(name: str, cache: Path, model_dir: Path | None) -> Path:
    from edged.models.download import CONNECT_SECONDS, DownloadError, download

    model = DOWNLOADS[name]
    target = cache / model.file
    for abandoned in cache.glob(f".{model.file}.*.part"):
        with suppress(OSError):
            abandoned.unlink()
    failed = cache / f".{model.file}.failed"
    timeout = RETRY_CONNECT_SECONDS if _is_recent(failed) else CONNECT_SECONDS
    try:
        download(
            model.hub or model.url, target, model.sha256, max_bytes=model.size, timeout=timeout
        )
    except DownloadError as error:
        state = f"is damaged in {target}" if target.exists() else "is not on this machine"
        folder = model_dir or "a folder that --model-dir or EDGED_MODEL_DIR names"
        with suppress(OSError):
            failed.touch()
        raise ModelUnavailableError(
            f"{model.title} {state}. {error}\n"
            f"Fetch that file on another machine and save it as {model.file} in {folder}"
            f"{', or run `edged models import FILE`' * (name in PUBLISHED)}. {model.without}."
        ) from None
    with suppress(OSError):
        _receipt(target).write_text(model.sha256)
    return target
