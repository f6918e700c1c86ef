"""The detector's result."""

from __future__ import annotations

import msgspec
import numpy as np
from numpy.typing import NDArray

from edged.vision.activity import Activity, CameraMotion


class Detections(msgspec.Struct):
    """What the detector found, weak candidates included, and where it looked."""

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
