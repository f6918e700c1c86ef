"""Events' pictures on their way out. Unlike events they wait in memory, and may be dropped."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator
from typing import Protocol

from edged.core.backoff import Backoff, doubling
from edged.outputs.destination import DeliveryError, EventPicture
from edged.outputs.thread import WatchedThread

log = logging.getLogger(__name__)

MAX_JPEG_BYTES = 128_000
"""Hosted brokers, such as AWS IoT, take no more, and do not all say so."""
MAX_PICTURE_BYTES = 2_000_000
MAX_WAITING_BYTES = 4_000_000
MAX_WAITING = 64
ATTEMPTS = 3
FIRST_PAUSE = 0.005
LONGEST_PAUSE = 1.0
"""Seconds between looks at a destination that is not ready, and between attempts."""
LINGER = 5.0
"""Seconds that a connection stays open for the next picture."""


class PictureQueue:
    """When it is full, the oldest go."""

    def __init__(self) -> None:
        self.dropped = 0
        self._waiting: deque[EventPicture] = deque()

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, picture: EventPicture) -> None:
        if len(picture.jpeg) > MAX_PICTURE_BYTES:
            self.dropped += 1
            return
        self._waiting.append(picture)
        while len(self) > MAX_WAITING or self._bytes > MAX_WAITING_BYTES:
            self._waiting.popleft()
            self.dropped += 1

    def __iter__(self) -> Iterator[EventPicture]:
        return iter(self._waiting)

    def remove(self, event_ids: Collection[str]) -> None:
        self._waiting = deque(each for each in self._waiting if each.event_id not in event_ids)

    def take(self) -> EventPicture | None:
        return self._waiting.popleft() if self._waiting else None

    @property
    def _bytes(self) -> int:
        return sum(len(picture.jpeg) for picture in self._waiting)


class PictureReceiver(Protocol):
    """As much of a `Destination` as pictures need."""

    @property
    def title(self) -> str: ...

    def send_picture(self, picture: EventPicture) -> None: ...

    def close(self) -> None: ...


class PictureStore:
    """Keeps one destination's latest pictures, for a sender that sends them with their events."""

    def __init__(self) -> None:
        self.sent = 0
        self.problem = ""
        """Why the last picture was given up; empty if it was not."""
        self.failed = 0
        self._queue = PictureQueue()
        self._changed = threading.Condition()

    @property
    def dropped(self) -> int:
        return self._queue.dropped + self.failed

    def add(self, picture: EventPicture) -> None:
        with self._changed:
            self._queue.add(picture)
            self._changed.notify_all()

    def find(self, event_id: str) -> bytes | None:
        with self._changed:
            return next((each.jpeg for each in self._queue if each.event_id == event_id), None)

    def forget(self, event_ids: Collection[str]) -> None:
        with self._changed:
            self._queue.remove(event_ids)

    def check(self) -> None:
        pass

    def stop(self, deadline: float) -> None:
        pass


class PictureSender(PictureStore):
    """Takes pictures to one destination, on a thread that starts with the first of them."""

    def __init__(self, destination: PictureReceiver, ready: Callable[[], bool]) -> None:
        """`ready` says whether it can be reached, and has had the events so far."""
        super().__init__()
        self._destination = destination
        self._ready = ready
        self._in_hand = False
        self._stopping = threading.Event()
        self._thread: WatchedThread | None = None

    def add(self, picture: EventPicture) -> None:
        super().add(picture)
        if self._thread is None:
            self._thread = WatchedThread("pictures", self._run)
            self._thread.start()

    def check(self) -> None:
        if self._thread:
            self._thread.check()

    def stop(self, deadline: float) -> None:
        """Go on until this monotonic time, at most, with what can be sent."""
        with self._changed:
            self._changed.wait_for(
                lambda: not (self._queue or self._in_hand) or not self._ready(),
                deadline - time.monotonic(),
            )
            self._stopping.set()
            self._changed.notify_all()

    def _run(self) -> None:
        while not self._stopping.is_set():
            if not self._wait_for_picture(LINGER):
                self._destination.close()
                self._wait_for_picture(None)
            if picture := self._take():
                self._send(picture)
            with self._changed:
                self._in_hand = False
                self._changed.notify_all()
        self._destination.close()

    def _wait_for_picture(self, seconds: float | None) -> bool:
        with self._changed:
            return self._changed.wait_for(
                lambda: bool(self._queue) or self._stopping.is_set(), seconds
            )

    def _take(self) -> EventPicture | None:
        if not self._wait_until_ready():
            return None
        with self._changed:
            self._in_hand = True
            return self._queue.take()

    def _wait_until_ready(self) -> bool:
        pauses = Backoff(doubling(FIRST_PAUSE, LONGEST_PAUSE))
        while not self._stopping.is_set():
            if self._ready():
                return True
            self._stopping.wait(pauses.next_wait())
        return False

    def _send(self, picture: EventPicture) -> None:
        title = self._destination.title
        for attempt in range(ATTEMPTS):
            self._stopping.wait(attempt * LONGEST_PAUSE / 2)
            try:
                self._destination.send_picture(picture)
            except DeliveryError as error:
                if error.refused:
                    failure = f"{title} refuses pictures: {error}"
                    break
                failure = f"pictures do not reach {title}: {error}"
            else:
                self.sent += 1
                self.problem = ""
                return
        self.failed += 1
        if failure != self.problem:
            log.warning("%s", failure)
        self.problem = failure
