"""Run the tracker alone on MOTChallenge detections.

python -m benchmarks.tracker DET.txt --fps 30 --out TRACKS.txt
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from numpy.typing import NDArray

from edged.vision.results import Detections
from edged.vision.tracking.tracker import Tracker

Table = NDArray[np.float64]
"""One row for each box: frame, id, left, top, width, height, score."""

MOST_FRAMES = 10_000_000


def read_detections(path: Path) -> Table:
    """Raises ValueError, naming the line, if the file is not in MOTChallenge form."""
    rows = []
    for number, line in enumerate(path.read_text(errors="replace").splitlines(), 1):
        if not line.strip():
            continue
        try:
            row = [float(field) for field in line.split(",")[:7]]
        except ValueError:
            row = []
        if len(row) < 7 or not np.isfinite(row).all() or not 1 <= row[0] <= MOST_FRAMES:
            raise ValueError(
                f"{path}, line {number}: expected frame,id,x,y,w,h,score "
                f"with a frame from 1 to {MOST_FRAMES}"
            )
        rows.append(row)
    return np.array(rows).reshape(-1, 7)


def track(detections: Table, fps: float) -> Iterator[tuple[float, ...]]:
    """The confirmed tracks as known at each frame, as rows of a Table."""
    detections = detections[(detections[:, 4:6] > 0).all(1)]
    if not len(detections):
        return
    detections = detections[np.argsort(detections[:, 0], kind="stable")]
    # The file does not give the picture's size, and its boxes may reach outside the picture.
    origin = detections[:, 2:4].min(0)
    corners = detections[:, 2:4] - origin
    boxes = np.hstack([corners, corners + detections[:, 4:6]]).astype(np.float32)
    scores = detections[:, 6].clip(0, 1).astype(np.float32)
    width, height = np.ceil(boxes[:, 2:].max(0)).astype(int).tolist()
    everywhere = np.array([[0, 0, width, height]], np.float32)
    tracker = Tracker()
    for frame in range(int(detections[0, 0]), int(detections[-1, 0]) + 1):
        first, end = detections[:, 0].searchsorted((frame, frame + 1))
        found = Detections(
            boxes[first:end], scores[first:end], ["person"] * (end - first), everywhere
        )
        for item in tracker.update((frame - 1) / fps, (width, height), found).items:
            if item.id is not None and not item.lost:
                left, top, right, bottom = item.box
                place = left + origin[0], top + origin[1]
                yield frame, item.id, *place, right - left, bottom - top, item.score


@click.command(help=__doc__)
@click.argument("detections", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--fps", required=True, type=click.FloatRange(0.1, 1000), help="The video's rate.")
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path))
def main(detections: Path, fps: float, out: Path) -> None:
    try:
        table = read_detections(detections)
        started = time.process_time()
        rows = list(track(table, fps))
        spent = time.process_time() - started
        line = "{},{},{:.2f},{:.2f},{:.2f},{:.2f},{:.3f},-1,-1,-1\n"
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text("".join(line.format(*row) for row in rows))
    except (OSError, ValueError) as error:
        raise click.ClickException(str(error)) from error
    frames = int(table[:, 0].max(initial=1))
    ids = len({row[1] for row in rows})
    click.echo(f"{ids} tracks in {frames} frames, {1000 * spent / frames:.2f} ms of CPU a frame")


if __name__ == "__main__":
    main()
