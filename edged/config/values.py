"""The kinds of value that several parts of the config share."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import PurePath
from typing import Annotated, Any, Literal, TypeVar, get_args
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from edged.config.problems import ConfigProblem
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

MAX_NAME_BYTES = 128
"""Leaves room for a label and a suffix in a file name of 255 bytes."""
NODE_TOPICS = ("status", "event", "heartbeat")
"""These sit beside the cameras' names, under PREFIX/NODE/."""

_UNFIT = re.compile(
    r"[/\\+#"  # Separators of paths and topics, and MQTT's wildcards.
    r"\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069"  # These break or reorder a line of the log.
    r"\ud800-\udfff\ufdd0-\ufdef\ufffe\uffff]"  # A broker hangs up on these.
)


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


# Names that end up in MQTT topics, file names and process titles.


def check_name(name: str) -> None:
    if not name.strip():
        raise ConfigProblem("a name cannot be empty")
    if len(name.encode(errors="replace")) > MAX_NAME_BYTES:
        raise ConfigProblem(f"a name can be at most {MAX_NAME_BYTES} bytes long")
    if unfit := _UNFIT.search(name):
        raise ConfigProblem(
            f"a name cannot hold {unfit[0]!r}, because it is used in topics and file names",
            "Use letters of any script, digits, spaces, - and _.",
        )
    if name.startswith("."):
        raise ConfigProblem("a name cannot start with a dot, because it is used in file names")


def check_camera_name(name: str) -> None:
    check_name(name)
    if name in NODE_TOPICS:
        raise ConfigProblem(
            f"a camera cannot be named '{name}': the node has an MQTT topic of that name",
            f"Try '{name}-camera'.",
        )


def names_for(sources: Sequence[str]) -> list[str]:
    """A distinct camera name for each source: a file's stem, or a URL's host.

    A URL's path is left out, because that is where some cameras keep a secret.
    """
    names: list[str] = []
    for source in sources:
        stem = urlsplit(source).hostname if "://" in source else PurePath(source).stem
        stem = re.sub(r"[^\w.-]+", "-", stem or "")[: MAX_NAME_BYTES // 5].strip(".-") or "camera"
        name, number = stem, 1
        while name in names or name in NODE_TOPICS:
            number += 1
            name = f"{stem}-{number}"
        names.append(name)
    return names
