"""The supervisor's one wait: on its sockets, on signals and on a timeout."""

from __future__ import annotations

import contextlib
import selectors
import signal
import socket
from collections.abc import Callable
from typing import Any

Callback = Callable[[], None]


class Loop:
    """Signal handlers do nothing; the signal's number arrives on a socket like any other news."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._on_signal: dict[int, Callback] = {}
        self._old_handlers: dict[int, Any] = {}
        self._signals, self._wakeup = socket.socketpair()
        self._wakeup.setblocking(False)
        self._old_wakeup = signal.set_wakeup_fd(self._wakeup.fileno(), warn_on_full_buffer=False)
        self.watch(self._signals.fileno(), self._deliver_signals)

    def on_signal(self, number: int, callback: Callback) -> None:
        self._on_signal[number] = callback
        self._old_handlers.setdefault(number, signal.signal(number, lambda *_: None))

    def watch(self, descriptor: int, callback: Callback, *, writable: bool = False) -> None:
        """Call back when there is something to read or, with `writable`, room to write."""
        events = selectors.EVENT_READ | (selectors.EVENT_WRITE if writable else 0)
        if descriptor in self._selector.get_map():
            self._selector.modify(descriptor, events, callback)
        else:
            self._selector.register(descriptor, events, callback)

    def forget(self, descriptor: int) -> None:
        with contextlib.suppress(KeyError):
            self._selector.unregister(descriptor)

    def wait(self, seconds: float) -> None:
        for key, _ in self._selector.select(max(seconds, 0)):
            key.data()

    def close(self) -> None:
        for number, handler in self._old_handlers.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(self._old_wakeup)
        self._selector.close()
        self._signals.close()
        self._wakeup.close()

    def _deliver_signals(self) -> None:
        for number in dict.fromkeys(self._signals.recv(4096)):
            if callback := self._on_signal.get(number):
                callback()
