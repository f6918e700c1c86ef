"""The pipes to ffmpeg and GStreamer: stamped packets go in, stamped pictures come out."""

from __future__ import annotations

import functools
import re
import struct
import subprocess
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from edged.core.picture import Pixels, picture_bytes
from edged.video.fitting import MAX_SOURCE_PIXELS, Size
from edged.video.hardware.child import ChildError, DecoderProcess

FIRST_STAMP = 2 * 10**11  # milliseconds; so that every stamp for 25 years has twelve digits

HELP_SECONDS = 5.0
_TITLE = b"# timecode format v2\n"
_LINE_BYTES = len(f"{FIRST_STAMP}\n")

# Version, flags, type, length; time, duration, offsets; buffer flags, decoding time, checksums.
_HEADER = struct.Struct(">HBxHIQQQQHQ10x")
_VERSION = 0x0100
_BUFFER, _CAPS = 1, 2
_STREAM_START, _SEGMENT = 64 + 0x280E, 64 + 0x460E  # 64, plus the type of the event
_DELTA_UNIT = 1 << 13
_NONE = 2**64 - 1
_NANOSECONDS = 1_000_000  # in a stamp

_ALL_OF_TIME = (
    'GstEventSegment, segment=(GstSegment)"segment, flags=(GstSegmentFlags)0, rate=(double)1, '
    "applied-rate=(double)1, format=(GstFormat)time, base=(guint64)0, offset=(guint64)0, "
    f"start=(guint64)0, stop=(guint64){_NONE}, time=(guint64)0, position=(guint64)0, "
    f'duration=(guint64){_NONE};";'
)


class DecodedPlanes(NamedTuple):
    """A picture in YUV 4:2:0 as the child wrote it. Its rows and planes may be padded."""

    stamp: int
    size: Size
    interleaved: bool
    """NV12 rather than I420."""
    data: Pixels


class Wire(Protocol):
    """What ffmpeg and GStreamer have in common."""

    def placeholders(self, descriptor: int) -> dict[str, str]:
        """The words for `{input}`, `{output}` and the like in a command."""

    def opening(self) -> bytes: ...

    def packet(self, data: bytes, stamp: int, *, keyframe: bool) -> bytes:
        """An odd stamp asks for the picture. The child need not write the others."""

    def outputs(self, child: DecoderProcess) -> Iterator[DecodedPlanes | None]:
        """None whenever the pipe is empty. Ends only by raising ChildError."""


class FfmpegWire:
    """ffmpeg reads IVF, and writes each picture as a line with its stamp and then the raw pixels.

    Matroska would hold each packet and picture back until the next one.
    """

    def __init__(self, program: str, words: list[str], codec: str, size: Size) -> None:
        self._program = program
        self._codec = codec
        self._size = size
        # IVF has no name for H.265.
        self._choice = "" if {"-c:v", "-codec:v", "-vcodec"} & set(words) else f"-c:v {codec}"

    def placeholders(self, descriptor: int) -> dict[str, str]:
        muxers = (
            f"[f={f}:flush_packets=1]pipe:{descriptor}" for f in ("mkvtimestamp_v2", "rawvideo")
        )
        return {
            "codec": self._codec,
            "input": "-nostdin -loglevel error -copyts -filter_threads 1 -threads 1 -noautorotate "
            f"-probesize 32 -analyzeduration 0 -fpsprobesize 0 {self._choice} -f ivf -i pipe:0",
            "select": r"select=mod(pts\,2)",
            "output": f"-map 0:v {_sync_option(self._program)} passthrough -enc_time_base 1:1000 "
            "-s {}x{} -pix_fmt yuv420p -c:v rawvideo -threads 1 ".format(*self._size)
            + f"-f tee {'|'.join(muxers)}",
        }

    def opening(self) -> bytes:
        tag = self._codec.upper().encode()
        return struct.pack("<4sHH4sHHIIQ", b"DKIF", 0, 32, tag, 0, 0, 1000, 1, 0)

    def packet(self, data: bytes, stamp: int, *, keyframe: bool) -> bytes:
        return struct.pack("<IQ", len(data), stamp) + data

    def outputs(self, child: DecoderProcess) -> Iterator[DecodedPlanes | None]:
        if bytes((yield from child.read(len(_TITLE)))) == _TITLE:
            while (line := bytes((yield from child.read(_LINE_BYTES)))).strip().isdigit():
                data = yield from child.read(picture_bytes(*self._size))
                yield DecodedPlanes(int(line), self._size, False, data)
        raise child.error("writes something other than pictures")


@functools.cache
def _sync_option(program: str) -> str:
    """It was renamed in 5.1, and Ubuntu 22.04 has 4.4."""
    try:
        manual = subprocess.run(
            [program, "-h", "long"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=HELP_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise ChildError(f"{program} does not answer `-h` in {HELP_SECONDS:g} s") from None
    return "-fps_mode" if b"-fps_mode" in manual.stdout else "-vsync"


class GstreamerWire:
    """GStreamer reads and writes its own data protocol, GDP, which carries stamps and formats."""

    def __init__(self, codec: str) -> None:
        self._codec = "h265" if codec == "hevc" else codec

    def placeholders(self, descriptor: int) -> dict[str, str]:
        return {
            "codec": self._codec,
            "input": f"fdsrc blocksize=65536 ! gdpdepay ! {self._codec}parse",
            "output": f"gdppay crc-header=false ! fdsink fd={descriptor} sync=false async=false",
        }

    def opening(self) -> bytes:
        texts = {
            _STREAM_START: "GstEventStreamStart, stream-id=edged, flags=(GstStreamFlags)0;",
            _CAPS: f"video/x-{self._codec}, stream-format=byte-stream, alignment=au",
            _SEGMENT: _ALL_OF_TIME,
        }
        return b"".join(_message(kind, f"{text}\0".encode()) for kind, text in texts.items())

    def packet(self, data: bytes, stamp: int, *, keyframe: bool) -> bytes:
        return _message(_BUFFER, data, stamp * _NANOSECONDS, 0 if keyframe else _DELTA_UNIT)

    def outputs(self, child: DecoderProcess) -> Iterator[DecodedPlanes | None]:
        shape = None
        while True:
            header = yield from child.read(_HEADER.size)
            version, _, kind, length, time, *_ = _HEADER.unpack(header.data)
            if version != _VERSION or length > 2 * MAX_SOURCE_PIXELS:
                raise child.error("writes something other than pictures")
            data = yield from child.read(length)
            if kind == _CAPS and not (shape := _shape(bytes(data).decode(errors="replace"))):
                raise child.error("gives neither I420 nor NV12 in ordinary memory")
            if kind == _BUFFER and shape:
                yield DecodedPlanes(round(time / _NANOSECONDS), *shape, data)


def _message(kind: int, payload: bytes, time: int = _NONE, flags: int = 0) -> bytes:
    unknown = _NONE, _NONE, _NONE
    return _HEADER.pack(_VERSION, 0, kind, len(payload), time, *unknown, flags, _NONE) + payload


def _shape(caps: str) -> tuple[Size, bool] | None:
    fields = dict(re.findall(r" (width|height|format)=\(\w+\)(\w+)", caps))
    if not caps.startswith("video/x-raw,") or fields.get("format") not in ("I420", "NV12"):
        return None
    return (int(fields.get("width", 0)), int(fields.get("height", 0))), fields["format"] == "NV12"
