"""What makes a section of the config an output."""

from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta

from edged.config.values import Section

OUTBOX_MB = 64.0


class Output(NamedTuple):
    """Marks a field of `Config` as a row of the table of outputs.

    The field holds the `OutputSettings` of one destination, or a dict of them by name.
    """

    destination: str
    """The dotted name of its `Destination` class, which is imported only if it is configured."""


class OutputSettings(Section, frozen=True, kw_only=True):
    pictures: bool = False
    outbox_mb: Annotated[float, Meta(ge=0.1, le=100_000)] = OUTBOX_MB


def outputs_in(schema: type[Section]) -> dict[str, Output]:
    """By the name of each one's section."""
    return {
        field.name: mark
        for field in msgspec.structs.fields(schema)
        for mark in getattr(field.type, "__metadata__", ())
        if isinstance(mark, Output)
    }
