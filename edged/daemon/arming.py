"""Arming: the orders that stand, those that wait out an exit delay, and the file of both."""

from __future__ import annotations

import logging
import math
import time
from pathlib import Path
from typing import Any

import msgspec

from edged.config.schema import MAX_EXIT_DELAY_S, Config
from edged.daemon.state_file import UNREADABLE, StateFile, Versioned
from edged.errors import EdgedError
from edged.graph.order import Order
from edged.vision.rules.schedule import Timetable, rule_is_armed

log = logging.getLogger(__name__)

FILE_NAME = "arming.json"
ARMING_VERSION = 1


class _Standing(msgspec.Struct):
    order: Order | None = None
    arms_at: float | None = None
    """The Unix time at which an exit delay ends."""
    delay: float = 0.0


class _Stored(Versioned):
    node: _Standing = msgspec.field(default_factory=_Standing)
    cameras: dict[str, _Standing] = {}
    """Those that have had an order of their own since the node's last, or have outlived that."""


class Arming:
    def __init__(self, config: Config, state_dir: Path) -> None:
        self._file = StateFile(state_dir / FILE_NAME)
        self._unread: str | None = None
        self._stored = self._read()
        # By camera, or None for the node. A clock that was set meanwhile cannot stretch a delay.
        self._due: dict[str | None, float] = {
            name: time.monotonic() + min(standing.arms_at - time.time(), standing.delay)
            for name, standing in self._standings().items()
            if standing.arms_at is not None
        }
        self.follow(config)

    @property
    def warning(self) -> str | None:
        error = self._file.error
        return f"arming will not survive a restart: {error}" if error else self._unread

    def follow(self, config: Config) -> None:
        self._config = config
        self._timetables = {
            name: [
                Timetable(rule.schedule, config.timezone) if rule.schedule else None
                for rule in camera.rules
            ]
            for name, camera in config.cameras.items()
        }
        for name in self._stored.cameras.keys() - config.cameras.keys():
            del self._stored.cameras[name]
            self._due.pop(name, None)
            self._file.unsaved = True

    def command(self, armed: bool | None, camera: str | None, delay: float | None) -> None:
        """None for `armed` goes back to the schedules; None for `camera` is the whole node."""
        delay = self._config.exit_delay if delay is None else delay
        if not 0 <= delay <= MAX_EXIT_DELAY_S:
            raise EdgedError(f"the exit delay must be from 0 to {MAX_EXIT_DELAY_S} seconds")
        if camera is not None and camera not in self._config.cameras:
            known = ", ".join(self._config.cameras)
            raise EdgedError(f"no camera has that name; the cameras are {known}")
        if camera is not None:
            self._stored.cameras[camera] = _Standing(self.order(camera))
        targets = self._standings() if camera is None else {camera: self._stored.cameras[camera]}
        for name, standing in targets.items():
            self._due.pop(name, None)
            standing.arms_at = None
            if armed and delay:  # what was armed stays so meanwhile
                standing.arms_at, standing.delay = time.time() + delay, delay
                self._due[name] = time.monotonic() + delay
            else:
                standing.order = None if armed is None else Order(armed, time.time())
        self._file.unsaved = True
        what = {True: "armed", False: "disarmed", None: "back on schedule"}[armed]
        when = f" in {delay:g} s" if armed and delay else ""
        log.info("%s: %s%s", f"camera {camera}" if camera else "every camera", what, when)

    def review(self, now: float) -> None:
        """End the exit delays and orders that are over, and save what has changed."""
        for name in [name for name, due in self._due.items() if due <= now]:
            del self._due[name]
            standing = self._standings()[name]
            standing.order, standing.arms_at = Order(True, time.time()), None
            self._file.unsaved = True
        for name in self._timetables if not self._due else ():
            if self._has_lapsed(name):  # or it would silence a rule that is added months later
                self._stored.cameras[name] = _Standing()
                self._file.unsaved = True
        if self._file.unsaved:
            self._unread = None
            self._file.save(self._stored)

    def order(self, camera: str) -> Order | None:
        return self._stored.cameras.get(camera, self._stored.node).order

    def describe(self, camera: str, now: float) -> dict[str, Any]:
        """A camera is armed if any of its rules is."""
        order, wall_time = self.order(camera), time.time()
        timetables = self._timetables[camera] or [None]
        due = self._due.get(camera if camera in self._stored.cameras else None)
        return {
            "armed": any(rule_is_armed(order, timetable, wall_time) for timetable in timetables),
            "arming_in": None if due is None else max(math.ceil(due - now), 0),
        }

    def close(self) -> None:
        self.review(time.monotonic())
        self._file.close(self._stored)

    def _has_lapsed(self, camera: str) -> bool:
        """Whether every rule has gone back to its schedule."""
        order, timetables = self.order(camera), self._timetables[camera] or [None]
        return order is not None and all(
            timetable is not None and timetable.next_change(order.since) <= time.time()
            for timetable in timetables
        )

    def _standings(self) -> dict[str | None, _Standing]:
        return {None: self._stored.node} | dict(self._stored.cameras.items())

    def _read(self) -> _Stored:
        try:
            return self._file.read(_Stored(ARMING_VERSION))
        except UNREADABLE as error:
            path = self._file.path
            self._unread = f"{path} cannot be read, so rules follow their schedules: {error}"
            log.warning("%s", self._unread)
            return _Stored(ARMING_VERSION)
