"""Measures how far a camera has swayed, panned or zoomed from its learned background."""

from __future__ import annotations

from functools import cached_property, lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from edged.vision.blobs import Image
from edged.vision.light import Light

LANDMARKS = 160
MIN_CONTRAST = 14  # grey levels across a landmark
MIN_LANDMARKS = 12
DISPLACED_SHARE = 0.3  # of its contrast; a landmark that has changed more shows something else
NOISE_LEVELS = 5  # but never less than this
DOUBTFUL = 0.25  # of the landmarks; with so many displaced, the camera may have moved

CORNERS = 48
MIN_CORNERS = 10
AGREEING = 0.33  # of the corners must have moved as one...
SPREAD = 0.4  # ...over this share of both sides, or it was a vehicle that drove off
IN_PLACE = 0.15  # of the landmarks; a clock in the picture holds fewer
TOLERANCE = 1.5  # cells
FLOW_WINDOW = (11, 11)

_FROM_GUESS = cv2.OPTFLOW_USE_INITIAL_FLOW

Move = NDArray[np.float64]
"""A 2 x 3 matrix, from a place in the background to where it is now."""


class Landmarks:
    """Places on the background's strongest edges, which show a move best."""

    def __init__(self, background: Image, contrast: Image, choice: NDArray[np.intp]) -> None:
        """`choice` holds the flat indices of the cells to choose from."""
        contrasts = contrast.take(choice)
        best = np.argsort(contrasts, kind="stable")[-LANDMARKS:]
        best = best[contrasts[best] >= MIN_CONTRAST]
        self._background, self._cells = background, choice[best]
        self._levels = background.take(self._cells).astype(np.float32)
        self._limits = np.maximum(DISPLACED_SHARE * contrasts[best], NOISE_LEVELS)

    def move(self, small: Image, light: Light) -> Move | None:
        """None if the camera has kept still, or if the picture does not tell."""
        if not self._are_displaced(small, light) or len(self._corners) < MIN_CORNERS:
            return None
        gain = (cv2.mean(self._background)[0] + 1) / (cv2.mean(small)[0] + 1)
        relit, before = cv2.convertScaleAbs(small, alpha=gain), self._corners
        # The phase is not led astray by a large vehicle, as the coarse steps of the flow are.
        rough, _ = cv2.phaseCorrelate(_faded(self._half), _faded(cv2.pyrDown(small)))
        guess = before + 2 * np.array(rough, np.float32)
        now, *_ = cv2.calcOpticalFlowPyrLK(
            self._background, relit, before, guess, None, None, FLOW_WINDOW, 1, flags=_FROM_GUESS
        )
        move, agreeing = cv2.estimateAffinePartial2D(before, now, ransacReprojThreshold=TOLERANCE)
        if move is None or agreeing.sum() < max(AGREEING * len(before), MIN_CORNERS):
            return None
        size = np.array(small.shape[::-1])
        if (np.ptp(before[agreeing.ravel() > 0], axis=0) < SPREAD * size).any():
            return None
        rounded = _rounded(np.asarray(move, np.float64), size / 2)
        return None if rounded is None or self._partly_in_place(relit, rounded) else rounded

    def _partly_in_place(self, small: Image, move: Move) -> bool:
        """Whether many landmarks fit better unmoved, as they do beside a vehicle close by."""
        rows, columns = np.divmod(self._cells, small.shape[1])
        across, down = (move @ np.stack([columns, rows, np.ones_like(rows)])).round().astype(int)
        moved = small.take(down * small.shape[1] + across, mode="clip")
        stayed = np.abs(small.take(self._cells) - self._levels) < NOISE_LEVELS / 2
        belied = stayed & (np.abs(moved - self._levels) > 2 * self._limits)
        return bool(np.count_nonzero(belied) > IN_PLACE * len(belied))

    def _are_displaced(self, small: Image, light: Light) -> bool:
        if len(self._cells) < MIN_LANDMARKS:
            return False
        # A picture that has moved far passes for one that has lost its contrast.
        if light.error > self._limits[0]:
            return True
        change = np.abs(small.take(self._cells) - light.gain * self._levels - light.offset)
        return bool(np.count_nonzero(change > light.gain * self._limits) > DOUBTFUL * len(change))

    @cached_property
    def _half(self) -> Image:
        return cv2.pyrDown(self._background)

    @cached_property
    def _corners(self) -> NDArray[np.float32]:
        half = self._half
        found = cv2.goodFeaturesToTrack(half, CORNERS, 0.02, max(half.shape) / 14)
        return 2 * np.asarray([] if found is None else found, np.float32).reshape(-1, 2)


def _faded(image: Image) -> Image:
    """Without its border, which would match itself wherever the picture has gone."""
    faded: Image = (image.astype(np.float32) - cv2.mean(image)[0]) * _window(image.shape[::-1])
    return faded


@lru_cache(maxsize=16)
def _window(size: tuple[int, int]) -> Image:
    return np.sqrt(cv2.createHanningWindow(size, cv2.CV_32F))


def _rounded(move: Move, centre: NDArray[np.float64]) -> Move | None:
    """A shift by whole cells, which blurs nothing, unless the picture has turned or grown too."""
    twist = move[:, :2] - np.eye(2)
    if np.hypot(*(twist @ centre)) > TOLERANCE:
        return move
    shift = (move[:, 2] + twist @ centre).round()
    return np.column_stack([np.eye(2), shift]) if shift.any() else None
