"""`edged arm`"""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

import click

from edged.cli import shared_options
from edged.config.mistakes import Mistake
from edged.config.scalars import read_seconds
from edged.daemon.control import ask
from edged.daemon.cover import UNSAVED

SAVE_WAIT_S = 2.0  # for a slow card

cameras_argument = click.argument("cameras", metavar="[CAMERA]...", nargs=-1)


def _duration(text: str) -> float:
    try:
        return read_seconds(text)
    except Mistake as mistake:
        raise click.BadParameter(f"{mistake.message}. {mistake.suggestion}") from None


@click.command("arm")
@cameras_argument
@click.option(
    "--delay",
    type=_duration,
    metavar="SECONDS",
    help="Time in which to leave.  [default: exit_delay]",
)
@click.option("--schedule", is_flag=True, help="Forget the last order, and follow the schedules.")
@shared_options.state_dir_option
def command(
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
