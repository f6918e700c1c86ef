"""`edged status`"""

from __future__ import annotations

import contextlib
import json
import sys
from datetime import timedelta
from pathlib import Path
from typing import Any

import click

from edged.cli import shared_options
from edged.cli.arm import in_full
from edged.cli.tables import print_table
from edged.daemon.control import ask
from edged.errors import EXIT_ERROR, EdgedError

STAGE_COLUMNS = {
    "stage": "name",
    "pid": "pid",
    "state": "state",
    "restarts": "restarts",
    "calls": "calls",
    "failures": "failures",
    "ms/call": "recent_ms",
}
CAMERA_COLUMNS = {
    "state": "state",
    "fps": "fps",
    "done": "frames_done",
    "dropped": "frames_dropped",
    "free slots": "slots_free",
}


@click.command("status")
@click.option("--json", "as_json", is_flag=True, help="Print everything, for a script.")
@shared_options.state_dir_option
def command(as_json: bool, state_dir: Path | None) -> None:
    """Ask the running daemon how it is. Exits with 0 only if it is healthy."""
    status = ask(state_dir, "status")
    if as_json:
        click.echo(json.dumps(status, indent=2, ensure_ascii=False))
    else:
        _show(status)
        with contextlib.suppress(EdgedError):  # the verdict stands, whatever has happened since
            if link := ask(state_dir, "page"):
                click.echo(f"\nThe web page is at {link}")
    sys.exit(0 if status["healthy"] else EXIT_ERROR)


def verdict_lines(status: dict[str, Any]) -> list[str]:
    verdict, colour = ("healthy", "green") if status["healthy"] else ("unhealthy", "red")
    uptime = timedelta(seconds=round(status["uptime"]))
    return [
        f"{status['node']} is {click.style(verdict, fg=colour, bold=True)}, up {uptime}",
        *(f"  {problem}" for problem in status["problems"]),
        *(click.style(f"  warning: {warning}", fg="yellow") for warning in status["warnings"]),
    ]


def _show(status: dict[str, Any]) -> None:
    click.echo("\n".join([*verdict_lines(status), ""]))
    cameras = status["cameras"].items()
    rows = [(name, *_cells(each, CAMERA_COLUMNS), in_full(each)) for name, each in cameras]
    print_table(("camera", *CAMERA_COLUMNS, "rules"), rows)
    click.echo()
    workers = [*status["stages"], *status["sides"]]
    print_table(tuple(STAGE_COLUMNS), [_cells(worker, STAGE_COLUMNS) for worker in workers])


def _cells(entry: dict[str, Any], columns: dict[str, str]) -> list[object]:
    return ["" if entry.get(key) is None else entry[key] for key in columns.values()]
