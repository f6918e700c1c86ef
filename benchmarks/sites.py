"""Replay the test data's hard views, as they are and changed, and count missed and false alarms.

python -m benchmarks.sites [--variant NAME]... [CASE...]
"""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import av
import click
import cv2
import yaml

from benchmarks.accuracy import replay_camera
from benchmarks.scoring import tool
from edged.core.picture import Pixels
from harness import footage
from harness.needs import data

Images = Iterable[Pixels]
Point = list[float]


class Variant(NamedTuple):
    change: Callable[[Images], Iterator[Any]] | None = None
    place: Callable[[list[Point]], list[Point]] = list
    """Where a rule's points go."""
    fps: float | None = None


VARIANTS = {
    "plain": Variant(),
    "mirrored": Variant(
        lambda images: (cv2.flip(image, 1) for image in images),
        lambda points: [[1 - x, y] for x, y in reversed(points)],
    ),
    "5fps": Variant(fps=5),
    "dark": Variant(lambda images: footage.night(images, gain=0.5, sigma=2)),
}


def cases() -> dict[str, Any]:
    listed = yaml.safe_load(data("sites/sites.yaml").read_text())
    return {name: case for name, case in listed.items() if not name.startswith("x-")}


def run(name: str, variant: str, folder: Path) -> Any:
    """The alarms `found`, `missed` and `false`, by the test data's own `tools/sites.py`."""
    case, (change, place, fps) = cases()[name], VARIANTS[variant]
    camera = dict(case["camera"])
    source = (data("sites") / camera["source"]).resolve()
    if change:
        with av.open(str(source)) as container:
            stream = container.streams.video[0]
            rate, shape = stream.average_rate, stream.sample_aspect_ratio
            if shape and shape != 1:  # the copy does not declare it
                camera["aspect"] = float(shape * stream.width / stream.height)
        original = source
        source = footage.video(
            f"{name}-{variant}", lambda: change(footage.pictures(original)), rate
        )
    camera["source"] = str(source)
    camera["rules"] = [{**r, "points": place(r["points"])} for r in camera.get("rules", [])]
    camera |= {"fps": fps} if fps else {}
    events = map(json.loads, replay_camera(camera, folder).read_text().splitlines())
    alarms = [event for event in events if event.get("rule") or event["type"] == "tamper"]
    return tool("sites").mark(alarms, case.get("due", []))


def summary(rows: list[Any]) -> str:
    total = tool("sites").Marks(*map(sum, zip(*rows, strict=True)))
    clean = sum(not (row.missed or row.false) for row in rows)
    return f"{clean} of {len(rows)} cases clean; {total}; F1 {total.f1:.3f}"


@click.command(help=__doc__)
@click.argument("names", metavar="[CASE]...", nargs=-1)
@click.option("--variant", "variants", multiple=True, type=click.Choice(list(VARIANTS)))
def main(names: tuple[str, ...], variants: tuple[str, ...]) -> None:
    for variant in variants or VARIANTS:
        rows = []
        for name in names or cases():
            with tempfile.TemporaryDirectory() as folder:
                rows.append(run(name, variant, Path(folder)))
            click.echo(f"{variant:10}{name:16}{rows[-1]}")
        click.echo(f"{variant}: {summary(rows)}\n")


if __name__ == "__main__":
    main()
