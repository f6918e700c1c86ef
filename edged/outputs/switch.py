"""Keeps an action's relay on for the period that the supervisor gives, and off otherwise.

A file says that the relay may be on before it is, so that the next process switches it off.
"""

import contextlib
import logging
import math
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

from edged.config.schema import Config
from edged.core.backoff import Backoff, doubling
from edged.core.errors import ConfigError
from edged.core.events import LATE_AFTER, Event, make_event
from edged.core.state_file import UNREADABLE, StateFile, Versioned
from edged.core.whole_file import file_stem
from edged.outputs.destination import DeliveryError, OnPeriod
from edged.outputs.relays import relay_for
from edged.outputs.thread import WatchedThread

log = logging.getLogger(__name__)

STATE_VERSION = 1
SAVE_WAIT = 0.25  # seconds; a siren waits no longer for the disk
LOOK_INTERVAL = 1.0
GIVE_UP_AFTER = 3600.0  # for a relay that is no longer in the config
RETRY_WAITS = doubling(0.25, 3.0)


class _StoredSwitch(Versioned):
    on: bool = False


class Switch:
    """It has a thread of its own, and no call but `join` waits."""

    def __init__(
        self,
        name: str,
        config: Config,
        state_dir: Path,
        on_event: Callable[[Event], None],
        is_held: Callable[[str], bool],
    ) -> None:
        """`is_held` says whether any action has this relay on."""
        self.problem = ""
        self.on = False
        self.times_on = 0
        self._name, self._node, self._on_event = name, config.node, on_event
        self._action, self._is_held = config.actions[name], is_held
        self.relay = self._action.relay
        self._relay = self._next_relay = relay_for(name, self._action, config)
        self._file = StateFile(state_dir / _file_name(name, self.relay), never_stale=True)
        self._period: OnPeriod | None = None
        self._may_be_on = False
        self._resumes = False
        """It has been on in this period, so switching it on again is not late."""
        self._reported = False
        self._tried_from = 0.0
        self._closing = False
        self._backoff = Backoff(RETRY_WAITS)
        self._wake = threading.Event()
        self._thread = WatchedThread(f"action {name}", self._run)

    @property
    def is_done(self) -> bool:
        return self._closing and self._thread.join(0)

    def start(self, period: OnPeriod | None, *, left_on: bool = False) -> None:
        self._period, self._may_be_on = period, left_on
        self._thread.start()

    def follow(self, period: OnPeriod | None) -> None:
        self._period = period
        self._wake.set()

    def configure(self, config: Config) -> None:
        """For the same relay. If that is on, it is first switched off in the old way."""
        old, new = self._action, config.actions[self._name]
        if (old.mqtt, old.http) != (new.mqtt, new.http):
            self._action, self._next_relay = new, relay_for(self._name, new, config)
            self._wake.set()

    def check(self) -> None:
        if not self._closing:
            self._thread.check()

    def close(self) -> None:
        """The thread ends once the relay is off."""
        self._closing = True
        self._wake.set()

    def join(self, deadline: float) -> None:
        if not self._thread.join(deadline):
            log.error("the action %s may still be on. The next start switches it off.", self._name)

    def _run(self) -> None:
        if self._may_be_on:
            self._remember(on=True)
        self._may_be_on = self._resumes = self._may_be_on or _was_left_on(self._file)
        while self._may_be_on or not self._closing:
            if not self._backoff.failures:
                self._tried_from = time.monotonic()
            try:
                rest = self._step(time.monotonic())
            except (DeliveryError, ConfigError) as error:
                rest = self._fail(error)
                if self._closing and time.monotonic() - self._tried_from > GIVE_UP_AFTER:
                    self._may_be_on = False  # its fault has been raised
            if self._may_be_on or not self._closing:
                self._wake.wait(None if rest == math.inf else rest)
                self._wake.clear()
        self._file.close(_StoredSwitch(STATE_VERSION))

    def _step(self, now: float) -> float:
        """Returns the seconds until more is due."""
        period = None if self._closing else self._period
        start, until, asked_at = period or (0.0, 0.0, 0.0)
        if self._relay is not self._next_relay and (not self._may_be_on or self._backoff.failures):
            self._relay = self._next_relay  # also if the old way has stopped working
        wanted = start <= now < until and self._relay is self._next_relay
        if wanted and self.on:
            self.on = self._relay.stays_on()
            return min(until - now, LOOK_INTERVAL) if self.on else 0.0
        if wanted and (self._resumes or now - asked_at <= LATE_AFTER):
            self._switch_on(asked_at)
            return 0.0
        if self._may_be_on:
            self._switch_off()
            return 0.0
        self._backoff.reset()
        return start - now if now < start else math.inf

    def _switch_on(self, asked_at: float) -> None:
        self._relay.connect()
        if self._resumes or time.monotonic() - asked_at <= LATE_AFTER:
            self._remember(on=True)
            self._relay.start()
            self.on = self._resumes = True
            self.times_on += 1
            self._succeed("on")
        else:
            self._may_be_on = True  # so that the connection is closed
            raise DeliveryError("it answered too late")

    def _switch_off(self) -> None:
        self.on = self._resumes = False
        if self._is_held(self.relay):
            self._relay.leave_on()
        else:
            self._relay.stop()
        self._remember(on=False)
        self._succeed("off")

    def _remember(self, *, on: bool) -> None:
        self._may_be_on, self._file.unsaved = on, True
        self._file.wait(SAVE_WAIT)
        self._file.save(_StoredSwitch(STATE_VERSION, on))
        self._file.wait(SAVE_WAIT)

    def _succeed(self, state: str) -> None:
        log.info("the action %s is %s", self._name, state)
        self._backoff.reset()
        self.problem = ""
        if self._reported:
            self._reported = False
            self._raise("recovered", f"the action {self._name} can be switched again")

    def _fail(self, error: Exception) -> float:
        wait, problem = (
            self._backoff.next_wait(),
            f"the action {self._name} cannot be switched: {error}",
        )
        if problem != self.problem:
            log.warning("%s", problem)
        self.problem = problem
        overdue = time.monotonic() + wait - self._tried_from > LATE_AFTER / 2
        if overdue and not self._reported:
            self._reported = True
            self._raise("fault", problem)
        return wait

    def _raise(self, kind: str, message: str) -> None:
        self._on_event(action_event(kind, self._node, self._name, message))


def action_event(kind: str, node: str, name: str, message: str) -> Event:
    source = {"stage": "publish", "output": f"actions.{name}", "reason": "action_failed"}
    return make_event(kind, node, None, time.time(), **source, message=message)


def take_abandoned(state_dir: Path, config: Config) -> dict[str, str]:
    """By relay: the actions that were left on, and that the config has since lost or renamed."""
    current = {_file_name(name, action.relay) for name, action in config.actions.items()}
    abandoned = {}
    for path in state_dir.glob("action-*-*.json"):
        if path.name not in current:
            name, _, relay = path.stem.removeprefix("action-").rpartition("-")
            if _was_left_on(StateFile(path, never_stale=True)):
                abandoned[relay] = name
            with contextlib.suppress(OSError):
                path.unlink()
    return abandoned


def _file_name(name: str, relay: str) -> str:
    return f"action-{file_stem(name)}-{relay}.json"


def _was_left_on(file: StateFile) -> bool:
    """If the file cannot be trusted, one "off" too many does least harm."""
    try:
        stored = file.read(_StoredSwitch(STATE_VERSION))
    except UNREADABLE:
        return True
    return stored.on or file.was_interrupted or not os.access(file.path.parent, os.W_OK)
