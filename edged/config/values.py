"""The kinds of value that several parts of the config share."""

from functools import cache
from typing import Annotated, Any, Literal, TypeVar, get_args

import msgspec
from msgspec import Meta

from edged.config.secrets import masked

MAX_POINTS = 256

Fraction = Annotated[float, Meta(ge=0, le=1)]
Point = tuple[Fraction, Fraction]
Polyline = Annotated[list[Point], Meta(min_length=2, max_length=MAX_POINTS)]
Polygon = Annotated[list[Point], Meta(min_length=3, max_length=MAX_POINTS)]
Seconds = Annotated[float, Meta(ge=0, le=366 * 86400, extra={"unit": "seconds"})]
"""Also written as `20s`, `5m` or `1h`."""
FilePath = Annotated[str, Meta(min_length=1, extra={"unit": "path"})]
"""Relative to the config file; absolute once loaded."""
FailurePolicy = Literal["soft_skip", "hard_stop"]

_Value = TypeVar("_Value")
_LIVE = object()
Live = Annotated[_Value, _LIVE]
"""A reload applies it at once. Other keys wait for a restart, or reopen their camera."""


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A mapping in the config file."""

    def __repr__(self) -> str:
        fields = msgspec.structs.asdict(self)
        shown = ", ".join(f"{key}={masked(key, value)!r}" for key, value in fields.items())
        return f"{type(self).__name__}({shown})"


def fixed_settings(section: Section) -> dict[str, Any]:
    """The values that are read once, at the start: all but the `Live` ones."""
    return {key: getattr(section, key) for key in _fixed_keys(type(section))}


@cache
def _fixed_keys(section: type[Section]) -> list[str]:
    fields = msgspec.structs.fields(section)
    return [field.name for field in fields if _LIVE not in get_args(field.type)]
