"""Measures how far a camera has swayed, panned or zoomed from its learned background."""

from __future__ import annotations

import math
from functools import cached_property, lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from edged.vision.motion.blobs import Image
from edged.vision.motion.light import Light
from edged.vision.results import CameraMotion, ViewState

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

# Distances are shares of the picture's longer side.
PANNED = 0.05  # from its home, once shaking is averaged out
JERKED = 0.12  # the same at any one moment
SMOOTH_SECONDS = 0.5  # time constant that averages out shaking
SHAKE_SECONDS = 2.0  # the same for how far the view goes to and fro between pictures...
SHAKE_FACTOR = 4.0  # ...and how many times that is added to the limits
HOME_SECONDS = 10.0  # the same with which the home follows a mast that leans
AT_REST = 0.015  # a view that stays within this...
SETTLE_SECONDS = 1.5  # ...for this long has stopped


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


class PanWatch:
    """Tells a camera that pans or zooms from one that only shakes.

    A pose is the view's shift across, its shift down, and how far a zoom has moved its edge.
    """

    def __init__(self, time: float, size: tuple[int, int]) -> None:
        self.moving = False
        self._time, self._side = time, max(size)
        self._centre = np.array(size) / 2
        self._pose, self._smooth, self._home, self._rest, self._step = np.zeros((5, 3))
        self._shake = 0.0
        self._rest_since = time
        self._untold = np.eye(2, 3)
        self._has_moved = False

    def update(self, time: float, move: Move | None) -> None:
        """`move` is in picture pixels."""
        seconds, self._time = max(time - self._time, 0.0), time
        self._has_moved = self._has_moved or move is not None
        if not self._has_moved:
            return
        step = np.zeros(3)
        if move is not None:
            shift = move @ (*self._centre, 1) - self._centre
            step += (*shift / self._side, math.log(np.hypot(*move[0, :2])) / 2)
            self._untold = move @ np.vstack([self._untold, (0, 0, 1)])
        self._pose += step
        reversed_by = math.sqrt(max(-float(step @ self._step), 0))
        self._shake += (reversed_by - self._shake) * -math.expm1(-seconds / SHAKE_SECONDS)
        self._step, slack = step, SHAKE_FACTOR * self._shake
        self._smooth += (self._pose - self._smooth) * -math.expm1(-seconds / SMOOTH_SECONDS)
        self._home += (self._smooth - self._home) * -math.expm1(-seconds / HOME_SECONDS)
        if math.dist(self._smooth, self._rest) > AT_REST + slack / 2:
            self._rest, self._rest_since = self._smooth.copy(), time
        if self.moving:
            self._home = self._smooth.copy()
            self.moving = time - self._rest_since < SETTLE_SECONDS
        else:
            panned = math.dist(self._smooth, self._home) > PANNED + slack
            self.moving = panned or math.dist(self._pose, self._home) > JERKED + slack

    def take(self, state: ViewState) -> CameraMotion:
        """What has happened since the last call."""
        if not self._has_moved:
            return CameraMotion(state)
        move, self._untold = self._untold, np.eye(2, 3)
        zoom = float(np.hypot(*move[0, :2]))
        across, down = (move @ (*self._centre, 1) - zoom * self._centre).tolist()
        sway = ((self._pose - self._home)[:2] * self._side).tolist()
        return CameraMotion(state, zoom, (across, down), (sway[0], sway[1]))
