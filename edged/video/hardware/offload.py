"""One child at work on one stream: what it owes, how long to wait for it, and checks on it."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from edged.core.source import Busy
from edged.video.fitting import RawFrame, Size
from edged.video.hardware import commands
from edged.video.hardware.layout import PlaneLayout, Reference
from edged.video.hardware.wire import FIRST_STAMP, DecodedPlanes
from edged.video.tap import StreamCoding

START = b"\0\0\0\1"
# The types of the video, sequence and picture parameter sets, in the order that a decoder needs.
PARAMETER_SETS = {"h264": (7, 8), "hevc": (32, 33, 34)}

START_SECONDS = 20.0  # GStreamer's first start lists all its plugins
STALL_SECONDS = 2.0
MAX_ARREARS = 3.0  # seconds for which a slow child has held up the camera,
FORGIVEN = 0.1  # less this share of all time
PROMPT_SECONDS = 0.05  # waited for a picture that is due; a later one comes with the next packet
IDLE_SECONDS = 0.015  # a child has done what it can after this long without a packet
QUIET_SECONDS = 1.0
FEW_OWED = 12  # what a decoder may keep (NVIDIA's: 6 to 10); owing more, it may not be quiet
MAX_OWED = 24
MAX_UNSENT_BYTES = 8_000_000
LAG_MEMORY = 32  # packets


class AnnexB:
    """H.264 and H.265 as a bare byte stream, in which every keyframe can be decoded by itself.

    RTSP's packets have start codes already; those of MP4 and Matroska have lengths instead.
    """

    def __init__(self, coding: StreamCoding) -> None:
        self._hevc = coding.codec == "hevc"
        self._sets = dict.fromkeys(PARAMETER_SETS[coding.codec], b"")
        self._length_bytes = 0
        record = coding.extradata
        if len(record) > (22 if self._hevc else 6) and not record.startswith((START, START[1:])):
            self._length_bytes = (record[21 if self._hevc else 4] & 3) + 1
            record = b"".join(START + unit for unit in self._units_of(record))
        self._note_sets(record)

    @property
    def parameter_sets(self) -> bytes:
        """The newest. They change if the picture's size does."""
        return b"".join(self._sets.values())

    def convert(self, data: bytes, *, keyframe: bool) -> bytes:
        if self._length_bytes:
            units, at = [], 0
            while at < len(data):
                unit, at = _sized(data, at, self._length_bytes)
                units += [START, unit]
            data = b"".join(units)
        if keyframe and self._note_sets(data) < len(self._sets):
            return self.parameter_sets + data
        return data

    def _note_sets(self, stream: bytes) -> int:
        """Returns how many kinds of parameter set there were."""
        found: dict[int, bytes] = {}
        for unit in filter(None, stream.split(START[1:])[1:]):
            kind = unit[0] >> 1 & 63 if self._hevc else unit[0] & 31
            if kind in self._sets:
                found[kind] = found.get(kind, b"") + START + unit.rstrip(b"\0")
        self._sets |= found
        return len(found)

    def _units_of(self, record: bytes) -> Iterator[bytes]:
        """The parameter sets in an `hvcC` or `avcC` record, where they stand in counted lists."""
        lists, at = (record[22], 23) if self._hevc else (2, 5)
        for _ in range(lists):
            at += 3 if self._hevc else 1
            for _ in range(int.from_bytes(record[at - 1 : at], "big") & 31):
                unit, at = _sized(record, at, 2)
                yield unit


def _sized(data: bytes, at: int, length_bytes: int) -> tuple[bytes, int]:
    """The unit whose length stands at `at`, and where it ends."""
    start = at + length_bytes
    end = start + int.from_bytes(data[at:start], "big")
    return data[start:end], end


class StreamFormat(NamedTuple):
    """A child serves only while this stays the same."""

    size: Size
    declared: Fraction | None
    reorders: bool


class _Owed(NamedTuple):
    pts: int
    number: int
    """Counts the packets sent."""
    reference: Reference | None


class Offload:
    """Until it is `proven` by a picture that matches software's, it is never waited for."""

    def __init__(self, decoder: str, codec: str, source: StreamFormat, size: Size) -> None:
        self.source = source
        self.started_at = self._heard_at = self._sent_at = time.monotonic()
        self._child, self._wire = commands.start(decoder, codec, size, reorders=source.reorders)
        self._outputs = self._wire.outputs(self._child)
        self._layout: PlaneLayout | None = None
        self._owed: dict[int, _Owed] = {}  # by stamp, in the order sent
        self._sent = 0
        self._arrears = 0.0
        self._lags = deque([0], maxlen=LAG_MEMORY)
        self._newest: tuple[int, int] | None = None  # the latest pts, and its stamp

    @property
    def proven(self) -> bool:
        return self._layout is not None

    @property
    def owes(self) -> bool:
        return bool(self._owed)

    def close(self) -> None:
        self._child.close()

    def decode(
        self, data: bytes, pts: int, *, keyframe: bool, wanted: bool, reference: Reference | None
    ) -> Iterator[RawFrame | Busy]:
        """Send a packet, whose picture must look like any `reference`. Yield those that come."""
        yield from self._collect()
        now = time.monotonic()
        if self.proven and now - self._sent_at > IDLE_SECONDS:
            self._lags.append(self._lag)  # what it keeps even so, it keeps for further packets
        if not self._owed or (keyframe and len(self._owed) <= FEW_OWED):
            self._heard_at = now  # the camera may have slept
        self._arrears = max(0.0, self._arrears - FORGIVEN * (now - self._sent_at))
        self._sent_at = now
        self._sent += 1
        stamp = self._stamp(pts)
        if wanted or reference:
            stamp += 1
            self._owed[stamp] = _Owed(pts, self._sent, reference)
        self._child.write(self._wire.packet(data, stamp, keyframe=keyframe))
        if self.proven:
            yield from self._keep_up()
        elif len(self._child.unsent) > MAX_UNSENT_BYTES or (
            self._sent > MAX_OWED and time.monotonic() - self.started_at > START_SECONDS
        ):
            raise self._child.error("gives no picture")

    @property
    def _lag(self) -> int:
        """How many packets back the oldest picture that is owed lies."""
        return next((self._sent + 1 - owed.number for owed in self._owed.values()), 0)

    @property
    def _overdue(self) -> bool:
        quiet = time.monotonic() - self._heard_at > QUIET_SECONDS
        owes_too_much = len(self._owed) > (FEW_OWED if quiet else MAX_OWED)
        return owes_too_much or len(self._child.unsent) > MAX_UNSENT_BYTES

    def _stamp(self, pts: int) -> int:
        """Even, and in milliseconds that keep the order of times however close those are."""
        newest_pts, newest = self._newest or (pts, FIRST_STAMP)
        stamp = newest + 2 * round((pts - newest_pts) / 2000)
        if pts >= newest_pts:
            stamp = max(stamp, newest + 2)
            self._newest = pts, stamp
        return stamp

    def _keep_up(self) -> Iterator[RawFrame | Busy]:
        """Wait for as long as the child is overdue, and then briefly for what is due."""
        while self._overdue:
            if self._arrears > MAX_ARREARS:
                raise self._child.error("cannot keep up")
            yield Busy(STALL_SECONDS + 1)
            owed, since = len(self._owed), time.monotonic()
            while self._overdue and len(self._owed) == owed:
                if (left := since + STALL_SECONDS - time.monotonic()) < 0:
                    raise self._child.error("has stalled")
                self._child.wait(left)
                yield from self._collect()
            self._arrears += time.monotonic() - since
        deadline = time.monotonic() + PROMPT_SECONDS
        while self._child.unsent or self._lag > max(self._lags):
            if (left := deadline - time.monotonic()) < 0:
                return
            self._child.wait(left)
            yield from self._collect()

    def _collect(self) -> Iterator[RawFrame]:
        """What has come, or is halfway through the pipe."""
        deadline = time.monotonic() + PROMPT_SECONDS
        while True:
            output = next(self._outputs)
            if output and (frame := self._accept(output)):
                yield frame
            left = deadline - time.monotonic()
            if left < 0 or not (output or self._child.midway):
                return
            if not output:
                self._child.wait(left)

    def _accept(self, output: DecodedPlanes) -> RawFrame | None:
        """None for a picture that was not asked for. Earlier ones that are still owed are lost."""
        self._heard_at = time.monotonic()
        if not (owed := self._owed.get(output.stamp)):
            return None
        self._owed = {stamp: each for stamp, each in self._owed.items() if stamp > output.stamp}
        self._child.forget_messages()
        if owed.reference:
            if not (layout := owed.reference.layout_of(output, self._layout)):
                raise self._child.error("gives a picture that differs from the software decoder's")
            self._layout = layout
        if not self._layout:
            return None
        if not self._layout.fits(output):
            raise self._child.error("gives pictures of changing shape")
        planes, (size, declared, _) = self._layout.planes(output.data), self.source
        return RawFrame(owed.pts, *size, planes, self._layout.full_range, declared)
