"""The versioned JSON files that edged writes for a model, and later reads."""

import json
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta

from edged.core.errors import ModelError
from edged.core.units import MB

MAX_BYTES = 8 * MB

Schema = TypeVar("Schema", bound=msgspec.Struct)


class _Header(msgspec.Struct):
    version: Annotated[int, Meta(ge=1)]


def read_json_file(path: Path, schema: type[Schema], noun: str, newest: int) -> Schema:
    """`noun` says what it should be. The schema may refuse it with a ValueError of its own."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise ModelError(f"{path} is too big for {noun}; the limit is {MAX_BYTES // MB} MB.")
    try:
        text = content.decode(json.detect_encoding(content))
        if msgspec.json.decode(text, type=_Header).version > newest:
            raise ModelError(
                f"{path} is for a newer edged; this one reads version {newest}. "
                "Upgrade edged, or make the file again with this one."
            )
        return msgspec.json.decode(text, type=schema)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ModelError(f"{path} is damaged or not {noun} ({error}).") from None
