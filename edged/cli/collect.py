"""`edged collect`"""

from __future__ import annotations

import shlex
from pathlib import Path

import click
from tqdm import tqdm

from edged.cli import shared_options
from edged.cli.tables import print_table
from edged.cli.targets import loader, targets_argument
from edged.daemon.finished import Finished
from edged.daemon.plan import make_plan
from edged.errors import EdgedError
from edged.teaching.collector import Collector
from edged.teaching.examples import MAX_PICTURES, UNSORTED
from edged.teaching.watching import eyes_only, watch
from edged.video.probe import probe_file
from edged.vision.detections import Detections
from edged.vision.tracks import Tracks

MAX_MINUTES = 7 * 24 * 60


@click.command("collect", context_settings={"show_default": True})
@targets_argument
@click.option(
    "--output",
    "-o",
    type=click.Path(file_okay=False, path_type=Path),
    default="crops",
    help="Crops go into its `unsorted` folder, beside any that are there.",
)
@click.option("--label", "labels", multiple=True, help="Only this kind of object; repeatable.")
@click.option("--camera", "cameras", multiple=True, help="Only this camera; repeatable.")
@click.option(
    "--count", type=click.IntRange(1, MAX_PICTURES), default=500, help="Stop at this many crops."
)
@click.option(
    "--minutes",
    type=click.FloatRange(0.001, MAX_MINUTES),
    default=60,
    help="Stop after this long, or this far into each recording.",
)
@click.option("--per-track", type=click.IntRange(1, 50), default=6, help="Views of one object.")
@shared_options.model_options
def command(
    targets: tuple[str, ...],
    output: Path,
    labels: tuple[str, ...],
    cameras: tuple[str, ...],
    count: int,
    minutes: float,
    per_track: int,
    model_dir: Path | None,
    detector: str | None,
) -> None:
    """Save pictures of each tracked object, to sort into folders for `edged train`.

    It publishes nothing, and can run beside the daemon. Ctrl-C ends it early, and loses nothing.
    """
    if not minutes > 0:
        raise click.BadParameter("it must be a number", param_hint="--minutes")
    parts = ",".join(labels).lower().split(",")
    wanted = [" ".join(part.split()) for part in parts if part.strip()]
    loaded = eyes_only(loader(targets, model_dir, detector)(), cameras, wanted)
    # A mistake must leave no folder behind, and must not wait for its recording's turn.
    make_plan(loaded)
    for camera in loaded.config.cameras.values():
        if camera.is_file:
            probe_file(Path(camera.source))
    unsorted = output / UNSORTED
    unsorted.mkdir(parents=True, exist_ok=True)
    collector = Collector(unsorted, wanted or loaded.config.tracked_labels, per_track, count)
    tqdm.monitor_interval = 0  # no thread may be running when the workers are forked
    with tqdm(total=count, unit=" crops", disable=None, leave=False) as progress:

        def observe(frame: Finished) -> bool:
            detections, tracks = frame.result(Detections), frame.result(Tracks)
            if detections and tracks and frame.ref.has_pixels:
                collector.look(frame.ref.camera, frame.picture, detections, tracks)
                progress.update(collector.saved.total() - progress.n)
            return not collector.full

        watch(loaded, minutes * 60, observe)
    if not collector.saved:
        raise EdgedError(f"No {' or '.join(wanted) or 'object'} was seen, so nothing was saved.")
    rows = [(label, collector.tracks[label], n) for label, n in collector.saved.most_common()]
    print_table(("label", "tracks", "crops"), rows)
    click.echo(
        f"\nThey are in {unsorted}. Make a folder in {output} for each answer, move the pictures "
        f"there without renaming them, and run:\n\n  edged train {shlex.quote(str(output))}"
    )
