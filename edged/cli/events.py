"""`edged events`, `mark` and `export-crops`, which work on the history."""

from __future__ import annotations

import csv
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

import click

from edged.cli import options
from edged.cli.stored import StoredState, filter_options, format_option, print_as_utf8
from edged.config.schema import Evidence
from edged.evidence import marks
from edged.evidence.export import CSV_COLUMNS, as_csv_row, as_json_line, as_text
from edged.evidence.history import History, HistoryEntry, HistoryFilter, Verdict

USUAL_LIMIT = 20
POLL_S = 0.5


@click.command("events")
@filter_options
@click.option(
    "--type", "types", metavar="NAME", multiple=True, help="Only of this type. May be repeated."
)
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(min=0),
    help=f"Only the newest so many.  [default: {USUAL_LIMIT}; all with --since or in an export]",
)
@click.option("-f", "--follow", is_flag=True, help="Then print new events as they are stored.")
@format_option("jsonl", "csv")
def command(
    limit: int | None, follow: bool, form: str, state_dir: Path | None, **filters: Any
) -> None:
    """List, follow or export past events, oldest first. The daemon need not be running."""
    state = StoredState(state_dir)
    history = History(state.path)
    where = state.filter(history.choices, **filters)
    if limit is None and where.since is None and (form == "text" or follow):
        limit = USUAL_LIMIT
    try:
        shown = _write(_entries(history, where, limit, follow), form, state.zone, flush=follow)
    except KeyboardInterrupt:
        return
    if not shown:
        click.echo("No events match." if history.last_position() else "No events yet.", err=True)


@click.command("mark")
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option("--right", "verdict", flag_value="right", help="It was a true alarm.")
@click.option("--false", "verdict", flag_value="false", help="It was a false alarm.")
@click.option("--unmark", "verdict", flag_value="", help="Take that back.")
@click.option("--keep/--release", "keep", default=None, help="Keep it from expiring, or let it.")
@click.option("--delete", is_flag=True, help="Delete it, with its picture and clip.")
@options.state_dir_option
def mark_command(
    ids: tuple[str, ...],
    verdict: Verdict | Literal[""] | None,
    keep: bool | None,
    delete: bool,
    state_dir: Path | None,
) -> None:
    """Mark alarms as right or false, keep them, or delete them. `edged events` shows their ids."""
    if delete == (verdict is not None or keep is not None):
        raise click.UsageError(
            "give --delete, or any of --right, --false, --unmark, --keep, --release"
        )
    state = StoredState(state_dir)
    max_mb = state.status.get("history_max_mb", Evidence().max_mb)
    for entry in [marks.find_alarm(state.path, typed) for typed in ids]:
        event_id = entry.event["id"]
        with state.as_owner():
            if delete and marks.delete_alarm(state.path, entry):
                click.echo(f"The clip of {event_id} stays, since it shows other alarms too.")
            if verdict is not None:
                marks.set_verdict(state.path, event_id, verdict or None)
            if keep is not None:
                marks.set_kept(state.path, event_id, max_mb, kept=keep)
        changed = History(state.path).find(event_id)
        click.echo(as_text(changed, state.zone) if changed else f"Deleted {event_id}.")


@click.command("export-crops")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@options.state_dir_option
def export_crops_command(folder: Path, state_dir: Path | None) -> None:
    """Save the objects of marked alarms in FOLDER/right and FOLDER/false, for `edged train`."""
    from edged.tools.train.marked import export_crops

    saved = export_crops(StoredState(state_dir).path, folder)
    click.echo(f"Saved {saved['right']} right and {saved['false']} false in {folder}.")
    if saved["missing"]:
        click.echo(
            f"{saved['missing']} marked alarm(s) no longer have a sighting with a thumbnail."
        )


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
    if form != "text":
        print_as_utf8()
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
