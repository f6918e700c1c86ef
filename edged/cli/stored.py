"""What the commands that read the state directory share: its place, and the filters."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import click

from edged.cli import options
from edged.core.errors import EdgedError
from edged.daemon.control import ask
from edged.daemon.state_dir import SERVICE_STATE_DIR, default_state_dir
from edged.daemon.zone_note import noted_zone
from edged.evidence.history import History, HistoryFilter

ASK_S = 1.0


def filter_options(command: options.Command) -> options.Command:
    """Adds `state_dir`, and the arguments of `StoredState.filter`."""
    since = "From this time or age, such as 02:13, yesterday or 2h."
    decorators = [
        *(
            click.option(
                f"--{name}",
                f"{name}s",
                metavar="NAME",
                multiple=True,
                help=f"Only of this {name}. May be repeated.",
            )
            for name in ("camera", "rule", "label")
        ),
        click.option("--since", metavar="WHEN", help=since),
        click.option("--until", metavar="WHEN", help="Before this time, or this age."),
        options.state_dir_option,
    ]
    for decorator in reversed(decorators):
        command = decorator(command)
    return command


def format_option(*forms: str) -> Callable[[options.Command], options.Command]:
    choice = click.Choice(["text", *forms], case_sensitive=False)
    return click.option("--format", "form", type=choice, default="text", show_default=True)


def print_as_utf8() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")


class StoredState:
    def __init__(self, state_dir: Path | None, *, must_exist: bool = True) -> None:
        if state_dir is None:
            state_dir = default_state_dir()
            if not History(state_dir).exists and SERVICE_STATE_DIR.is_dir():
                state_dir = SERVICE_STATE_DIR
        elif must_exist and not state_dir.is_dir():
            raise EdgedError(f"there is no state directory {state_dir}")
        if state_dir.is_dir() and not os.access(state_dir, os.R_OK | os.X_OK):
            raise EdgedError(f"only the owner of {state_dir} may read its history; try sudo")
        self.path = state_dir

    @cached_property
    def status(self) -> dict[str, Any]:
        """The daemon's; empty if it is not running."""
        with contextlib.suppress(EdgedError, OSError):
            return dict(ask(self.path, "status", ASK_S))
        return {}

    @cached_property
    def zone(self) -> str | None:
        """A running daemon knows best, since it may have been unable to write its note."""
        return self.status.get("timezone") if self.status else noted_zone(self.path)

    def filter(
        self,
        choices: Callable[[], Mapping[str, list[str]]],
        since: str | None,
        until: str | None,
        **names: tuple[str, ...],
    ) -> HistoryFilter:
        """A name may be typed in any case, and with stray spaces."""
        first = None if since is None else options.read_moment(since, "--since", self.zone)
        end = (
            None if until is None else options.read_moment(until, "--until", self.zone, after=first)
        )
        known = choices() if any(names.values()) else {}
        stored: dict[str, list[str]] = {}
        for plural, typed in names.items():
            stored[plural] = []
            for name in map(str.strip, typed):
                present = known.get(plural.removesuffix("s"), [])
                alike = [each for each in present if each.casefold() == name.casefold()]
                stored[plural] += [name] if name in alike or not alike else alike
        return HistoryFilter(**stored, since=first, until=end)

    @contextlib.contextmanager
    def as_owner(self) -> Iterator[None]:
        """What root made there, the service could neither change nor remove."""
        if os.geteuid() != 0 or not self.path.is_dir():
            yield
            return
        owner, group = self.path.stat(), os.getegid()
        os.setegid(owner.st_gid)
        os.seteuid(owner.st_uid)
        try:
            yield
        finally:
            os.seteuid(0)
            os.setegid(group)
