"""A group of commands, each of which is imported only when it is used."""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping
from typing import Any

import click


class LazyGroup(click.Group):
    def __init__(self, *arguments: Any, paths: Mapping[str, str], **options: Any) -> None:
        """`paths` gives each command's `module:function` within `edged.cli`."""
        super().__init__(*arguments, **options)
        self._paths = paths

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._paths)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._paths:
            return None
        command: click.Command = pkgutil.resolve_name(f"edged.cli.{self._paths[cmd_name]}")
        # Or click would cut the sentence off at the end of the line.
        command.short_help = (command.help or "").split("\n\n")[0].split(". ")[0].rstrip(".")
        return command
