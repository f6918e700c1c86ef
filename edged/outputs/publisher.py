"""The graph's far end: events go to the terminal, and to each destination in the config."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edged.config.schema import Config
from edged.core.events import Event
from edged.outputs.destination import (
    MAIN_OUTPUT,
    ArmRequest,
    Destination,
    EventPicture,
    destinations,
)
from edged.outputs.terminal import Terminal

if TYPE_CHECKING:
    from edged.outputs.sender import Sender

log = logging.getLogger(__name__)

REMEMBERED_IDS = 2048
MAX_FAULTS_TO_PASS_ON = 100
FLUSH_SECONDS = 1.4
GOODBYE_SECONDS = 0.4
TERMINAL_SECONDS = 0.2
"""The most that a stop waits for: events, the offline status, and the last printed lines."""


class Publish:
    """Call it from one thread. No call waits for the disk or the network, but for `teardown`.

    The callbacks come from any thread. `obey` gets each order to arm or disarm. `on_receipt` gets
    the events that the outputs raised themselves, and the ids of those that no longer depend on
    this process: each output has stored or delivered them, or counted them in one of those events.
    """

    def __init__(
        self,
        config: Config,
        state_dir: Path,
        obey: Callable[[ArmRequest], None] = lambda _: None,
        on_receipt: Callable[[list[Event], list[str]], None] = lambda *_: None,
    ) -> None:
        self._config = config
        self._state_dir = state_dir
        self._obey = obey
        self._on_receipt = on_receipt
        self._lock = threading.Lock()
        self._unsafe: set[str] = set()
        self._recent_ids: dict[str, None] = {}
        self._terminal = Terminal(config.timezone)
        self._senders: dict[str, Sender] = {}
        self._faults: deque[tuple[str | None, Event]] = deque(maxlen=MAX_FAULTS_TO_PASS_ON)

    def setup(self) -> None:
        """Never waits for the network. An output that is not configured is not even imported."""
        self._senders = {each.name: self._sender_for(each) for each in destinations(self._config)}
        for sender in self._senders.values():
            sender.start()
        self._terminal.start()

    def resume_outage(self, fault: Event) -> None:
        self._senders[fault["output"]].resume_outage(fault)

    def configure(self, config: Config) -> None:
        """For changed cameras and rules."""
        self._terminal.zone = config.timezone
        for sender in self._senders.values():
            sender.configure(config)

    def store(self, events: Sequence[Event]) -> None:
        """Send the events, and start to store them."""
        with self._lock:
            new = {event["id"]: event for event in events if event["id"] not in self._recent_ids}
            self._deliver(list(new.values()))
            self._unsafe.update(event["id"] for event in events)
        self._give_receipt()

    def add_picture(self, picture: EventPicture) -> None:
        for sender in self._senders.values():
            sender.add_picture(picture)

    def report(self, status: dict[str, Any]) -> None:
        for sender in self._senders.values():
            if outage := sender.report(status):
                self._faults.append((None, outage))
        self._give_receipt()

    def statistics(self) -> dict[str, Any]:
        """`problems` says in plain words what keeps alarms from their receivers or the disk."""
        statistics: dict[str, Any] = {"broker": "none", "backlog": 0, "delivered": 0, "dropped": {}}
        problems: list[str] = []
        for name, sender in self._senders.items():
            statistics |= (
                sender.statistics() if name == MAIN_OUTPUT else {name: sender.statistics()}
            )
            problems += sender.problems()
        if self._terminal.dropped:
            statistics["dropped"]["terminal_lines"] = self._terminal.dropped
        return {**statistics, "problems": problems}

    def self_test(self) -> None:
        """Raises if a thread that delivers alarms has died or hung."""
        for sender in self._senders.values():
            sender.check()

    def teardown(self) -> None:
        self._give_receipt()
        deadline = time.monotonic() + FLUSH_SECONDS
        for sender in self._senders.values():
            sender.flush(deadline)
            sender.stop(time.monotonic() + GOODBYE_SECONDS)
        self._give_receipt()
        with self._lock:
            self._senders, self._unsafe = {}, set()
        self._terminal.close(TERMINAL_SECONDS)

    def _sender_for(self, destination: Destination[Any]) -> Sender:
        from edged.outputs.sender import SenderContext, SerialSender  # which need SQLite

        on_fault = partial(self._on_fault, destination.name)
        context = SenderContext(
            self._config, self._state_dir, on_fault, self._give_receipt, self._obey
        )
        return (destination.own_sender or SerialSender)(destination, context)

    def _deliver(self, events: list[Event], but_for: str | None = None) -> None:
        for name, sender in self._senders.items():
            if name != but_for:
                sender.deliver(events)
        for event in events:
            self._terminal.show(event)
            self._recent_ids[event["id"]] = None
            if len(self._recent_ids) > REMEMBERED_IDS:
                del self._recent_ids[next(iter(self._recent_ids))]

    def _on_fault(self, source: str, fault: Event) -> None:
        """From any thread: an outbox's trouble, which that outbox already holds."""
        log.error("%s", fault["message"])
        self._faults.append((source, fault))

    def _give_receipt(self) -> None:
        with self._lock:
            # Before the faults are taken, so that no event is let go ahead of its count.
            in_memory = (sender.outbox.only_in_memory() for sender in self._senders.values())
            safe = self._unsafe.difference(*in_memory) if self._unsafe else set()
            self._unsafe -= safe
            faults = []
            while self._faults:
                source, fault = self._faults.popleft()
                # A dead destination cannot be told of its own losses, but the others can.
                self._deliver([fault], but_for=source)
                faults.append(fault)
            if faults or safe:
                self._on_receipt(faults, list(safe))
