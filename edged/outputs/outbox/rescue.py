"""Set a damaged outbox file aside, and copy what is intact in it to a new one.

A file keeps the suffix `.pending` until its rescue is complete, so a rescue that is interrupted
goes on at the next start.
"""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from edged.database import PAGE_BYTES
from edged.outputs.outbox.file import Letter, OutboxFile, find_records

CHUNK_BYTES = 256 * PAGE_BYTES
PENDING = ".pending"
MAX_KEPT = 2
"""Damaged files of one outbox, each with its log. A failing card would fill up with them."""


def set_aside(path: Path) -> None:
    label = f"damaged-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{uuid.uuid4().hex[:4]}"
    # While rescues keep failing, each new file holds only copies from those that are pending.
    only_copies = len(_labelled(path, PENDING)) >= MAX_KEPT
    for part in ("-wal", "-journal", ""):
        with suppress(FileNotFoundError):
            if only_copies:
                Path(f"{path}{part}").unlink()
            else:
                Path(f"{path}{part}").rename(f"{path}.{label}{part}{PENDING}")


def rescue(path: Path, into: OutboxFile, first_position: int) -> list[Path]:
    """Rescue from all that was set aside from `path`, and return where those files now are."""
    pending = sorted(path.parent.glob(f"{path.name}.damaged-*{PENDING}"))
    for damaged in pending:
        for records in _scan(damaged):
            into.write([record for record in records if record.position >= first_position], ())
    kept = [damaged.rename(damaged.with_suffix("")) for damaged in pending]
    # By their names alone, the newest would look oldest after the clock was set back.
    newest_last = sorted(_labelled(path), key=lambda files: (files[0] in kept, files))
    for files in newest_last[:-MAX_KEPT]:
        for file in files:
            with suppress(OSError):
                file.unlink()
    return kept


def _labelled(path: Path, suffix: str = "") -> list[list[Path]]:
    """The files that were set aside, in a list for each time."""
    times: dict[str, list[Path]] = {}
    for file in path.parent.glob(f"{path.name}.damaged-*{suffix}"):
        label = file.name.removesuffix(PENDING).removesuffix("-wal").removesuffix("-journal")
        times.setdefault(label, []).append(file)
    return list(times.values())


def _scan(path: Path) -> Iterator[list[Letter]]:
    with path.open("rb") as file:
        for offset in range(0, path.stat().st_size, CHUNK_BYTES):
            try:
                # Chunks overlap, because pages in the write-ahead log are not aligned.
                chunk = os.pread(file.fileno(), CHUNK_BYTES + PAGE_BYTES, offset)
            except OSError:
                continue  # bad sectors
            yield find_records(chunk)
