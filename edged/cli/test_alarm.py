"""`edged test-alarm`"""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable
from pathlib import Path

import click
import cv2
import numpy as np

from edged.cli import options
from edged.config.schema import OUTPUTS
from edged.core.errors import EXIT_ERROR
from edged.core.events import Event, make_event
from edged.outputs.destination import DeliveryResult, EventPicture, destinations

COLOURS = {"ok": "green", "note": "yellow", "failed": "red"}

CARD_SHAPE = (360, 640, 3)


@click.command("test-alarm")
@options.config_argument
@click.option("--camera", help="The camera that the alarm names.  [default: the first]")
def command(config: Path, camera: str | None) -> None:
    """Send a test alarm and its picture to every output, and say what arrived.

    The daemon may be running or not. Exits with 0 only if everything arrived.
    """
    loaded, _ = options.load_to_inspect(config, None, None)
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


def make_test_alarm(node: str, camera: str) -> tuple[Event, EventPicture]:
    message = "This is a test of the way from edged to you."
    event = make_event("test", node, camera, time.time(), test=True, message=message)
    card = np.full(CARD_SHAPE, (64, 44, 32), np.uint8)
    lines = (("TEST ALARM", 2.4, 160), (event["time"], 0.8, 230), (event["id"], 0.7, 270))
    for text, scale, baseline in lines:
        font, weight = cv2.FONT_HERSHEY_SIMPLEX, round(2 * scale)
        (width, _), _ = cv2.getTextSize(text, font, scale, weight)
        origin = (CARD_SHAPE[1] - width) // 2, baseline
        cv2.putText(card, text, origin, font, scale, (255, 255, 255), weight, cv2.LINE_AA)
    return event, EventPicture(camera, event["id"], cv2.imencode(".jpg", card)[1].tobytes())
