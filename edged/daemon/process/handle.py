"""One worker's life, as the supervisor sees it: launch, watch, kill, reap, launch again."""

from __future__ import annotations

import contextlib
import math
import os
import secrets
import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any, ClassVar

import msgspec
import psutil

from edged.core.backoff import Backoff
from edged.core.errors import EXIT_TRY_AGAIN
from edged.daemon import logs
from edged.daemon.plan import Policy
from edged.daemon.process.loop import Loop
from edged.daemon.process.messages import (
    BEAT_INTERVAL_S,
    Begin,
    FromAnyWorker,
    GaveUp,
    Heartbeat,
    Hello,
    Notice,
    Ready,
    Stop,
)
from edged.daemon.process.notices import DaemonCallbacks, Notices
from edged.daemon.process.zygote import Zygote
from edged.daemon.roles import ROLES
from edged.runtime.channel import Channel, ChannelClosedError

# Quick at first, since most deaths happen once. With the last wait the circuit is open.
RESTART_WAITS_S = (0.05, 0.05, 0.1, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 30.0)
# A worker that worked this long died of something new.
STABLE_S = 5.0
# For a worker that cannot start for now.
START_WAITS_S = (2.0, 5.0, 10.0, 30.0)


class WorkerState(str, Enum):
    STARTING = "starting"
    RUNNING = "running"
    KILLED = "killed"  # and not yet reaped, so it still holds whatever it held
    RESTARTING = "restarting"
    WAITING = "waiting"  # it cannot start for now
    BROKEN = "broken"  # the circuit is open: restarts are far apart
    STOPPING = "stopping"
    STOPPED = "stopped"


@dataclass(frozen=True)
class WorkerFault:
    reason: str
    message: str
    exit_code: int | None = None
    """Set if the worker itself gave up."""

    @property
    def passing(self) -> bool:
        return self.exit_code == EXIT_TRY_AGAIN


@dataclass(frozen=True)
class WorkerServices:
    """What every handle needs from `Workers`."""

    loop: Loop
    zygote: Zygote
    heartbeat_address: str
    on_fault: Callable[[WorkerHandle, WorkerFault], None]
    callbacks: DaemonCallbacks


class WorkerHandle(ABC):
    role: ClassVar[str]
    """Its row in the table of roles."""
    to_worker: ClassVar[Any]
    from_worker: ClassVar[Any]
    """The role's own messages in each direction, as unions."""

    def __init__(self, name: str, kind: str, policy: Policy, services: WorkerServices) -> None:
        self.name = name
        self.kind = kind
        self.policy = policy
        self.state = WorkerState.STOPPED
        self.replica_index = 0
        self.notices = Notices(
            name, ROLES[self.role].command_source or self.role, services.callbacks, self.send
        )
        self.pid: int | None = None
        self.token = ""
        self.restarts = 0
        self.fault: WorkerFault | None = None
        """What ended its last life, or is ending this one."""
        self.statistics: dict[str, Any] = {}
        self.launched_at = 0.0
        self.ready_at: float | None = None
        self.relaunch_at = math.inf
        self.ever_ready = False
        self.resumed_at = 0.0
        self._services = services
        self._channel: Channel[object] | None = None
        self._restart_backoff = Backoff(RESTART_WAITS_S, steady=STABLE_S)
        self._start_backoff = Backoff(START_WAITS_S)
        self._heard_at = 0.0
        self._quiet_limit = 0.0

    @property
    def refusals(self) -> int:
        """Starts in a row that it gave up, for a cause that the daemon waits out."""
        return self._start_backoff.failures

    @property
    def optional(self) -> bool:
        """Whether alarms go on without it."""
        return False

    @abstractmethod
    def _begin(self) -> None:
        """Tell a fresh process what it is, through `_send_begin`."""

    @abstractmethod
    def _on_ready(self) -> None: ...

    @abstractmethod
    def _on_message(self, message: object) -> None: ...

    @abstractmethod
    def _on_reaped(self) -> None:
        """Take back what it held. It can touch nothing any more."""

    def launch(self) -> None:
        self.restarts += self.state is not WorkerState.STOPPED
        self.state, self.token = WorkerState.STARTING, secrets.token_hex(8)
        self.launched_at = self._heard_at = time.monotonic()
        self.ready_at, self.relaunch_at, self.statistics = None, math.inf, {}
        try:
            end = self._services.zygote.fork(self.role)
        except OSError as error:
            self.kill(WorkerFault("stage_died", f"could not be launched: {error.strerror}"))
            self.reaped(None)
            return
        self.launched_at = time.monotonic()  # after a new zygote's start, if the fork needed one
        end.setblocking(False)
        self._channel = Channel(end, FromAnyWorker | self.from_worker)
        self._services.loop.watch(end.fileno(), self._service)
        self._begin()

    def send(self, message: object, descriptor: int | None = None) -> None:
        # A closed channel is noticed when it is read, after whatever the worker said last.
        try:
            if self._channel and not self._channel.send(message, descriptor):
                self._services.loop.watch(self._channel.fileno(), self._service, writable=True)
        except ChannelClosedError:
            pass
        except OSError as error:
            self.kill(WorkerFault("stage_died", f"could not be reached: {error.strerror}"))

    def stop(self) -> None:
        """Ask it to finish, for good. Whoever asks kills it if it takes too long."""
        if self.state is WorkerState.RUNNING:
            self.send(Stop())
        else:
            self._signal_kill()
        alive = self._channel is not None or self.pid is not None
        self.state, self.relaunch_at = (
            WorkerState.STOPPING if alive else WorkerState.STOPPED,
            math.inf,
        )

    def kill(self, fault: WorkerFault | None = None) -> None:
        if self.state in (WorkerState.STARTING, WorkerState.RUNNING):
            self.state, self.fault = WorkerState.KILLED, fault
        self._signal_kill()

    def abandon(self) -> None:
        """It was never forked, or froze before it said who it is. If it wakes, it finds nobody."""
        self.kill(WorkerFault("stage_hung", "was not forked in time"))
        self.reaped(None)
        self.pid = None

    def on_heartbeat(self, beat: Heartbeat) -> None:
        # Beats that queued while the supervisor stood still must not undo `allow_for_pause`.
        self._heard_at, self._quiet_limit = max(beat.sent_at, self._heard_at), beat.within
        self.statistics = beat.statistics

    def allow_for_pause(self, now: float) -> None:
        """The supervisor itself stood still, so silence proves nothing."""
        self._heard_at = self.resumed_at = now

    def stalled(self, now: float) -> bool:
        return (
            self.state is WorkerState.RUNNING and now - self._heard_at > self._quiet_limit / 2 + 0.5
        )

    def keeps_dying(self, now: float) -> bool:
        return self._restart_backoff.at_longest and self._seconds_worked(now) < STABLE_S

    def kill_if_hung(self, now: float) -> None:
        if self.state is WorkerState.STARTING and not self._suspended():
            self._heard_at = now  # a long start sends no heartbeat, but at least it must run
        quiet = now - self._heard_at
        if self.state is WorkerState.RUNNING and quiet > self._quiet_limit:
            self.kill(WorkerFault("stage_hung", f"hung: no heartbeat for {quiet:.0f} s"))
        elif self.state is WorkerState.STARTING and quiet > self.policy.frame_timeout:
            self.kill(WorkerFault("stage_hung", "was suspended while starting"))
        elif (
            self.state is WorkerState.STARTING
            and now - self.launched_at > self.policy.start_timeout
        ):
            self.kill(
                WorkerFault("stage_hung", f"did not start in {self.policy.start_timeout:g} s")
            )

    def reaped(self, exit_code: int | None) -> None:
        """Its process has gone. Hear it out, since its last reply may hold an alarm."""
        self.pid, now = None, time.monotonic()
        while self._channel and self._channel.wait(0) and self._read(self._channel):
            pass
        self._close_channel()
        worked, was_starting = self._seconds_worked(now), self.ready_at is None
        self.ready_at = None
        self.notices.withdraw()
        self._on_reaped()
        if self.state is WorkerState.STOPPING:
            self.state = WorkerState.STOPPED
            return
        if self.state is not WorkerState.KILLED or self.fault is None:
            self.fault = WorkerFault("stage_died", _describe_exit(exit_code))
        refused_at_once = self.fault.exit_code is not None and not self.ever_ready
        if was_starting and (self.fault.passing or (self.optional and refused_at_once)):
            self.relaunch_at = now + self._start_backoff.next_wait()
            self.state = WorkerState.WAITING
        else:
            self._start_backoff.reset()
            self.relaunch_at = now + self._restart_backoff.next_wait(worked)
            self.state = (
                WorkerState.BROKEN if self._restart_backoff.at_longest else WorkerState.RESTARTING
            )
        self._services.on_fault(self, self.fault)

    def _seconds_worked(self, now: float) -> float:
        """In this life. The time that it spent hanging or failing does not count."""
        return 0.0 if self.ready_at is None else self._working_until(now) - self.ready_at

    def _working_until(self, now: float) -> float:
        return min(now, self._heard_at + BEAT_INTERVAL_S)

    def _send_begin(self, setup: object, hidden: list[str], descriptor: int | None = None) -> None:
        begin = Begin(
            title=self.name,
            secrets=hidden,
            timezone=logs.zone,
            heartbeat_address=self._services.heartbeat_address,
            token=self.token,
            frame_timeout=self.policy.frame_timeout,
            self_test_interval=self.policy.self_test_interval,
            replaces_another=self.restarts > 0,
            replica_index=self.replica_index,
            last_fault=self.fault.reason if self.fault else "",
            kept=self.notices.kept,
        )
        self.send(begin)
        self.send(setup, descriptor)

    def _service(self) -> None:
        if (channel := self._channel) is None:
            return
        with contextlib.suppress(ChannelClosedError):
            if channel.has_unsent and channel.flush():
                self._services.loop.watch(channel.fileno(), self._service)
        if self._read(channel):
            return
        self._close_channel()
        if self.pid is not None and psutil.pid_exists(self.pid):
            self.kill()  # it is exiting; `Workers` reaps it
        else:
            self.reaped(None)

    def _read(self, channel: Channel[object]) -> bool:
        try:
            messages = channel.receive()
        except ChannelClosedError:
            return False
        except msgspec.DecodeError as error:
            self.kill(WorkerFault("stage_failed", f"sent a message that makes no sense: {error}"))
            return False
        for message in messages:
            self._handle(message)
        return True

    def _handle(self, message: object) -> None:
        if isinstance(message, Hello):
            self.pid = message.pid
            if self.state is not WorkerState.STARTING:
                self._signal_kill()
        elif isinstance(message, GaveUp):
            self.kill(WorkerFault("stage_failed", logs.scrub(message.reason), message.exit_code))
        elif isinstance(message, Notice):
            self.notices.take(message)
        elif not isinstance(message, Ready):
            self._on_message(message)
        elif self.state is WorkerState.STARTING:
            self.state, self.ever_ready = WorkerState.RUNNING, True
            self._start_backoff.reset()
            self.ready_at = self._heard_at = time.monotonic()
            self._quiet_limit = BEAT_INTERVAL_S + self.policy.frame_timeout
            self._on_ready()

    def _suspended(self) -> bool:
        try:
            return bool(self.pid and psutil.Process(self.pid).status() == psutil.STATUS_STOPPED)
        except psutil.Error:
            return False

    def _signal_kill(self) -> None:
        if self.pid is not None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)

    def _close_channel(self) -> None:
        if self._channel:
            self._services.loop.forget(self._channel.fileno())
            self._channel.close()
            self._channel = None


def _describe_exit(code: int | None) -> str:
    if code is None:
        return "died as it started"
    return (
        f"died of signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with {code}"
    )
