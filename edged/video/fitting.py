"""From a decoded frame of any size and format to an upright, true-shaped `Picture`."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple, cast

import numpy as np
from av import VideoCodecContext, VideoFrame, VideoStream
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from edged.config.camera import Aspect
from edged.config.values import Polygon
from edged.core.errors import SourceError
from edged.core.picture import Picture, Pixels, scale_into

SQUARE = Fraction(1)
NEARLY_SQUARE = 0.02  # nobody sees this much, and the detector does not, so it is not scaled for
MAX_DECLARED = 4  # times wider than high, or the reverse; more is a broken header

_WIDE, _STANDARD = Fraction(16, 9), Fraction(4, 3)
HALF_WIDTH_SCENES = {
    (640, 720): _WIDE,  # 720N
    (944, 1080): _WIDE,  # 1080N
    (944, 1088): _WIDE,
    (960, 1080): _WIDE,
    (960, 1088): _WIDE,
    (1280, 1440): _WIDE,  # 4M-N
    (1344, 1520): _WIDE,
    (1440, 1620): _WIDE,  # 5M-N
    (1280, 1944): _STANDARD,
    (1296, 1944): _STANDARD,
    (1920, 2160): _WIDE,  # 4K-N
}
"""No sensor has these sizes. So they outrank "square", which many encoders declare by default."""
HALF_D1_SIZES = {(704, 288), (704, 240), (720, 288), (720, 240), (352, 576), (352, 480)}
"""A scaled panorama or portrait can have these too, so here "square" is believed."""

Size = tuple[int, int]
Planes = tuple[Pixels, Pixels, Pixels]

MIN_SOURCE_SIDE = 16
MAX_SOURCE_PIXELS = 8192 * 4608  # 8K; a decoder holds several such pictures at 57 MB each
SOURCE_LIMIT = "the limit of 8192x4608 pixels"
DECODER_LIMITS = {"max_pixels": str(MAX_SOURCE_PIXELS)}

PLANAR_YUV = {f"yuv{j}{chroma}p" for j in ("", "j") for chroma in (420, 422, 444)}
# Full range to video range, as (gain, offset) for Y, U and V.
TO_VIDEO_RANGE = ((219 / 255, 16.0), *[(224 / 255, 128 * 31 / 255)] * 2)


# The shape of a source's pixels, which many recorders do not store square.


def declared_shape(video: VideoStream | VideoCodecContext) -> Fraction | None:
    """A stream answers for its container too. PyAV 19 has a type of its own, and 0 for none."""
    ratio = video.sample_aspect_ratio
    return Fraction(ratio.numerator, ratio.denominator) if ratio else None


@lru_cache(maxsize=4)  # each frame asks, and fractions are slow
def pixel_shape(stored: tuple[int, int], declared: Fraction | None, aspect: Aspect) -> Fraction:
    """A pixel's width over its height, before any rotation."""
    stored_aspect = Fraction(*stored)
    if declared and not 1 / MAX_DECLARED <= declared <= MAX_DECLARED:
        declared = None
    if aspect != "auto":
        shape = Fraction(aspect).limit_denominator(1000) / stored_aspect
    elif declared and declared != SQUARE:
        shape = declared
    elif stored in HALF_WIDTH_SCENES:
        shape = HALF_WIDTH_SCENES[stored] / stored_aspect
    elif stored in HALF_D1_SIZES and not declared:
        shape = _STANDARD / stored_aspect
    else:
        shape = SQUARE
    return SQUARE if abs(shape - 1) < NEARLY_SQUARE else shape


def true_size(stored: tuple[int, int], shape: Fraction) -> tuple[int, int]:
    """In square pixels. The squeezed side is stretched, so that no detail is lost."""
    width, height = stored
    if shape > 1:
        width = 2 * round(width * shape / 2)
    elif shape < 1:
        height = 2 * round(height / shape / 2)
    return width, height


class RawFrame(NamedTuple):
    """A picture from a hardware decoder, which may have scaled it already."""

    pts: int
    width: int
    height: int
    """Both are the source's."""
    planes: Planes
    full_range: bool
    declared: Fraction | None
    """The shape of the source's pixels, if it says."""
    rotation: int = 0


def check_source_size(width: int, height: int) -> None:
    if min(width, height) < MIN_SOURCE_SIDE:
        raise SourceError(f"the picture is {width}x{height}, under {MIN_SOURCE_SIDE} pixels a side")
    if width * height > MAX_SOURCE_PIXELS:
        raise SourceError(f"the picture is {width}x{height}, over {SOURCE_LIMIT}")


def fit_size(source: Size, box: Size) -> Size:
    """The largest even size that fits the box, either way up, without enlarging."""
    scale = min(1.0, max(box) / max(source), min(box) / min(source))
    width, height = (max(2, int(side * scale + 1e-6) & ~1) for side in source)
    return width, height


class Fitter:
    def __init__(
        self, rotate: int, max_size: Size, aspect: Aspect, privacy: Sequence[Polygon] = ()
    ) -> None:
        self._privacy = None
        if privacy:
            from edged.vision.masks import PrivacyZones  # which loads OpenCV

            self._privacy = PrivacyZones(privacy)
        self._aspect = aspect
        self._rotate = rotate
        self._max_size = max_size
        self._reformatter = VideoReformatter()

    def sizes(self, frame: VideoFrame | RawFrame, declared: Fraction | None) -> tuple[Size, Size]:
        """The picture's size and the source's, both upright, given any `declared` pixel shape."""
        source = frame.width, frame.height
        check_source_size(*source)
        shape = pixel_shape(source, declared, self._aspect)
        size = fit_size(true_size(source, shape), self._max_size)
        return (size[::-1], source[::-1]) if self._quarter_turns(frame) % 2 else (size, source)

    def fill(self, frame: VideoFrame | RawFrame, picture: Picture) -> None:
        planes, full_range = (
            (frame.planes, frame.full_range) if isinstance(frame, RawFrame) else self._planar(frame)
        )
        targets = picture.y, picture.u, picture.v
        for plane, target in zip(planes, targets, strict=True):
            _transfer(plane, target, self._quarter_turns(frame))
        if full_range:
            narrow_range(targets)
        if self._privacy:
            self._privacy.blank(picture)

    def _planar(self, frame: VideoFrame) -> tuple[Planes, bool]:
        """The frame's Y, U and V, and whether they are in full range."""
        if frame.format.name not in PLANAR_YUV:
            frame = self._reformatter.reformat(
                frame,
                format="yuv420p",
                dst_colorspace=Colorspace.ITU601,
                src_color_range=frame.color_range,
                dst_color_range=ColorRange.MPEG,
                threads=1,
            )
        y, u, v = map(_pixels_of, frame.planes)
        full_range = frame.color_range == ColorRange.JPEG or frame.format.name.startswith("yuvj")
        return (y, u, v), full_range

    def _quarter_turns(self, frame: VideoFrame | RawFrame) -> int:
        """Clockwise. A phone notes in the file how it was held, anticlockwise."""
        return round((self._rotate - frame.rotation) / 90) % 4


def _pixels_of(plane: VideoPlane) -> Pixels:
    buffer = cast(bytes, plane)  # before Python 3.12, no type says "any buffer"
    rows = np.frombuffer(buffer, np.uint8).reshape(plane.height, -1)
    return rows[:, : plane.width]


def _transfer(plane: Pixels, target: Pixels, turns: int) -> None:
    height, width = target.shape[::-1] if turns % 2 else target.shape
    if 0 <= plane.shape[0] - height <= 1 and 0 <= plane.shape[1] - width <= 1:
        plane = plane[:height, :width]  # an odd last row or column is not worth a scaling
    else:
        scaled = np.empty((height, width), np.uint8) if turns else target
        scale_into(plane, scaled)
        plane = scaled
    if turns:
        import cv2

        codes = cv2.ROTATE_90_CLOCKWISE, cv2.ROTATE_180, cv2.ROTATE_90_COUNTERCLOCKWISE
        cv2.rotate(plane, codes[turns - 1], dst=target)
    elif plane is not target:
        np.copyto(target, plane)


def narrow_range(planes: Planes) -> None:
    import cv2

    for plane, (gain, offset) in zip(planes, TO_VIDEO_RANGE, strict=True):
        cv2.convertScaleAbs(plane, dst=plane, alpha=gain, beta=offset)
