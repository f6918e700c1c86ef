"""Arming: the orders in force, those that wait out an exit delay, and the file of both.

Whatever puts an order in doubt, be it the disk or the clock, ends with the rules armed.
"""

from __future__ import annotations

import contextlib
import logging
import math
import os
import time
from collections.abc import Callable
from typing import Any

import msgspec

from edged.config.schema import MAX_EXIT_DELAY_S, Config
from edged.core.errors import EdgedError
from edged.core.frame import ArmCommand
from edged.core.state_file import UNREADABLE, StateFiles, Versioned
from edged.daemon.armed_rules import SOURCES, UNSAVED, camera_arm_status
from edged.daemon.state_dir import RuntimeDir
from edged.vision.rules.engine import DEFAULT_RULE
from edged.vision.rules.schedule import CLOCK_SLACK_S, is_plausible, timetable_of

log = logging.getLogger(__name__)

FILE_NAME = "arming.json"
FLAG_NAME = "order-unsaved"
ARMING_VERSION = 1
SAVE_WAIT_S = 0.25  # frames wait meanwhile
STALLED_DISK_S = 3.0


class _ArmState(msgspec.Struct):
    order: ArmCommand | None = None
    arms_at: float | None = None
    """The Unix time at which an exit delay ends."""
    delay: float = 0.0
    source: str = ""
    """Where the order came from."""
    delay_source: str = ""


class _StoredArming(Versioned):
    node: _ArmState = msgspec.field(default_factory=_ArmState)
    cameras: dict[str, _ArmState] = {}
    """Those that have had an order of their own since the node's last, or have outlived that."""


class _UnsavedFlag:
    """Tells the next run that the file is out of date, which a failed disk cannot do."""

    def __init__(self, folder: RuntimeDir | None) -> None:
        self.is_set = False
        self._folder = folder
        with contextlib.suppress(OSError):
            self.is_set = bool(folder and folder.file(FLAG_NAME).exists())

    def set(self) -> None:
        if self._folder:
            with contextlib.suppress(OSError):
                self._folder.file(FLAG_NAME).touch()
                self.is_set = True

    def clear(self) -> None:
        if self._folder and self.is_set:
            with contextlib.suppress(OSError):
                self._folder.file(FLAG_NAME).unlink(missing_ok=True)
                self.is_set = False


class Arming:
    """`note(type, camera, **fields)` takes each entry for the history."""

    def __init__(
        self,
        config: Config,
        files: StateFiles,
        note: Callable[..., None] = lambda *_, **__: None,
        runtime_dir: RuntimeDir | None = None,
    ) -> None:
        self._unsaved_flag = _UnsavedFlag(runtime_dir)
        self._file = files.open(FILE_NAME, never_stale=True)
        self._note = note
        self._doubt: str | None = None
        self._stored = self._read()
        # By camera, or None for the node. A clock that was set meanwhile cannot stretch a delay.
        self._due: dict[str | None, float] = {
            name: time.monotonic() + min(state.arms_at - time.time(), state.delay)
            for name, state in self._states().items()
            if state.arms_at is not None
        }
        self._clock_offset = time.time() - time.monotonic()
        self._settled_at = time.monotonic()
        self._last_command: tuple[object, ...] = ()
        self.follow(config)

    @property
    def warning(self) -> str | None:
        stalled = time.monotonic() - self._settled_at > STALLED_DISK_S and not self._is_saved()
        error = self._file.error or (stalled and "the disk does not answer")
        return f"{UNSAVED}: {error}" if error else self._doubt

    def follow(self, config: Config) -> None:
        self._config = config
        self._timetables = {
            name: {
                rule.name: timetable_of(rule.schedule, config)
                for rule in [r for r in camera.rules if r.alarm] or camera.rules or [DEFAULT_RULE]
            }
            for name, camera in config.cameras.items()
        }
        self._statuses: dict[str, tuple[object, dict[str, Any]]] = {}
        for name in self._stored.cameras.keys() - config.cameras.keys():
            del self._stored.cameras[name]
            self._due.pop(name, None)
            self._file.unsaved = True
        self._noted = self._armed_rules()

    def command(
        self, armed: bool | None, camera: str | None, delay: float | None, source: str = ""
    ) -> None:
        """None for `armed` goes back to the schedules; None for `camera` is the whole node."""
        delay = self._config.exit_delay if delay is None else delay
        if not 0 <= delay <= MAX_EXIT_DELAY_S:
            raise EdgedError(f"the exit delay must be from 0 to {MAX_EXIT_DELAY_S} seconds")
        if camera is not None and camera not in self._config.cameras:
            known = ", ".join(self._config.cameras)
            raise EdgedError(f"no camera has that name; the cameras are {known}")
        if camera is not None:
            self._stored.cameras[camera] = msgspec.structs.replace(self._state(camera))
        targets = self._states() if camera is None else {camera: self._stored.cameras[camera]}
        for name, state in targets.items():
            self._due.pop(name, None)
            state.arms_at = None
            if armed and delay:  # what was armed stays so meanwhile
                state.arms_at, state.delay = time.time() + delay, delay
                state.delay_source = source
                self._due[name] = time.monotonic() + delay
            else:
                state.order = None if armed is None else ArmCommand(armed, time.time())
                state.source = source
        self._doubt, self._file.unsaved = None, True
        self._unsaved_flag.set()
        if self._file.wait(0):  # an order that has been answered must outlast a power cut
            self._file.save(self._stored)
            self._file.wait(SAVE_WAIT_S)
        if self._is_saved():
            self._unsaved_flag.clear()
        else:
            self._settled_at = -math.inf
        command = armed, camera, delay, source
        if command == self._last_command and self._noted == self._armed_rules():
            return  # a program that repeats itself must not crowd out the history
        kind, what = {
            True: ("arming", f"armed in {delay:g} s") if delay else ("armed", "armed"),
            False: ("disarmed", "disarmed"),
            None: ("on_schedule", "back on schedule"),
        }[armed]
        self._record(kind, camera, source, f"{what} {SOURCES.get(source, '')}".strip())
        self._last_command = command

    def review(self, now: float) -> None:
        """End the exit delays and orders that are over, and save what has changed."""
        self._follow_clock()
        over = [name for name, due in self._due.items() if due <= now]
        for name in over:
            del self._due[name]
            state = self._states()[name]
            state.order, state.arms_at = ArmCommand(True, time.time()), None
            state.source, self._file.unsaved = state.delay_source, True
        for name in [None] if None in over else over:
            source = self._states()[name].source
            self._record("armed", name, source, "armed at the end of the exit delay")
        for name in self._timetables if not self._due else ():
            if self._has_lapsed(name):  # or it would silence a rule that is added months later
                self._stored.cameras[name] = _ArmState()
                self._file.unsaved = True
        self._record_schedule_changes()
        if self._is_saved():
            self._settled_at = time.monotonic()
            self._unsaved_flag.clear()
        self._file.save(self._stored)

    def order(self, camera: str) -> ArmCommand | None:
        return self._state(camera).order

    def is_armed(self, camera: str, rule: str | None) -> bool:
        """For what is no rule of the camera's, such as tamper: whether any of them is."""
        if camera not in self._timetables:
            return False
        status = self._status(camera)
        return bool(status["rules"].get(rule, status)["armed"])

    def describe(self, camera: str, now: float) -> dict[str, Any]:
        due = self._due.get(camera if camera in self._stored.cameras else None)
        seconds = None if due is None else max(math.ceil(due - now), 0)
        return {**self._status(camera), "arming_in": seconds}

    def close(self) -> None:
        self.review(time.monotonic())
        self._file.close(self._stored)
        if self._is_saved():
            self._unsaved_flag.clear()

    def _is_saved(self) -> bool:
        return self._file.wait(0) and not self._file.unsaved

    def _status(self, camera: str) -> dict[str, Any]:
        state, wall_time = self._state(camera), time.time()
        order, source = state.order, state.source
        key = order, source, wall_time // 60  # schedules change on the minute
        if camera not in self._statuses or self._statuses[camera][0] != key:
            timetables, zone = self._timetables[camera], self._config.timezone
            self._statuses[camera] = (
                key,
                camera_arm_status(timetables, order, source, wall_time, zone),
            )
        return self._statuses[camera][1]

    def _armed_rules(self) -> dict[str, set[str]]:
        return {
            camera: {name for name, rule in self._status(camera)["rules"].items() if rule["armed"]}
            for camera in self._timetables
        }

    def _record(self, kind: str, camera: str | None, source: str, what: str) -> None:
        log.info("%s: %s", f"camera {camera}" if camera else "every camera", what)
        self._note(kind, camera, source=source, message=what)
        self._noted, self._last_command = self._armed_rules(), ()

    def _record_schedule_changes(self) -> None:
        noted = self._noted
        for camera, armed in self._armed_rules().items():
            changes = {"armed": armed - noted[camera], "disarmed": noted[camera] - armed}
            for kind, rules in changes.items():
                if rules:
                    what = f"{', '.join(sorted(rules))} {kind} by schedule"
                    self._record(kind, camera, "schedule", what)

    def _follow_clock(self) -> None:
        """Setting the clock neither ends an order to arm, nor stretches one to disarm."""
        wall_time = time.time()
        offset = wall_time - time.monotonic()
        step, self._clock_offset = offset - self._clock_offset, offset
        void = []
        for name, state in self._states().items():
            if (order := state.order) is None:
                continue
            ahead = order.since > wall_time + CLOCK_SLACK_S
            misdated = is_plausible(wall_time) and (ahead or not is_plausible(order.since))
            if order.armed and (misdated or abs(step) > CLOCK_SLACK_S):
                state.order, self._file.unsaved = ArmCommand(True, wall_time), True
            elif misdated and ahead:
                state.order, self._file.unsaved = None, True
                void.append(name)
        for name in void:
            self._unsaved_flag.set()
            self._doubt = "a disarm was dated in the future, so it has been dropped"
            self._record("on_schedule", name, "doubt", self._doubt)

    def _has_lapsed(self, camera: str) -> bool:
        """Whether every rule has gone back to its schedule."""
        order = self.order(camera)
        return order is not None and all(
            timetable is not None and timetable.next_change(order.since) <= time.time()
            for timetable in self._timetables[camera].values()
        )

    def _state(self, camera: str) -> _ArmState:
        return self._stored.cameras.get(camera, self._stored.node)

    def _states(self) -> dict[str | None, _ArmState]:
        return {None: self._stored.node} | dict(self._stored.cameras.items())

    def _read(self) -> _StoredArming:
        path = self._file.path
        try:
            stored = self._file.read(_StoredArming(ARMING_VERSION))
        except UNREADABLE as error:
            return self._in_doubt(f"{path} cannot be read ({error})")
        if self._file.was_interrupted or self._unsaved_flag.is_set:
            return self._in_doubt(f"the last order did not reach {path}")
        orders = [state.order for state in (stored.node, *stored.cameras.values())]
        if any(order and not order.armed for order in orders) and not os.access(
            path.parent, os.W_OK
        ):
            return self._in_doubt(f"{path} is read-only, so its disarm may be out of date")
        return stored

    def _in_doubt(self, cause: str) -> _StoredArming:
        self._doubt = f"every camera has been armed, since {cause}"
        self._file.unsaved = True
        self._unsaved_flag.set()
        log.warning("%s", self._doubt)
        self._note("armed", None, source="doubt", message=self._doubt)
        return _StoredArming(
            ARMING_VERSION, _ArmState(ArmCommand(True, time.time()), source="doubt")
        )
