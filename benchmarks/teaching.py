"""What `edged train` reports on the test data.

python -m benchmarks.teaching heads   COCO's labelled objects, with whole images held out
python -m benchmarks.teaching gates   a learned gate for each clip, beside the pixel gate
"""

import argparse
import tempfile
from pathlib import Path

from edged.cli.main import edged
from harness import footage
from harness.crops import sort_coco
from harness.daemon import write_config
from harness.needs import data
from harness.windy import windy_street

TASKS = [
    ("car+bus+truck", "bicycle+motorcycle"),
    ("car", "motorcycle"),
    ("person", "car", "bus", "bicycle", "cat"),
]
ONE_BY_ONE = "clips/one-by-one.mp4"


def train(title: str, *arguments: object) -> None:
    print(f"\n=== {title}", flush=True)
    words = ["train", *arguments, "--model-dir", data("models")]
    edged(list(map(str, words)), standalone_mode=False)


def heads(scratch: Path) -> None:
    for names in TASKS:
        folder = sort_coco(scratch / "-".join(names), names)
        train(", ".join(names), folder, "--output", scratch / "kind.head")


def gates(scratch: Path) -> None:
    clips = {
        "One by one": data(f"data/{ONE_BY_ONE}"),
        "One by one, in drawn rain": footage.video(
            "one-by-one-rain", lambda: footage.rain(footage.pictures(ONE_BY_ONE))
        ),
        "PETS": data(f"data/{footage.PETS}"),
        "Motorway": data("data/clips/motorway.mp4"),
        "A staged street with blowing litter": windy_street(),
    }
    for title, clip in clips.items():
        train(title, "--gate", clip, "--output", scratch / "gate.onnx")
    whole_frames = {"detector": {"mosaic": False}, "cameras": {"a": {"source": windy_street()}}}
    options = "--config", write_config(scratch, whole_frames), "--output", scratch / "gate.onnx"
    train("The same, with `mosaic: false`", "--gate", windy_street(), *options)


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
