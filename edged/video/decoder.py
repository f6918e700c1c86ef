"""Packets in, numbered pictures out. Packets wait here until somebody needs a picture."""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

from av import VideoFrame, VideoStream

from edged.core.source import Discarded
from edged.video.clock import MAX_REORDER_FRAMES
from edged.video.codec import Codec, Report, SoftwareCodec
from edged.video.fitting import RawFrame, declared_shape
from edged.video.tap import StreamCoding, VideoPacket

if TYPE_CHECKING:
    from edged.video.hardware.codec import Hardware

MICROSECONDS = 1_000_000
MAX_HELD_BYTES = 4_000_000  # eight seconds at 4 Mbit/s
MAX_HELD_PACKETS = 250  # bounds the delay of catching up
# These store no time of showing, so with B-frames a packet's stamp is not its picture's.
UNSTAMPED_FORMATS = {"avi", "h264", "hevc", "m4v", "mpegvideo"}


def stamp_of(packet: VideoPacket) -> float | None:
    """In seconds. This runs for every packet, and arithmetic on fractions is slow."""
    base = packet.time_base
    return None if packet.pts is None else packet.pts * base.numerator / base.denominator


class Decoded(NamedTuple):
    number: int
    time: float
    frame: VideoFrame | RawFrame
    declared: Fraction | None
    """The shape of its pixels, if the source says."""


class Decoder:
    """Decodes one connection, or one pass through a file.

    Each packet's stamp is replaced by its stream time, which the codec hands on to the picture.
    A packet that gives no picture still takes a number.
    """

    def __init__(
        self, stream: VideoStream, hardware: Hardware | None, *, count: int, not_before: float
    ) -> None:
        self._context = stream.codec_context
        self.intra_only = self._context.codec.intra_only
        self._stamped = stream.container.format.name not in UNSTAMPED_FORMATS or not self.reorders
        self._declared = declared_shape(self._context)
        # A container's word outranks its video's, as in players.
        overall = declared_shape(stream)
        self._container_shape = None if overall == self._declared else overall
        software = SoftwareCodec(self._context)
        self._codec: Codec = software
        if hardware and self._stamped:
            self._codec = hardware.codec(software, StreamCoding.of(stream), self._container_shape)
        self._shown = count
        self._not_before = round(not_before * MICROSECONDS)
        self._unshown: list[int] = []  # a heap of the times of packets with no picture yet
        self._held: deque[VideoPacket] = deque()
        self._held_bytes = 0
        self._had_keyframe = False

    @property
    def count(self) -> int:
        """The number of the newest packet's frame."""
        return self._shown + len(self._unshown)

    @property
    def reorders(self) -> bool:
        return bool(self._context.has_b_frames)

    @property
    def full(self) -> bool:
        return self._held_bytes > MAX_HELD_BYTES or len(self._held) >= MAX_HELD_PACKETS

    def hold(self, packet: VideoPacket, time: float) -> None:
        packet.pts = stamp = round(time * MICROSECONDS)
        packet.dts = None
        self._had_keyframe |= packet.is_keyframe
        if stamp >= self._not_before:  # a trimmed file starts with frames that are never shown
            heapq.heappush(self._unshown, stamp)
        self._held.append(packet)
        self._held_bytes += packet.size

    def forget(self) -> None:
        """Give up all that is not yet shown. The next packet must be a keyframe."""
        if not self._held:
            return
        if not self.intra_only:
            self._codec.flush()
        self._shown = self.count
        self._unshown.clear()
        self._held.clear()
        self._held_bytes = 0

    def catch_up(self, wanted: Callable[[float], bool]) -> Iterator[Decoded | Report]:
        """Decode the held packets, except unwanted ones that no other picture builds on."""
        while self._held:
            packet = self._held.popleft()
            self._held_bytes -= packet.size
            needed = not self._stamped or wanted((packet.pts or 0) / MICROSECONDS)
            yield from self._decode(packet, needed)
        while len(self._unshown) > MAX_HELD_PACKETS + MAX_REORDER_FRAMES:
            self._pass_oldest()

    def drain(self) -> Iterator[Decoded | Report]:
        """At the end of a file, release the pictures that were kept for reordering."""
        return self._decode(None, True)

    def close(self) -> None:
        self._codec.close()

    def _decode(self, packet: VideoPacket | None, wanted: bool) -> Iterator[Decoded | Report]:
        for frame in self._codec.decode(packet, wanted=wanted):
            if not isinstance(frame, VideoFrame | RawFrame):
                yield frame
                continue
            if (stamp := self._time_of(frame)) is None:
                continue
            while self._unshown and self._unshown[0] <= stamp:
                self._pass_oldest()
            # After a refresh without a keyframe, FFmpeg calls every picture corrupt for ever.
            if isinstance(frame, VideoFrame) and frame.is_corrupt and self._had_keyframe:
                yield Discarded("corrupt_picture")
            else:
                yield Decoded(self._shown, stamp / MICROSECONDS, frame, self._shape_of(frame))

    def _shape_of(self, frame: VideoFrame | RawFrame) -> Fraction | None:
        if isinstance(frame, RawFrame):
            return frame.declared
        # PyAV's frames do not carry it, and with B-frames the context is some pictures ahead.
        if (frame.width, frame.height) == (self._context.width, self._context.height):
            self._declared = declared_shape(self._context)
        return self._container_shape or self._declared

    def _time_of(self, frame: VideoFrame | RawFrame) -> int | None:
        """None if it is not to be shown. Pictures come out in order, whatever their stamps say."""
        if self._stamped and frame.pts is not None:
            if frame.pts in self._unshown:
                return frame.pts
            if frame.pts < self._not_before:
                return None
        return self._unshown[0] if self._unshown else None

    def _pass_oldest(self) -> None:
        heapq.heappop(self._unshown)
        self._shown += 1
