"""Options that several commands have, and the loading of the config that they adjust."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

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
