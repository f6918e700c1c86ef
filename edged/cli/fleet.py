"""`edged fleet`"""

from __future__ import annotations

import json
import os
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import click
import msgspec

from edged.cli.options import load
from edged.cli.tables import print_table
from edged.config.outputs import Mqtt
from edged.core.errors import EXIT_ERROR
from edged.core.events import moment_of
from edged.outputs.terminal import printable
from edged.tools.fleet import FleetNode, survey

PASSWORD_VARIABLE = "EDGED_MQTT_PASSWORD"
NAME_WIDTH = 40


@click.command("fleet")
@click.argument("config", type=click.Path(path_type=Path), required=False)
@click.option("--host", help="The broker.  [default: the config's]")
@click.option("--port", type=click.IntRange(1, 65535), metavar="PORT")
@click.option("--username", help=f"Its password is read from {PASSWORD_VARIABLE}.")
@click.option("--tls", is_flag=True, default=None, help="Trust the system's authorities.")
@click.option("--prefix", help="The nodes' mqtt.prefix.  [default: edged]")
@click.option("--json", "as_json", is_flag=True, help="Print a list of objects, for a script.")
def command(config: Path | None, as_json: bool, **options: Any) -> None:
    """List every node on a broker, with its health. Exits with 0 only if all are healthy.

    The broker is that of any node's CONFIG, or the one that the options describe.
    """
    settings = _broker(config, {key: value for key, value in options.items() if value})
    nodes = survey(settings)
    if as_json:
        click.echo(json.dumps(msgspec.to_builtins(nodes), indent=2))
    elif nodes:
        _show(nodes)
    else:
        click.echo(f"{settings.address} shows this account no node under {settings.prefix}/.")
    sys.exit(0 if {node.health for node in nodes} == {"healthy"} else EXIT_ERROR)


def _broker(config: Path | None, options: dict[str, Any]) -> Mqtt:
    if config is not None:
        if options.keys() - {"prefix"}:  # or the config's password would go to another server
            raise click.UsageError("give either a config, or the broker's options")
        loaded = load(config, None, None)
        if loaded.config.mqtt is None:
            raise loaded.error([], "there is no broker to ask", "Add `mqtt`, or give --host.")
        options = msgspec.structs.asdict(loaded.config.mqtt) | options
    elif "host" not in options:
        raise click.UsageError("give a config with an `mqtt` section, or --host")
    elif "username" in options:
        options["password"] = os.environ.get(PASSWORD_VARIABLE)
    try:
        return Mqtt(**options)
    except ValueError as error:
        raise click.UsageError(str(error)) from None


def _show(nodes: list[FleetNode]) -> None:
    print_table(
        ("node", "health", "cameras", "armed", "up since", "version", "config", "notes"),
        map(_row, nodes),
    )
    tally = Counter(node.health for node in nodes)
    click.echo("\n" + ", ".join(f"{count} {health}" for health, count in sorted(tally.items())))


def _row(node: FleetNode) -> tuple[str, ...]:
    first, *others = [*node.problems, *node.warnings] or [""]
    armed = {True: "yes", False: "no", None: ""}[node.armed]
    return (
        printable(node.node)[:NAME_WIDTH],
        node.health,
        f"{node.cameras_healthy} of {node.cameras}" if node.cameras else "",
        "partly" if node.arming_state == "partly armed" else armed,
        _local_time(node.started),
        *(printable(text or "")[:NAME_WIDTH] for text in (node.version, node.config_hash)),
        printable(first) + (f" (and {len(others)} more)" if others else ""),
    )


def _local_time(text: str | None) -> str:
    try:
        moment = moment_of({"time": text})
        return moment.astimezone().strftime("%Y-%m-%d %H:%M") if moment else ""
    except (ValueError, OverflowError):
        return ""
