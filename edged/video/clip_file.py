"""Puts a camera's packets into an MP4 file as they are."""

from __future__ import annotations

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import pairwise
from typing import Any, BinaryIO

import av

from edged.config.camera import Aspect
from edged.core.errors import SourceError
from edged.video.fitting import DECODER_LIMITS, SQUARE, Size, declared_shape, pixel_shape
from edged.video.tap import Packet, StreamCoding

CLIP_CODECS = {"h264": "h264", "hevc": "hevc", "mjpeg": "mjpeg", "mpeg4": "m4v"}
"""With the name of each one's bare format."""
TICK = Fraction(1, 90_000)
INDEX_BYTES, INDEX_BYTES_PER_PACKET = 4096, 48  # at most
TRACK_HEADER_WITHIN = 512  # bytes from the start of the file

_PARAMETER_SETS = {"h264": rb"\0\0\x01[\x27\x47\x67]", "hevc": rb"\0\0\x01\x40\x01"}


def write_clip(
    file: BinaryIO,
    coding: StreamCoding,
    packets: Sequence[Packet],
    rotate: int = 0,
    aspect: Aspect = "auto",
) -> None:
    """`packets` are in decoding order, from a keyframe at time 0. Raises SourceError or OSError.

    `file` must be open for reading too.
    """
    # A browser wants the index first. Leaving room for it spares `faststart` a second writing.
    room = INDEX_BYTES + len(coding.extradata) + INDEX_BYTES_PER_PACKET * len(packets)
    try:
        with av.open(file, "w", format="mp4", options={"moov_size": str(room)}) as container:
            stream = _add_stream(container, coding, packets[0].data)
            size, declared = _geometry(coding, packets[0].data, aspect)
            shape = pixel_shape(size, declared, aspect)
            stream.codec_context.width, stream.codec_context.height = size
            if declared or shape != SQUARE:
                stream.codec_context.sample_aspect_ratio = shape
            if rotate:
                stream.set_display_rotation(-rotate)
            for coded, stamps in zip(packets, stamps_of([p.time for p in packets]), strict=True):
                packet = av.Packet(coded.data)
                packet.stream, packet.time_base, packet.is_keyframe = stream, TICK, coded.keyframe
                packet.pts, packet.dts, packet.duration = stamps
                container.mux(packet)
    except av.FFmpegError as error:
        raise SourceError(f"its video cannot be put in an MP4 file: {error.strerror}") from None
    if shape != SQUARE:
        _set_shown_width(file, size[0] * shape)


def stamps_of(times: Sequence[float]) -> list[tuple[int, int, int]]:
    """When each packet is shown, when it is decoded, and for how long, in ticks.

    RTP carries no decoding times. The showing times, sorted and made early enough, serve.
    """
    shown = [0] * len(times)
    latest = -1
    for index in sorted(range(len(times)), key=times.__getitem__):
        shown[index] = latest = max(round(times[index] / TICK), latest + 1)
    ordered = sorted(shown)
    lead = max(turn - tick for turn, tick in zip(ordered, shown, strict=True))
    steps = [later - earlier for earlier, later in pairwise(ordered)]
    steps.append(sorted(steps)[len(steps) // 2] if steps else TICK.denominator)
    return [(pts, turn - lead, step) for pts, turn, step in zip(shown, ordered, steps, strict=True)]


def _add_stream(
    container: av.container.OutputContainer, coding: StreamCoding, keyframe: bytes
) -> Any:
    # PyAV takes extradata only for a stream made from a template, and an empty one will do.
    with av.open(io.BytesIO(), "r", format=CLIP_CODECS[coding.codec]) as empty:
        stream: Any = container.add_stream_from_template(empty.streams.video[0], opaque=True)
    context = stream.codec_context
    stream.time_base = TICK
    if not _describes_itself(coding, keyframe):
        context.extradata = coding.extradata
    if coding.codec == "hevc":
        context.codec_tag = "hvc1"  # Apple's players refuse FFmpeg's default, hev1
    return stream


def _describes_itself(coding: StreamCoding, keyframe: bytes) -> bool:
    """Then it is believed: what a camera announces on connecting can be out of date."""
    pattern = _PARAMETER_SETS.get(coding.codec)
    from_mp4 = coding.extradata.startswith(b"\x01")  # which has lengths in place of start codes
    return bool(pattern and not from_mp4 and re.search(pattern, keyframe))


def _geometry(
    coding: StreamCoding, keyframe: bytes, aspect: Aspect
) -> tuple[Size, Fraction | None]:
    """The stored size, and any declared pixel shape."""
    declared = Fraction(*coding.declared) if coding.declared else None
    known = all(coding.size)
    if known and pixel_shape(coding.size, declared, aspect) == SQUARE:
        return coding.size, declared
    # The camera may have changed its size since it connected, and must not be stretched then.
    decoder: Any = av.CodecContext.create(coding.codec, "r")
    decoder.extradata, decoder.thread_count = coding.extradata, 1
    decoder.options = DECODER_LIMITS | {"skip_loop_filter": "all", "skip_idct": "all"}
    with suppress(av.FFmpegError):
        decoder.decode(av.Packet(keyframe))
    size = decoder.width, decoder.height
    if not (known or all(size)):
        raise SourceError("its keyframe is damaged")
    if size == coding.size or not all(size):
        return coding.size, declared
    return size, declared_shape(decoder)


def _set_shown_width(file: BinaryIO, width: Fraction) -> None:
    """Some players go by the track header alone, and PyAV cannot put the pixel shape there."""
    file.seek(0)
    head = file.read(TRACK_HEADER_WITHIN)
    start = head.index(b"tkhd") - 4
    end = start + int.from_bytes(head[start : start + 4], "big")
    file.seek(end - 8)  # it ends with the width and the height, in 65,536ths
    file.write(min(round(width * 65536), 2**32 - 1).to_bytes(4, "big"))
    file.seek(0, io.SEEK_END)
