"""The shape of a source's pixels, which many recorders do not store square."""

from __future__ import annotations

from fractions import Fraction

from av import VideoCodecContext, VideoStream

from edged.config.camera import Aspect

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


def declared_shape(video: VideoStream | VideoCodecContext) -> Fraction | None:
    """A stream answers for its container too. PyAV 19 has a type of its own, and 0 for none."""
    ratio = video.sample_aspect_ratio
    return Fraction(ratio.numerator, ratio.denominator) if ratio else None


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
