"""`edged test-alarm`"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from pathlib import Path

import click

from edged.cli import shared_options
from edged.errors import EXIT_ERROR
from edged.outputs.rehearsal import Finding, make_test_alarm, try_broker, try_webhook

COLOURS = {"ok": "green", "note": "yellow", "failed": "red"}


@click.command("test-alarm")
@shared_options.config_argument
@click.option("--camera", help="The camera that the alarm names.  [default: the first]")
def command(config: Path, camera: str | None) -> None:
    """Send a test alarm and its picture to the broker and the webhook, and say what arrived.

    The daemon may be running or not. Exits with 0 only if everything arrived.
    """
    loaded, _ = shared_options.load_to_inspect(config, None, None)
    node, cameras = loaded.config.node, loaded.config.cameras
    mqtt, webhook = loaded.config.mqtt, loaded.config.webhook
    if mqtt is None and webhook is None:
        raise loaded.error([], "alarms go only to the terminal", "Add `mqtt` or `webhook`.")
    if camera is not None and camera not in cameras:
        raise click.BadParameter(f"the cameras are {', '.join(cameras)}", param_hint="--camera")
    event, picture = make_test_alarm(node, camera or next(iter(cameras)))
    click.echo(f"Test alarm {event['id']}, from camera {event['camera']} of {node}")
    arrived = True
    if mqtt is not None:
        arrived &= _tell(f"The MQTT broker at {mqtt.address}", try_broker(mqtt, event, picture))
    if webhook is not None:
        arrived &= _tell(f"The webhook at {webhook.address}", try_webhook(webhook, event, picture))
    sys.exit(0 if arrived else EXIT_ERROR)


def _tell(receiver: str, findings: Iterable[Finding]) -> bool:
    click.secho(f"\n{receiver}", bold=True)
    verdicts = set()
    for verdict, text in findings:
        click.echo(f"  {click.style(f'{verdict:6}', fg=COLOURS[verdict])}  {text}")
        verdicts.add(verdict)
    return "failed" not in verdicts
