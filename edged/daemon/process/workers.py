"""All the worker processes: hearing them, reaping them and restarting them on time."""

from __future__ import annotations

import contextlib
import os
import resource
import signal
import time
from collections.abc import Callable

import psutil

from edged.core.errors import EdgedError
from edged.daemon.plan import Plan
from edged.daemon.process.handle import WorkerFault, WorkerHandle, WorkerServices, WorkerState
from edged.daemon.process.loop import Loop
from edged.daemon.process.messages import HeartbeatListener
from edged.daemon.process.notices import DaemonCallbacks
from edged.daemon.process.zygote import Zygote

CHECK_INTERVAL_S = 0.5
# If checks are this far apart, the supervisor stood still, and no worker or camera is to blame.
PAUSE_S = 3.0
# A fork takes milliseconds, but a new zygote must first import its libraries from cold storage.
FORK_TIMEOUT_S = 5.0
ZYGOTE_START_TIMEOUT_S = 120.0

WANTED = 8192
PER_CAMERA = 8  # its ring and that ring's map, its workers' channels and heartbeats, its clips
SPARE = 24  # for commands, restarts, and frames on their way to the page


class Workers:
    def __init__(
        self,
        plan: Plan,
        on_fault: Callable[[WorkerHandle, WorkerFault], None],
        callbacks: DaemonCallbacks,
        *,
        deadlines: bool,
    ) -> None:
        allow_many()
        self.on_pause: Callable[[float], None] = lambda _: None
        self.handles: list[WorkerHandle] = []
        self.loop = Loop()
        self._zygote = Zygote(plan)
        self._listener = HeartbeatListener()
        self.services = WorkerServices(
            self.loop, self._zygote, self._listener.address, on_fault, callbacks
        )
        self._deadlines = deadlines
        self._awake_at = time.monotonic()
        self._proven_zygote = 0
        self._waiting_since = 0.0
        self._next_due = 0.0
        self.loop.on_signal(signal.SIGCHLD, self._reap)

    def launch(self, handle: WorkerHandle) -> None:
        self.handles.append(handle)
        handle.launch()

    def wait(self, seconds: float) -> None:
        """Handle whatever the workers say within this time, and whatever has fallen due."""
        self.loop.wait(min(seconds, self._next_due - time.monotonic()))
        if (now := time.monotonic()) >= self._next_due:
            self._check_workers(now)

    def notice_pause(self) -> None:
        """Call before judging anyone by their silence."""
        now = time.monotonic()
        gap, self._awake_at = now - self._awake_at, now
        if gap > PAUSE_S:
            self._waiting_since = now
            for handle in self.handles:
                handle.allow_for_pause(now)
            self.on_pause(gap)

    def close(self) -> None:
        """Kill whoever is left. No process outlives this."""
        self._zygote.close()
        for handle in self.handles:
            handle.stop()
            handle.kill()
        give_up_at = time.monotonic() + 2
        while self.handles and time.monotonic() < give_up_at:
            self.wait(0.1)
        self._listener.close()
        self.loop.close()

    def _check_workers(self, now: float) -> None:
        self.notice_pause()
        self.handles = [
            handle for handle in self.handles if handle.state is not WorkerState.STOPPED
        ]
        by_token = {handle.token: handle for handle in self.handles}
        for beat in self._listener.beats():
            if beat.token in by_token:
                by_token[beat.token].on_heartbeat(beat)
        for handle in self.handles:
            if self._deadlines:
                handle.kill_if_hung(now)
            if now >= handle.relaunch_at:
                handle.launch()
        self._check_zygote(now)
        self._next_due = min([now + CHECK_INTERVAL_S, *(h.relaunch_at for h in self.handles)])

    def _check_zygote(self, now: float) -> None:
        """Replace a zygote that forks nothing. The requests that it held fail, and are retried."""
        zygote = self._zygote
        forked = [handle for handle in self.handles if handle.launched_at >= zygote.started_at]
        if self._proven_zygote != zygote.pid and any(handle.pid for handle in forked):
            self._proven_zygote, self._waiting_since = zygote.pid, now
        awaited = [h for h in forked if h.state is WorkerState.STARTING and h.pid is None]
        loading = (
            self._proven_zygote != zygote.pid and now - zygote.started_at < ZYGOTE_START_TIMEOUT_S
        )
        if awaited and loading and zygote.is_busy():
            self._waiting_since = now
        # The time that it took to start counts against no fork that was asked for meanwhile.
        if any(now - max(h.launched_at, self._waiting_since) > FORK_TIMEOUT_S for h in awaited):
            zygote.restart()
            for handle in awaited:
                handle.abandon()

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (exited := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = exited
                self._zygote.note_exit(pid)
                for handle in self.handles:
                    if handle.pid == pid:
                        handle.reaped(os.waitstatus_to_exitcode(status))
        self._next_due = 0.0


# Room for open files. zmq aborts the process if it has none left to accept a connection with.


def allow_many() -> None:
    """A service may start with room for only 1024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, WANTED)), hard))


def require_room(cameras: int) -> None:
    """For this many more cameras."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if cameras and (needed := psutil.Process().num_fds() + cameras * PER_CAMERA + SPARE) > limit:
        raise EdgedError(
            f"these cameras need about {needed} open files, and the limit is {limit}. "
            "Raise LimitNOFILE or `ulimit -n`, and restart."
        )
