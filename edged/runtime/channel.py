"""Typed messages, and descriptors, over one end of a Unix socket pair.

Passing through the kernel is also what orders memory: whatever the sender wrote to a slot before
a message is visible to whoever has read that message, on ARM as on x86.
"""

from __future__ import annotations

import os
import select
import socket
import struct
from collections import deque
from typing import Any, Generic, TypeVar

from msgspec import msgpack

Incoming = TypeVar("Incoming")

_LENGTH = struct.Struct("<I")
_CHUNK_BYTES = 1 << 16


class ChannelClosedError(Exception):
    """The other end has gone."""


class Channel(Generic[Incoming]):
    """On a blocking socket `send` waits. On a non-blocking one, what does not fit awaits `flush`.

    That backlog is bounded by the protocol: the supervisor sends a worker its next task, batch or
    status only once the last is answered, and a slot only when it has come back.
    """

    def __init__(self, end: socket.socket, incoming: Any) -> None:
        self._socket = end
        self._decoder = msgpack.Decoder(incoming)
        self._received = bytearray()
        self._descriptors: deque[int] = deque()
        self._unsent: deque[tuple[bytes, int | None]] = deque()
        self._poller = select.poll()
        self._poller.register(end, select.POLLIN)

    @property
    def has_unsent(self) -> bool:
        return bool(self._unsent)

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, message: object, descriptor: int | None = None) -> bool:
        """Returns whether everything has left. The caller keeps its own descriptor."""
        body = msgpack.encode(message)
        copy = None if descriptor is None else os.dup(descriptor)
        self._unsent.append((_LENGTH.pack(len(body)) + body, copy))
        return self.flush()

    def flush(self) -> bool:
        while self._unsent:
            data, descriptor = self._unsent[0]
            try:
                if descriptor is None:
                    sent = self._socket.send(data)
                else:
                    sent = socket.send_fds(self._socket, [data], [descriptor])
                    os.close(descriptor)
            except BlockingIOError:
                return False
            except ConnectionError:
                raise ChannelClosedError from None
            self._unsent.popleft()
            if sent < len(data):
                self._unsent.appendleft((data[sent:], None))
        return True

    def wait(self, seconds: float) -> bool:
        """Whether there is something to read, waiting at most this long for it."""
        return bool(self._poller.poll(max(seconds, 0) * 1000))

    def receive(self) -> list[Incoming]:
        """Read once, and return the messages that are now whole: perhaps none."""
        try:
            data, descriptors, _, _ = socket.recv_fds(self._socket, _CHUNK_BYTES, 1)
        except BlockingIOError:
            return []
        except ConnectionError:
            raise ChannelClosedError from None
        if not data:
            raise ChannelClosedError
        self._descriptors.extend(descriptors)
        self._received += data
        messages = []
        while len(self._received) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(self._received)[0]
            if len(self._received) < end:
                break
            messages.append(self._decoder.decode(self._received[_LENGTH.size : end]))
            del self._received[:end]
        return messages

    def take_descriptor(self) -> int:
        """The descriptor that came with the message in hand. The caller closes it."""
        return self._descriptors.popleft()

    def close(self) -> None:
        self._socket.close()
        for descriptor in (*self._descriptors, *(copy for _, copy in self._unsent)):
            if descriptor is not None:
                os.close(descriptor)
        self._descriptors.clear()
        self._unsent.clear()
