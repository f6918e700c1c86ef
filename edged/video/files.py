"""Plays a file: as fast as it decodes for a replay, or at its own speed as if it were a camera."""

from __future__ import annotations

import contextlib
import dataclasses
import stat
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import av
from av import VideoStream
from av.container import InputContainer
from av.stream import Disposition

from edged.config.camera import Camera
from edged.core.errors import SourceError
from edged.core.source import Busy, Capture, LinkState, Pause, SourceItem
from edged.video.clock import FileClock
from edged.video.decoder import stamp_of
from edged.video.feed import Feed
from edged.video.fitting import DECODER_LIMITS, SOURCE_LIMIT, check_source_size
from edged.video.tap import PacketRelay, VideoPacket

DEFAULT_RATE = 25.0  # frames per second, for a file that states none
IMAGE_FORMATS = ("image2", "_pipe")  # FFmpeg accepts these by the file's name alone
# A title that is not UTF-8 must not stop a stream. PyAV 19 sees to that, and refuses the argument.
ANY_METADATA: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)
TEXT_CODECS = {"ansi", "bintext", "idf", "xbin"}  # FFmpeg would draw a text file as video

OPEN_SECONDS = 15.0  # a disk may have to spin up
LENGTH_TOLERANCE = 1.0  # seconds by which a whole file may end before its stated length
AVI_UNKNOWN_FRAMES = 1 << 30  # what FFmpeg states when it writes to a pipe


@dataclass(frozen=True, slots=True)
class FileInfo:
    """What a video file's header says."""

    size: tuple[int, int]
    """Width and height as stored, before any rotation."""
    rate: float
    """Frames per second, on average."""
    seconds: float
    """0 if the file does not say."""


def probe_file(path: str | Path) -> FileInfo:
    """Read a file's header. Raises SourceError if it is not video that can be used."""
    with open_file(path) as (container, stream):
        return describe(container, stream)


def describe(container: InputContainer, stream: VideoStream) -> FileInfo:
    # A bare stream has no stamps, so its "average" is only FFmpeg's default.
    average = None if stream.start_time is None else stream.average_rate
    rate = float(average or stream.guessed_rate or DEFAULT_RATE)
    seconds = (container.duration or 0) / av.time_base
    if stream.duration and stream.time_base:
        seconds = float(stream.duration * stream.time_base)
    return FileInfo((stream.codec_context.width, stream.codec_context.height), rate, seconds)


@contextmanager
def open_file(path: str | Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    """Any SourceError, from the opening or from the `with` block, gets the file's name."""
    try:
        with _open_regular(Path(path)) as file, _open_container(file) as container:
            stream = video_stream(container)
            if container.format.name.endswith(IMAGE_FORMATS) and not stream.codec_context.width:
                raise SourceError(f"it is not a video file, or a picture over {SOURCE_LIMIT}")
            yield container, stream
    except SourceError as error:
        raise SourceError(f"{path}: {error}") from None


def video_stream(container: InputContainer) -> VideoStream:
    """The first stream of moving pictures."""
    streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not streams:
        raise SourceError("it has only audio" if container.streams.audio else "it has no video")
    codec = streams[0].codec_context
    if codec is None:
        raise SourceError("there is no decoder for its video; use H.264, H.265 or MJPEG")
    if codec.name in TEXT_CODECS:
        raise SourceError("it is text, not video")
    if codec.width:  # a camera's size may be unknown until its first keyframe
        check_source_size(codec.width, codec.height)
    return streams[0]


def _open_regular(path: Path) -> BinaryIO:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise SourceError("it is a folder" if path.is_dir() else "it is not a regular file")
        if not status.st_size:
            raise SourceError("the file is empty")
        return path.open("rb", buffering=0)
    except FileNotFoundError:
        raise SourceError("there is no such file") from None
    except OSError as error:
        raise SourceError(f"the file cannot be read: {error.strerror}") from None


def _open_container(file: BinaryIO) -> InputContainer:
    # FFmpeg gets an open file and no protocol, so a playlist cannot lead it anywhere else.
    options = {"protocol_whitelist": "none"}
    try:
        container: InputContainer = av.open(
            file, "r", container_options=options, options=DECODER_LIMITS, **ANY_METADATA
        )
    except (av.FFmpegError, OSError):
        raise SourceError("it is not a video file, or it is damaged or cut short") from None
    return container


class FilePlayer:
    def __init__(
        self, camera: Camera, feed: Feed | PacketRelay, *, live: bool, resume_at: float
    ) -> None:
        self._camera = camera
        self._feed = feed
        self._live = live
        self._loop = live and camera.loop
        self._resume_at = resume_at if live else 0.0
        self._lap_start = 0.0
        self._zero: float | None = None  # the monotonic clock at stream time 0

    def read(self) -> Generator[SourceItem, None, None]:
        yield LinkState("connecting")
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
        reader = _PacketReader(container, stream)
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
                    yield LinkState("online")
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


class _PacketReader:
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
