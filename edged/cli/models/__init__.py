"""`edged models`, and the options that several of its commands take."""

import re
from pathlib import Path

import click

from edged.cli.lazy_group import LazyGroup
from edged.models.catalogue import PUBLISHED
from edged.models.manifest import MAX_SIDE

STRIDE = 32

COMMANDS = {
    "list": "models.cache:list_command",
    "fetch": "models.cache:fetch_command",
    "import": "models.cache:import_command",
    "inspect": "models.inspect:command",
    "convert": "models.convert:command",
    "split": "models.split:command",
    "bench": "models.bench:command",
}


class Canvas(click.ParamType):  # type: ignore[type-arg]
    name = "WxH"

    def convert(self, value: str, param: object, ctx: object) -> tuple[int, int]:
        if found := re.fullmatch(r"\s*(\d{1,5})\s*(?:[x*\u00d7]\s*(\d{1,5})\s*)?", value.lower()):
            size = int(found[1]), int(found[2] or found[1])
            if all(0 < side <= MAX_SIDE and side % STRIDE == 0 for side in size):
                return size
        raise click.BadParameter(f"write it as 640x384, in multiples of {STRIDE} up to {MAX_SIDE}")


def model_name(written: str) -> str:
    """A built-in model's name, however it was typed, or else an absolute path."""
    name = written.strip().lower().replace("-", "_")
    return name if name in PUBLISHED else str(Path(written).absolute())


@click.group("models", cls=LazyGroup, paths=COMMANDS)
def command() -> None:
    """Get, inspect, convert and time models."""
