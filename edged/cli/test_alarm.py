"""`edged test-alarm`"""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from edged.cli import options
from edged.config.schema import OUTPUTS, Config
from edged.core.errors import EXIT_ERROR
from edged.outputs.destination import DeliveryError, DeliveryResult, destinations
from edged.outputs.relays import relay_for
from edged.outputs.test_alarm import make_test_alarm

COLOURS = {"ok": "green", "note": "yellow", "failed": "red"}

ACTION_SECONDS = 2.0


@click.command("test-alarm")
@options.config_argument
@click.option("--camera", help="The camera that the alarm names.  [default: the first]")
@click.option("--actions", is_flag=True, help="Also switch each action on for two seconds.")
def command(config: Path, camera: str | None, actions: bool) -> None:
    """Send a test alarm and its picture to every output, and say what arrived.

    The daemon may be running or not. Exits with 0 only if everything arrived.
    """
    loaded, _ = options.load_to_inspect(config, None, None)
    node, cameras = loaded.config.node, loaded.config.cameras
    switched = loaded.config.actions if actions else {}
    if not (configured := destinations(loaded.config)) and not switched:
        sections = " or ".join(f"`{key}`" for key in OUTPUTS)
        raise loaded.error([], "alarms go only to the terminal", f"Add {sections}.")
    if camera is not None and camera not in cameras:
        raise click.BadParameter(f"the cameras are {', '.join(cameras)}", param_hint="--camera")
    event, picture = make_test_alarm(node, camera or next(iter(cameras), "test"))
    click.echo(f"Test alarm {event['id']}, from camera {event['camera']} of {node}")
    arrived = [_tell(each.title, each.test(event, picture)) for each in configured]
    arrived += [_tell(f"the action {name}", _try_action(name, loaded.config)) for name in switched]
    sys.exit(0 if all(arrived) else EXIT_ERROR)


def _try_action(name: str, config: Config) -> Iterator[DeliveryResult]:
    relay = relay_for(
        f"{name}.test" if config.actions[name].mqtt else name, config.actions[name], config
    )
    try:
        relay.connect()
        try:
            relay.start()
            yield DeliveryResult("ok", "it was switched on")
            time.sleep(ACTION_SECONDS)
        finally:
            relay.stop()
        yield DeliveryResult("ok", "it was switched off")
    except DeliveryError as error:
        yield DeliveryResult("failed", f"it cannot be switched: {error}")


def _tell(title: str, results: Iterable[DeliveryResult]) -> bool:
    click.secho(f"\n{title[0].upper()}{title[1:]}", bold=True)
    verdicts = set()
    for verdict, text in results:
        click.echo(f"  {click.style(f'{verdict:6}', fg=COLOURS[verdict])}  {text}")
        verdicts.add(verdict)
    return "failed" not in verdicts
