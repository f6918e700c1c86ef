"""A source's packets as they arrive, for whoever wants the video without decoding it."""

from __future__ import annotations

from collections.abc import Iterable
from time import time as wall_clock
from typing import Any, NamedTuple, Protocol, TypeAlias

import av
from av import VideoStream

from edged.config.camera import Camera
from edged.core.source import Busy, Capture, SourceItem
from edged.video.fitting import declared_shape

VideoPacket: TypeAlias = "av.Packet[Any]"  # generic only in the stubs


class StreamCoding(NamedTuple):
    """What a decoder or a muxer must know of a stream. It outlives the connection."""

    codec: str
    """FFmpeg's name for it, such as `h264`, `hevc` or `mjpeg`."""
    extradata: bytes
    """Empty if the keyframes carry the parameter sets."""
    size: tuple[int, int]
    """As stored. Zeros if the camera does not say."""
    declared: tuple[int, int] | None = None
    """The width and height of a pixel, if the container or the video says."""

    @classmethod
    def of(cls, stream: VideoStream) -> StreamCoding:
        context = stream.codec_context
        size = context.width, context.height
        shape = declared_shape(stream)
        declared = (shape.numerator, shape.denominator) if shape else None
        return cls(context.codec.canonical_name, context.extradata or b"", size, declared)


class Packet(NamedTuple):
    """One packet. They come in decoding order, so with B-frames `time` may step back."""

    data: bytes
    time: float
    """The stream time at which it is shown: the `time` of its frame and events."""
    keyframe: bool


class Tap(Protocol):
    """Called on the thread that reads the camera, so it must not wait."""

    def begin(self, coding: StreamCoding) -> None:
        """A new connection, or lap of a file. A keyframe comes next."""

    def take(self, packet: Packet) -> None: ...


class PacketRelay:
    """Stands in for a `Feed`, and decodes nothing. Each packet gives a capture without pixels."""

    asleep = False

    def __init__(self, camera: Camera, tap: Tap) -> None:
        self.count = 0
        self.busy = Busy(camera.timeout + 1)
        self.gave_picture = False
        self.reorders = False
        self._tap = tap

    def begin(self, stream: VideoStream, not_before: float = 0.0) -> None:
        self.reorders = not stream.codec_context.codec.intra_only  # only decoding would tell
        self._tap.begin(StreamCoding.of(stream))

    def end(self) -> None:
        pass

    def take(self, packet: VideoPacket, time: float) -> Iterable[SourceItem]:
        self._tap.take(Packet(bytes(packet), time, packet.is_keyframe))
        self.count += 1
        self.gave_picture = True
        return [Capture(self.count, time, wall_clock(), (0, 0), (0, 0), None)]

    pass_over = drop = take

    def finish(self) -> Iterable[SourceItem]:
        return ()
