"""Plays a file: as fast as it decodes for a replay, or at its own speed as if it were a camera."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from collections.abc import Generator, Iterable, Iterator

import av
from av import VideoStream
from av.container import InputContainer

from edged.config.camera import Camera
from edged.errors import SourceError
from edged.graph.source import Busy, Capture, Link, Pause, SourceItem
from edged.video.clock import FileClock
from edged.video.decoder import stamp_of
from edged.video.feed import Feed
from edged.video.probe import FileInfo, describe, open_file
from edged.video.tap import Relay, VideoPacket

OPEN_SECONDS = 15.0  # a disk may have to spin up
LENGTH_TOLERANCE = 1.0  # seconds by which a whole file may end before its stated length
AVI_UNKNOWN_FRAMES = 1 << 30  # what FFmpeg states when it writes to a pipe


class FilePlayer:
    def __init__(self, camera: Camera, feed: Feed | Relay, *, live: bool, resume_at: float) -> None:
        self._camera = camera
        self._feed = feed
        self._live = live
        self._loop = live and camera.loop
        self._resume_at = resume_at if live else 0.0
        self._lap_start = 0.0
        self._zero: float | None = None  # the monotonic clock at stream time 0

    def read(self) -> Generator[SourceItem, None, None]:
        yield Link("connecting")
        yield from self._paced(self._laps() if self._loop else _marking_the_last(self._laps()))

    def _laps(self) -> Iterator[SourceItem]:
        while True:
            yield Busy(OPEN_SECONDS)
            with open_file(self._camera.source) as (container, stream):
                try:
                    yield from self._play_lap(container, stream)
                finally:
                    self._feed.end()
            if not self._loop:
                return

    def _play_lap(self, container: InputContainer, stream: VideoStream) -> Iterator[SourceItem]:
        info = describe(container, stream)
        position = self._seek(container, stream, info)
        clock: FileClock | None = None
        packets = 0
        reader = _Reader(container, stream)
        for packet in reader:
            yield self._feed.busy
            stamp = stamp_of(packet)
            if clock is None:
                if not packet.is_keyframe:
                    continue
                clock = self._begin(stream, info, stamp, position)
            packets += 1
            yield from self._play_packet(packet, clock.time_of(stamp))
        if clock is not None:
            yield from self._feed.finish()
        reader.check_complete()
        if clock is None or (not self._feed.gave_picture and self._lap_start >= self._resume_at):
            raise SourceError("it holds no picture that can be decoded")
        # A still image is shown no more often than it is analysed.
        self._lap_start = clock.newest + 1 / (self._camera.fps if packets == 1 else info.rate)

    def _seek(self, container: InputContainer, stream: VideoStream, info: FileInfo) -> float:
        """After a restart, go to the keyframe before `resume_at`. Returns seconds into the lap."""
        position = self._resume_at - self._lap_start
        if position <= 0:
            return 0.0
        if self._loop:
            position = position % info.seconds if info.seconds else 0.0
            self._lap_start = self._resume_at - position
        # A file that cannot seek is passed over from its start.
        with contextlib.suppress(av.FFmpegError):
            container.seek(round((_start_of(stream) + position) * av.time_base))
        return position

    def _begin(
        self, stream: VideoStream, info: FileInfo, stamp: float | None, position: float
    ) -> FileClock:
        offset = 0.0 if stamp is None else min(stamp - _start_of(stream), position)
        first = self._lap_start + offset
        if self._resume_at and self._zero is None:
            self._feed.count = max(0, round(first * info.rate))
        self._feed.begin(stream, not_before=max(first, self._lap_start))
        return FileClock(first, 1 / info.rate, reorders=stream.codec_context.has_b_frames)

    def _play_packet(self, packet: VideoPacket, stream_time: float) -> Iterator[SourceItem]:
        if self._resume_at and stream_time < self._resume_at:
            yield from self._feed.pass_over(packet, stream_time)
            return
        if self._feed.asleep:  # reading ahead to the next tick would put off waking until then
            yield from self._wait_for(stream_time)
        yield from self._feed.take(packet, stream_time)

    def _paced(self, items: Iterable[SourceItem]) -> Iterator[SourceItem]:
        for item in items:
            if isinstance(item, Capture):
                if item.time < self._resume_at:
                    continue
                if self._zero is None:
                    self._zero = time.monotonic() - item.time
                    yield Link("online")
                if self._live:
                    yield from self._wait_for(item.time)
                    item = dataclasses.replace(item, wall_time=time.time())
            yield item

    def _wait_for(self, stream_time: float) -> Iterator[Pause]:
        if self._zero is not None and (wait := self._zero + stream_time - time.monotonic()) > 0:
            yield Pause(wait)


def _marking_the_last(items: Iterator[SourceItem]) -> Iterator[SourceItem]:
    """Keep each capture back until another follows, or the file ends, however it does."""
    held: list[Capture] = []
    try:
        for item in items:
            # Only a sleeping decoder pauses here, and then no alarm is waiting for the end.
            if held and isinstance(item, Capture | Pause):
                yield held.pop()
            if isinstance(item, Capture):
                held.append(item)
            else:
                yield item
    except SourceError:
        yield from (dataclasses.replace(capture, last=True) for capture in held)
        raise
    yield from (dataclasses.replace(capture, last=True) for capture in held)


def _start_of(stream: VideoStream) -> float:
    return float((stream.start_time or 0) * (stream.time_base or 0))


class _Reader:
    """A file's video packets, and whether the file ended before it should have."""

    def __init__(self, container: InputContainer, stream: VideoStream) -> None:
        self._container = container
        self._stream = stream
        self._reached = 0.0
        self._broken = False

    def __iter__(self) -> Iterator[VideoPacket]:
        try:
            for packet in self._container.demux():  # the stated length may be the audio's
                if not packet.size:
                    continue
                end = (packet.pts or packet.dts or 0) + (packet.duration or 0)
                self._reached = max(self._reached, float(end * packet.time_base))
                self._broken = packet.is_corrupt
                if packet.stream_index == self._stream.index:
                    yield packet
        except (av.FFmpegError, OSError):
            self._broken = True

    def check_complete(self) -> None:
        stated = self._stated_length()
        if self._broken or self._reached < stated - LENGTH_TOLERANCE:
            of_length = f" of {stated:.1f} s" if stated > self._reached else ""
            reached = self._reached - _start_of(self._stream)
            raise SourceError(f"the file is cut short or damaged after {reached:.1f} s{of_length}")

    def _stated_length(self) -> float:
        """In seconds, or 0 for the formats whose length FFmpeg estimates from what is there."""
        name = self._container.format.name.split(",")[0]
        if name == "avi" and self._stream.frames != AVI_UNKNOWN_FRAMES:
            return float(self._stream.frames * (self._stream.time_base or 0))
        if name == "mov":
            return describe(self._container, self._stream).seconds
        return (self._container.duration or 0) / av.time_base if name == "matroska" else 0.0
