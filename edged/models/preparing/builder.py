"""Downloads and prepares a model in a short-lived process, which takes its memory with it."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import msgspec

from edged import linux
from edged.errors import ModelError, ModelUnavailableError
from edged.inference.backend import is_out_of_memory
from edged.models.files import store
from edged.models.files.cache import writable_cache
from edged.models.preparing.entry import Built, Recipe, entry_name, write_entry

BUILD_SECONDS = 2 * 3600  # a slow download included
SHORT_OF_MEMORY = (
    " Memory may have run out: this takes about 200 MB, once. Start with one camera, and add the "
    "others afterwards."
)

# The child must find the same packages as its parent, and nothing else in the working directory.
BOOTSTRAP = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as builder; builder.serve()"


class Request(msgspec.Struct):
    recipe: Recipe
    model_dir: str | None
    parent: int
    fetch_only: bool


class Reply(msgspec.Struct):
    entry: str = ""
    error: str = ""
    passing: bool = False


def build_in_subprocess(recipe: Recipe, model_dir: Path | None) -> Path:
    """Returns the new entry. The caller holds the cache's lock."""
    return _in_subprocess(recipe, model_dir, fetch_only=False)


def fetch_in_subprocess(recipe: Recipe, model_dir: Path | None) -> None:
    _in_subprocess(recipe, model_dir, fetch_only=True)


def _in_subprocess(recipe: Recipe, model_dir: Path | None, *, fetch_only: bool) -> Path:
    request = Request(recipe, str(model_dir) if model_dir else None, os.getpid(), fetch_only)
    try:
        child = subprocess.run(
            [sys.executable, "-c", BOOTSTRAP, *map(str, sys.path)],
            input=msgspec.json.encode(request),
            stdout=subprocess.PIPE,
            timeout=BUILD_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise ModelUnavailableError(
            f"Preparing {recipe.model} took over {BUILD_SECONDS} s."
        ) from None
    if not child.stdout:
        hint = SHORT_OF_MEMORY if child.returncode == -signal.SIGKILL else ""
        raise ModelUnavailableError(
            f"Preparing {recipe.model} ended with status {child.returncode}.{hint}"
        )
    reply = msgspec.json.decode(child.stdout, type=Reply)
    if reply.error:
        raise (ModelUnavailableError if reply.passing else ModelError)(reply.error)
    return Path(reply.entry)


def serve() -> None:
    """The child's side: one request on stdin, one reply on stdout."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on
    request = msgspec.json.decode(sys.stdin.buffer.read(), type=Request)
    linux.die_with(request.parent)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not get into the reply
    try:
        model_dir = Path(request.model_dir) if request.model_dir else None
        source = store.locate(request.recipe.model, model_dir)
        reply = Reply(str(source if request.fetch_only else _build_entry(request.recipe, source)))
    except ModelError as error:
        reply = Reply(error=str(error), passing=isinstance(error, ModelUnavailableError))
    with replies:
        replies.write(msgspec.json.encode(reply))


def _build_entry(recipe: Recipe, source: Path) -> Path:
    entry = writable_cache() / entry_name(recipe, source)
    try:
        built = _build(source, recipe)
    except ModelError:
        raise
    except Exception as error:  # a damaged file can trip any library in any way
        if is_out_of_memory(error):
            raise ModelUnavailableError(f"Cannot prepare {source}.{SHORT_OF_MEMORY}") from None
        cause = " ".join(str(error).split())[:300]
        raise ModelError(f"{source} is damaged or not a model that can run: {cause}") from None
    try:
        write_entry(built, entry)
    except OSError as error:
        raise ModelUnavailableError(f"Cannot write {entry}: {error.strerror or error}.") from None
    return entry


def _build(source: Path, recipe: Recipe) -> Built:
    from edged.models.preparing import resnet, yolox

    family = {"yolox": yolox, "resnet": resnet}[recipe.family]
    built: Built = family.build(source, recipe)
    return built
