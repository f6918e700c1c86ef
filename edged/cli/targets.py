"""The `CONFIG | SOURCE...` argument."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path

import click
import setproctitle

from edged.cli import shared_options
from edged.config.load import LoadedConfig, config_for_sources, load_config
from edged.daemon import logs

CONFIG_SUFFIXES = (".yaml", ".yml", ".json", ".conf", ".cfg", ".txt")

targets_argument = click.argument("targets", metavar="CONFIG | SOURCE...", nargs=-1, required=True)


def loader(
    targets: tuple[str, ...], model_dir: Path | None, detector: str | None
) -> Callable[[], LoadedConfig]:
    """What loads the config that the command line means, each time that it is called."""
    if len(targets) > 1 and any(map(is_config, targets)):
        raise click.UsageError("give either one config file, or sources")

    def load() -> LoadedConfig:
        first = targets[0]
        loaded = load_config(Path(first)) if is_config(first) else config_for_sources(targets)
        return shared_options.adjust(loaded, model_dir, detector)

    if any("://" in target for target in targets):
        load()
        # Any user can read a command line, so take the passwords off it.
        setproctitle.setproctitle(logs.scrub(" ".join(["edged", *sys.argv[1:]])))
    return load


def is_config(target: str) -> bool:
    if "://" in target:
        return False
    path = Path(target)
    return path.suffix.lower() in CONFIG_SUFFIXES or _names_cameras(path)


def _names_cameras(path: Path) -> bool:
    """For a config with another suffix, such as `edged.yaml.new`. No video is free of NULs."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(1 << 16)
    text = start.decode(json.detect_encoding(start), "replace")
    return "\0" not in text and bool(re.search(r"(?i)cameras\W{0,3}:", text))
