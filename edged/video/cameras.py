"""Reads a camera for ever: connects, waits for a keyframe, watches for stalls, tries again."""

from __future__ import annotations

import time
from collections.abc import Generator, Iterator

import av
from av import VideoStream
from av.container import InputContainer

from edged.config.camera import Camera
from edged.core.backoff import Backoff
from edged.core.errors import CertificateError, SourceError
from edged.core.source import Busy, Capture, LinkState, Pause, SourceItem
from edged.video.clock import CameraClock
from edged.video.connection import LoginError, connect, explain, open_seconds
from edged.video.decoder import stamp_of
from edged.video.feed import TICK_SECONDS, Feed
from edged.video.files import video_stream
from edged.video.pins import Pins
from edged.video.tap import Relay, VideoPacket

RETRY_SECONDS = (0.25, 0.5, 1.0, 2.0, 5.0)
# Cameras commonly lock an address out after five to seven refusals within some minutes.
LOGIN_RETRY_SECONDS = (5.0, 30.0, 120.0, 600.0)
STEADY_SECONDS = 3.0  # a connection that gave pictures for this long starts the backoff afresh
KEYFRAME_SECONDS = 300.0  # then a new connection is tried: many cameras begin one with a keyframe

MAX_BACKLOG = 2.0  # seconds; beyond this, skipping to the present beats a late alarm
MAX_STEP = 1.0  # seconds; a longer step between stamps may be a jump, and counts for nothing


class CameraReader:
    def __init__(self, camera: Camera, feed: Feed | Relay, pins: Pins, *, resume_at: float) -> None:
        self._pins = pins
        self._camera = camera
        self._feed = feed
        # A stream for clips shares its account with one that is analysed, whose tries come first.
        self._login_waits = LOGIN_RETRY_SECONDS[-1 if isinstance(feed, Relay) else 0 :]
        self._max_blind = camera.timeout + TICK_SECONDS + 2 / camera.fps
        self._clock = CameraClock()
        self._zero = time.monotonic() - resume_at  # the monotonic clock at stream time 0
        self._try_udp = False
        self._online_since: float | None = None
        self._backlog = Backlog()
        self._captured_at = 0.0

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
            yield LinkState("offline", reason, refused, distrusted)
            if self._online_since and time.monotonic() - self._online_since > STEADY_SECONDS:
                failures.reset()
                refusals.reset()
            wait = failures.next_wait()
            yield Pause(refusals.next_wait() if refused else wait)

    def _read_connection(self) -> Iterator[SourceItem]:
        """Ends only by raising SourceError."""
        udp, self._try_udp = self._try_udp, False
        yield Busy(open_seconds(self._camera))
        with connect(self._camera, self._pins, udp=udp) as container:
            stream = video_stream(container)
            if self._camera.source.startswith("http") and _is_recording(container, stream):
                raise SourceError("this is a recording, not a live stream; give it as a file")
            self._try_udp = not udp  # unless a packet comes: some agree to TCP and send nothing
            self._clock.reconnect()
            self._backlog = Backlog()
            try:
                yield from self._read_stream(container, stream)
            finally:
                self._feed.end()

    def _read_stream(self, container: InputContainer, stream: VideoStream) -> Iterator[SourceItem]:
        packets = container.demux()
        packet = yield from self._next_video(packets, stream)
        self._try_udp = False
        if not packet.is_keyframe:
            yield LinkState("waiting", "no keyframe has come yet")
        deadline = time.monotonic() + KEYFRAME_SECONDS
        while not packet.is_keyframe:
            if time.monotonic() > deadline:
                raise SourceError(f"video arrives, but no keyframe in {KEYFRAME_SECONDS:g} s")
            packet = yield from self._next_video(packets, stream)
        self._feed.begin(stream)
        self._captured_at = time.monotonic()
        while True:
            yield from self._take(packet)
            packet = yield from self._next_video(packets, stream)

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
                raise SourceError(f"{cause} for {self._camera.timeout:g} s")
            if packet is None:
                raise explain(failure, self._camera) if failure else SourceError("the stream ended")
            if packet.size and packet.stream_index == stream.index:
                self._backlog.observe(stamp_of(packet), now, waited)
                return packet
            if packet.size and packet.stream.type == "audio":
                cause = "only audio, and no video,"

    def _take(self, packet: VideoPacket) -> Iterator[SourceItem]:
        now = time.monotonic()
        arrival = now - self._zero
        stream_time = self._clock.time_of(stamp_of(packet), arrival, reorders=self._feed.reorders)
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
