"""The results of the gate, the detector, and crop, classify and merge."""

from __future__ import annotations

from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

ViewState = Literal["steady", "moving", "turned"]

LOOKALIKE = "looks like"
"""Not an attribute: the classifier's view of a doubted person. Its label is what else it may be."""


class CameraMotion(msgspec.Struct, array_like=True, frozen=True):
    """How the whole picture has moved, in its pixels."""

    state: ViewState = "steady"
    zoom: float = 1.0
    shift: tuple[float, float] = (0.0, 0.0)
    """What was at p in the gate's last result is now at `zoom` times p, plus `shift`."""
    sway: tuple[float, float] = (0.0, 0.0)
    """How far the picture is from where it usually lies."""


class Activity(msgspec.Struct):
    """The gate's result.

    Where the picture changed. The gate gives no value at all when nothing needs a look.
    """

    blobs: NDArray[np.float32]
    """N x 4: left, top, right, bottom in picture pixels."""
    sweep: bool = False
    """Look at the whole picture: the first frame, the periodic check, or a change of light."""
    sector: tuple[int, int, int, int] | None = None
    """A part of the picture to search closely, for still objects too small for a sweep."""
    stopped: list[tuple[float, float, float, float]] = []
    """Blobs that differ from the background, but have stopped changing."""
    shadows: list[int] = []
    """The indices of the `blobs` that are only the ground in another light."""
    camera: CameraMotion = CameraMotion()
    upheaval: bool = False
    """So much has changed that there are no blobs."""


class Detections(msgspec.Struct):
    """The detector's result.

    What the detector found, weak candidates included, and where it looked.
    """

    boxes: NDArray[np.float32]
    """N x 4: left, top, right, bottom in picture pixels; finite, inside the picture, not empty."""
    scores: NDArray[np.float32]
    labels: list[str]
    searched: NDArray[np.float32]
    """M x 4 regions. Outside them, the lack of a detection is no evidence."""
    activity: Activity | None = None
    """What the gate saw, so that the tracker can follow what the model does not recognise."""
    camera: CameraMotion = CameraMotion()
    ignored: list[tuple[float, float, float, float]] = []
    """Objects that are masked, or of a label that is not tracked. Their motion is no news."""

    def __len__(self) -> int:
        return len(self.labels)


# The results of crop, classify and merge.


class Crops(msgspec.Struct):
    """Pictures of some of a frame's detections, for the classifiers of one network."""

    pixels: NDArray[np.uint8]
    """N x height x width x 3, BGR."""
    detections: list[int]
    """Each crop's index in the frame's detections."""
    labels: list[str]
    attributes: list[list[str]] = []
    """For each crop, the attributes that are wanted of it; if this is empty, all are."""

    def __len__(self) -> int:
        return len(self.detections)


class Opinion(msgspec.Struct, frozen=True):
    """What one classifier made of one detection."""

    detection: int
    attribute: str
    label: str | None
    """None when the classifier looked and was unsure."""
    score: float


class Opinions(msgspec.Struct):
    items: list[Opinion]

    def __len__(self) -> int:
        return len(self.items)
