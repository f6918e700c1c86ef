"""`edged top`"""

from __future__ import annotations

import contextlib
import select
import shutil
import sys
import termios
import time
import tty
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import psutil

from edged.cli import options
from edged.cli.control import in_words, verdict_lines
from edged.cli.tables import table_lines
from edged.core.errors import EdgedError
from edged.core.units import MB
from edged.daemon.control import ask
from edged.outputs.terminal import describe

Status = dict[str, Any]

EVENTS_SHOWN = 8
_OWN_SCREEN = "\x1b[?1049h\x1b[?25l\x1b[?7l"  # with no cursor, and long lines cut off
_BACK_TO_SHELL = "\x1b[?7h\x1b[?25h\x1b[?1049l"
_HOME, _CLEAR_LINE, _CLEAR_REST = "\x1b[H", "\x1b[K", "\x1b[J"


@click.command("top")
@click.option(
    "--interval",
    type=click.FloatRange(0.2, 3600),
    default=2.0,
    show_default=True,
    help="Seconds between updates.",
)
@click.option("--once", is_flag=True, help="Print one screen and end, as it does into a pipe.")
@options.state_dir_option
def command(interval: float, once: bool, state_dir: Path | None) -> None:
    """Watch the running daemon: cameras, stages, CPU, memory and the last events. q quits."""
    meter = _Meter(state_dir)
    meter.read()
    time.sleep(min(interval, 1.0))
    if once or not (sys.stdout.isatty() and sys.stdin.isatty()):
        click.echo("\n".join(meter.read()))
        return
    with _full_screen():
        while True:
            try:
                lines = meter.read()
            except EdgedError as error:  # it may be restarting
                lines = [click.style(str(error), fg="red")]
            shown = _fitted(lines, shutil.get_terminal_size().lines)
            click.echo(_HOME + f"{_CLEAR_LINE}\n".join(shown) + _CLEAR_REST, nl=False)
            if select.select([sys.stdin], [], [], interval)[0] and sys.stdin.read(1) in "qQ":
                return


def _fitted(lines: list[str], height: int) -> list[str]:
    if len(lines) <= height:
        return lines
    more = f"{len(lines) - height + 1} more lines; --once prints all"
    return [*lines[: height - 1], click.style(more, reverse=True)]


@contextlib.contextmanager
def _full_screen() -> Iterator[None]:
    settings = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    click.echo(_OWN_SCREEN, nl=False)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            yield
    finally:
        click.echo(_BACK_TO_SHELL, nl=False)
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, settings)


class _Meter:
    """Rates are those since the reading before."""

    def __init__(self, state_dir: Path | None) -> None:
        self._state_dir = state_dir
        self._totals: dict[tuple[object, ...], tuple[float, float]] = {}

    def read(self) -> list[str]:
        status = ask(self._state_dir, "status")
        events = ask(self._state_dir, "recent")[-EVENTS_SHOWN:]
        supervisor = {"name": "supervisor", "pid": status["pid"], "state": "running"}
        workers = [*status["stages"], *status["sides"], supervisor]
        return [
            *verdict_lines(status),
            "",
            *table_lines(
                ("camera", "state", "rules", "fps", "delay ms", "drops/s", "dropped", "slots"),
                [self._camera_row(name, camera) for name, camera in status["cameras"].items()],
            ),
            "",
            *table_lines(
                ("process", "state", "calls/s", "ms/call", "wait ms", "cpu %", "MB", "restarts"),
                [self._worker_row(worker) for worker in workers],
            ),
            "",
            *(describe(event, status.get("timezone")) for event in reversed(events)),
        ]

    def _camera_row(self, name: str, camera: Status) -> list[object]:
        return [
            name,
            camera["state"],
            in_words(camera),
            camera["fps"],
            camera["delay_ms"],
            self._rate(("drops", name), camera["frames_dropped"]),
            camera["frames_dropped"],
            f"{camera['slots'] - camera['slots_free']}/{camera['slots']}",
        ]

    def _worker_row(self, worker: Status) -> list[object]:
        name = worker["name"]
        calls = self._rate(("calls", name), worker["calls"]) if "calls" in worker else ""
        cpu = megabytes = ""
        if worker["pid"]:
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(worker["pid"])
                cpu = self._rate(("cpu", name), 100 * sum(process.cpu_times()[:2]))
                megabytes = f"{process.memory_full_info().pss / MB:.0f}"
        timing = [worker.get(key, "") for key in ("recent_ms", "wait_ms")]
        return [name, worker["state"], calls, *timing, cpu, megabytes, worker.get("restarts", "")]

    def _rate(self, key: tuple[object, ...], total: float) -> str:
        now = time.monotonic()
        earlier = self._totals.get(key)
        self._totals[key] = now, total
        if earlier is None or total < earlier[1]:
            return ""
        return f"{(total - earlier[1]) / (now - earlier[0]):.1f}"
