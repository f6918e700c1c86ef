"""The graph's far end: events go to the terminal, and to each destination in the config."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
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
    OnPeriod,
    destination_settings,
    open_destination,
)
from edged.outputs.terminal import Terminal

if TYPE_CHECKING:
    from edged.outputs.dead_mans_switch import DeadMansCaller
    from edged.outputs.sender import Sender
    from edged.outputs.switch import Switch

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
        stored_picture: Callable[[str], bytes | None] = lambda _: None,
    ) -> None:
        self._stored_picture = stored_picture
        self._switches: dict[str, Switch] = {}
        self._retired: list[Switch] = []
        self._periods: Mapping[str, OnPeriod] = {}
        self._caller: DeadMansCaller | None = None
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

    def setup(self, periods: Mapping[str, OnPeriod] = {}) -> None:
        """Never waits for the network. An output that is not configured is not even imported."""
        self._arrange_senders()
        self._periods = periods
        self._arrange_switches(self._abandoned_relays())
        self._terminal.start()

    def resume_outage(self, fault: Event) -> None:
        if sender := self._senders.get(fault["output"]):
            sender.resume_outage(fault)

    def configure(self, config: Config) -> None:
        self._config, self._terminal.zone = config, config.timezone
        self._arrange_senders()
        self._arrange_switches(())
        for sender in self._senders.values():
            sender.configure(config)

    def switch(self, periods: Mapping[str, OnPeriod]) -> None:
        self._periods = periods
        for name, switch in self._switches.items():
            switch.follow(periods.get(name))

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
        self._call_dead_mans_switch(healthy=status["healthy"])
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
        if self._switches:
            switches = self._switches.items()
            statistics["actions"] = {n: {"on": s.on, "times_on": s.times_on} for n, s in switches}
        parts = [*self._switches.values(), *self._retired, self._caller]
        problems += [part.problem for part in parts if part and part.problem]
        if self._terminal.dropped:
            statistics["dropped"]["terminal_lines"] = self._terminal.dropped
        return {**statistics, "problems": problems}

    def self_test(self) -> None:
        """Raises if a thread that delivers alarms has died or hung."""
        for sender in self._senders.values():
            sender.check()
        for switch in self._switches.values():
            switch.check()

    def teardown(self) -> None:
        self._give_receipt()
        deadline = time.monotonic() + FLUSH_SECONDS
        for switch in self._switches.values():
            switch.close()
        for sender in self._senders.values():
            sender.flush(deadline)
            sender.stop(time.monotonic() + GOODBYE_SECONDS)
        for switch in (*self._switches.values(), *self._retired):
            switch.join(deadline)
        self._give_receipt()
        with self._lock:
            self._senders, self._unsafe = {}, set()
        self._terminal.close(TERMINAL_SECONDS)

    def _arrange_senders(self) -> None:
        wanted, old = dict(destination_settings(self._config)), self._senders
        self._senders = {
            name: old.get(name) or self._sender_for(open_destination(name, settings))
            for name, settings in wanted.items()
        }
        for name in wanted.keys() - old.keys():
            self._senders[name].start()
        for name in old.keys() - wanted.keys():
            old[name].stop(time.monotonic())

    def _arrange_switches(self, left_on: Collection[str]) -> None:
        config = self._config
        for name, switch in list(self._switches.items()):
            if name not in config.actions or config.actions[name].relay != switch.relay:
                self._retired.append(self._switches.pop(name))
                switch.close()
        self._retired = [switch for switch in self._retired if not switch.is_done]
        for name, action in config.actions.items():
            if name in self._switches:
                self._switches[name].configure(config)
            else:
                from edged.outputs.switch import Switch

                on_event = partial(self._on_fault, None)
                self._switches[name] = Switch(name, config, self._state_dir, on_event, self._holds)
                self._switches[name].start(self._periods.get(name), left_on=action.relay in left_on)

    def _holds(self, relay: str) -> bool:
        return any(each.on and each.relay == relay for each in list(self._switches.values()))

    def _abandoned_relays(self) -> Collection[str]:
        """Those that an earlier config left on. One that no action can reach now is a fault."""
        if not any(self._state_dir.glob("action-*.json")):
            return ()
        from edged.outputs.switch import action_event, take_abandoned

        abandoned = take_abandoned(self._state_dir, self._config)
        for relay in abandoned.keys() - {each.relay for each in self._config.actions.values()}:
            name = abandoned[relay]
            message = f"the action {name} may still be on, and its relay is no longer in the config"
            log.error("%s", message)
            self._on_fault(None, action_event("fault", self._config.node, name, message))
        return abandoned

    def _call_dead_mans_switch(self, *, healthy: bool) -> None:
        if (settings := self._config.dead_mans_switch) is None:
            self._caller = None
            return
        if self._caller is None or self._caller.settings != settings:
            from edged.outputs.dead_mans_switch import DeadMansCaller

            self._caller = DeadMansCaller(settings)
        self._caller.report(healthy=healthy)

    def _sender_for(self, destination: Destination[Any]) -> Sender:
        from edged.outputs.sender import SenderContext, SerialSender  # which need SQLite

        on_fault = partial(self._on_fault, destination.name)
        context = SenderContext(
            self._config,
            self._state_dir,
            on_fault,
            self._give_receipt,
            self._obey,
            self._stored_picture,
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

    def _on_fault(self, source: str | None, fault: Event) -> None:
        """From any thread. The outbox of `source` already holds it."""
        if source:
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
