"""`edged events`"""

from __future__ import annotations

import contextlib
import csv
import io
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import click

from edged.cli import options
from edged.cli.options import read_moment
from edged.core.errors import EdgedError
from edged.daemon.control import ask
from edged.daemon.state_dir import SERVICE_STATE_DIR, default_state_dir
from edged.daemon.zone_note import noted_zone
from edged.evidence.export import CSV_COLUMNS, as_csv_row, as_json_line, as_text
from edged.evidence.history import History, HistoryEntry, HistoryFilter

USUAL_LIMIT = 20
POLL_S = 0.5
ASK_S = 1.0


def _names_option(name: str) -> Callable[[options.Command], options.Command]:
    help_text = f"Only of this {name}. May be repeated."
    return click.option(f"--{name}", f"{name}s", metavar="NAME", multiple=True, help=help_text)


@click.command("events")
@_names_option("camera")
@_names_option("rule")
@_names_option("label")
@_names_option("type")
@click.option(
    "--since",
    metavar="WHEN",
    help="From this time or age, such as 02:13, yesterday or 2h.",
)
@click.option("--until", metavar="WHEN", help="Before this time, or this age.")
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(min=0),
    help=f"Only the newest so many.  [default: {USUAL_LIMIT}; all with --since or in an export]",
)
@click.option("-f", "--follow", is_flag=True, help="Then print new events as they are stored.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "jsonl", "csv"], case_sensitive=False),
    default="text",
    show_default=True,
)
@options.state_dir_option
def command(
    since: str | None,
    until: str | None,
    limit: int | None,
    follow: bool,
    form: str,
    state_dir: Path | None,
    **names: tuple[str, ...],
) -> None:
    """List, follow or export past events, oldest first. The daemon need not be running."""
    state_dir = _find_state(state_dir)
    history, zone = History(state_dir), _zone(state_dir)
    first = None if since is None else read_moment(since, "--since", zone)
    end = None if until is None else read_moment(until, "--until", zone, after=first)
    where = HistoryFilter(**_as_stored(names, history), since=first, until=end)
    if limit is None and since is None and (form == "text" or follow):
        limit = USUAL_LIMIT
    try:
        shown = _write(_entries(history, where, limit, follow), form, zone, flush=follow)
    except KeyboardInterrupt:
        return
    if not shown:
        click.echo("No events match." if history.last_position() else "No events yet.", err=True)


def _find_state(state_dir: Path | None) -> Path:
    if state_dir is None:
        state_dir = default_state_dir()
        if not History(state_dir).exists and SERVICE_STATE_DIR.is_dir():
            state_dir = SERVICE_STATE_DIR
    elif not state_dir.is_dir():
        raise EdgedError(f"there is no state directory {state_dir}")
    if state_dir.is_dir() and not os.access(state_dir, os.R_OK | os.X_OK):
        raise EdgedError(f"only the owner of {state_dir} may read its history; try sudo")
    return state_dir


def _zone(state_dir: Path) -> str | None:
    """A running daemon knows best, since it may have been unable to write its note."""
    with contextlib.suppress(EdgedError, OSError):
        zone: str | None = ask(state_dir, "status", ASK_S).get("timezone")
        return zone
    return noted_zone(state_dir)


def _as_stored(names: dict[str, tuple[str, ...]], history: History) -> dict[str, list[str]]:
    """A name may be typed in any case, and with stray spaces."""
    known = history.choices() if any(names.values()) else {}
    stored: dict[str, list[str]] = {}
    for plural, typed in names.items():
        stored[plural] = []
        for name in map(str.strip, typed):
            present = known[plural.removesuffix("s")]
            alike = [each for each in present if each.casefold() == name.casefold()]
            stored[plural] += [name] if name in alike or not alike else alike
    return stored


def _entries(
    history: History, where: HistoryFilter, limit: int | None, follow: bool
) -> Iterator[HistoryEntry]:
    cursor = 0 if limit is None else history.position_before_newest(limit, where)
    while True:
        newest = history.last_position()
        if newest < cursor:  # the history has been removed, and begins again
            cursor = 0
        for entry in history.all_after(cursor, where):
            cursor = entry.position
            yield entry
        if not follow:
            return
        cursor = max(cursor, newest)
        time.sleep(POLL_S)


def _write(entries: Iterable[HistoryEntry], form: str, zone: str | None, *, flush: bool) -> int:
    if form != "text" and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    table = csv.writer(sys.stdout)
    if form == "csv":
        table.writerow(CSV_COLUMNS)
    count = 0
    for entry in entries:
        if form == "csv":
            table.writerow(as_csv_row(entry))
        else:
            print(as_text(entry, zone) if form == "text" else as_json_line(entry))
        if flush:
            sys.stdout.flush()
        count += 1
    sys.stdout.flush()
    return count
