"""The zygote: a process that imports the common libraries once, and forks every worker.

Workers share its pages and start in milliseconds. It holds no threads, sessions or zmq contexts,
so forking it is safe. It forks twice, and the supervisor adopts the orphan: every worker is the
supervisor's own child, and the zygote's death harms none of them.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import signal
import socket
import sys
import time
import traceback
from pathlib import Path

import psutil
import setproctitle

from edged.core import linux
from edged.daemon.plan import Plan
from edged.daemon.roles import ROLES
from edged.models.memory import estimate_bytes

# What several workers use. A library that only one loads is not worth sharing.
PRELOADED = ("numpy", "cv2", "av", "zmq", "edged.daemon.process.main")
MODEL_RUNTIME = "onnxruntime"
MAX_NAME_BYTES = 64

_BOOT = (
    "import sys; sys.path[:] = sys.argv[4:]; from edged.daemon.process.zygote import serve; "
    "serve(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3].split())"
)


class Zygote:
    """The supervisor's handle. Use it from the main thread, whose end is what kills the workers."""

    def __init__(self, plan: Plan) -> None:
        linux.adopt_orphans()
        self.pid = 0
        self._cpu_seconds = 0.0
        self._optional = [MODEL_RUNTIME] if any(estimate_bytes(plan.config).values()) else []
        # A user's module may have opened anything as it loaded, and threads do not survive a fork.
        built_in = all(plan.kind(node) != "custom" for node in plan.graph.nodes)
        self._start(as_copy=built_in and psutil.Process().num_threads() == 1)

    def fork(self, role: str) -> socket.socket:
        """Ask for a process, without waiting. It says `Hello` on the socket, or that closes."""
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                socket.send_fds(self._requests, [role.encode()], [theirs.fileno()])
            except OSError:
                self.restart()
                socket.send_fds(self._requests, [role.encode()], [theirs.fileno()])
        return ours

    def is_busy(self) -> bool:
        """Whether it is working or reading from a disk, and so is slow rather than frozen."""
        try:
            process = psutil.Process(self.pid)
            before, self._cpu_seconds = self._cpu_seconds, sum(process.cpu_times()[:2])
            working = process.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
        except psutil.Error:
            return False
        return working or self._cpu_seconds != before

    def note_exit(self, pid: int) -> None:
        """The supervisor reaps all its children itself, and this one's id may now be reused."""
        if pid == self.pid:
            self._reaped = True

    def restart(self) -> None:
        self.close()
        self._start(as_copy=False)

    def close(self) -> None:
        self._requests.close()
        if not self._reaped:
            os.kill(self.pid, signal.SIGKILL)
            self._reaped = True
            with contextlib.suppress(psutil.TimeoutExpired):
                psutil.Process(self.pid).wait(timeout=1)

    def _start(self, *, as_copy: bool) -> None:
        self.started_at, self._cpu_seconds = time.monotonic(), 0.0
        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._requests.settimeout(5)
        with theirs:
            self.pid = (_copy if as_copy else _spawn)(theirs.fileno(), self._optional)
        self._reaped = False


def _copy(descriptor: int, optional: list[str]) -> int:
    """Fork the supervisor itself, so that what it has imported is neither read nor held twice."""
    supervisor = os.getpid()
    sys.stdout.flush()
    _settle_heap()
    if pid := os.fork():
        return pid
    try:
        signal.set_wakeup_fd(-1)
        linux.close_all_but(descriptor)
        serve(descriptor, supervisor, optional)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)


def _spawn(descriptor: int, optional: list[str]) -> int:
    os.set_inheritable(descriptor, True)
    arguments = str(descriptor), str(os.getpid()), " ".join(optional), *sys.path
    command = [sys.executable, "-c", _BOOT, *arguments]
    return os.posix_spawn(sys.executable, command, os.environ)


def _settle_heap() -> None:
    gc.collect()
    gc.freeze()  # or each child's first collection would copy every page
    linux.trim_heap()


def serve(descriptor: int, supervisor: int, optional: list[str]) -> None:
    linux.die_with(supervisor)
    os.setsid()  # Ctrl-C is for the supervisor, which stops the rest in order
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), 0)  # no worker may read the terminal
    linux.share_one_heap()
    setproctitle.setproctitle("edged: zygote")
    for module in PRELOADED:
        importlib.import_module(module)
    for role in ROLES.values():
        if role.preload:
            role.load_entry_point()
    for module in optional:
        with contextlib.suppress(Exception):  # the stage that needs it will say what is wrong
            importlib.import_module(module)
    _settle_heap()
    requests = socket.socket(fileno=descriptor)
    while True:
        name, descriptors, *_ = socket.recv_fds(requests, MAX_NAME_BYTES, 1)
        if not descriptors:
            return
        if (middle := os.fork()) == 0:
            try:
                requests.close()
                _become_worker(name.decode(), descriptors[0], supervisor)
            finally:
                os._exit(1)
        os.close(descriptors[0])
        os.waitpid(middle, 0)


def _become_worker(role: str, descriptor: int, supervisor: int) -> None:
    from edged.daemon.process.main import work

    middle = os.getpid()
    if os.fork():
        os._exit(0)
    while os.getppid() == middle:
        time.sleep(0.0005)
    linux.die_with(supervisor)
    os.set_inheritable(descriptor, False)
    os._exit(work(ROLES[role], socket.socket(fileno=descriptor)))
