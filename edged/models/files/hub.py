"""Downloads from Hugging Face through its own client, which honours its mirrors and settings."""

import logging
import shutil
import sys
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.utils.tqdm import disable_progress_bars

from edged.models.catalogue import HubFile
from edged.models.files.download import (
    CONNECT_SECONDS,
    DownloadError,
    announce,
    cause_of,
    read_chunks,
    within,
    write_whole,
)


def download_from_hub(
    file: HubFile, target: Path, sha256: str, size: int, timeout: float = CONNECT_SECONDS
) -> Path:
    """Like `download`. Only one process at a time may fetch to one target."""
    staging = target.with_name(f".{target.name}.hub")
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        _require_an_answer(timeout)
        if not sys.stderr.isatty():
            disable_progress_bars()
            announce(target.name, size)
        fetched = huggingface_hub.hf_hub_download(
            file.repository, file.name, revision=file.revision, local_dir=staging, token=False
        )
        write_whole(target, read_chunks(Path(fetched)), sha256)
    except Exception as error:  # the client has changed its HTTP library, and its errors with it
        raise DownloadError(f"Cannot download {file.url}: {cause_of(error)}.") from None
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return target


def _require_an_answer(timeout: float) -> None:
    """The client retries for minutes, and its timeouts may be set high for a slow mirror."""
    session = huggingface_hub.get_session()
    within(timeout, lambda: session.head(constants.ENDPOINT, timeout=timeout * 2))
