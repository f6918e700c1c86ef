"""Turns timed packets into captures, decoding no more than `fps` and `sleep` call for."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from time import time as wall_clock
from typing import TYPE_CHECKING

from av import VideoStream

from edged.config.camera import SOFTWARE, Camera
from edged.core.source import Busy, Capture, Discarded, SourceItem
from edged.video.codec import Report
from edged.video.decoder import Decoded, Decoder
from edged.video.fitting import Fitter
from edged.video.tap import Packet, StreamCoding, Tap, VideoPacket

if TYPE_CHECKING:
    from edged.video.hardware.codec import Hardware


SMOOTHING_FRAMES = 32  # the source's interval is a mean over about this many frames
WHOLE_RATIO = 0.03  # `fps` divides the source's rate if it misses by less than this fraction
PHASE_GAIN = 0.2  # how much of a frame's lateness moves the grid, where `fps` divides the rate

QUIET_SECONDS = 2.0  # the scene must be still for this long before the decoder sleeps

WINDOW_SECONDS = 0.2  # packet sizes are averaged over this long
MEMORY_WINDOWS = 48  # of the still scene; several keyframe intervals
GROWTH = 1.2  # waking takes this many times the usual size,
GROWTH_BYTES = 20  # and this many bytes more: near-empty packets vary by large factors

TICK_SECONDS = 1.0  # between the signs of a sleeping decoder; enough for timers and health
LOOK_SECONDS = 1.5  # at least, between keyframes decoded asleep: they are the dearest frames


class Cadence:
    """Selects the frame nearest to each point of a grid of `fps`, so jitter cannot tip the choice.

    Where `fps` divides the source's rate the grid follows the frames, or a camera's drift would
    in time put them halfway between two points.
    """

    def __init__(self, fps: float) -> None:
        self._period = 1 / fps
        self._due = float("-inf")
        self._interval = 0.0
        self._samples = 0
        self._previous: tuple[int, float] | None = None

    def wants(self, time: float) -> bool:
        """A frame that is not wanted now will not be wanted later."""
        return time >= self._due - 0.49 * min(self._interval, self._period)

    def select(self, number: int, time: float) -> bool:
        """Decide on the next frame, in the order of showing."""
        self.observe(number, time)
        if not self.wants(time):
            return False
        lateness = time - self._due
        if lateness > 0.51 * self._period:
            self._due = time
        elif self._divides():
            self._due += PHASE_GAIN * lateness
        self._due += self._period
        return True

    def postpone(self, time: float) -> None:
        """Want no frame before `time`."""
        self._due = max(self._due, time)

    def observe(self, number: int, time: float) -> None:
        """Learn the source's rate from a frame, whether or not it is decoded."""
        if self._previous and number <= self._previous[0]:
            return
        if self._previous and time > self._previous[1]:
            interval = (time - self._previous[1]) / (number - self._previous[0])
            self._samples = min(self._samples + 1, SMOOTHING_FRAMES)
            if self._samples == SMOOTHING_FRAMES:
                interval = min(interval, 3 * self._interval)  # an outage is not a rate
            self._interval += (interval - self._interval) / self._samples
        self._previous = number, time

    def _divides(self) -> bool:
        ratio = self._period / self._interval if self._interval else 1.0
        return abs(ratio - round(ratio)) < WHOLE_RATIO * ratio


class Sleep:
    """When a decoder may sleep, and when it must wake. It goes by packet sizes, not pixels.

    Predicted frames grow when something moves.

    In a still scene their sizes also rise and fall with the distance from the last keyframe, by
    more than a person adds. So each window is compared with earlier ones at the same distance.
    """

    def __init__(self) -> None:
        self.asleep = False
        self._stirred_at: float | None = None
        self._window: list[int] = []
        self._window_start = 0.0
        self._place = 0  # windows since the keyframe
        self._still: deque[tuple[int, float]] = deque(maxlen=MEMORY_WINDOWS)

    def observe(self, size: int, time: float, *, keyframe: bool, scene_active: bool) -> None:
        grew = False
        if keyframe:
            self._window, self._window_start, self._place = [], time, 0
        else:
            self._window.append(size)
            if time - self._window_start >= 0.9 * WINDOW_SECONDS:
                grew = self._close_window(time)
        if scene_active:
            self._still.clear()
        if scene_active or self._stirred_at is None or (grew and self.asleep):
            self._stirred_at = time
        self.asleep = time - self._stirred_at >= QUIET_SECONDS

    def _close_window(self, time: float) -> bool:
        mean = sum(self._window) / len(self._window)
        usual = self._usual_size() if self._still else mean
        self._still.append((self._place, mean))
        self._window, self._window_start, self._place = [], time, self._place + 1
        return mean > GROWTH * usual + GROWTH_BYTES

    def _usual_size(self) -> float:
        alike = [mean for place, mean in self._still if place == self._place]
        if alike:
            return max(alike)
        return sorted(mean for _, mean in self._still)[len(self._still) * 3 // 4]


class Feed:
    """One camera's path from packets to captures. It outlives connections and laps of a file."""

    _decoder: Decoder

    def __init__(self, camera: Camera, *, live: bool, tap: Tap | None = None) -> None:
        self.scene_active = True
        self.count = 0
        """Source frames before the present stream."""
        self.busy = Busy(camera.timeout + 1)
        self._live = live
        self._tap = tap
        self._hardware = _hardware(camera) if live else None  # a replay must be repeatable
        self._may_sleep = live and camera.sleep
        self._tick_seconds = max(TICK_SECONDS, 1 / camera.fps)
        self._cadence = Cadence(camera.fps)
        self._fitter = Fitter(camera.rotate, camera.max_size, camera.aspect, camera.privacy)
        self._sleep = Sleep()
        self._looking = False
        self._after_keyframe = False
        self._arrival = 0.0
        self._offered_at = float("-inf")
        self._picture: Capture | None = None  # the newest, without its pixels

    @property
    def asleep(self) -> bool:
        return self._sleep.asleep

    @property
    def gave_picture(self) -> bool:
        return self._picture is not None

    @property
    def reorders(self) -> bool:
        """Whether the present stream has B-frames. That may show only once it is decoded."""
        return self._decoder.reorders

    def begin(self, stream: VideoStream, not_before: float = 0.0) -> None:
        """Start on a new stream. Its first packet must be a keyframe, or follow a whole refresh."""
        self._decoder = Decoder(stream, self._hardware, count=self.count, not_before=not_before)
        self._looking = True
        if self._tap:
            self._tap.begin(StreamCoding.of(stream))

    def end(self) -> None:
        """Free the stream's decoder, if it came to have one."""
        if hasattr(self, "_decoder"):
            self.count = self._decoder.count
            self._decoder.close()
            del self._decoder

    def take(self, packet: VideoPacket, time: float) -> Iterable[SourceItem]:
        self._arrive(packet, time)
        if self._may_sleep and self._sleeps_through(packet, time):
            return self._doze(packet, time)
        decoder = self._decoder
        if decoder.intra_only:
            decoder.forget()
        decoder.hold(packet, time)
        if decoder.reorders:
            return self._catch_up()
        self._cadence.observe(decoder.count, time)
        # Decoding in runs keeps the caches warm, but delays the frame that ends the run.
        urgent = self._live and self.scene_active and not decoder.intra_only
        return self._catch_up() if urgent or decoder.full or self._cadence.wants(time) else ()

    def pass_over(self, packet: VideoPacket, time: float) -> Iterable[SourceItem]:
        """Take a packet that is already stale. It is decoded only if a later picture needs it."""
        self._arrive(packet, time)
        self._keep(packet, time)
        return self._catch_up() if self._decoder.full else ()

    def drop(self, packet: VideoPacket, time: float) -> Iterator[SourceItem]:
        """Pass over a packet for lack of time, and own up if `fps` selects its frame."""
        if self._cadence.select(self._decoder.count + 1, time):
            yield Discarded("decoding_too_slow", was_frame=True)
        yield from self.pass_over(packet, time)

    def finish(self) -> Iterator[SourceItem]:
        """At the end of a file, offer the pictures that the decoder still keeps."""
        if not self.asleep:
            yield from self._catch_up()
            yield from self._offer(self._decoder.drain())

    def _arrive(self, packet: VideoPacket, time: float) -> None:
        self._arrival = wall_clock()
        if self._tap:
            self._tap.take(Packet(bytes(packet), time, packet.is_keyframe))

    def _sleeps_through(self, packet: VideoPacket, time: float) -> bool:
        was_asleep = self._sleep.asleep
        self._sleep.observe(
            packet.size, time, keyframe=packet.is_keyframe, scene_active=self.scene_active
        )
        if was_asleep and not self._sleep.asleep:
            self._cadence.postpone(time)  # catch up, but offer only the present
        return self._sleep.asleep

    def _doze(self, packet: VideoPacket, time: float) -> Iterable[SourceItem]:
        keyframe, picture = packet.is_keyframe, self._picture
        # With nothing but keyframes, sizes cannot wake us; so each tick is a look.
        look_seconds = max(self._tick_seconds, 0.0 if self._after_keyframe else LOOK_SECONDS)
        self._after_keyframe = keyframe
        if self._looking or picture is None:  # with B-frames a look takes several packets
            self._decoder.hold(packet, time)
            return self._catch_up()
        self._keep(packet, time)
        if self._decoder.full or (keyframe and time - picture.time >= look_seconds):
            self._looking = True
            return self._catch_up()
        if time - self._offered_at < self._tick_seconds:
            return ()
        self._offered_at = time
        number = self._decoder.count
        return [Capture(number, time, self._arrival, picture.size, picture.source_size, None)]

    def _keep(self, packet: VideoPacket, time: float) -> None:
        if packet.is_keyframe:
            self._decoder.forget()
        self._decoder.hold(packet, time)
        self._cadence.postpone(time)

    def _catch_up(self) -> Iterator[SourceItem]:
        return self._offer(self._decoder.catch_up(self._cadence.wants))

    def _offer(self, results: Iterable[Decoded | Report]) -> Iterator[SourceItem]:
        for result in results:
            if not isinstance(result, Decoded):
                yield result
            elif result.time > self._offered_at and self._cadence.select(*result[:2]):
                number, time, frame, declared = result
                moment = number, time, self._arrival, *self._fitter.sizes(frame, declared)
                self._picture = Capture(*moment, None)
                self._offered_at, self._looking = time, False
                yield Capture(*moment, partial(self._fitter.fill, frame))
            else:
                yield self.busy  # catching up can outlast one promise


def _hardware(camera: Camera) -> Hardware | None:
    if camera.decoder == SOFTWARE:
        return None
    from edged.video.hardware.codec import Hardware
    from edged.video.hardware.commands import chosen

    decoder = chosen(camera.decoder)
    return None if decoder == SOFTWARE else Hardware(decoder, camera.max_size, camera.aspect)
