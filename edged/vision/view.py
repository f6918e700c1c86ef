"""What a camera's view looks like, in terms that light and the infrared switch leave alone."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from edged.core.picture import Picture, Pixels
from edged.vision.masks import Polygons, private_pixels
from edged.vision.motion.blobs import Image

BLOCKS = (8, 6)  # compared one by one, so that an object spoils only those that it covers
FINE = (160, 120)
COARSE = (80, 60)
LAYOUT = (16, 12)
FAINT_EDGE = 2.0  # grey levels per coarse cell, times 8; weaker edges match nothing
GLARE_LEVEL = 215
SURE_RESPONSE = 0.2  # of phase correlation, from 0 to 1
GREY_CHROMA = 1.5  # mean distance from neutral colour under which a picture is grey

_WINDOW = np.sqrt(cv2.createHanningWindow(COARSE, cv2.CV_32F))

SAMPLE = (96, 72)  # single pixels: a mean would hide the noise
PARTS = (8, 6)
FROZEN_SECONDS = 15.0
REPEAT_SHARE = 0.005  # of the pixels; an encoder may still change so many in a repeated picture...
ROUNDING_LEVELS = 3  # ...by this much
NOISY_SHARE = 0.03  # of a part's pixels
LIVELY_SHARE = 0.7  # of the parts; they change from check to check on a camera that shows noise
LIVELY_CHECKS = 10  # that the share is averaged over
LEAST_CHECKS = 4
MOVE_LEVELS = 24  # a pixel that changes more shows motion or new light, not a keyframe's rounding
MOVED_SHARE = 0.002  # of the pixels
RELIT_LEVELS = 8.0  # after such a change in brightness, the noise must be learned again
KEYFRAME_SECONDS = 2.5  # for which an encoder may go on refining a frozen picture


@dataclass(frozen=True)
class View:
    edges: Image
    """Two planes, with each edge's angle doubled: which side is brighter does not matter."""
    sharpness: Image
    """Per block: its finest detail against its coarse edges."""
    layout: Image
    """A thumbnail, which even a lens far out of focus keeps."""
    glare: float
    """The share of the picture that is white."""
    grey: bool

    @classmethod
    def of(cls, picture: Picture, small: Pixels, privacy: Polygons = ()) -> View:
        fine = cv2.resize(small, FINE, interpolation=cv2.INTER_LINEAR).astype(np.float32)
        coarse = cv2.GaussianBlur(_shrunk(fine, COARSE), (3, 3), 0)
        across, down = cv2.Sobel(coarse, -1, 1, 0), cv2.Sobel(coarse, -1, 0, 1)
        detail, glare = np.abs(cv2.Laplacian(fine, -1)), coarse > GLARE_LEVEL
        if privacy:  # whose outlines would still show behind any cover
            hidden = private_pixels(privacy, COARSE, margin=3)
            across[hidden] = down[hidden] = detail[private_pixels(privacy, FINE, margin=6)] = 0
            glare = glare if hidden.all() else glare[~hidden]
        strength = np.sqrt(across**2 + down**2) + FAINT_EDGE
        edges = np.stack([across**2 - down**2, 2 * across * down]) / strength
        chroma = np.stack([picture.u[::16, ::16], picture.v[::16, ::16]]).astype(np.float32)
        return cls(
            edges,
            sharpness=_peaks(detail) / _peaks(strength),
            layout=_shrunk(coarse, LAYOUT),
            glare=float(glare.mean()),
            grey=float(np.abs(chroma - 128).mean()) < GREY_CHROMA,
        )

    @property
    def detail(self) -> float:
        """The strength of the edges in the better blocks; about 0 for a blank picture."""
        blocks = np.sort(_shrunk(np.abs(self.edges).sum(axis=0), BLOCKS), axis=None)
        return float(blocks[len(blocks) * 3 // 4])

    def likeness(self, other: View) -> Image:
        """Per block, the correlation of the two views' edges."""
        shared, mine, theirs = (
            _shrunk((a.edges * b.edges).sum(axis=0), BLOCKS)
            for a, b in ((self, other), (self, self), (other, other))
        )
        likeness: Image = shared / np.sqrt((mine + FAINT_EDGE**2) * (theirs + FAINT_EDGE**2))
        return likeness

    def displacement(self, other: View) -> float:
        """The share of the picture by which the other view is this one moved; 0 if it is not."""
        mine, theirs = (np.sqrt(np.abs(view.edges).sum(axis=0)) for view in (self, other))
        (across, down), response = cv2.phaseCorrelate(mine * _WINDOW, theirs * _WINDOW)
        moved = max(abs(across) / COARSE[0], abs(down) / COARSE[1])
        return moved if response > SURE_RESPONSE else 0.0

    def layout_likeness(self, other: View) -> float:
        mine, theirs = self.layout - self.layout.mean(), other.layout - other.layout.mean()
        return float((mine * theirs).mean() / ((mine.std() + 1) * (theirs.std() + 1)))

    def drifted(self, towards: View, weight: float) -> View:
        return View(
            self.edges + weight * (towards.edges - self.edges),
            self.sharpness + weight * (towards.sharpness - self.sharpness),
            self.layout + weight * (towards.layout - self.layout),
            self.glare + weight * (towards.glare - self.glare),
            towards.grey,
        )


def _shrunk(image: Image, size: tuple[int, int]) -> Image:
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def _peaks(image: Image) -> Image:
    columns, rows = BLOCKS
    bands = image.reshape(rows, -1, image.shape[1]).max(axis=1)
    peaks: Image = bands.reshape(rows, columns, -1).max(axis=2)
    return peaks


class FreezeWatch:
    """Tells a frozen picture from a still scene, by the sensor noise that has gone missing.

    A good encoder also repeats a still scene exactly, but then it always has done.
    """

    def __init__(self, frozen: bool = False) -> None:
        self._frozen = frozen
        self._sample: Pixels | None = None
        self._time = 0.0
        self._liveliness = 0.0
        self._checks = 0
        self._stuck_since: float | None = None
        self._repeated_at = 0.0

    def check(self, time: float, luma: Pixels) -> bool:
        """Take a picture about once a second. Returns whether the camera is frozen."""
        sample = np.asarray(cv2.resize(luma, SAMPLE, interpolation=cv2.INTER_NEAREST), np.uint8)
        before, interval = self._sample, time - self._time
        self._sample, self._time = sample, time
        if before is None:
            self._repeated_at = time
            return self._frozen
        change = np.asarray(cv2.absdiff(sample, before), np.uint8)
        if (change > 0).mean() < REPEAT_SHARE and change.max() <= ROUNDING_LEVELS:
            self._repeated_at = time
            if self._stuck_since is None:
                self._stuck_since = time - interval
            lively = self._checks >= LEAST_CHECKS and self._liveliness >= LIVELY_SHARE
            self._frozen |= lively and time - self._stuck_since >= FROZEN_SECONDS
        elif (
            change > MOVE_LEVELS
        ).mean() > MOVED_SHARE or time - self._repeated_at > KEYFRAME_SECONDS:
            self._learn(change, interval, abs(float(sample.mean() - before.mean())))
            self._frozen, self._stuck_since = False, None
        return self._frozen

    def _learn(self, change: Pixels, interval: float, brightness_change: float) -> None:
        if brightness_change > RELIT_LEVELS or self._stuck_since is not None:
            self._checks = 0
        elif interval <= KEYFRAME_SECONDS:  # a sleeping decoder's keyframes always differ
            parts = change.reshape(PARTS[1], -1, PARTS[0], SAMPLE[0] // PARTS[0])
            self._checks = min(self._checks + 1, LIVELY_CHECKS)
            changed = float(((parts > 0).mean(axis=(1, 3)) > NOISY_SHARE).mean())
            self._liveliness += (changed - self._liveliness) / self._checks
