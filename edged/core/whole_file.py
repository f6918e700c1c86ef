"""Writing a file so that it is never seen half written, even after a power cut."""

import errno
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote


def file_stem(name: str) -> str:
    """Any name, as part of a file's. Different names give different stems."""
    stem = quote(name, safe="")
    return stem if len(stem) <= 100 else stem[:84] + hashlib.sha256(stem.encode()).hexdigest()[:16]


def write_whole(path: Path, content: bytes | str, mode: int | None = None) -> None:
    with open_whole(path, mode) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def open_whole(
    path: Path, mode: int | None = None, *, draft: Path | None = None, sync: bool = True
) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` if the block ends well. Raises OSError.

    `mode` holds whatever the umask. Any number of writers may race: each has a draft of its own,
    `.NAME.*.part`, which only a kill leaves behind. A `draft` that the caller names is for a
    single writer, and stays after any failure, as its sign. Without `sync` nothing waits for the
    disk, and a power cut may empty the file.
    """
    new = draft or path.with_name(f".{path.name[:50]}.{os.urandom(4).hex()}.part")
    flags = os.O_RDWR | os.O_CREAT | (os.O_TRUNC if draft else os.O_EXCL)
    try:
        with os.fdopen(os.open(new, flags, 0o666 if mode is None else mode), "w+b") as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        new.replace(path)
    except BaseException:
        if not draft:
            with suppress(OSError):
                new.unlink()
        raise
    if sync:
        sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    """Or a power cut may undo a renaming in it."""
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # as on some network file systems
            raise
    finally:
        os.close(folder)
