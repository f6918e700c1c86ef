"""Which changes to a config a running daemon can take: those to its `Live` keys."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict, fields

from edged.config.load import LoadedConfig
from edged.config.schema import Config
from edged.config.values import Section, fixed_settings


def without_fixed_changes(running: Config, wanted: LoadedConfig) -> tuple[LoadedConfig, list[str]]:
    """The config that can be applied now, and the keys whose changes need a restart."""
    config = _with_live_changes(running, wanted.config)
    return dataclasses.replace(wanted, config=config), list(_differences(config, wanted.config))


def _with_live_changes(running: Any, wanted: Any) -> Any:
    if not isinstance(running, Section) or type(running) is not type(wanted):
        return running
    values = asdict(wanted)
    for key, value in fixed_settings(running).items():
        values[key] = _with_live_changes(value, values[key])
    try:
        return type(running)(**values)
    except ValueError:  # such as a page that would be left on the network with no password
        return running


def _differences(applied: Section, wanted: Section) -> Iterator[str]:
    """A section that can be left out is named as a whole."""
    for field in fields(applied):
        old, new = getattr(applied, field.name), getattr(wanted, field.name)
        if isinstance(field.default, Section):
            yield from (f"{field.name}.{key}" for key in _differences(old, new))
        elif old != new:
            yield field.name
