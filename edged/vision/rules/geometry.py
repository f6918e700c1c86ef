"""Where a point lies relative to a rule's line or polygon. Coordinates are pixels, y down."""

import math
from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from edged.vision.rules.scene import Point

BORDER = 0.005  # a polygon's edge this near the picture's, as a fraction, lies on it


class Polyline:
    """A line with real ends. Drawn top to bottom, its positive side (`in`) is the right."""

    def __init__(self, fractions: Sequence[Point], size: tuple[int, int]) -> None:
        points = [(x * size[0], y * size[1]) for x, y in fractions]
        self._segments = [(a, b) for a, b in pairwise(points) if a != b]
        # There and back makes a polygon without area, which OpenCV can measure for us.
        self._outline = np.array(points + points[-2:0:-1], np.float32)

    def distance(self, point: Point) -> float:
        return abs(cv2.pointPolygonTest(self._outline, point, True))

    def crossings(self, start: Point, end: Point) -> int:
        """How often a straight step crosses to the positive side, less how often back."""
        net = 0
        for a, b in self._segments:
            # A corner that lies exactly on the step belongs to one of its two segments.
            if _is_positive(start, end, a) != _is_positive(start, end, b):
                net += _is_positive(a, b, end) - _is_positive(a, b, start)
        return net

    def offset(self, point: Point) -> float:
        """The signed distance from the nearest segment, as if that had no ends."""
        # At a corner two segments are equally near, and the one seen more squarely is right.
        _, _, offset = min(_approach(a, b, point) for a, b in self._segments)
        return offset


class Polygon:
    """A zone, concave or not. It reaches past the picture's border wherever it runs along it."""

    def __init__(self, fractions: Sequence[Point], size: tuple[int, int]) -> None:
        drawn = (np.array(fractions) * size).astype(np.float32)
        self._outline = (np.array(_past_border(fractions)) * size).astype(np.float32)
        self.half_width = cv2.contourArea(drawn) / max(cv2.arcLength(drawn, True), 1.0)
        """Half the width of a strip, or half the radius of a disc."""

    def depth(self, point: Point) -> float:
        """The distance from the edge: positive inside, negative outside."""
        return cv2.pointPolygonTest(self._outline, point, True)


def _cross(a: Point, b: Point, point: Point) -> float:
    return (b[1] - a[1]) * (point[0] - a[0]) - (b[0] - a[0]) * (point[1] - a[1])


def _is_positive(a: Point, b: Point, point: Point) -> bool:
    return _cross(a, b, point) > 0


def _approach(a: Point, b: Point, point: Point) -> tuple[float, float, float]:
    """A point's distance from a segment, a tie-breaker, and its signed offset."""
    run_x, run_y = b[0] - a[0], b[1] - a[1]
    length = math.hypot(run_x, run_y)
    offset = _cross(a, b, point) / length
    along = ((point[0] - a[0]) * run_x + (point[1] - a[1]) * run_y) / length
    if 0 < along < length:
        return abs(offset), -abs(offset), offset
    return math.dist(point, a if along <= 0 else b), -abs(offset), offset


def _past_border(corners: Sequence[Point]) -> list[Point]:
    """Push the edges on the picture's border outwards, so that feet there are well inside."""
    corners = [a for a, b in pairwise([*corners, corners[0]]) if a != b] or list(corners)
    pushes = [_outwards(a, b) for a, b in pairwise([*corners, corners[0]])]
    outline: list[Point] = []
    for index, (x, y) in enumerate(corners):
        before, after = pushes[index - 1], pushes[index]
        if any(before) and any(after):
            outline.append((x + (before[0] or after[0]), y + (before[1] or after[1])))
        elif any(before) or any(after):
            outline += [(x + before[0], y + before[1]), (x + after[0], y + after[1])]
        else:
            outline.append((x, y))
    return outline


def _outwards(a: Point, b: Point) -> tuple[int, int]:
    x, y = ((min(p, q) >= 1 - BORDER) - (max(p, q) <= BORDER) for p, q in zip(a, b, strict=True))
    return x, y
