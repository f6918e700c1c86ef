"""`edged arm`, `disarm`, `reload`, `status` and `trust`, which act on a running daemon."""

from __future__ import annotations

import contextlib
import json
import sys
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

import click

from edged.cli import options
from edged.cli.tables import print_table
from edged.config.problems import ConfigProblem
from edged.config.scalars import read_seconds
from edged.config.sources import read_fingerprint, tls_address
from edged.core.errors import EXIT_ERROR, EdgedError
from edged.daemon.armed_rules import UNSAVED
from edged.daemon.control import ask
from edged.daemon.state_dir import pins_folder
from edged.video.pins import Pins

SAVE_WAIT_S = 2.0  # for a slow card

cameras_argument = click.argument("cameras", metavar="[CAMERA]...", nargs=-1)

RELOAD_TIMEOUT_S = 30.0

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


def _duration(text: str) -> float:
    try:
        return read_seconds(text)
    except ConfigProblem as problem:
        raise click.BadParameter(f"{problem.message}. {problem.suggestion}") from None


@click.command("arm")
@cameras_argument
@click.option(
    "--delay",
    type=_duration,
    metavar="SECONDS",
    help="Time in which to leave.  [default: exit_delay]",
)
@click.option("--schedule", is_flag=True, help="Forget the last order, and follow the schedules.")
@options.state_dir_option
def arm_command(
    cameras: tuple[str, ...], delay: float | None, schedule: bool, state_dir: Path | None
) -> None:
    """Let the rules of these cameras, or of all, raise alarms until their schedule next changes."""
    order(state_dir, cameras, armed=None if schedule else True, delay=delay)


def order(state_dir: Path | None, cameras: tuple[str, ...], **arguments: Any) -> None:
    known = ask(state_dir, "status")["cameras"]
    if unknown := [name for name in cameras if name not in known]:  # before any camera obeys
        raise click.UsageError(f"there is no camera {unknown[0]!r}, only {', '.join(known)}")
    for camera in cameras or [None]:
        states = ask(state_dir, "arm", camera=camera, **arguments)
    for name, state in states.items():
        click.echo(f"{name}: {in_full(state)}")
    give_up_at = time.monotonic() + SAVE_WAIT_S
    while unsaved := [w for w in ask(state_dir, "status")["warnings"] if w.startswith(UNSAVED)]:
        if time.monotonic() >= give_up_at:
            click.echo(f"Warning: {unsaved[0]}", err=True)
            break
        time.sleep(0.1)


def in_words(camera: dict[str, Any]) -> str:
    state: str = camera["arming_state"]
    waits = state != "armed" and camera["arming_in"] is not None
    return f"armed in {camera['arming_in']} s" if waits else state


def in_full(camera: dict[str, Any]) -> str:
    """With why, and until when."""
    state, reason = in_words(camera), str(camera["arming_reason"])
    if state == "partly armed" or ": " in reason:
        return f"{state} ({reason})"
    return reason if state == camera["arming_state"] else state


@click.command("disarm")
@cameras_argument
@options.state_dir_option
def disarm_command(cameras: tuple[str, ...], state_dir: Path | None) -> None:
    """Silence the rules of these cameras, or of all, until their schedule next changes."""
    order(state_dir, cameras, armed=False)


@click.command("reload")
@options.state_dir_option
def reload_command(state_dir: Path | None) -> None:
    """Have the running daemon read its config again. A bad one is refused, and changes nothing."""
    changes = ask(state_dir, "reload", RELOAD_TIMEOUT_S)
    click.echo("Reloaded.")
    for key, heading in (
        ("opened", "Cameras opened"),
        ("removed", "Cameras removed"),
        ("needs_restart", "Not applied until a restart"),
    ):
        if changes[key]:
            click.echo(f"{heading}: {', '.join(changes[key])}")


@click.command("status")
@click.option("--json", "as_json", is_flag=True, help="Print everything, for a script.")
@options.state_dir_option
def status_command(as_json: bool, state_dir: Path | None) -> None:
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
    release = f" (edged {status['version']}, config {status['config_hash']})"
    return [
        f"{status['node']} is {click.style(verdict, fg=colour, bold=True)}, up {uptime}{release}",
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


@click.command("trust")
@click.argument("address", metavar="HOST:PORT")
@click.argument("fingerprint")
@options.state_dir_option
def trust_command(address: str, fingerprint: str, state_dir: Path | None) -> None:
    """Accept a camera's new certificate, in place of the one that was pinned.

    The fault, `edged status` and `edged doctor` each give the whole command. FINGERPRINT is the
    certificate's SHA-256. A running daemon connects at its next try, within seconds.
    """
    try:
        place = tls_address(f"rtsps://{address}")
    except ValueError:
        place = None
    if place is None or str(place) != address.lower():
        raise click.BadParameter("write it as in 192.0.2.10:322", param_hint="HOST:PORT")
    try:
        fingerprint = read_fingerprint(fingerprint)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="FINGERPRINT") from None
    folder = pins_folder(state_dir)
    try:
        if state_dir and not folder.is_dir():
            raise EdgedError(f"there is no state directory {folder}")
        Pins(folder).save(str(place), fingerprint)
    except PermissionError:
        raise EdgedError(f"only the owner of {folder} may accept a certificate; try sudo") from None
    click.echo(f"Accepted the certificate of {place}, for the daemon on {folder}.")
