"""Finds what moves, by comparing a small grey copy of each picture with a learned background."""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from edged.core.picture import Pixels
from edged.vision.boxes import Boxes, as_boxes, iou
from edged.vision.masks import Polygons, watched_pixels
from edged.vision.motion.blobs import (
    MIN_CELLS,
    MIN_MOVING_CELLS,
    SQUARE,
    Blobs,
    Image,
    find_blobs,
    ghosts,
    outlined,
    shadows,
)
from edged.vision.motion.camera_motion import Landmarks, Move, PanWatch
from edged.vision.motion.light import Light, compare_light

LEARN_SECONDS = 3.0  # time constant outside blobs
HOLD_SECONDS = 1.5  # a blob that has stopped is background after this long...
TRACKED_HOLD_SECONDS = 120.0  # ...or this long, if it is a tracked object

MAX_CELLS = 320 * 180  # pixels of the small copy; in 1080p a person 30 px tall covers ten
MIN_SIDE = 8  # cells; OpenCV takes a smaller array for a number
LIGHT_SAMPLES = 800  # cells that measure light and noise
UPKEEP_SECONDS = 0.4  # how often the background and the thresholds learn...
CALM_UPKEEP_SECONDS = 1.9  # ...and how often while no cell changes...
CALM_SECONDS = 10.0  # ...in a scene that has had no blob for so long, and has little left to teach

CONTRAST_SHARE = 0.25  # of the scene's standard deviation: the least change that counts...
CONTRAST_RANGE = (5.0, 12.0)  # ...held between these grey levels
NOISE_FACTOR = 9.0  # times `Light.noise`: about three standard deviations
FLUTTER_FACTOR = 4.0  # times a cell's usual change between frames
MAX_FLUTTER = 8.0  # grey levels; keeps a clear object visible in front of any tree
FLUTTER_SECONDS = 6.0  # time constant

# Any of these makes the picture another scene, and the background is learned afresh.
UPHEAVAL_SHARE = 0.6  # of the cells differ, masked ones too: a car may fill a gap between masks
UPHEAVAL_JOLT = 6.0  # grey levels of sudden change that light does not explain
UPHEAVAL_GAIN = 5.0  # times as much light, or as little, in one frame
UPHEAVAL_SECONDS = 0.35  # for so long; a flash, or a lorry close by, leaves the scene as it was
TRUST_SECONDS = 2.0  # for so long the background may then hold a lorry, whose moves are its own

RELIT_GAIN = 1.5  # light that has changed by this factor may show what was hidden
TRACKED_IOU = 0.3


class Background:
    """What a scene looks like with nothing in it, kept in step with the light and the camera's
    sway.

    Every image here is the gate's small copy of a picture; its pixels are called cells.
    """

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

    def is_stirred(self, small: Image, threshold: Image) -> bool:
        """Whether enough cells have changed for any blob to count as moving."""
        return cv2.countNonZero(self._changed(small, threshold)) >= MIN_MOVING_CELLS

    def stir(self, small: Image, threshold: Image) -> Image:
        """A mask of the cells that have just changed, however slowly they got there."""
        stirred = self._changed(small, threshold)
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

    def _changed(self, small: Image, threshold: Image) -> Image:
        return cv2.compare(cv2.absdiff(small, self._anchor), threshold, cv2.CMP_GT)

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


class Motion(NamedTuple):
    boxes: Boxes
    """What differs from the background, in picture pixels."""
    moving: NDArray[np.bool_]
    """Whether each blob is still changing."""
    new_scene: bool
    """The light or the view changed so much that blobs do not tell the whole story."""
    shadows: NDArray[np.bool_]
    """Whether each blob is only the ground in another light. Tracked ones are not examined."""
    upheaval: bool = False


_NO_MOTION = Motion(as_boxes([]), np.zeros(0, bool), False, np.zeros(0, bool))


def shrink(luma: Pixels) -> Image:
    """The small copy. An even factor makes each cell a mean of four pixels, to lessen noise."""
    height, width = luma.shape
    factor = 2 * math.ceil(math.sqrt(width * height / MAX_CELLS) / 2)
    size = max(width // factor, MIN_SIDE), max(height // factor, MIN_SIDE)
    image: Image = luma
    if factor == 4:  # halving twice is as fast, and takes the mean of all sixteen
        image = cv2.resize(image, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)


class MotionModel:
    """One camera's background and thresholds, at one picture size."""

    def __init__(
        self, time: float, small: Image, size: tuple[int, int], masks: Polygons, sensitivity: float
    ) -> None:
        """Start from the `shrink` of a picture of `size`."""
        height, width = small.shape
        self._cell = np.array([size[0] / width, size[1] / height] * 2, np.float32)
        self._strictness = 2 ** (1 - 2 * sensitivity)
        self._watched = watched_pixels(masks, (width, height))
        self._samples = _spread_over(self._watched)
        self._flutter: Image = np.zeros(small.shape, np.float32)
        self._flutter_seconds = 0.0
        self._upkeep_time = time
        self._blocked_at = -math.inf
        self.pan = PanWatch(time, size)
        self._begin_scene(small)

    def _begin_scene(self, small: Image) -> None:
        self._background = Background(small, self._samples)
        self._foreground: Image = np.zeros_like(small)
        self._gain_so_far = 1.0
        self._upheaval_since = math.inf
        self._threshold = self._cell_thresholds()
        self._calm_since = math.inf

    def update(self, time: float, small: Image, tracked: Boxes, filled: bool = False) -> Motion:
        """Take the next picture's `shrink`. What moves inside `tracked` is not learned away.

        `filled` says that something on the move takes up much of the picture.
        """
        background = self._background
        calm = time - self._calm_since > CALM_SECONDS
        recent = time - self._upkeep_time < CALM_UPKEEP_SECONDS
        if calm and recent and not background.is_stirred(small, self._threshold):
            background.previous = small.copy()
            return _NO_MOTION
        calm_since, self._calm_since = min(self._calm_since, time), math.inf
        move, light = background.align(small)
        noise: Image = np.array([NOISE_FACTOR * light.noise])
        threshold = cv2.max(self._threshold, noise)
        everywhere = background.foreground(small, threshold)
        foreground = everywhere & self._watched
        changed_cells = cv2.countNonZero(foreground)
        upheaval, was_moving = self._is_upheaval(small, everywhere, light), self.pan.moving
        self._upheaval_since = min(self._upheaval_since, time) if upheaval else math.inf
        lasting = time - self._upheaval_since >= UPHEAVAL_SECONDS
        self._blocked_at = time if lasting or filled else self._blocked_at
        believed = was_moving or time - self._blocked_at > TRUST_SECONDS
        self.pan.update(time, self._in_pixels(move) if believed and move is not None else None)
        settled = was_moving and not self.pan.moving
        if lasting or settled:
            self._begin_scene(small)
        if upheaval or settled:
            return _NO_MOTION._replace(new_scene=True, upheaval=upheaval)
        stirred = background.stir(small, threshold)
        if changed_cells >= MIN_CELLS:
            sharp = outlined(small, background.image, threshold)
            blobs = find_blobs(foreground, sharp, stirred, self._foreground)
        else:
            blobs = Blobs([], [], np.zeros_like(foreground))
        boxes, moving = as_boxes(blobs.rectangles) * self._cell, np.array(blobs.moving, bool)
        shaded = moving
        if any(blobs.moving):
            suspects = moving & ~(iou(boxes, tracked) > TRACKED_IOU).any(axis=1)
            shaded = shadows(blobs, suspects.nonzero()[0].tolist(), small, background.image)
        if (seconds := time - self._upkeep_time) >= UPKEEP_SECONDS:
            untracked = self._cells_outside(tracked)
            self._learn_flutter(seconds, small, untracked)
            background.learn(seconds, small, blobs, untracked)
            self._threshold, self._upkeep_time = self._cell_thresholds(), time
        background.previous, self._foreground = small.copy(), foreground
        if not (blobs.rectangles or self.pan.moving):
            self._calm_since = calm_since
        return Motion(boxes, moving, self._is_relit(light), shaded)

    def _in_pixels(self, move: Move) -> Move:
        return np.column_stack([move[:, :2], move[:, 2] * self._cell[:2]])

    def _is_upheaval(self, small: Image, changed: Image, light: Light) -> bool:
        return (
            cv2.countNonZero(changed) > UPHEAVAL_SHARE * changed.size
            or not 1 / UPHEAVAL_GAIN < light.gain < UPHEAVAL_GAIN
            or (light.error > UPHEAVAL_JOLT and self._background.jolt(small) > UPHEAVAL_JOLT)
        )

    def _is_relit(self, light: Light) -> bool:
        self._gain_so_far *= light.gain
        if 1 / RELIT_GAIN < self._gain_so_far < RELIT_GAIN:
            return False
        self._gain_so_far = 1.0
        return True

    def _cells_outside(self, boxes: Boxes) -> Image:
        outside = np.full_like(self._watched, 255)
        for left, top, right, bottom in np.maximum(boxes / self._cell, 0).astype(int).tolist():
            outside[top : bottom + 1, left : right + 1] = 0
        return outside

    def _learn_flutter(self, seconds: float, small: Image, untracked: Image) -> None:
        # With each change capped at the threshold, only what keeps coming back can raise it.
        change = cv2.min(cv2.absdiff(small, self._background.previous), self._threshold)
        self._flutter_seconds = min(self._flutter_seconds + seconds, FLUTTER_SECONDS)
        weight = min(seconds, 2 * UPKEEP_SECONDS) / (self._flutter_seconds + 1)
        cv2.accumulateWeighted(change, self._flutter, weight, untracked)

    def _cell_thresholds(self) -> Image:
        low, high = CONTRAST_RANGE
        least = self._strictness * min(max(CONTRAST_SHARE * self._background.contrast, low), high)
        flutter = cv2.blur(np.minimum(self._flutter, MAX_FLUTTER), (3, 3))
        return cv2.convertScaleAbs(flutter, alpha=FLUTTER_FACTOR, beta=least)


def _spread_over(watched: Image) -> NDArray[np.intp]:
    """Flat indices of cells. Steps of the golden ratio spread them evenly, whatever the width."""
    cells = np.flatnonzero(watched) if watched.any() else np.arange(watched.size)
    spread = np.arange(LIGHT_SAMPLES) * (math.sqrt(5) - 1) / 2 % 1
    return np.sort(cells[(spread * len(cells)).astype(int)])
