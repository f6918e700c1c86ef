"""Hands a stream over to a child once that has proved itself, and takes it back if it fails."""

from __future__ import annotations

import time
from collections.abc import Iterator
from fractions import Fraction

from av import VideoFrame

from edged.config.camera import PRESETS, SOFTWARE, Aspect
from edged.core.backoff import Backoff
from edged.core.source import Busy, DecoderChanged
from edged.core.units import MB
from edged.video.codec import Result, SoftwareCodec
from edged.video.fitting import RawFrame, Size, fit_size, pixel_shape, true_size
from edged.video.hardware.child import ChildError
from edged.video.hardware.layout import Reference
from edged.video.hardware.offload import PARAMETER_SETS, AnnexB, Offload, StreamFormat
from edged.video.hardware.wire import HELP_SECONDS
from edged.video.tap import StreamCoding, VideoPacket

RETRY_SECONDS = (30.0, 120.0, 600.0)
STEADY_SECONDS = 600.0  # a child that worked for this long starts the backoff afresh
CHECK_SECONDS = 60.0  # between the keyframes that are also decoded in software, and compared
MAX_KEPT_PACKETS = 600
MAX_KEPT_BYTES = 8 * MB
STEP_SECONDS = 5.0  # at most, to decode one picture


class Hardware:
    """One camera's decoder and its record, which outlive connections."""

    def __init__(self, decoder: str, max_size: Size, aspect: Aspect) -> None:
        self.decoder = decoder
        self._max_size = max_size
        self._aspect = aspect
        self.name = decoder if decoder in PRESETS else "command"
        self.retry_at = 0.0
        self._backoff = Backoff(RETRY_SECONDS, steady=STEADY_SECONDS)

    def codec(
        self, software: SoftwareCodec, coding: StreamCoding, container_shape: Fraction | None
    ) -> SoftwareCodec | HardwareCodec:
        if coding.codec not in PARAMETER_SETS:
            return software
        return HardwareCodec(self, software, coding, container_shape)

    def output_size(self, source: StreamFormat) -> Size:
        """The picture's, unturned. Stretching is left to ingest, so that the pipe carries less."""
        shape = pixel_shape(source.size, source.declared, self._aspect)
        width, height = fit_size(true_size(source.size, shape), self._max_size)
        return min(width, source.size[0] & ~1), min(height, source.size[1] & ~1)

    def note_failure(self, after_seconds: float) -> None:
        self.retry_at = time.monotonic() + self._backoff.next_wait(after_seconds)


class HardwareCodec:
    """Software decodes while a child starts and after it fails, so neither leaves a gap."""

    def __init__(
        self,
        hardware: Hardware,
        software: SoftwareCodec,
        coding: StreamCoding,
        container_shape: Fraction | None,
    ) -> None:
        self._hardware = hardware
        self._software = software
        self._codec = coding.codec
        self._container_shape = container_shape
        self._annex_b = AnnexB(coding)
        self._offload: Offload | None = None
        self._handed_over = False
        self._checked: tuple[float, bytes] = 0.0, b""  # when, and with which parameter sets
        self._kept: list[VideoPacket] = []  # what software would need to take over
        self._kept_bytes = 0
        self._needs_keyframe = False
        self._shown = float("-inf")  # no picture up to this pts is of use any more
        self._rotation = 0

    def decode(self, packet: VideoPacket | None, *, wanted: bool) -> Iterator[Result]:
        if packet is None:
            yield from self._take_back()
        else:
            if packet.is_keyframe:
                self._drop_settled()
            try:
                yield from self._offer(packet, wanted)
            except ChildError as error:
                yield from self._fall_back(error)
            self._keep(packet)
        if not self._handed_over:
            yield from self._in_software(packet, wanted)

    def flush(self) -> None:
        self._software.flush()
        if self._kept:
            self._shown = max(packet.pts or 0 for packet in self._kept)
        self._kept.clear()

    def close(self) -> None:
        if self._offload:
            self._offload.close()
        self._offload, self._handed_over = None, False

    def _offer(self, packet: VideoPacket, wanted: bool) -> Iterator[Result]:
        keyframe = packet.is_keyframe
        if not (self._offload or keyframe):
            return
        data = self._annex_b.convert(bytes(packet), keyframe=keyframe)
        reference = self._reference(data) if keyframe else None
        source = reference and StreamFormat(
            reference.size, self._container_shape or reference.declared, reference.reorders
        )
        if source and not (self._offload and self._offload.source == source):
            yield from self._take_back()  # what a child still owes of the old size
            yield Busy(HELP_SECONDS + STEP_SECONDS)
            hardware = self._hardware
            self._offload = Offload(
                hardware.decoder, self._codec, source, hardware.output_size(source)
            )
        if not self._offload:
            return
        for result in self._offload.decode(
            data, packet.pts or 0, keyframe=keyframe, wanted=wanted, reference=reference
        ):
            if not isinstance(result, RawFrame):
                yield result
            elif self._is_new(result):
                yield result._replace(rotation=self._rotation)
        if self._offload.proven and not self._handed_over:
            self._handed_over = True
            self._software.flush()
            yield DecoderChanged(self._hardware.name)

    def _reference(self, keyframe: bytes) -> Reference | None:
        """A keyframe decoded in software, if a child is to be started or checked with it."""
        now, sets = time.monotonic(), self._annex_b.parameter_sets
        checked_at, checked_sets = self._checked
        trusted = self._handed_over and sets == checked_sets and now - checked_at < CHECK_SECONDS
        if trusted or now < self._hardware.retry_at:
            return None
        if reference := Reference.decode(self._codec, keyframe):
            self._checked = now, sets
        return reference

    def _drop_settled(self) -> None:
        """At a keyframe. Earlier packets are needed only for pictures that the child still owes."""
        start = len(self._kept)
        if self._handed_over and self._offload and self._offload.owes and not self._needs_keyframe:
            keyframes = (
                i for i, p in enumerate(self._kept) if p.is_keyframe and self._was_shown(p)
            )
            start = max(keyframes, default=0)
        del self._kept[:start]
        self._kept_bytes, self._needs_keyframe = sum(packet.size for packet in self._kept), False

    def _keep(self, packet: VideoPacket) -> None:
        self._kept_bytes += packet.size
        if len(self._kept) < MAX_KEPT_PACKETS and self._kept_bytes < MAX_KEPT_BYTES:
            self._kept.append(packet)
        elif self._handed_over:
            self._needs_keyframe = True

    def _fall_back(self, error: ChildError) -> Iterator[Result]:
        worked = time.monotonic() - self._offload.started_at if self._offload else 0.0
        self._hardware.note_failure(worked)
        yield DecoderChanged(SOFTWARE, str(error))
        yield from self._take_back()

    def _take_back(self) -> Iterator[Result]:
        """End the child, and bring the software decoder to where that was."""
        behind = self._handed_over
        self.close()
        for packet in self._kept if behind else ():
            yield Busy(STEP_SECONDS)
            yield from self._in_software(packet, not self._was_shown(packet))

    def _in_software(self, packet: VideoPacket | None, wanted: bool) -> Iterator[Result]:
        if self._needs_keyframe:
            return
        for result in self._software.decode(packet, wanted=wanted):
            if not isinstance(result, VideoFrame):
                yield result
            elif self._is_new(result):
                self._rotation = result.rotation
                yield result

    def _is_new(self, frame: VideoFrame | RawFrame) -> bool:
        """Around a hand-over, both decoders give some of the same pictures."""
        if self._was_shown(frame):
            return False
        self._shown = frame.pts or 0
        return True

    def _was_shown(self, stamped: VideoPacket | VideoFrame | RawFrame) -> bool:
        return (stamped.pts or 0) <= self._shown
