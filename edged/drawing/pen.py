"""Drawing on a BGR image, at a weight that suits its size."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from edged.core.picture import Pixels

Colour = tuple[int, int, int]
Point = tuple[float, float]

INK: Colour = (28, 24, 22)
PAPER: Colour = (255, 255, 255)
FONT = cv2.FONT_HERSHEY_SIMPLEX
MAX_LETTERS = 200
PLAIN_WIDTH = 800  # pixels of picture at which a unit is one pixel


class Pen:
    """Positions are pixels; weights and radii are units, which grow with the picture."""

    def __init__(self, image: Pixels, units_across: float = PLAIN_WIDTH) -> None:
        self.image = image
        self.size = image.shape[1], image.shape[0]
        self.unit = max(max(self.size) / units_across, 0.75)

    def line(
        self, points: Sequence[Point], colour: Colour, weight: float, closed: bool = False
    ) -> None:
        thickness = max(round(weight * self.unit), 1)
        cv2.polylines(self.image, [_whole(points)], closed, colour, thickness, cv2.LINE_AA)

    def dot(self, point: Point, colour: Colour, radius: float) -> None:
        centre = round(point[0]), round(point[1])
        cv2.circle(self.image, centre, round(radius * self.unit), colour, -1, cv2.LINE_AA)

    def fill(self, points: Sequence[Point], colour: Colour, opacity: float = 1.0) -> None:
        corners = _whole(points)
        left, top = np.maximum(corners.min(0) - 1, 0)
        right, bottom = np.maximum(corners.max(0) + 2, 0)
        region = self.image[top:bottom, left:right]
        if region.size:
            painted = region.copy()
            cv2.fillPoly(painted, [corners], colour, cv2.LINE_AA, offset=(-int(left), -int(top)))
            cv2.addWeighted(painted, opacity, region, 1 - opacity, 0, dst=region)

    def tag(self, text: str, corner: Point, colour: Colour, ink: Colour = INK) -> float:
        """Write on a plate whose lower left is `corner`, moved into view. Returns its height."""
        text = _printable(text)
        scale, thickness, pad = 0.42 * self.unit, max(round(self.unit), 1), round(3 * self.unit)
        (width, height), descent = cv2.getTextSize(text, FONT, scale, thickness)
        width, height = width + 2 * pad, height + descent + pad
        left = max(min(round(corner[0]), self.size[0] - width), 0)
        bottom = max(min(round(corner[1]), self.size[1]), height)
        cv2.rectangle(self.image, (left, bottom - height), (left + width, bottom), colour, -1)
        origin = left + pad, bottom - descent - pad // 2
        cv2.putText(self.image, text, origin, FONT, scale, ink, thickness, cv2.LINE_AA)
        return height

    def band(self, headline: str, small_print: str, *, at_top: bool) -> float:
        """Two lines of text across the foot or the head of the picture. Returns their height."""
        height = 38 * self.unit
        top = 0.0 if at_top else self.size[1] - height
        self.fill(corners_of((0, top, self.size[0], top + height)), INK, 0.72)
        self._write_across(headline, top + 18 * self.unit, 0.58)
        self._write_across(small_print, top + 32 * self.unit, 0.38)
        return height

    def _write_across(self, text: str, baseline: float, size: float) -> None:
        """Text that is too long is made smaller, up to a point."""
        text, margin, thickness = _printable(text), round(8 * self.unit), max(round(self.unit), 1)
        width = cv2.getTextSize(text, FONT, size * self.unit, thickness)[0][0]
        scale = size * self.unit * min(max((self.size[0] - 2 * margin) / (width + 1), 0.5), 1.0)
        origin = margin, round(baseline)
        cv2.putText(self.image, text, origin, FONT, scale, PAPER, thickness, cv2.LINE_AA)


def corners_of(box: tuple[float, float, float, float]) -> list[Point]:
    left, top, right, bottom = box
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def _whole(points: Sequence[Point]) -> NDArray[np.int32]:
    return np.rint(points).astype(np.int32)


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text[:MAX_LETTERS])
