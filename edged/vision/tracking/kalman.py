"""A Kalman filter for many boxes at once, in real seconds.

A state is centre x and y, width and height, then the rates of x, y and height. Objects are taken
to move steadily through space, not across the picture, so what grows also speeds up. Every noise
is in *spans*, a box's longer side, so that near and far objects, and small and large pictures,
behave alike.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from edged.vision.tracks import Box

Floats = NDArray[np.float64]

STATE = 7
X, Y, WIDTH, HEIGHT, X_RATE, Y_RATE, HEIGHT_RATE = range(STATE)

DETECTOR_ERROR = np.array([0.028, 0.04, 0.09, 0.06])
"""Spans, for x, y, width and height of a confident detection.

Generous, because a detector repeats its errors from frame to frame.
"""
BLOB_ERROR = np.array([0.05, 0.06, 0.12, 0.1])
"""The same for a blob."""
DOUBT_ERROR = 4.5
"""How much that error grows as the score falls from 1 to 0."""
DRIFT = np.array([0.04, 0.025, 0.12, 0.07, 0.33, 0.11, 0.03])
"""How far each part of the state wanders in one second: spans, and spans a second."""
SWERVE = np.array([0.4, 0.4, 0.03])
"""The share of its speed by which each of an object's rates changes in one second."""
BRISK = np.array([0.1, 0.22, 0.18])
"""Spans a second added to that change, for each unit of agility beyond a walker's."""
LOOMING = 0.6
"""The same for the height of an object as tall as the picture: what is near grows fast."""
MOST_APPROACH = 0.4
"""The share of its distance from the camera that an object may be predicted to cover at once."""
BORDER = 0.03
BORDER_DRIFT = 0.3
"""Spans in one second, for the size of a box within BORDER spans of the picture's edge."""
FIRST_RATES = np.array([0.8, 0.7, 0.05])
"""Spans a second: how fast a newly seen walker may be moving and growing."""
RESTING_ERROR = np.array([0.04, 0.04, 0.06, 0.06, 0.3, 0.3, 0.02])
"""The doubt that stays on a parked object, so that the filter can follow when it leaves."""
SETTING_OFF = np.array([0.35, 0.2, 0, 0, 0.6, 0.4, 0])
"""How much that doubt grows in each second for which the object was not seen."""
MOMENTUM = 8.0
"""Seconds in which an unobserved velocity fades to a third."""
OUTLIER = 1.7
"""Standard deviations beyond which a jump in size is believed less and less."""
SMALLEST_SIDE = 1.0

_TO_EDGES = np.array([[1, 0, -0.5, 0], [0, 1, 0, -0.5], [1, 0, 0.5, 0], [0, 1, 0, 0.5]])
_FROM_EDGES = np.linalg.inv(_TO_EDGES)
_RESTING_COVARIANCE = np.diag(np.square(RESTING_ERROR))
_SETTING_OFF_COVARIANCE = np.diag(np.square(SETTING_OFF))
_ALL = np.arange(STATE)
_EYE = np.eye(4)


def centred(boxes: Floats) -> Floats:
    """Left, top, right, bottom as centre x and y, width and height."""
    return boxes @ _FROM_EDGES.T


def spans(states: Floats) -> Floats:
    return np.maximum(states[:, WIDTH], states[:, HEIGHT])


def detector_variance(measured: Floats, scores: Floats, wobble: Floats) -> Floats:
    """The variance of each part of each centred box."""
    error = spans(measured) * (1 + DOUBT_ERROR * (1 - scores)) * wobble
    variance: Floats = np.square(error[:, None] * DETECTOR_ERROR)
    return variance


def blob_variance(measured: Floats) -> Floats:
    variance: Floats = np.square(spans(measured)[:, None] * BLOB_ERROR)
    return variance


class BoxFilters:
    """One row for each track."""

    def __init__(self) -> None:
        self.mean: Floats = np.empty((0, STATE))
        self.covariance: Floats = np.empty((0, STATE, STATE))

    def boxes(self) -> Floats:
        boxes: Floats = self.mean[:, :4] @ _TO_EDGES.T
        return boxes

    def variance(self) -> Floats:
        """Of x, y, width and height."""
        return self.covariance.diagonal(0, 1, 2)[:, :4]

    def place_errors(self) -> Floats:
        """The standard deviation of each centre, in spans."""
        return np.sqrt(self.covariance[:, X, X] + self.covariance[:, Y, Y]) / spans(self.mean)

    def speeds(self) -> Floats:
        """In spans a second."""
        return np.hypot(self.mean[:, X_RATE], self.mean[:, Y_RATE]) / spans(self.mean)

    def add(self, measured: Floats, variance: Floats, agility: Floats) -> None:
        """Start filters. `agility` is how many times faster than a walker each may be."""
        mean = np.zeros((len(measured), STATE))
        mean[:, :4] = measured
        rates = (spans(measured) * agility)[:, None] * FIRST_RATES
        covariance = np.zeros((len(measured), STATE, STATE))
        covariance[:, _ALL, _ALL] = np.hstack([variance, np.square(rates)])
        self.mean = np.concatenate([self.mean, mean])
        self.covariance = np.concatenate([self.covariance, covariance])

    def copy_rates(self, source: int, row: int) -> None:
        self.mean[row, X_RATE:HEIGHT_RATE] = self.mean[source, X_RATE:HEIGHT_RATE]

    def keep(self, rows: list[int]) -> None:
        self.mean, self.covariance = self.mean[rows], self.covariance[rows]

    def transform(self, scale: tuple[float, float], shift: tuple[float, float]) -> None:
        factors = np.array([*scale, *scale, *scale, scale[1]])
        self.mean *= factors
        self.mean[:, :WIDTH] += shift
        self.covariance *= np.outer(factors, factors)

    def hold(self, row: int, head_start: float, box: Box | None) -> None:
        """Stop a filter where it is, or at this box, and keep its uncertainty from growing.

        The object may have set off unnoticed, by as far as a walker gets in `head_start` seconds.
        """
        state = self.mean[row]
        state[X_RATE:] = 0
        if box is not None:
            state[:4] = _FROM_EDGES @ box
        covariance = _RESTING_COVARIANCE + head_start**2 * _SETTING_OFF_COVARIANCE
        self.covariance[row] = covariance * max(state[WIDTH], state[HEIGHT]) ** 2

    def predict(self, seconds: float, size: tuple[int, int], agility: Floats) -> None:
        step, noise = _motion_model(round(seconds, 4))
        cut = cut_by_border(self.mean, size)
        power = self._noise_power(size[1], agility, cut)
        if cut[:, 1].any():
            # Such a box grows by coming into view, which says nothing of coming nearer.
            rows = cut[:, 1]
            self.mean[rows, HEIGHT_RATE] = power[rows, HEIGHT_RATE] = 0
            self.covariance[rows, HEIGHT_RATE, :HEIGHT_RATE] = 0
            self.covariance[rows, :HEIGHT_RATE, HEIGHT_RATE] = 0
        mean, travel, fading = self.mean, step[X, X_RATE], step[X_RATE, X_RATE]
        # What comes nearer at a steady pace grows, and speeds up in the picture by the square.
        approach = travel * mean[:, HEIGHT_RATE:] / mean[:, HEIGHT:X_RATE]
        growth = 1 / (1 - np.minimum(approach, MOST_APPROACH))
        mean[:, :WIDTH] += mean[:, X_RATE:HEIGHT_RATE] * (travel * growth)
        mean[:, WIDTH:X_RATE] *= growth
        mean[:, X_RATE:] *= fading * np.square(growth)
        self.covariance = step @ self.covariance @ step.T
        self.covariance += (power @ noise).reshape(-1, STATE, STATE)
        self._keep_sides_positive()

    def correct(
        self, rows: list[int], measured: Floats, variance: Floats, cut: NDArray[np.bool_]
    ) -> None:
        """Take in one centred box for each of these rows. A `cut` side is believed at once."""
        mean, covariance = self.mean[rows], self.covariance[rows]
        surprise = measured - mean[:, :4]
        if cut.any():
            covariance[:, (WIDTH, HEIGHT), (WIDTH, HEIGHT)] += cut * np.square(surprise[:, 2:])
        expected = covariance[:, :4, :4] + variance[:, None] * _EYE
        excess = np.square(surprise[:, 2:]) - OUTLIER**2 * expected.diagonal(0, 1, 2)[:, 2:]
        if excess.max() > 0:
            expected += _outlier_noise(surprise, np.maximum(excess, 0))
        gain = np.linalg.solve(expected, covariance[:, :4]).transpose(0, 2, 1)
        self.mean[rows] = mean + (gain @ surprise[:, :, None])[:, :, 0]
        covariance -= gain @ covariance[:, :4]
        self.covariance[rows] = (covariance + covariance.transpose(0, 2, 1)) / 2
        self._keep_sides_positive()

    def _noise_power(self, picture_height: int, agility: Floats, cut: NDArray[np.bool_]) -> Floats:
        """The variance that each part of each state gains in a second."""
        span = spans(self.mean)[:, None]
        power: Floats = np.square(span * DRIFT)
        speed = np.hypot(self.mean[:, X_RATE], self.mean[:, Y_RATE])
        manoeuvre = speed[:, None] * SWERVE + (agility - 1)[:, None] * span * BRISK
        manoeuvre[:, 2:] += LOOMING / picture_height * np.square(span)
        power[:, X_RATE:] += np.square(manoeuvre)
        power[:, WIDTH:X_RATE] += cut * np.square(BORDER_DRIFT * span * agility[:, None])
        return power

    def _keep_sides_positive(self) -> None:
        sides = self.mean[:, WIDTH : HEIGHT + 1]
        np.maximum(sides, SMALLEST_SIDE, out=sides)


def cut_by_border(states: Floats, size: tuple[int, int]) -> NDArray[np.bool_]:
    """For each box, whether the picture's edge cuts its width, and its height."""
    centre = states[:, :2]
    clearance = np.minimum(centre, size - centre) - states[:, 2:4] / 2
    cut: NDArray[np.bool_] = clearance < BORDER * spans(states)[:, None]
    return cut


@lru_cache(maxsize=16)
def _motion_model(seconds: float) -> tuple[Floats, Floats]:
    """The transition over an interval, and the covariance that each unit of noise power adds."""
    fading = np.exp(-seconds / MOMENTUM)
    step, noise = np.eye(STATE), np.zeros((STATE, STATE, STATE))
    noise[_ALL, _ALL, _ALL] = seconds
    for place, rate in ((X, X_RATE), (Y, Y_RATE), (HEIGHT, HEIGHT_RATE)):
        step[place, rate], step[rate, rate] = MOMENTUM * (1 - fading), fading
        noise[rate, place, place] = seconds**3 / 3
        noise[rate, place, rate] = noise[rate, rate, place] = seconds**2 / 2
    return step, noise.reshape(STATE, -1)


def _outlier_noise(surprise: Floats, excess: Floats) -> Floats:
    """Put the `excess` variance of a jump in size on the edge that jumped, as when legs are hidden.

    The other three edges still count in full.
    """
    off = np.square(surprise @ _TO_EDGES.T).reshape(-1, 2, 2)
    extra = off * (excess / (off.sum(1) + 1e-9))[:, None]
    noise: Floats = (_FROM_EDGES * extra.reshape(-1, 1, 4)) @ _FROM_EDGES.T
    return noise
