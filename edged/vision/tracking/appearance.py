"""What an object looks like, read straight from the YUV planes at a fixed grid of points."""

from __future__ import annotations

from bisect import bisect

import numpy as np
from numpy.typing import NDArray

from edged.core.picture import Picture
from edged.vision.tracking.kalman import Floats

Looks = NDArray[np.float32]
"""N x PARTS x BINS: the square roots of histograms. A part that was not seen is all zero."""

PARTS = 2
"""Upper and lower half: coat and trousers, or roof and flank."""
ROWS, COLUMNS = 20, 7
LEVELS = 16
"""Bins for each of Y, U and V. In a grey picture U and V agree everywhere, and Y decides."""
BINS = 3 * LEVELS
CHROMA_RANGE = 32
"""Real clothes and paint stay this close to grey, so the bins are spent there."""
LEAST_VISIBLE = 0.25
"""The share of a part that must be in view for it to be described."""
LOOK_BLEND = 0.22
"""How much of a track's look a detection of score 1 replaces."""
FIRST_DISTANCE = 0.13
LEAST_DISTANCE = 0.05
DISTANCE_STEP = 1.02
"""The usual distance of a detection from its own track: its start, its floor and its step."""
EVEN_DISTANCE = 2.0
"""The multiple of the usual distance that speaks neither for nor against a pair."""

_DOWN = np.linspace(0.12, 0.88, ROWS)
_ACROSS = np.linspace(0.25, 0.75, COLUMNS)
_BYTE = np.arange(256)
# The root spends more bins on dark shades, which most clothes are, and all of a night picture.
_LUMA_BIN = (np.sqrt(np.clip((_BYTE - 16) / 220, 0, 0.999)) * LEVELS).astype(np.intp)
_U_BIN = LEVELS + np.clip(
    (_BYTE - 128 + CHROMA_RANGE) * LEVELS // (2 * CHROMA_RANGE), 0, LEVELS - 1
)
_V_BIN = LEVELS + _U_BIN
SAME_PATCH = 0.85
"""The correlation above which a parked object's place still shows that object."""


def _blur() -> Floats:
    """Spreads each bin over its neighbours, so that a slight change of light costs little."""
    apart = np.subtract.outer(np.arange(LEVELS), np.arange(LEVELS))
    weights = np.exp(-np.square(apart))
    return np.asarray(np.kron(np.eye(3), weights / weights.sum(1, keepdims=True)), np.float64)


_BLUR = _blur()
_MEAN = np.full(PARTS, 1 / PARTS)


def blank(count: int) -> Looks:
    return np.zeros((count, PARTS, BINS), np.float32)


def describe(picture: Picture, boxes: Floats, in_front: NDArray[np.bool_]) -> Looks:
    """Histograms of each box, leaving out what box j hides of box i where `in_front[i, j]`."""
    xs, ys = _grid(picture, boxes, _ACROSS, _DOWN)
    width = picture.size[0]
    luma = (ys * width)[:, :, None] + xs[:, None, :]
    chroma = ((ys >> 1) * (width >> 1))[:, :, None] + (xs >> 1)[:, None, :]
    bins = np.empty((3, *luma.shape), np.intp)
    _LUMA_BIN.take(picture.y.take(luma), out=bins[0], mode="clip")
    _U_BIN.take(picture.u.take(chroma), out=bins[1], mode="clip")
    _V_BIN.take(picture.v.take(chroma), out=bins[2], mode="clip")
    total = len(boxes) * PARTS * BINS
    bins += np.arange(0, total, BINS).repeat(ROWS // PARTS * COLUMNS).reshape(luma.shape)
    # Hidden points go to one spare bin beyond the others.
    for behind, front in np.argwhere(in_front).tolist():
        left, top, right, bottom = boxes[front].tolist()
        rows, columns = ys[behind].tolist(), xs[behind].tolist()
        down = slice(bisect(rows, top), bisect(rows, bottom))
        bins[:, behind, down, bisect(columns, left) : bisect(columns, right)] = total
    counts = np.bincount(bins.ravel(), minlength=total)[:total]
    histograms = (counts.reshape(-1, BINS) @ _BLUR).reshape(-1, PARTS, BINS)
    totals = histograms.sum(2, keepdims=True)
    enough = totals >= LEAST_VISIBLE * 3 * ROWS * COLUMNS / PARTS
    looks: Looks = np.sqrt(histograms * (enough / np.maximum(totals, 1)), dtype=np.float32)
    return looks


class Gallery:
    """The remembered look of each track, and how much a look usually changes on this camera.

    Grey pictures, noise and small objects all change the scale of distances, so it is learned.
    """

    def __init__(self) -> None:
        self.looks = blank(0)
        self.usual_distance = FIRST_DISTANCE

    def add(self, looks: Looks) -> None:
        self.looks = np.concatenate([self.looks, looks])

    def keep(self, rows: list[int]) -> None:
        self.looks = self.looks[rows]

    def likeness(self, rows: NDArray[np.intp], seen: Looks) -> Floats:
        """Row by row: 0 if unknown or even, more for the same object, and less for another."""
        distance, shared = _distance(self.looks[rows], seen)
        even = EVEN_DISTANCE * self.usual_distance
        likeness: Floats = shared * np.log(even / np.maximum(distance, LEAST_DISTANCE / 2))
        return likeness

    def learn(self, rows: list[int], seen: Looks, scores: Floats, moving: list[bool]) -> None:
        """Move these tracks' looks toward new ones. A part that only one has is taken whole."""
        known = self.looks[rows]
        distance, shared = _distance(known, seen)
        # A running median, of moving objects alone: a parked one never changes.
        votes = np.sign(distance - self.usual_distance)[(shared > 0) & moving].sum()
        step = DISTANCE_STEP ** min(max(float(votes), -5), 5)
        self.usual_distance = max(self.usual_distance * step, LEAST_DISTANCE)
        weight = (LOOK_BLEND * scores)[:, None, None]
        mixed = (1 - weight) * np.square(known) + weight * np.square(seen)
        self.looks[rows] = np.sqrt(mixed / np.maximum(mixed.sum(2, keepdims=True), 1e-9))


def _distance(first: Looks, second: Looks) -> tuple[Floats, Floats]:
    """Row by row: the Hellinger distance, and the share of the parts that both have."""
    likeness = (first * second).sum(2)
    shared = np.sign(likeness) @ _MEAN
    apart = np.abs(shared - likeness @ _MEAN) / (shared + 1e-9)
    return np.sqrt(apart), shared


_PATCH = np.linspace(0.15, 0.85, 16)


def patch(picture: Picture, box: Floats) -> bytes:
    """A thumbnail of the luma inside one box."""
    xs, ys = _grid(picture, box[None], _PATCH, _PATCH)
    return bytes(picture.y[ys[0, :, None], xs[0]].tobytes())


def same_patch(first: bytes, second: bytes) -> bool:
    """Whether two thumbnails show the same thing, whatever the brightness and contrast."""
    a, b = (np.frombuffer(pixels, np.uint8).astype(np.float64) for pixels in (first, second))
    a, b = a - a.mean(), b - b.mean()
    return bool(a @ b > SAME_PATCH * np.sqrt((a @ a) * (b @ b)))


def _grid(
    picture: Picture, boxes: Floats, across: Floats, down: Floats
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The pixel columns and rows at these shares of each box."""
    width, height = picture.size
    inside = np.minimum(np.maximum(boxes, 0), (width - 1, height - 1) * 2)
    left, top, right, bottom = inside.T[:, :, None]
    xs, ys = left + (right - left) * across, top + (bottom - top) * down
    return xs.astype(np.intp), ys.astype(np.intp)
