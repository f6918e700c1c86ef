"""`edged test-alarm`"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from pathlib import Path

import click

from edged.cli import shared_options
from edged.config.schema import OUTPUTS
from edged.errors import EXIT_ERROR
from edged.outputs.destination import DeliveryResult, destinations
from edged.outputs.rehearsal import make_test_alarm

COLOURS = {"ok": "green", "note": "yellow", "failed": "red"}


@click.command("test-alarm")
@shared_options.config_argument
@click.option("--camera", help="The camera that the alarm names.  [default: the first]")
def command(config: Path, camera: str | None) -> None:
    """Send a test alarm and its picture to every output, and say what arrived.

    The daemon may be running or not. Exits with 0 only if everything arrived.
    """
    loaded, _ = shared_options.load_to_inspect(config, None, None)
    node, cameras = loaded.config.node, loaded.config.cameras
    if not (configured := destinations(loaded.config)):
        sections = " or ".join(f"`{key}`" for key in OUTPUTS)
        raise loaded.error([], "alarms go only to the terminal", f"Add {sections}.")
    if camera is not None and camera not in cameras:
        raise click.BadParameter(f"the cameras are {', '.join(cameras)}", param_hint="--camera")
    event, picture = make_test_alarm(node, camera or next(iter(cameras)))
    click.echo(f"Test alarm {event['id']}, from camera {event['camera']} of {node}")
    arrived = [_tell(each.title, each.test(event, picture)) for each in configured]
    sys.exit(0 if all(arrived) else EXIT_ERROR)


def _tell(title: str, results: Iterable[DeliveryResult]) -> bool:
    click.secho(f"\n{title[0].upper()}{title[1:]}", bold=True)
    verdicts = set()
    for verdict, text in results:
        click.echo(f"  {click.style(f'{verdict:6}', fg=COLOURS[verdict])}  {text}")
        verdicts.add(verdict)
    return "failed" not in verdicts
