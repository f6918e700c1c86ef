"""The cache of prepared models: built once, loaded at every start."""

import logging
import os
import shutil
from contextlib import suppress
from pathlib import Path

from edged.errors import ModelError
from edged.inference.backend import Placement
from edged.models.catalogue import PUBLISHED
from edged.models.files import store
from edged.models.files.cache import locked, readable_caches
from edged.models.picture_model import PictureModel
from edged.models.preparing.builder import build_in_subprocess, fetch_in_subprocess
from edged.models.preparing.entry import Recipe, entry_name, open_entry
from edged.models.shapes import Size

log = logging.getLogger(__name__)

MAX_ENTRIES = 16  # each set of labels and each upgrade adds one of 4 to 47 MB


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
