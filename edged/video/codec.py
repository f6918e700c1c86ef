"""Packets in, pictures out, each with its packet's stamp."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol

import av
from av import VideoCodecContext, VideoFrame

from edged.core.source import Busy, DecoderChanged, Discarded
from edged.video.fitting import DECODER_LIMITS, RawFrame
from edged.video.tap import VideoPacket

Report = Busy | DecoderChanged | Discarded
Result = VideoFrame | RawFrame | Report


class Codec(Protocol):
    def decode(self, packet: VideoPacket | None, *, wanted: bool) -> Iterator[Result]:
        """Unless `wanted`, the packet's picture may be left out. None ends the stream."""

    def flush(self) -> None:
        """Give up the pictures that have not come yet. A keyframe is next."""

    def close(self) -> None: ...


class SoftwareCodec:
    """Decodes on the calling thread."""

    def __init__(self, context: VideoCodecContext, *, without_keyframe: bool = False) -> None:
        self._context = context
        if not context.is_open:
            context.thread_count = 1  # each further thread adds a frame of delay, and of memory
            context.options = DECODER_LIMITS | ({"flags2": "+showall"} if without_keyframe else {})
        self._wanted = True

    def decode(self, packet: VideoPacket | None, *, wanted: bool) -> Iterator[Result]:
        if wanted != self._wanted:
            self._context.skip_frame = "DEFAULT" if wanted else "NONREF"
            self._wanted = wanted
        try:
            return iter(self._context.decode(packet))
        except av.FFmpegError:
            return iter([Discarded("corrupt_packet")])

    def flush(self) -> None:
        self._context.flush_buffers()

    def close(self) -> None:
        """The context is its stream's, and goes with that."""
