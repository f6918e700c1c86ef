"""Reads a camera for ever: connects, waits for a keyframe, watches for stalls, tries again."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Generator, Iterator

import av
from av import VideoStream
from av.container import InputContainer

from edged.config.camera import Camera
from edged.core.backoff import Backoff
from edged.core.errors import CertificateError, SourceError
from edged.core.source import Busy, Capture, LinkState, Pause, SourceItem
from edged.video.clock import CameraClock
from edged.video.connection import LoginError, NoAnswerError, connect, explain, open_seconds
from edged.video.decoder import stamp_of
from edged.video.feed import TICK_SECONDS, Feed
from edged.video.files import video_stream
from edged.video.pins import Pins
from edged.video.refresh import RefreshWatch
from edged.video.tap import PacketRelay, VideoPacket

RETRY_SECONDS = (0.25, 0.5, 1.0, 2.0, 5.0)
# Cameras commonly lock an address out after five to seven refusals within some minutes.
LOGIN_RETRY_SECONDS = (5.0, 30.0, 120.0, 600.0)
PATIENCES = (1.0, 3.0, 1.0, 6.0)
"""Times `timeout` for an answer, in turn: a restream may first have to reach its camera."""
REFRESH_AFTER = 4.0  # seconds without a keyframe, after which H.265 may be refreshing without any
WRONG_CODEC = (
    "the camera announces H.265 but sends H.264; restart it, or its restream, or set it to H.264"
)
STEADY_SECONDS = 3.0  # a connection that gave pictures for this long starts the backoff afresh
KEYFRAME_SECONDS = 300.0  # then a new connection is tried: many cameras begin one with a keyframe

MAX_BACKLOG = 2.0  # seconds; beyond this, skipping to the present beats a late alarm
MAX_STEP = 1.0  # seconds; a longer step between stamps may be a jump, and counts for nothing


class StreamEndedError(SourceError):
    pass


class CameraReader:
    def __init__(
        self, camera: Camera, feed: Feed | PacketRelay, pins: Pins, *, resume_at: float
    ) -> None:
        self._pins = pins
        self._camera = camera
        self._feed = feed
        # A stream for clips shares its account with one that is analysed, whose tries come first.
        self._login_waits = LOGIN_RETRY_SECONDS[-1 if isinstance(feed, PacketRelay) else 0 :]
        self._max_blind = camera.timeout + TICK_SECONDS + 2 / camera.fps
        self._clock = CameraClock()
        self._zero = time.monotonic() - resume_at  # the monotonic clock at stream time 0
        self._try_udp = False
        self._patiences = deque(PATIENCES)
        self._online_since: float | None = None
        self._backlog = Backlog()
        self._captured_at = 0.0
        self._packets_taken = 0
        self._polling = False

    def read(self) -> Generator[SourceItem, None, None]:
        yield LinkState("connecting")
        failures, refusals = Backoff(RETRY_SECONDS), Backoff(self._login_waits)
        while True:
            self._online_since = None
            try:
                yield from self._read_connection()
            except SourceError as error:
                reason, refused = str(error), isinstance(error, LoginError)
                distrusted = isinstance(error, CertificateError)
                self._patiences.rotate(-isinstance(error, NoAnswerError))
            yield LinkState("offline", reason, refused, distrusted)
            if self._online_since and time.monotonic() - self._online_since > STEADY_SECONDS:
                failures.reset()
                refusals.reset()
            wait = failures.next_wait()
            yield Pause(refusals.next_wait() if refused else wait)

    def _read_connection(self) -> Iterator[SourceItem]:
        """Ends only by raising SourceError."""
        udp, self._try_udp = self._try_udp, False
        yield Busy(open_seconds(self._camera, self._patiences[0]))
        with connect(self._camera, self._pins, udp=udp, patience=self._patiences[0]) as container:
            stream = video_stream(container)
            over_http, is_jpeg = self._camera.source.startswith("http"), _codec(stream) == "mjpeg"
            if over_http and _is_recording(container, stream):
                raise SourceError("this is a recording, not a live stream; give it as a file")
            self._try_udp = not udp  # unless a packet comes: some agree to TCP and send nothing
            self._clock.reconnect()
            self._backlog = Backlog()
            self._packets_taken, self._polling = 0, False
            try:
                yield from self._read_stream(container, stream)
            except StreamEndedError:
                if not (over_http and is_jpeg and self._packets_taken == 1):
                    raise
                yield from self._poll()
            finally:
                self._feed.end()

    def _read_stream(self, container: InputContainer, stream: VideoStream) -> Iterator[SourceItem]:
        packets = container.demux()
        packet = yield from self._next_video(packets, stream)
        self._try_udp = False
        if not packet.is_keyframe:
            yield LinkState("waiting", "no keyframe has come yet")
        began, refresh = time.monotonic(), RefreshWatch(stream)
        while not packet.is_keyframe:
            waited = time.monotonic() - began
            if waited > KEYFRAME_SECONDS:
                raise SourceError(f"video arrives, but no keyframe in {KEYFRAME_SECONDS:g} s")
            is_whole = False
            if _codec(stream) == "hevc":
                if self._camera.source.startswith("rtsp") and refresh.is_h264(packet):
                    raise SourceError(WRONG_CODEC)
                if waited > REFRESH_AFTER and isinstance(self._feed, Feed):
                    is_whole = refresh.is_whole_after(packet, waited)
            packet = yield from self._next_video(packets, stream)
            if is_whole:
                break
        self._feed.begin(stream)
        self._captured_at = time.monotonic()
        while True:
            yield from self._take(packet)
            self._packets_taken += 1
            packet = yield from self._next_video(packets, stream)

    def _poll(self) -> Iterator[SourceItem]:
        """For an address that gives one JPEG at each request."""
        due, self._polling = time.monotonic(), True
        while True:
            due = max(due + 1 / self._camera.fps, time.monotonic())
            yield Pause(max(due - time.monotonic(), 0.0))
            yield Busy(open_seconds(self._camera) + self._camera.timeout)
            with connect(self._camera, self._pins, udp=False) as container:
                packet = yield from self._next_video(container.demux(), video_stream(container))
                self._backlog = Backlog()
                yield from self._take(packet)

    def _next_video(
        self, packets: Iterator[VideoPacket], stream: VideoStream
    ) -> Generator[Busy, None, VideoPacket]:
        """Only time spent in reads counts towards the timeout, and audio does not restart it."""
        waited, cause = 0.0, "timed out: no video"
        while True:
            yield self._feed.busy
            before = time.monotonic()
            try:
                packet, failure = next(packets, None), None
            except av.FFmpegError as error:
                packet, failure = None, error
            now = time.monotonic()
            waited += now - before
            if waited >= self._camera.timeout:
                doubt = _codec(stream) == "hevc" and not self._packets_taken
                hint = "; it announces H.265, so check that it is not sending H.264" * doubt
                raise SourceError(f"{cause} for {self._camera.timeout:g} s{hint}")
            if packet is None:
                how = explain(failure, self._camera) if failure else "the stream ended"
                raise StreamEndedError(str(how))
            if packet.size and packet.stream_index == stream.index:
                self._backlog.observe(stamp_of(packet), now, waited)
                return packet
            if packet.size and packet.stream.type == "audio":
                cause = "only audio, and no video,"

    def _take(self, packet: VideoPacket) -> Iterator[SourceItem]:
        now = time.monotonic()
        arrival = now - self._zero
        stamp = None if self._polling else stamp_of(packet)
        stream_time = self._clock.time_of(stamp, arrival, reorders=self._feed.reorders)
        if self._backlog.stale:
            self._captured_at = now  # the pictures are missing for a known, counted reason
            yield from self._feed.drop(packet, stream_time)
            return
        for item in self._feed.take(packet, stream_time):
            if isinstance(item, Capture):
                self._captured_at = now
                if self._online_since is None:
                    self._online_since = now
                    yield LinkState("online")
            yield item
        if now - self._captured_at > self._max_blind:
            raise SourceError("video arrives, but it is damaged or too large to decode")


def _codec(stream: VideoStream) -> str:
    return stream.codec_context.name


def _is_recording(container: InputContainer, stream: VideoStream) -> bool:
    """Live fragmented MP4 has a duration too, that of its first fragment, but no end or index."""
    return bool(container.duration and (stream.frames or (container.size or 0) > 0))


class Backlog:
    """How much video waits unread in a camera's socket.

    Video piles up while we work, and goes as we read it. Having to wait shows there is none.

    A camera whose stamps run slow looks late too, but it keeps us waiting.
    """

    def __init__(self) -> None:
        self.stale = False
        """Whether to pass over packets. Once true, it stays so until the backlog is gone."""
        self._seconds = 0.0
        self._previous: tuple[float | None, float] | None = None

    def observe(self, stamp: float | None, now: float, waited: float) -> None:
        """Note a packet that came at `now`, from reads that took `waited` seconds."""
        last_stamp, last_now = self._previous or (None, now)
        self._previous = stamp, now
        step = 0.0 if stamp is None or last_stamp is None else stamp - last_stamp
        read = waited + (step if abs(step) <= MAX_STEP else 0.0)
        worked = now - last_now - waited
        self._seconds = max(0.0, self._seconds + worked - read)
        self.stale = self._seconds > (0.0 if self.stale else MAX_BACKLOG)
