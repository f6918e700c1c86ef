"""From a decoded frame of any size and format to an upright, true-shaped `Picture`."""

from __future__ import annotations

from fractions import Fraction
from typing import NamedTuple, cast

import numpy as np
from av import VideoFrame
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from edged.config.camera import Aspect
from edged.errors import SourceError
from edged.graph.picture import Picture, Pixels, scale_into
from edged.video.shape import pixel_shape, true_size

Size = tuple[int, int]
Planes = tuple[Pixels, Pixels, Pixels]

MIN_SOURCE_SIDE = 16
MAX_SOURCE_PIXELS = 8192 * 4608  # 8K; a decoder holds several such pictures at 57 MB each
SOURCE_LIMIT = "the limit of 8192x4608 pixels"
DECODER_LIMITS = {"max_pixels": str(MAX_SOURCE_PIXELS)}

PLANAR_YUV = {f"yuv{j}{chroma}p" for j in ("", "j") for chroma in (420, 422, 444)}
# Full range to video range, as (gain, offset) for Y, U and V.
TO_VIDEO_RANGE = ((219 / 255, 16.0), *[(224 / 255, 128 * 31 / 255)] * 2)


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
    def __init__(self, rotate: int, max_size: Size, aspect: Aspect) -> None:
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
