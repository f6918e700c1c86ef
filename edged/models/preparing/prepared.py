"""The cache of prepared models: built once, loaded at every start."""

import logging
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import msgspec

from edged.core import linux
from edged.core.errors import ModelError, ModelUnavailableError
from edged.models import store
from edged.models.backends.session import Placement, is_out_of_memory
from edged.models.catalogue import PUBLISHED
from edged.models.manifest import Size
from edged.models.picture_model import PictureModel
from edged.models.preparing.entry import PreparedModel, Recipe, entry_name, open_entry, write_entry
from edged.models.store import locked, readable_caches, writable_cache

BUILD_SECONDS = 2 * 3600  # a slow download included
SHORT_OF_MEMORY = (
    " Memory may have run out: this takes about 200 MB, once. Start with one camera, and add the "
    "others afterwards."
)

# The child must find the same packages as its parent, and nothing else in the working directory.
BOOTSTRAP = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as builder; builder.serve()"

log = logging.getLogger(__name__)

MAX_ENTRIES = 16  # each set of labels and each upgrade adds one of 4 to 47 MB


# Downloads and prepares a model in a short-lived process, which takes its memory with it.


class BuildRequest(msgspec.Struct):
    recipe: Recipe
    model_dir: str | None
    parent: int
    fetch_only: bool


class BuildReply(msgspec.Struct):
    entry: str = ""
    error: str = ""
    passing: bool = False


def build_in_subprocess(recipe: Recipe, model_dir: Path | None) -> Path:
    """Returns the new entry. The caller holds the cache's lock."""
    return _in_subprocess(recipe, model_dir, fetch_only=False)


def fetch_in_subprocess(recipe: Recipe, model_dir: Path | None) -> None:
    _in_subprocess(recipe, model_dir, fetch_only=True)


def _in_subprocess(recipe: Recipe, model_dir: Path | None, *, fetch_only: bool) -> Path:
    request = BuildRequest(recipe, str(model_dir) if model_dir else None, os.getpid(), fetch_only)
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
    reply = msgspec.json.decode(child.stdout, type=BuildReply)
    if reply.error:
        raise (ModelUnavailableError if reply.passing else ModelError)(reply.error)
    return Path(reply.entry)


def serve() -> None:
    """The child's side: one request on stdin, one reply on stdout."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on
    request = msgspec.json.decode(sys.stdin.buffer.read(), type=BuildRequest)
    linux.die_with(request.parent)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not get into the reply
    try:
        model_dir = Path(request.model_dir) if request.model_dir else None
        source = store.locate(request.recipe.model, model_dir)
        reply = BuildReply(
            str(source if request.fetch_only else _build_entry(request.recipe, source))
        )
    except ModelError as error:
        reply = BuildReply(error=str(error), passing=isinstance(error, ModelUnavailableError))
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


def _build(source: Path, recipe: Recipe) -> PreparedModel:
    from edged.models.preparing import resnet, yolox

    family = {"yolox": yolox, "resnet": resnet}[recipe.family]
    built: PreparedModel = family.build(source, recipe)
    return built


def load_prepared(
    recipe: Recipe, model_dir: Path | None, placement: Placement, usual: Size | None = None
) -> PictureModel:
    """Load from the cache. An entry that is missing or damaged is built first.

    `usual` is the size that a backend with fixed shapes gets, if the model takes any.
    """
    return _sound_entry(recipe, model_dir, placement).placed(placement, usual)


def _sound_entry(recipe: Recipe, model_dir: Path | None, placement: Placement) -> PictureModel:
    if model := _cached(recipe, model_dir, placement, logging.DEBUG):
        return model
    if recipe.model in PUBLISHED and not store.find(recipe.model, model_dir):
        fetch_in_subprocess(recipe, model_dir)  # unlocked: a slow download holds up no other model
    with locked("prepare") as cache:
        # Another process may have built it while this one waited.
        if model := _cached(recipe, model_dir, placement, logging.WARNING):
            return model
        log.info("Preparing %s; later starts will find it in %s", recipe.model, cache)
        entry = build_in_subprocess(recipe, model_dir)
        _forget_least_used(entry)
        try:
            return open_entry(entry, placement)
        except RuntimeError:
            raise ModelError(f"{recipe.model} gives changing results for one picture.") from None


def _cached(
    recipe: Recipe, model_dir: Path | None, placement: Placement, damage_level: int
) -> PictureModel | None:
    source = store.find(recipe.model, model_dir)
    if source is None:
        return None
    name = entry_name(recipe, source)
    for entry in filter(os.path.isdir, (cache / name for cache in readable_caches())):
        try:
            model = open_entry(entry, placement)
        except Exception as error:  # damage can show as any error, and the cure is the same
            log.log(damage_level, "%s is damaged and will be built again: %s", entry, error)
            continue
        with suppress(OSError):
            os.utime(entry)
        return model
    return None


def _forget_least_used(newest: Path) -> None:
    # A board with no clock may believe that its newest entry is its oldest.
    others = [entry for entry in newest.parent.iterdir() if entry != newest]
    others.sort(key=lambda entry: entry.stat().st_mtime, reverse=True)
    for entry in others[MAX_ENTRIES - 1 :]:
        shutil.rmtree(entry, ignore_errors=True)
