"""Loads choices on threads, so that a slow or stuck device holds up no frame."""

import atexit
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack
from typing import Generic, Protocol, TypeVar

from edged.config.models import CPU, OPENCL, RKNN, TFLITE
from edged.core.errors import EdgedError
from edged.core.stage import StageContext
from edged.models.fallback.choices import Choice

LOAD_SECONDS = 120.0  # the longest that a running stage may wait for a load
# While onnxruntime 1.23 opens a GPU it holds Python's lock, and so stops the heartbeat.
GPU_OPENING_SECONDS = 60.0
EXIT_SECONDS = 30.0
THREAD_NAME = "model loader"


class Model(Protocol):
    def self_test(self) -> None: ...

    def close(self) -> None: ...


Loaded = TypeVar("Loaded", bound=Model)


class StillLoadingError(EdgedError):
    """The load goes on, and can be taken later."""


class Loader(Generic[Loaded]):
    """At most one load of each choice is under way, so one that never ends costs one thread."""

    def __init__(
        self, choices: list[Choice], load: Callable[[Choice], Loaded], context: StageContext
    ) -> None:
        self.load = load
        self._choices = choices
        self._context = context
        self._pending: dict[int, Future[Loaded]] = {}
        self._patience = ExitStack()

    def begin(self, rank: int) -> None:
        if rank not in self._pending:
            future = self._pending[rank] = Future()
            self._ask_patience()
            arguments = future, self.load, self._choices[rank]
            threading.Thread(target=_fulfil, name=THREAD_NAME, args=arguments, daemon=True).start()

    def finished(self) -> list[int]:
        return sorted(rank for rank, future in self._pending.items() if future.done())

    def take(self, rank: int, seconds: float | None = None) -> Loaded:
        """Wait this long for a load, or to its end. Raises whatever the load raised."""
        if seconds is not None:
            self.begin(rank)
        self._ask_patience(LOAD_SECONDS)
        try:
            if rank not in self._pending:
                return self.load(self._choices[rank])
            if not wait([self._pending[rank]], seconds).done:
                raise StillLoadingError("it is still loading")
            return self._pending.pop(rank).result()
        finally:
            self._ask_patience()

    def abandon(self) -> None:
        """Close whatever the loads under way come to."""
        for future in self._pending.values():
            future.add_done_callback(_close)
        self._pending = {}
        self._ask_patience()

    def _ask_patience(self, seconds: float = 0.0) -> None:
        """Tell the supervisor how long a silence to bear, from now until the next time."""
        backends = {self._choices[rank].placement.backend for rank in self._pending}
        if backends - {CPU, OPENCL, RKNN, TFLITE}:
            seconds = max(seconds, GPU_OPENING_SECONDS)
        self._patience.close()
        if seconds:
            self._patience.enter_context(self._context.patience(seconds))


def _fulfil(future: Future[Loaded], load: Callable[[Choice], Loaded], choice: Choice) -> None:
    try:
        future.set_result(load(choice))
    except Exception as error:
        future.set_exception(error)


def _close(future: Future[Loaded]) -> None:
    if future.exception() is None:
        future.result().close()


@atexit.register
def _let_loads_finish() -> None:
    """A thread that returns from a runtime's C++ while Python shuts down aborts the process."""
    deadline = time.monotonic() + EXIT_SECONDS
    for thread in threading.enumerate():
        if thread.name == THREAD_NAME:
            thread.join(max(0.0, deadline - time.monotonic()))
