"""Where the planes lie in a child's picture, and whether it shows the right thing at all.

Hardware pads rows and planes, and a pipe does not say how. So a keyframe is also decoded in
software, and the layout is the one under which the two look alike.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import av
import cv2
import numpy as np

from edged.core.picture import Picture, Pixels, picture_bytes
from edged.video.fitting import (
    DECODER_LIMITS,
    MIN_SOURCE_SIDE,
    Fitter,
    Planes,
    Size,
    check_source_size,
    declared_shape,
    narrow_range,
)
from edged.video.hardware.wire import DecodedPlanes

THUMBNAIL = (48, 32)
TOLERANCE = 10.0  # mean levels of 255, summed over the planes; scalers differ by about 2
ROW_ALIGNMENTS = (1, 4, 16, 32, 64, 128, 256)
PLANE_ALIGNMENTS = (2, 8, 16, 32, 64)


class PlaneLayout(NamedTuple):
    size: Size
    interleaved: bool
    stride: int
    chroma_stride: int
    rows: int
    """Of luma, padding included."""
    full_range: bool

    @property
    def length(self) -> int:
        chroma_rows = self.rows // 2 if self.interleaved else self.rows
        return self.stride * self.rows + self.chroma_stride * chroma_rows

    def fits(self, output: DecodedPlanes) -> bool:
        alike = (output.size, output.interleaved) == (self.size, self.interleaved)
        return alike and self.length <= output.data.size

    def planes(self, data: Pixels) -> Planes:
        (width, height), luma = self.size, self.stride * self.rows
        y = data[:luma].reshape(-1, self.stride)[:height, :width]
        chroma = data[luma : self.length].reshape(-1, self.chroma_stride)
        if self.interleaved:
            u, v = chroma[:, 0::2], chroma[:, 1::2]
        else:
            u, v = chroma, chroma[self.rows // 2 :]
        return y, u[: height // 2, : width // 2], v[: height // 2, : width // 2]


class Reference(NamedTuple):
    """A keyframe as the software decoder sees it."""

    size: Size
    declared: Fraction | None
    reorders: bool
    thumbnails: Planes

    @classmethod
    def decode(cls, codec: str, keyframe: bytes) -> Reference | None:
        """None if the keyframe is damaged."""
        context = av.VideoCodecContext.create(codec, "r")
        assert isinstance(context, av.VideoCodecContext)
        context.thread_count, context.options = 1, dict(DECODER_LIMITS)
        try:
            frames = [*context.decode(av.Packet(keyframe)), *context.decode(None)]
        except av.FFmpegError:
            return None
        if not frames or (frame := frames[0]).is_corrupt:
            return None
        check_source_size(frame.width, frame.height)
        size = frame.width & ~1, frame.height & ~1
        fitter = Fitter(frame.rotation, size, "auto")  # which leaves it as stored
        picture = Picture.over(np.empty(picture_bytes(*size), np.uint8), *size)
        fitter.fill(frame, picture)
        thumbnails = _thumbnails((picture.y, picture.u, picture.v))
        return cls(
            (frame.width, frame.height),
            declared_shape(context),
            bool(context.has_b_frames),
            thumbnails,
        )

    def layout_of(self, output: DecodedPlanes, known: PlaneLayout | None) -> PlaneLayout | None:
        """None if the output is not this picture, however it is read."""
        if min(output.size) < MIN_SOURCE_SIDE // 2:
            return None
        if known and known.fits(output) and self._difference(known, output) < TOLERANCE / 4:
            return known
        fitting = [layout for layout in dict.fromkeys(_layouts(output)) if layout.fits(output)]
        # A blank picture looks the same under all, and then the one that leaves least over wins.
        fitting.sort(key=lambda layout: -layout.length)
        differences = {layout: self._difference(layout, output) for layout in fitting}
        best = min(differences, key=differences.__getitem__, default=None)
        return best if best and differences[best] < TOLERANCE else None

    def _difference(self, layout: PlaneLayout, output: DecodedPlanes) -> float:
        thumbnails = _thumbnails(layout.planes(output.data))
        if layout.full_range:
            narrow_range(thumbnails)
        pairs = zip(thumbnails, self.thumbnails, strict=True)
        return sum(cv2.norm(*pair, cv2.NORM_L1) / pair[0].size for pair in pairs)


def _layouts(output: DecodedPlanes) -> Iterator[PlaneLayout]:
    width, height = output.size
    strides = [_aligned(width, alignment) for alignment in ROW_ALIGNMENTS]
    strides.append(strides[-1] | 256)  # Rockchip's H.265 decoder takes an odd multiple
    for stride, alignment, full in itertools.product(strides, PLANE_ALIGNMENTS, (False, True)):
        half = (stride + 1) // 2
        for chroma in (stride,) if output.interleaved else (half, _aligned(half, 4)):
            rows = _aligned(height, alignment)
            yield PlaneLayout(output.size, output.interleaved, stride, chroma, rows, full)


def _aligned(count: int, alignment: int) -> int:
    return -(-count // alignment) * alignment


def _thumbnails(planes: Planes) -> Planes:
    y, u, v = (cv2.resize(plane, THUMBNAIL, interpolation=cv2.INTER_AREA) for plane in planes)
    return np.asarray(y, np.uint8), np.asarray(u, np.uint8), np.asarray(v, np.uint8)
