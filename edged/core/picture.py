"""A video frame's pixels, as the decoder gives them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]


def picture_bytes(width: int, height: int) -> int:
    return width * height * 3 // 2


@dataclass(frozen=True, slots=True)
class Picture:
    """Planar YUV 4:2:0 in video range, with even sides. Only ingest writes to the planes."""

    y: Pixels
    u: Pixels
    v: Pixels

    @classmethod
    def over(cls, buffer: Pixels, width: int, height: int) -> Picture:
        """View the start of a flat buffer as three planes, without copying."""
        luma = width * height
        chroma = buffer[luma : picture_bytes(width, height)].reshape(2, height // 2, width // 2)
        return cls(buffer[:luma].reshape(height, width), chroma[0], chroma[1])

    @classmethod
    def from_bgr(cls, image: Pixels) -> Picture:
        """Convert an OpenCV image. An odd last row or column is cut off."""
        import cv2

        height, width = image.shape[0] & ~1, image.shape[1] & ~1
        planes = cv2.cvtColor(image[:height, :width], cv2.COLOR_BGR2YUV_I420)
        return cls.over(np.asarray(planes, np.uint8).reshape(-1), width, height)

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.y.shape[1], self.y.shape[0]

    def bgr(
        self, region: tuple[int, int, int, int] | None = None, size: tuple[int, int] | None = None
    ) -> Pixels:
        """Convert a region (left, top, right, bottom) to colour, scaled to (width, height).

        The region must lie inside the picture. Scaling comes first, so the cost follows `size`.
        """
        import cv2

        left, top, right, bottom = region or (0, 0, *self.size)
        width, height = size or (right - left, bottom - top)
        even_width, even_height = width + width % 2, height + height % 2
        planes = np.empty((even_height * 3 // 2, even_width), np.uint8)
        scaled = Picture.over(planes.reshape(-1), even_width, even_height)
        halved = np.s_[top // 2 : (bottom + 1) // 2, left // 2 : (right + 1) // 2]
        scale_into(self.y[top:bottom, left:right], scaled.y[:height, :width])
        scale_into(self.u[halved], scaled.u)
        scale_into(self.v[halved], scaled.v)
        return np.asarray(cv2.cvtColor(planes, cv2.COLOR_YUV2BGR_I420), np.uint8)[:height, :width]


def scale_into(plane: Pixels, target: Pixels) -> None:
    import cv2

    height, width = target.shape
    # Bilinear scaling aliases beyond a factor of two, and area scaling is slow unless it halves.
    while plane.shape[0] > 2 * height and plane.shape[1] > 2 * width:
        half = plane.shape[1] // 2, plane.shape[0] // 2
        plane = np.asarray(cv2.resize(plane, half, interpolation=cv2.INTER_LINEAR), np.uint8)
    cv2.resize(plane, (width, height), dst=target, interpolation=cv2.INTER_LINEAR)
