"""What a scene looks like with nothing in it, kept in step with the light and the camera's sway."""

from __future__ import annotations

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from edged.vision.blobs import SQUARE, Blobs, Image, ghosts
from edged.vision.light import Light, compare_light
from edged.vision.sway import Landmarks, Move

LEARN_SECONDS = 3.0  # time constant outside blobs
HOLD_SECONDS = 1.5  # a blob that has stopped is background after this long...
TRACKED_HOLD_SECONDS = 120.0  # ...or this long, if it is a tracked object


class Background:
    """Every image here is the gate's small copy of a picture; its pixels are called cells."""

    def __init__(self, small: Image, samples: NDArray[np.intp]) -> None:
        """`samples` holds the flat indices of the cells that measure light and noise."""
        self._samples = samples
        self._levels: Image = small.astype(np.float32)
        self.previous: Image = small.copy()
        """The picture before this one, as it would look now."""
        self._anchor: Image = small.copy()  # each cell as of its last change, so a creep adds up
        self._stirred: Image = np.zeros_like(small)
        self._calm_seconds: Image = np.zeros(small.shape, np.float32)
        self._derive()

    def _derive(self) -> None:
        self.image: Image = cv2.convertScaleAbs(self._levels)
        self._darkest: Image = cv2.erode(self.image, SQUARE)
        self._brightest: Image = cv2.dilate(self.image, SQUARE)
        self._landmarks = Landmarks(self.image, self._brightest - self._darkest, self._samples)

    @property
    def contrast(self) -> float:
        """The standard deviation of its grey levels."""
        return float(self._sample(self._levels).std())

    def align(self, small: Image) -> tuple[Move | None, Light]:
        """Follow the camera's moves and the light. Returns what was made of each."""
        now = self._sample(small)
        light = compare_light(self._sample(self._levels), now)
        if (move := self._landmarks.move(small, light)) is not None:
            self._follow(move, small)
            light = compare_light(self._sample(self._levels), now)
        if light.changed:
            for image in self._levels, self._anchor, self.previous:
                cv2.addWeighted(image, light.gain, image, 0, light.offset, dst=image)
            np.clip(self._levels, 0, 255, out=self._levels)
            self._derive()
        return move, light

    def jolt(self, small: Image) -> float:
        """The median change since the previous picture that light does not explain."""
        return compare_light(self._sample(self.previous), self._sample(small)).error

    def foreground(self, small: Image, threshold: Image) -> Image:
        """A cell may take any level that its neighbours have: edges shake, and so do leaves."""
        excess = cv2.max(cv2.subtract(small, self._brightest), cv2.subtract(self._darkest, small))
        return cv2.compare(excess, threshold, cv2.CMP_GT)

    def stir(self, small: Image, threshold: Image) -> Image:
        """A mask of the cells that have just changed, however slowly they got there."""
        stirred: Image = cv2.compare(cv2.absdiff(small, self._anchor), threshold, cv2.CMP_GT)
        cv2.copyTo(small, stirred, self._anchor)
        self._stirred |= stirred
        return stirred

    def learn(self, seconds: float, small: Image, blobs: Blobs, untracked: Image) -> None:
        weight = 1 - math.exp(-seconds / LEARN_SECONDS)
        cv2.accumulateWeighted(small, self._levels, weight, ~blobs.cells)
        self._calm_seconds += seconds
        np.putmask(self._calm_seconds, self._stirred > 0, 0)
        self._stirred[:] = 0
        if blobs.rectangles:
            settled = (self._calm_seconds > HOLD_SECONDS) & (untracked > 0)
            settled = (settled | (self._calm_seconds > TRACKED_HOLD_SECONDS)) & (blobs.cells > 0)
            absorbed = settled.view(np.uint8) | ghosts(blobs, small, self.image)
            cv2.accumulateWeighted(small, self._levels, 1, absorbed)
        self._derive()

    def _sample(self, image: Image) -> NDArray[np.float32]:
        return image.take(self._samples).astype(np.float32)

    def _follow(self, move: Move, small: Image) -> None:
        """What comes into view is taken as it is."""
        self._levels, self._anchor, self.previous = (
            cv2.warpAffine(
                image,
                move,
                small.shape[::-1],
                dst=small.astype(image.dtype),
                flags=cv2.INTER_NEAREST,
                borderMode=cv2.BORDER_TRANSPARENT,
            )
            for image in (self._levels, self._anchor, self.previous)
        )
        self._derive()
