"""`edged replay`"""

from __future__ import annotations

import contextlib
import json
import sys
import time
from pathlib import Path

import click
from tqdm import tqdm

from edged.cli import options
from edged.cli.options import loader, read_moment, targets_argument
from edged.cli.tables import print_table
from edged.core.events import Event
from edged.daemon.finished import FinishedFrame
from edged.daemon.health import camera_warnings
from edged.daemon.replay import has_schedules, in_replay_order, replay, require_files
from edged.outputs.terminal import describe, what_happened
from edged.runtime.dispatcher import Dispatcher
from edged.tools.recorder import Recorder, Trace
from edged.video.files import probe_file

_DIRECTORY = click.Path(file_okay=False, path_type=Path)


@click.command("replay")
@targets_argument
@click.option(
    "--at",
    metavar="WHEN",
    help="When the recording began, such as 2026-01-31T22:15. Without it, schedules are ignored.",
)
@click.option(
    "--executor",
    type=click.Choice(["pipeline", "task", "sequential"]),
    default="pipeline",
    show_default=True,
    help="A process per stage, threads, or one thread. The events are the same.",
)
@click.option(
    "--events",
    "events_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the events here, as JSON Lines, instead of to the terminal.",
)
@click.option("--mot", type=_DIRECTORY, help="Write CAMERA-LABEL.txt tracks, as in MOTChallenge.")
@click.option("--render", type=_DIRECTORY, help="Write an annotated CAMERA.mp4.")
@click.option(
    "--trace",
    "trace_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a timeline of every frame and stage, for ui.perfetto.dev.",
)
@options.model_options
def command(
    targets: tuple[str, ...],
    at: str | None,
    executor: str,
    events_path: Path | None,
    mot: Path | None,
    render: Path | None,
    trace_path: Path | None,
    model_dir: Path | None,
    detector: str | None,
) -> None:
    """Run video files, or a config's, as fast as possible. Nothing is dropped or published."""
    loaded = loader(targets, model_dir, detector)()
    require_files(loaded)
    zone = loaded.config.timezone
    recorded_at = None if at is None else read_moment(at, "--at", zone)
    if at is None and has_schedules(loaded):
        click.echo("Schedules are ignored. To apply them, give the recording's --at.", err=True)
    cameras = loaded.config.cameras
    files = {name: probe_file(camera.source) for name, camera in cameras.items()}
    rates = {name: min(files[name].rate, camera.fps) for name, camera in cameras.items()}
    events: list[Event] = []
    started = time.monotonic()
    with contextlib.ExitStack() as outputs:
        if events_path:
            events_path.parent.mkdir(parents=True, exist_ok=True)
            events_path.touch()  # fail now, not after an hour's work
            outputs.callback(_write_events, events_path, events)
        recorder = outputs.enter_context(Recorder(cameras, rates, mot=mot, render=render))
        trace = trace_path and outputs.enter_context(contextlib.closing(Trace(trace_path)))
        frames = sum(round(files[name].seconds * rates[name]) for name in cameras)
        progress = outputs.enter_context(
            tqdm(total=frames or None, unit=" frames", disable=None, leave=False)
        )

        def observe(frame: FinishedFrame) -> None:
            recorder.write(frame)
            if trace:
                trace.write(frame)
            events.extend(frame.events)
            if not events_path:
                for event in frame.events:
                    line = describe(event, zone) if at else what_happened(event)
                    progress.write(f"{_position(event['stream_time'])}  {line}")
            progress.update()

        dispatcher = replay(loaded, executor, observe, recorded_at)
    _summarise(dispatcher, len(events), time.monotonic() - started)
    for name, queue in dispatcher.cameras.items():
        for warning in camera_warnings(name, cameras[name], queue.record.readings):
            click.echo(f"warning: {warning}", err=True)


def _position(seconds: float) -> str:
    """As a player shows it, such as `1:07.4`."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    whole = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{whole}:{tenths / 10:04.1f}"


def _write_events(path: Path, events: list[Event]) -> None:
    """Also when the replay breaks off, but an earlier run's file is not emptied for nothing."""
    if events or sys.exc_info()[0] is None:
        lines = (
            json.dumps(e, ensure_ascii=False) + "\n" for e in sorted(events, key=in_replay_order)
        )
        path.write_text("".join(lines), encoding="utf-8")


def _summarise(dispatcher: Dispatcher, events: int, seconds: float) -> None:
    rows = [
        (s.name, s.timing.calls, s.timing.failures, f"{s.timing.mean_seconds * 1000:.2f}")
        for s in dispatcher.replicas
    ]
    print_table(("stage", "calls", "failures", "ms/call"), rows, err=True)
    for name, queue in dispatcher.cameras.items():
        for reason, count in (queue.record.dropped + queue.record.discarded).items():
            click.echo(f"{name}: {count} dropped ({reason})", err=True)
    frames = sum(queue.record.frames_done for queue in dispatcher.cameras.values())
    click.echo(f"{frames} frames in {seconds:.1f} s, {events} events", err=True)
