"""Tells a camera that pans or zooms from one that only shakes."""

from __future__ import annotations

import math

import numpy as np

from edged.vision.activity import CameraMotion, ViewState
from edged.vision.sway import Move

# Distances are shares of the picture's longer side.
PANNED = 0.05  # from its home, once shaking is averaged out
JERKED = 0.12  # the same at any one moment
SMOOTH_SECONDS = 0.5  # time constant that averages out shaking
SHAKE_SECONDS = 2.0  # the same for how far the view goes to and fro between pictures...
SHAKE_FACTOR = 4.0  # ...and how many times that is added to the limits
HOME_SECONDS = 10.0  # the same with which the home follows a mast that leans
AT_REST = 0.015  # a view that stays within this...
SETTLE_SECONDS = 1.5  # ...for this long has stopped


class PanWatch:
    """A pose is the view's shift across, its shift down, and how far a zoom has moved its edge."""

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
