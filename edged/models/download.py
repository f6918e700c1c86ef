"""Fetches one file, checked and written whole or not at all."""

import hashlib
import http.client
import logging
import queue
import shutil
import sys
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from edged.core.errors import EdgedError, describe_error
from edged.core.units import GB, MB
from edged.core.whole_file import open_whole
from edged.models.catalogue import HubFile

CONNECT_SECONDS = 6.0  # for the name, the connection and the first answer together
STALL_SECONDS = 20.0
TOTAL_SECONDS = 3600.0
MAX_BYTES = GB
CHUNK_BYTES = 1 << 16

Chunks = Generator[bytes, None, None]
Result = TypeVar("Result")


class DownloadError(EdgedError):
    """A file could not be fetched, or is not the one expected."""


def download(
    source: str | HubFile,
    target: Path,
    sha256: str,
    *,
    max_bytes: int = MAX_BYTES,
    timeout: float = CONNECT_SECONDS,
) -> Path:
    """Fetch to `target`, showing progress. Raises DownloadError and leaves nothing behind."""
    if isinstance(source, HubFile):
        url, chunks = source.url, _from_hub(source, target, max_bytes, timeout)
    else:
        url, chunks = source, _from_url(source, target, max_bytes, timeout)
    digest = hashlib.sha256()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with closing(chunks), open_whole(target) as file:
            for chunk in chunks:
                digest.update(chunk)
                file.write(chunk)
            if digest.hexdigest() != sha256:
                raise DownloadError(f"its SHA-256 is {digest.hexdigest()}, not {sha256}")
    except Exception as error:  # the hub's client has changed its HTTP library, and its errors too
        raise DownloadError(f"Cannot download {url}: {_cause(error)}.") from None
    return target


def why_unreachable(url: str) -> str | None:
    """Whether a download would begin, without making it."""
    request = urllib.request.Request(url, method="HEAD")
    try:
        _within(
            STALL_SECONDS, lambda: urllib.request.urlopen(request, timeout=STALL_SECONDS)
        ).close()
    except (OSError, ValueError, http.client.HTTPException) as error:
        return _cause(error)
    return None


def _from_url(url: str, target: Path, max_bytes: int, timeout: float) -> Chunks:
    silence = max(timeout, STALL_SECONDS)
    with _within(timeout, lambda: urllib.request.urlopen(url, timeout=silence)) as reply:
        if (reply.length or 0) > max_bytes:
            raise DownloadError(f"it has {reply.length} bytes, over the limit of {max_bytes}")
        yield from _with_progress(_body(reply, max_bytes), target.name, reply.length)


def _from_hub(file: HubFile, target: Path, size: int, timeout: float) -> Chunks:
    """Through Hugging Face's own client, which honours its mirrors. One process at a time."""
    import huggingface_hub as hub
    from huggingface_hub.constants import ENDPOINT
    from huggingface_hub.utils.tqdm import disable_progress_bars

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    # The client retries for minutes, and its timeouts may be set high for a slow mirror.
    session = hub.get_session()
    _within(timeout, lambda: session.head(ENDPOINT, timeout=timeout * 2))
    if not sys.stderr.isatty():
        disable_progress_bars()
        _announce(target.name, size)
    staging = target.with_name(f".{target.name}.hub")
    try:
        fetched = hub.hf_hub_download(
            file.repository, file.name, revision=file.revision, local_dir=staging, token=False
        )
        with Path(fetched).open("rb") as staged:
            yield from iter(lambda: staged.read(CHUNK_BYTES), b"")
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _within(seconds: float, call: Callable[[], Result]) -> Result:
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


def _announce(name: str, size: int | None) -> None:
    """What a log gets in place of a progress bar."""
    amount = f" ({size / MB:.1f} MB)" if size else ""
    print(f"Downloading {name}{amount}", file=sys.stderr, flush=True)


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
        _announce(name, total)
        yield from chunks
        return
    from tqdm import tqdm

    with tqdm(desc=name, total=total, unit="B", unit_scale=True) as bar:
        for chunk in chunks:
            bar.update(len(chunk))
            yield chunk


def _cause(error: BaseException) -> str:
    if isinstance(error, urllib.error.HTTPError):
        return f"the server answered {error.code} {error.reason}"
    if isinstance(error, urllib.error.URLError) and isinstance(error.reason, Exception):
        return _cause(error.reason)
    return describe_error(error, brief=True)
