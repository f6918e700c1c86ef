"""A short look at a camera, through the same code that the daemon reads it with."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field

from edged.config.camera import Camera
from edged.core.errors import CertificateError, SourceError
from edged.core.source import Capture, DecoderChanged, LinkState, Pause
from edged.video.connection import LoginError
from edged.video.ingest import Ingest
from edged.video.pins import Pins
from edged.video.tap import Packet, StreamCoding

CODEC_NAMES = {"h264": "H.264", "hevc": "H.265", "mjpeg": "MJPEG"}


class CameraTimeoutError(SourceError):
    """It timed out twice, so further tries would too."""


@dataclass
class StreamInfo:
    """What was seen. It is also the `Tap` that sees it."""

    codec: str = ""
    size: tuple[int, int] | None = None
    """None while no keyframe has come."""
    reshaped: tuple[int, int] | None = None
    """The size that is analysed, if its shape is not the stored one."""
    times: list[float] = field(default_factory=list)
    keyframe_times: list[float] = field(default_factory=list)
    decoding: DecoderChanged | None = None

    def begin(self, coding: StreamCoding) -> None:
        self.codec = coding.codec

    def take(self, packet: Packet) -> None:
        self.times.append(packet.time)
        if packet.keyframe:
            self.keyframe_times.append(packet.time)

    @property
    def pixels(self) -> int:
        return self.size[0] * self.size[1] if self.size else 0

    @property
    def seconds(self) -> float:
        return max(self.times) - min(self.times) if self.times else 0.0

    def __str__(self) -> str:
        if not self.size:
            return "video, but no keyframe yet"
        rate = f" at {(len(self.times) - 1) / self.seconds:.0f} fps" if self.seconds > 1 else ""
        shown = ", shown as {}x{}".format(*self.reshaped) if self.reshaped else ""
        codec = CODEC_NAMES.get(self.codec, self.codec)
        return f"{codec} {self.size[0]}x{self.size[1]}{rate}{shown}"


def look(
    camera: Camera,
    seconds: float,
    enough: Callable[[StreamInfo], bool] = bool,
    pins: Pins | None = None,
) -> StreamInfo:
    """Watch until there is a picture and `enough` holds, or video has flowed for `seconds`.

    Raises SourceError. A refused login is never tried again.
    """
    info, timeouts = StreamInfo(), 0
    tried_at, deadline = time.monotonic(), float("inf")
    with closing(Ingest(camera, live=True, tap=info, pins=pins).read()) as items:
        for item in items:
            now = time.monotonic()
            match item:
                case Capture(size=size, source_size=stored):
                    info.size = stored
                    info.reshaped = None if _same_shape(size, stored) else size
                case DecoderChanged():
                    info.decoding = item
                case Pause(wait):
                    time.sleep(wait)
                case LinkState("waiting" | "online"):
                    deadline = min(deadline, now + seconds)
                case LinkState("offline", detail, refused):
                    if refused or item.distrusted or info.codec or now - tried_at < camera.timeout:
                        raise _error_of(item)
                    if timeouts:  # one is forgiven: the next try waits longer, or is over UDP
                        raise CameraTimeoutError(detail)
                    timeouts, tried_at = 1, now
            if now > deadline or (info.size and enough(info)):
                break
    return info


def _error_of(offline: LinkState) -> SourceError:
    if offline.distrusted:
        return CertificateError(offline.detail)
    return LoginError(offline.detail) if offline.refused else SourceError(offline.detail)


def _same_shape(size: tuple[int, int], stored: tuple[int, int]) -> bool:
    """Allowing for each side being cut to an even number."""
    return abs(size[0] * stored[1] - size[1] * stored[0]) <= 2 * max(stored)
