"""A detector that takes next to no CPU, as one on an NPU would: it plays recorded results."""

from __future__ import annotations

from pathlib import Path

import msgspec
import numpy as np

from edged.api import Activity, Detections, Frame, Need, Port, Stage, Tracks
from edged.config.schema import Config
from edged.core.picture import Picture
from edged.stages.detect import Detect
from edged.vision.boxes import as_boxes
from harness import footage
from harness.needs import data

Recording = list[tuple[list[list[float]], list[float], list[str]]]


def record(video: Path) -> Path:
    """The real detector's results for every whole frame, kept beside the video."""
    if not (path := video.with_suffix(".detections")).exists():
        stage, found = Detect(), []
        config = {"model_dir": str(data("models")), "cameras": {"a": {"source": str(video)}}}
        stage.configure(msgspec.convert(config, Config))
        stage.setup()
        for picture in map(Picture.from_bgr, footage.pictures(video)):
            result = stage.process(Frame("a", 1, 0.0, 0.0, picture.size, picture))
            assert result is not None
            found.append((result.boxes.tolist(), result.scores.tolist(), result.labels))
        stage.teardown()
        path.write_bytes(msgspec.msgpack.encode(found))
    return path


class Recorded(Stage):
    """For a camera that loops the recorded video as a file, so that frames' numbers tell."""

    inputs = {"activity": Port(Activity, Need.TRIGGER), "tracks": Port(Tracks, Need.FEEDBACK)}
    output = Detections

    def __init__(self, path: str) -> None:
        self._path = Path(path)

    def setup(self) -> None:
        self._frames = msgspec.msgpack.decode(self._path.read_bytes(), type=Recording)

    def process(self, frame: Frame, activity: Activity, tracks: Tracks | None) -> Detections:
        boxes, scores, labels = self._frames[(frame.number - 1) % len(self._frames)]
        return Detections(
            as_boxes(boxes),
            np.array(scores, np.float32),
            labels,
            as_boxes((0, 0, *frame.size)),
            activity,
            activity.camera,
        )
