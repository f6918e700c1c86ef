"""The gate's result."""

from __future__ import annotations

from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

ViewState = Literal["steady", "moving", "turned"]


class CameraMotion(msgspec.Struct, array_like=True, frozen=True):
    """How the whole picture has moved, in its pixels."""

    state: ViewState = "steady"
    zoom: float = 1.0
    shift: tuple[float, float] = (0.0, 0.0)
    """What was at p in the gate's last result is now at `zoom` times p, plus `shift`."""
    sway: tuple[float, float] = (0.0, 0.0)
    """How far the picture is from where it usually lies."""


class Activity(msgspec.Struct):
    """Where the picture changed. The gate gives no value at all when nothing needs a look."""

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
