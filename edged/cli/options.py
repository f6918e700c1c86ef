"""Options and arguments that several commands have, and the loading of the config they name."""

from __future__ import annotations

import contextlib
import json
import re
import sys
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
import setproctitle

from edged.config.load import LoadedConfig, config_for_sources, load_config
from edged.config.problems import ConfigProblem
from edged.config.scalars import read_seconds, zone_of
from edged.daemon import logs

if TYPE_CHECKING:
    from edged.config.foreign_code import ForeignCode
    from edged.config.load import LoadedConfig


Command = TypeVar("Command", bound=Callable[..., Any])

config_argument = click.argument("config", type=click.Path(path_type=Path))

state_dir_option = click.option(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Holds the outbox, history and control socket.  [default: systemd's, then XDG's]",
)

model_dir_option = click.option(
    "--model-dir",
    envvar="EDGED_MODEL_DIR",
    show_envvar=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder of models, searched before the cache and the download.",
)

CONFIG_SUFFIXES = (".yaml", ".yml", ".json", ".conf", ".cfg", ".txt")

targets_argument = click.argument("targets", metavar="CONFIG | SOURCE...", nargs=-1, required=True)

ONE_DAY = timedelta(days=1)
_DAY_AND_CLOCK = re.compile(
    r"(?P<day>today|yesterday|\d{4}-\d\d-\d\d)?(?:\s*at|t)?\s*"
    r"(?:(?P<clock>\d\d?(?::\d\d){0,2})\s*(?P<half>[ap]m)?)?"
)
_ADVICE = "write a time such as 02:13, yesterday or 2026-01-31T07:15, or an age such as 2h"


def model_options(command: Command) -> Command:
    """Adds the `model_dir` and `detector` arguments."""
    command = click.option(
        "--detector",
        metavar="MODEL",
        help="yolox_nano, motion (needs no weights), or a model's file.",
    )(command)
    return model_dir_option(command)


def load(config: Path, model_dir: Path | None, detector: str | None) -> LoadedConfig:
    from edged.config.load import load_config

    return adjust(load_config(config), model_dir, detector)


def load_to_inspect(
    config: Path, model_dir: Path | None, detector: str | None
) -> tuple[LoadedConfig, list[ForeignCode]]:
    """For commands that can do without code that root must not run. Also gives what is left out."""
    from edged.config.foreign_code import foreign_code, without_foreign_code
    from edged.config.load import load_config

    loaded = load_config(config)
    return _adjusted(without_foreign_code(loaded), model_dir, detector), foreign_code(loaded)


def adjust(loaded: LoadedConfig, model_dir: Path | None, detector: str | None) -> LoadedConfig:
    """Apply `model_options`, and keep this config's secrets out of the log from now on."""
    from edged.config.foreign_code import refuse_foreign_code

    refuse_foreign_code(loaded)
    return _adjusted(loaded, model_dir, detector)


def _adjusted(loaded: LoadedConfig, model_dir: Path | None, detector: str | None) -> LoadedConfig:
    import msgspec

    from edged.config.secrets import secrets_of
    from edged.daemon import logs

    logs.start_logging()
    logs.hide(secrets_of(loaded.config))
    logs.zone = loaded.config.timezone
    if model_dir:
        loaded = loaded.replace(model_dir=str(model_dir.resolve()))
    if detector:
        model = str(Path(detector).resolve()) if Path(detector).suffix else detector
        loaded = loaded.replace(
            detector=msgspec.structs.replace(loaded.config.detector, model=model)
        )
    return loaded


# The `CONFIG | SOURCE...` argument.


def loader(
    targets: tuple[str, ...], model_dir: Path | None, detector: str | None
) -> Callable[[], LoadedConfig]:
    """What loads the config that the command line means, each time that it is called."""
    if len(targets) > 1 and any(map(is_config, targets)):
        raise click.UsageError("give either one config file, or sources")

    def load() -> LoadedConfig:
        first = targets[0]
        loaded = load_config(Path(first)) if is_config(first) else config_for_sources(targets)
        return adjust(loaded, model_dir, detector)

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


def read_moment(typed: str, option: str, zone: str | None, *, after: float | None = None) -> float:
    """A time as people type it: `2026-01-31T07:15`, `02:13`, `yesterday`, or an age such as `2h`.

    A Unix time. A time of day alone is the last such, or the first such `after` that moment.
    """
    text = " ".join(typed.lower().split())
    with contextlib.suppress(ValueError, OverflowError, OSError, ConfigProblem):
        if text == "now":
            return time.time()
        if text and (found := _DAY_AND_CLOCK.fullmatch(text)):
            return _on_the_wall(found, zone, after)
        if "-" in text:
            moment = datetime.fromisoformat(text.upper().replace("Z", "+00:00"))
            return moment.replace(tzinfo=moment.tzinfo or zone_of(zone)).timestamp()
        if text[-1:].isalpha():
            return time.time() - read_seconds(text.removesuffix("ago").strip())
    raise click.BadParameter(_ADVICE, param_hint=f"'{option}'")


def _on_the_wall(found: re.Match[str], zone: str | None, after: float | None) -> float:
    day, clock, half = found.group("day", "clock", "half")
    if not (day or half or ":" in (clock or "")):
        raise ValueError("a bare number could be an hour or an age")
    hour, minute, second = map(int, [*(clock or "0").split(":"), 0, 0][:3])
    if half:
        hour = datetime.strptime(str(hour), "%I").hour + 12 * (half == "pm")
    anchor = time.time() if day or after is None else after
    start = datetime.fromtimestamp(anchor, zone_of(zone))
    if day and day[0].isdigit():
        start = datetime.fromisoformat(day).replace(tzinfo=zone_of(zone))
    moment = start.replace(hour=hour, minute=minute, second=second, microsecond=0, fold=0)
    if day == "yesterday" or (not day and after is None and moment.timestamp() > anchor):
        moment -= ONE_DAY
    elif not day and after is not None and moment.timestamp() <= anchor:
        moment += ONE_DAY
    return moment.timestamp()
