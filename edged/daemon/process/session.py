"""A worker's link to the supervisor."""

from __future__ import annotations

import contextlib
import mmap
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from edged.core import linux
from edged.core.errors import EdgedError, describe_error
from edged.core.picture import Picture, picture_bytes
from edged.core.stage import StageContext
from edged.daemon import logs
from edged.daemon.process.messages import (
    Announce,
    Begin,
    Configure,
    HeartbeatSender,
    Keep,
    Observed,
    Ready,
    Show,
    Stop,
    Warn,
)
from edged.runtime import codec
from edged.runtime.channel import Channel
from edged.runtime.ring import Ring, RingLayout


class WorkerContext(StageContext):
    def __init__(
        self, begin: Begin, send: Callable[[object], None], heartbeat: HeartbeatSender
    ) -> None:
        super().__init__(begin.replica_index, begin.last_fault, begin.kept)
        self._send = send
        self._heartbeat = heartbeat

    def keep(self, state: bytes) -> None:
        self._send(Keep(state))

    def observe(self, encoded: bytes) -> None:
        self._send(Observed(encoded))

    def announce(self, kind: str, message: str, camera: str | None = None, **fields: Any) -> None:
        self._send(Announce(kind, message, camera, codec.plain(fields)))

    def show(self, name: str, value: Any) -> None:
        self._send(Show(name, codec.plain(value)))

    def warn(self, subject: str, message: str | None) -> None:
        self._send(Warn(subject, message))

    @contextlib.contextmanager
    def patience(self, seconds: float) -> Iterator[None]:
        usual = self._heartbeat.longest_work
        self._heartbeat.beat(max(seconds, usual))
        try:
            yield
        finally:
            self._heartbeat.beat(usual)


class StopRequestedError(Exception):
    """The supervisor said `Stop`. Unwinding runs each role's clean-up."""


class WorkerSession:
    def __init__(self, channel: Channel[object], begin: Begin, unread: list[object]) -> None:
        self.heartbeat = HeartbeatSender(begin.heartbeat_address, begin.token, begin.frame_timeout)
        self.context = WorkerContext(begin, self.send, self.heartbeat)
        self.fileno = channel.fileno
        self.take_descriptor = channel.take_descriptor
        self._channel = channel
        self._sending = threading.Lock()
        self._unread = deque(unread)
        self._self_test_interval = begin.self_test_interval
        self._replaces_another = begin.replaces_another

    def send(self, message: object, descriptor: int | None = None) -> None:
        with self._sending:
            self._channel.send(message, descriptor)

    def ready(self, self_test: Callable[[], None] = lambda: None) -> None:
        if self._replaces_another:  # whatever ended the last one may still be there
            _pass(self_test)
        linux.trim_heap()
        self.heartbeat.beat()
        self.send(Ready())

    def take_ring(self, layout: RingLayout) -> Ring:
        descriptor = self._channel.take_descriptor()
        try:
            return Ring(descriptor, layout)
        finally:
            os.close(descriptor)

    def take_picture(self, size: tuple[int, int]) -> Picture:
        """The pixels that came with a still. Their memory goes with the last view of them."""
        descriptor = self._channel.take_descriptor()
        try:
            pixels = mmap.mmap(descriptor, picture_bytes(*size), prot=mmap.PROT_READ)
        finally:
            os.close(descriptor)
        return Picture.over(np.frombuffer(pixels, np.uint8), *size)

    def next_message(self, seconds: float) -> object | None:
        """Wait this long for a message, or until the next heartbeat if that is sooner."""
        until_beat = self.heartbeat.beat()
        if not self._unread and self._channel.wait(min(seconds, until_beat)):
            self._unread.extend(self._channel.receive())
        message = self._unread.popleft() if self._unread else None
        if isinstance(message, Stop):
            raise StopRequestedError
        if isinstance(message, Configure):
            logs.zone = message.config.timezone
        return message

    def messages(self, self_test: Callable[[], None]) -> Iterator[object]:
        """Every message until `Stop`, with heartbeats and self-tests in between."""
        next_test = time.monotonic() + self._self_test_interval
        while True:
            if (message := self.next_message(next_test - time.monotonic())) is not None:
                yield message
            if time.monotonic() >= next_test:
                self.heartbeat.beat()
                _pass(self_test)
                linux.trim_heap()  # of what one busy moment needed
                next_test = time.monotonic() + self._self_test_interval


def _pass(self_test: Callable[[], None]) -> None:
    try:
        self_test()
    except Exception as error:
        raise EdgedError(f"its self-test failed: {describe_error(error)}") from error
