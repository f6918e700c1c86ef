"""A thread that can be asked whether it has died or hung."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from edged.core.errors import EdgedError

HUNG_AFTER = 120.0
"""Seconds. Longer than a name lookup takes when every DNS server is silent."""


class WatchedThread:
    def __init__(self, name: str, work: Callable[[], None]) -> None:
        self._thread = threading.Thread(target=work, name=name, daemon=True)
        self._busy_since: float | None = None

    def start(self) -> None:
        self._thread.start()

    def join(self, deadline: float) -> bool:
        """Whether the thread ended before this monotonic time."""
        self._thread.join(max(0.0, deadline - time.monotonic()))
        return not self._thread.is_alive()

    @contextmanager
    def busy(self) -> Iterator[None]:
        """Surrounds one step of the work. Between steps the thread may rest for any time."""
        self._busy_since = time.monotonic()
        try:
            yield
        finally:
            self._busy_since = None

    def check(self) -> None:
        if not self._thread.is_alive():
            raise EdgedError(f"the {self._thread.name} thread has died")
        since = self._busy_since
        if since is not None and time.monotonic() - since > HUNG_AFTER:
            raise EdgedError(f"the {self._thread.name} thread has hung")
