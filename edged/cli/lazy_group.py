"""A group of commands, each of which is imported only when it is used."""

from __future__ import annotations

import pkgutil
from collections.abc import Sequence
from typing import Any

import click

# Any other command is the `command` of the module that has its name.
COMMAND_PATHS = {
    "arm": "edged.cli.arm:command",
    "disarm": "edged.cli.disarm:command",
    "reload": "edged.cli.reload:command",
    "status": "edged.cli.status:command",
    "import": "edged.cli.models.import_:command",
}


class LazyGroup(click.Group):
    def __init__(self, *arguments: Any, package: str, names: Sequence[str], **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._package = package
        self._names = names

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._names)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._names:
            return None
        own = f"{self._package}.{cmd_name.replace('-', '_')}:command"
        command: click.Command = pkgutil.resolve_name(COMMAND_PATHS.get(cmd_name, own))
        # Or click would cut the sentence off at the end of the line.
        command.short_help = (command.help or "").split("\n\n")[0].split(". ")[0].rstrip(".")
        return command
