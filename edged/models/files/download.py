"""Fetches one file, checked and written whole or not at all."""

import hashlib
import http.client
import os
import queue
import sys
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from edged.errors import EdgedError

CONNECT_SECONDS = 6.0  # for the name, the connection and the first answer together
STALL_SECONDS = 20.0
TOTAL_SECONDS = 3600.0
MAX_BYTES = 1 << 30
CHUNK_BYTES = 1 << 16

Result = TypeVar("Result")


class DownloadError(EdgedError):
    """A file could not be fetched, or is not the one expected."""


def download(
    url: str,
    target: Path,
    sha256: str,
    *,
    max_bytes: int = MAX_BYTES,
    timeout: float = CONNECT_SECONDS,
) -> Path:
    """Fetch `url` to `target`, showing progress. Raises DownloadError and leaves nothing behind."""
    silence = max(timeout, STALL_SECONDS)
    try:
        with within(timeout, lambda: urllib.request.urlopen(url, timeout=silence)) as reply:
            if (reply.length or 0) > max_bytes:
                raise DownloadError(f"it has {reply.length} bytes, over the limit of {max_bytes}")
            chunks = _with_progress(_body(reply, max_bytes), target.name, reply.length)
            write_whole(target, chunks, sha256)
    except (OSError, ValueError, http.client.HTTPException, DownloadError) as error:
        raise DownloadError(f"Cannot download {url}: {cause_of(error)}.") from None
    return target


def why_unreachable(url: str) -> str | None:
    """Whether a download would begin, without making it."""
    request = urllib.request.Request(url, method="HEAD")
    try:
        within(
            STALL_SECONDS, lambda: urllib.request.urlopen(request, timeout=STALL_SECONDS)
        ).close()
    except (OSError, ValueError, http.client.HTTPException) as error:
        return cause_of(error)
    return None


def write_whole(target: Path, chunks: Iterable[bytes], sha256: str | None = None) -> None:
    """Write beside `target`, and rename only when all is on the disk and the checksum is right."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{os.getpid()}.part")
    digest = hashlib.sha256()
    try:
        with partial.open("wb") as file:
            for chunk in chunks:
                digest.update(chunk)
                file.write(chunk)
            file.flush()
            os.fsync(file.fileno())
        if sha256 not in (None, digest.hexdigest()):
            raise DownloadError(f"its SHA-256 is {digest.hexdigest()}, not {sha256}")
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def within(seconds: float, call: Callable[[], Result]) -> Result:
    """Give up on `call` after a time. No socket timeout covers the lookup of a name."""
    outcome: queue.Queue[Result | Exception] = queue.Queue(maxsize=1)

    def attempt() -> None:
        try:
            outcome.put(call())
        except Exception as error:
            outcome.put(error)

    threading.Thread(target=attempt, daemon=True).start()
    try:
        result = outcome.get(timeout=seconds)
    except queue.Empty:
        raise TimeoutError(f"no answer in {seconds:g} s") from None
    if isinstance(result, Exception):
        raise result
    return result


def announce(name: str, size: int | None) -> None:
    """What a log gets in place of a progress bar."""
    amount = f" ({size / 1e6:.1f} MB)" if size else ""
    print(f"Downloading {name}{amount}", file=sys.stderr, flush=True)


def read_chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def _body(reply: http.client.HTTPResponse, max_bytes: int) -> Iterator[bytes]:
    deadline = time.monotonic() + TOTAL_SECONDS
    received = 0
    while chunk := reply.read1(CHUNK_BYTES):
        received += len(chunk)
        if received > max_bytes:
            raise DownloadError(f"it is over the limit of {max_bytes} bytes")
        if time.monotonic() > deadline:
            raise DownloadError(f"it took more than {TOTAL_SECONDS:g} s")
        yield chunk
    if reply.length:
        raise DownloadError(f"the connection closed with {reply.length} bytes to come")


def _with_progress(chunks: Iterator[bytes], name: str, total: int | None) -> Iterator[bytes]:
    if not sys.stderr.isatty():
        announce(name, total)
        yield from chunks
        return
    from tqdm import tqdm

    with tqdm(desc=name, total=total, unit="B", unit_scale=True) as bar:
        for chunk in chunks:
            bar.update(len(chunk))
            yield chunk


def cause_of(error: BaseException) -> str:
    if isinstance(error, urllib.error.HTTPError):
        return f"the server answered {error.code} {error.reason}"
    if isinstance(error, urllib.error.URLError) and isinstance(error.reason, Exception):
        return cause_of(error.reason)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return str(error) or type(error).__name__
