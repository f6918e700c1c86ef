"""The `edged` command."""

from __future__ import annotations

import io
import os
import sys
from pathlib import Path

import click

from edged import __version__
from edged.cli.lazy_group import LazyGroup
from edged.core.errors import EXIT_ERROR, EdgedError, describe_error

COMMANDS = {
    "demo": "demo:command",
    "init": "init:command",
    "doctor": "doctor:command",
    "run": "run:command",
    "replay": "replay:command",
    "check": "check:command",
    "status": "control:status_command",
    "top": "top:command",
    "events": "events:command",
    "sightings": "sightings:command",
    "counts": "sightings:counts_command",
    "what-if": "sightings:what_if_command",
    "mark": "events:mark_command",
    "export-crops": "events:export_crops_command",
    "backup": "backup:command",
    "restore": "backup:restore_command",
    "fleet": "fleet:command",
    "reload": "control:reload_command",
    "arm": "control:arm_command",
    "disarm": "control:disarm_command",
    "trust": "control:trust_command",
    "test-alarm": "test_alarm:command",
    "graph": "check:graph_command",
    "schema": "check:schema_command",
    "eval": "eval:command",
    "collect": "train:collect_command",
    "train": "train:command",
    "models": "models:command",
    "install-service": "install_service:command",
}


@click.group(
    cls=LazyGroup,
    paths=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__)
def edged() -> None:
    """Watch cameras, and send alarms to phones, MQTT and relays."""


def main() -> None:
    _open_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the locale lacks
    try:
        edged(prog_name="edged")
    except EdgedError as error:
        _fail(str(error), error.exit_code)
    except OSError as error:
        _fail(describe_error(error, brief=True), EXIT_ERROR)


def _open_closed_streams() -> None:
    """Or the first socket that is opened would take a stream's number, and be written to."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            stream = Path(os.devnull).open(mode)  # noqa: SIM115
            os.set_inheritable(stream.fileno(), True)
            setattr(sys, name, stream)


def _fail(message: str, exit_code: int) -> None:
    from edged.daemon.logs import report_fatal

    report_fatal(message)
    sys.exit(exit_code)
