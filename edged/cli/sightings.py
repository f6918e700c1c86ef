"""`edged sightings`, `counts` and `what-if`, which look back at what was seen."""

from __future__ import annotations

import csv
import heapq
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import click
import msgspec

from edged.cli import options
from edged.cli.stored import StoredState, filter_options, format_option, print_as_utf8
from edged.cli.tables import print_table
from edged.config.problems import suggest
from edged.config.scalars import written
from edged.config.variables import borrowed_secrets
from edged.core.events import encode
from edged.evidence.counts import COLUMNS, Unit, count_rows
from edged.evidence.counts_file import CountStore, coverage
from edged.evidence.export import csv_cell
from edged.evidence.history import HistoryFilter
from edged.evidence.sightings import SightingStore, describe_sighting
from edged.outputs.terminal import printable
from edged.vision.observations import Sighting, outline_of

USUAL_LIMIT = 20
SHORTEST_GAP = 5.0  # seconds of not watching that are worth a line
NOT_WATCHING = {
    "down": "edged was not running",
    "offline": "the camera was offline",
    "tampered": "the camera was tampered with",
    "overloaded": "the board was overloaded, and dropped frames",
    "not_analysed": "the camera's frames were not analysed",
}


@click.command("sightings")
@filter_options
@click.option("--at", metavar="WHEN", help="The five minutes before and after this time.")
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(0, 100_000),
    help=f"Only the newest so many.  [default: {USUAL_LIMIT}; all with --since or in an export]",
)
@format_option("jsonl")
def command(
    at: str | None, limit: int | None, form: str, state_dir: Path | None, **filters: Any
) -> None:
    """List who was seen, why they raised no alarm, and when a camera was not watching."""
    state = StoredState(state_dir)
    store = SightingStore(state.path)
    where = state.filter(store.choices, **filters)
    if at:
        moment = options.read_moment(at, "--at", state.zone)
        where = replace(where, since=moment - 300, until=moment + 300)
    if where.cameras:
        known = sorted({*store.choices()["camera"], *CountStore(state.path).cameras()})
        if unknown := [name for name in where.cameras if name not in known]:
            message = f"nothing is stored of {unknown[0]!r}. {suggest(unknown[0], known) or ''}"
            raise click.BadParameter(message, param_hint="--camera")
    if limit is None and where.since is None and form == "text":
        limit = USUAL_LIMIT
    if limit is None:
        cameras = where.cameras or store.choices()["camera"]
        each_camera = [(each for page in store.pages(c, where) for each in page) for c in cameras]
        sightings: Iterator[Sighting] = heapq.merge(*each_camera, key=lambda each: each.start)
    else:
        newest = [each for each, _ in reversed(store.newest(where, limit))]
        sightings, where = (
            iter(newest),
            replace(where, since=newest[0].start if newest else where.since),
        )
    if form == "jsonl":
        print_as_utf8()
        for sighting in sightings:
            print(
                encode(describe_sighting(sighting) | {"path": outline_of(sighting.path)}).decode()
            )
        return
    lines = ((each.start, _in_words(each)) for each in sightings)
    line = ""
    for start, line in heapq.merge(lines, _gaps(state, where)):
        print(f"{_local(start, state.zone)} {line}")
    if not line:
        click.echo("Nothing was seen.", err=True)


def _in_words(sighting: Sighting) -> str:
    number = f" #{sighting.track_id}" if sighting.track_id else ""
    head = f"{sighting.camera}: {sighting.label}{number} for {sighting.end - sighting.start:.0f} s"
    rules = list(dict.fromkeys(alarm.rule for alarm in sighting.alarms))
    lines = [f"{head}: {'alarm from ' + ', '.join(rules) if rules else 'no alarm'}"]
    lines += [
        f"    {each.rule}: {each.text}" if each.rule else f"    {each.text}"
        for each in sighting.reasons
    ]
    return "\n".join(map(printable, lines))


def _gaps(state: StoredState, where: HistoryFilter) -> list[tuple[float, str]]:
    store, running = CountStore(state.path), bool(state.status)
    spans = store.spans(where, running=running)
    until = min(where.until or time.time(), time.time())
    since = where.since or (spans[0].start if spans else until)
    gaps = []
    for camera in where.cameras or sorted({s.camera for s in spans}) or ["every camera"]:
        for span in coverage(spans, camera, since, until):
            if span.state in NOT_WATCHING and span.end - span.start >= SHORTEST_GAP:
                end = _local(span.end, state.zone)
                gaps.append(
                    (span.start, printable(f"{camera}: {NOT_WATCHING[span.state]}, until {end}"))
                )
    return sorted(gaps)


def _local(moment: float, zone: str | None) -> str:
    return written(datetime.fromtimestamp(moment, timezone.utc), zone, "%Y-%m-%d %H:%M:%S")


@click.command("counts")
@filter_options
@click.option(
    "--by",
    "unit",
    type=click.Choice(["hour", "day", "month"], case_sensitive=False),
    default="hour",
    show_default=True,
)
@format_option("json", "csv")
def counts_command(unit: Unit, form: str, state_dir: Path | None, **filters: Any) -> None:
    """List the crossings of each line, and the most that each zone held, armed or not."""
    state = StoredState(state_dir)
    store = CountStore(state.path)
    where = state.filter(store.choices, **filters)
    rows = count_rows(store, where, unit, state.zone, running=bool(state.status))
    if form == "text":
        print_table(COLUMNS, map(_count_cells, rows))
        return
    print_as_utf8()
    if form == "json":
        print(msgspec.json.encode(list(rows)).decode())
    else:
        table = csv.writer(sys.stdout)
        table.writerow(COLUMNS)
        table.writerows(map(csv_cell, row.values()) for row in rows)


def _count_cells(row: dict[str, Any]) -> list[object]:
    start, *cells, share = ("" if value is None else value for value in row.values())
    watched = "not watched" if share == 0 else share and f"{share:.0%}"
    return [
        str(start)[:16].replace("T", " "),
        *(printable(c) if isinstance(c, str) else c for c in cells),
        watched,
    ]


@click.command("what-if")
@options.config_argument
@filter_options
@format_option("json")
def what_if_command(config: Path, form: str, state_dir: Path | None, **filters: Any) -> None:
    """Try a config's rules on the stored paths of the last week, or of the time given."""
    from edged.evidence.what_if import verdict_line, what_if

    with borrowed_secrets():
        loaded, _ = options.load_to_inspect(config, None, None)
    state, cameras = StoredState(state_dir), loaded.config.cameras
    names = {"camera": list(cameras), "rule": [r.name for c in cameras.values() for r in c.rules]}
    filters["since"] = filters["since"] or "7d"
    where = state.filter(lambda: names, **filters)
    if unknown := [name for name in where.cameras if name not in cameras]:
        raise click.BadParameter(f"the config has no camera {unknown[0]!r}", param_hint="--camera")
    outcomes = {
        name: what_if(state.path, loaded.config, name, where, running=bool(state.status))
        for name in where.cameras or cameras
    }
    totals = {
        fate: sum(getattr(o, fate) for o in outcomes.values()) for fate in ("kept", "lost", "added")
    }
    if form == "json":
        print_as_utf8()
        print(msgspec.json.encode(totals | {"cameras": outcomes}).decode())
        return
    for name, outcome in outcomes.items():
        click.secho(f"{name}: {outcome.sightings} sightings", bold=True)
        if outcome.rules:
            rows = [(rule, t.kept, t.lost, t.added) for rule, t in sorted(outcome.rules.items())]
            print_table(("rule", "kept", "lost", "added"), rows)
        if marked := verdict_line(outcome):
            click.echo(f"Of the marked alarms, it {marked}.")
        for fate in ("lost", "added"):
            for each in outcome.examples[fate][:3]:
                start = datetime.fromisoformat(each["start"].replace("Z", "+00:00")).timestamp()
                click.echo(
                    printable(
                        f"  {fate}: {_local(start, state.zone)} {each['label']} at {each['rule']}"
                    )
                )
        for text in outcome.unknown:
            click.echo(f"Note: {text}")
        click.echo()
    click.echo("In all: {kept} kept, {lost} lost, {added} added.".format(**totals))
