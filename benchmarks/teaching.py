"""What `edged train` reports on the test data.

python -m benchmarks.teaching heads   COCO's labelled objects, with whole images held out
python -m benchmarks.teaching gates   a learned gate for each clip, beside the pixel gate
"""

import argparse
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

from edged.cli.main import edged
from edged.core.picture import Pixels
from harness import footage
from harness.crops import sort_coco
from harness.needs import data
from harness.scenes import path, with_person
from harness.windy import windy_street

TASKS = [
    ("car+bus+truck", "bicycle+motorcycle"),
    ("car", "motorcycle"),
    ("person", "car", "bus", "bicycle", "cat"),
]
WALKS = 10


def train(title: str, *arguments: object) -> None:
    print(f"\n=== {title}", flush=True)
    words = ["train", *arguments, "--model-dir", data("models")]
    edged(list(map(str, words)), standalone_mode=False)


def heads(scratch: Path) -> None:
    for names in TASKS:
        folder = sort_coco(scratch / "-".join(names), names)
        train(", ".join(names), folder, "--output", scratch / "kind.head")


def with_walkers(view: str) -> Path:
    """A hard view, played back and forth, in which a cut-out crosses for 3 s in every 14."""

    def pictures() -> Iterator[Pixels]:
        frames = list(footage.pictures(data(f"sites/{view}.mp4"), 0, 270))
        height, width = frames[0].shape[:2]
        backdrop = itertools.cycle(frames + frames[::-1])
        for walk in range(WALKS):
            yield from itertools.islice(backdrop, 11 * footage.RATE)
            ends, feet = (0.2, 0.8)[:: 1 if walk % 2 else -1], 0.65 + walk * 0.07 % 0.3
            for x in path((0, ends[0]), (3, ends[1])):
                yield with_person(next(backdrop), x * width, feet * height, 0.25 * height)

    return Path(footage.video(f"{view}-walkers", pictures))


def gates(scratch: Path) -> None:
    clips = {
        **{view: with_walkers(view) for view in ("water", "birds", "quiet-street")},
        "One by one": data("data/clips/one-by-one.mp4"),
        "A staged street with blowing litter": windy_street(),
    }
    for title, clip in clips.items():
        train(title, "--gate", clip, "--output", scratch / "gate.onnx")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=["heads", "gates"])
    part = heads if parser.parse_args().part == "heads" else gates
    with tempfile.TemporaryDirectory() as scratch:
        part(Path(scratch))


if __name__ == "__main__":
    main()
