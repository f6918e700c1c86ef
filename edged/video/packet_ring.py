"""A camera's latest packets, in a fixed piece of memory that its reader writes and others read.

The writer never waits and nobody tells it anything. There is no lock and no index: each record
carries its own offset and checksums, so one that is half written or half overwritten is simply not
found. All that a reader uses is copied first and checked after, so the order in which the
writer's stores become visible, which ARM leaves open, does not matter.

The memory outlives the writer, and its successor goes on after the newest record.
"""

from __future__ import annotations

import mmap
import os
import struct
import time
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import msgpack

from edged.video.clip_file import CLIP_CODECS
from edged.video.tap import Packet, StreamCoding

_MAGIC = b"\xedPKT"
_FIELDS = struct.Struct("<QQddIII?")
_CHECKSUM = struct.Struct("<I")
_HEADER_BYTES = len(_MAGIC) + _FIELDS.size + _CHECKSUM.size
_LEAST_BYTES = 1024
"""Of a record. A still scene's tiny packets would otherwise make 100,000 for each scan to read."""


class StoredPacket(NamedTuple):
    number: int
    """Counts packets. A gap means that some are missing."""
    offset: int
    """In all that was ever written, with the unused end of each lap."""
    time: float
    """The stream time at which it is shown."""
    arrival: float
    """The monotonic clock, which all processes share."""
    coding_bytes: int
    """A keyframe's data is preceded by its stream's `StreamCoding`. 0 for any other packet."""
    data_bytes: int
    checksum: int
    connects: bool
    """It is the first of a connection, or of a lap of a file."""

    @property
    def keyframe(self) -> bool:
        return self.coding_bytes > 0

    @property
    def end(self) -> int:
        return self.offset + _length(self.coding_bytes + self.data_bytes)


class PacketRing:
    """A mapping of the memory. It takes over the descriptor."""

    def __init__(self, descriptor: int) -> None:
        self._memory = mmap.mmap(descriptor, 0)
        os.close(descriptor)
        self.size = len(self._memory)

    def records(self) -> list[StoredPacket]:
        """Oldest first."""
        found = sorted(self._scan())
        return [record for record in found if found[-1].end - record.offset <= self.size]

    def read(self, record: StoredPacket) -> tuple[StreamCoding | None, bytes] | None:
        """A keyframe's coding, and the packet's data. None if they have been overwritten."""
        start = record.offset % self.size + _HEADER_BYTES
        middle = start + record.coding_bytes
        coding, data = self._memory[start:middle], self._memory[middle : middle + record.data_bytes]
        if zlib.crc32(data, zlib.crc32(coding)) != record.checksum:
            return None
        return msgpack.decode(coding, type=StreamCoding) if coding else None, data

    def write(self, record: StoredPacket, coding: bytes, data: bytes) -> None:
        start, fields = record.offset % self.size, _FIELDS.pack(*record)
        self._memory.seek(start + _HEADER_BYTES)
        self._memory.write(coding)
        self._memory.write(data)
        self._memory.write(bytes(start + record.end - record.offset - self._memory.tell()))
        self._memory[start : start + _HEADER_BYTES] = (
            _MAGIC + fields + _CHECKSUM.pack(zlib.crc32(fields))
        )

    def close(self) -> None:
        self._memory.close()

    def _scan(self) -> Iterator[StoredPacket]:
        place = 0
        while (place := self._memory.find(_MAGIC, place)) >= 0:
            record = _parsed(self._memory[place : place + _HEADER_BYTES])
            if record and record.offset % self.size == place:
                yield record
                place += record.end - record.offset
            else:
                place += 1


class RingWriter:
    """A `Tap` that keeps the packets, while it has a ring."""

    def __init__(self) -> None:
        self._ring: PacketRing | None = None
        self._number = self._offset = 0
        self._coding = b""
        self._usable = False
        self._connects = False

    def attach(self, ring: PacketRing | None) -> None:
        self._ring = ring
        newest = ring.records()[-1:] if ring else []
        # A number is left out, since packets may have been missed.
        self._number, self._offset = (newest[0].number + 1, newest[0].end) if newest else (0, 0)

    def begin(self, coding: StreamCoding) -> None:
        self._coding = msgpack.encode(coding)
        self._usable = coding.codec in CLIP_CODECS
        self._connects = True

    def take(self, packet: Packet) -> None:
        if self._ring is None:
            return
        coding = self._coding if packet.keyframe else b""
        data = packet.data if self._usable else b""  # the coding alone says why there is no clip
        length, size = _length(len(coding) + len(data)), self._ring.size
        self._number += 1
        if length > size:
            return
        if self._offset % size + length > size:
            self._offset += -self._offset % size
        checksum = zlib.crc32(data, zlib.crc32(coding))
        times = packet.time, time.monotonic()
        record = StoredPacket(
            self._number, self._offset, *times, len(coding), len(data), checksum, self._connects
        )
        self._ring.write(record, coding, data)
        self._offset, self._connects = record.end, False


def _length(content_bytes: int) -> int:
    return max(_HEADER_BYTES + content_bytes, _LEAST_BYTES)


def _parsed(header: bytes) -> StoredPacket | None:
    fields, checksum = header[len(_MAGIC) : -_CHECKSUM.size], header[-_CHECKSUM.size :]
    if len(header) < _HEADER_BYTES or _CHECKSUM.pack(zlib.crc32(fields)) != checksum:
        return None
    return StoredPacket(*_FIELDS.unpack(fields))
