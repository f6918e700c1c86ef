"""Tells a change of light or exposure over the whole picture from things that move in it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from edged.vision.boxes import Floats

BLACK = 16.0  # grey level of black in video range
STEADY_ERROR = 0.6  # grey levels; with a smaller median difference the light has not changed
WORTHWHILE = 0.8  # a fit must cut the median difference to this share, or it only fits noise
INLIER_ERRORS = 3.0  # pixels further from the fit than this many median errors are objects
FLAT_VARIANCE = 4.0  # grey levels squared; a scene this flat says nothing about contrast


class Light(NamedTuple):
    """The picture now is about `gain` times the picture before, plus `offset`."""

    gain: float
    offset: float
    error: float
    """The median difference that remains, in grey levels: noise, a crowd, or another scene."""
    noise: float
    """The lower quartile of the same, which a crowd leaves alone."""

    @property
    def changed(self) -> bool:
        return self.gain != 1 or self.offset != 0


def compare_light(before: Floats, now: Floats) -> Light:
    """Fit two samples of the same pixels. Up to half of them may show objects."""
    steady = _judged(1.0, 0.0, np.abs(now - before))
    if steady.error < STEADY_ERROR:
        return steady
    gain = median(np.maximum(now - BLACK, 1) / np.maximum(before - BLACK, 1))
    offset = BLACK * (1 - gain)
    errors = np.abs(now - gain * before - offset)
    for _ in range(2):
        inliers = errors <= INLIER_ERRORS * median(errors)
        gain, offset = _fit_line(before[inliers], now[inliers], gain)
        errors = np.abs(now - gain * before - offset)
    fitted = _judged(gain, offset, errors)
    return fitted if fitted.error < WORTHWHILE * steady.error else steady


def median(values: Floats) -> float:
    """The upper median, several times faster than NumPy's on a small array."""
    middle = len(values) // 2
    return float(np.partition(values, middle)[middle])


def _judged(gain: float, offset: float, errors: Floats) -> Light:
    errors = np.sort(errors)
    return Light(gain, offset, float(errors[len(errors) // 2]), float(errors[len(errors) // 4]))


def _fit_line(x: Floats, y: Floats, likely_gain: float) -> tuple[float, float]:
    mean_x, mean_y = float(x.sum()) / len(x), float(y.sum()) / len(y)
    x = x - mean_x
    prior = FLAT_VARIANCE * len(x)
    gain = (float(x @ (y - mean_y)) + prior * likely_gain) / (float(x @ x) + prior)
    return gain, mean_y - gain * mean_x
