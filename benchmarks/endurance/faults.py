"""The faults. Each lasts as long as its context, so that two can overlap."""

from __future__ import annotations

import contextlib
import os
import random
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any

from benchmarks.endurance.site import CAMERAS, KEYFRAME_SECONDS, Site, Status
from harness.daemon import eventually, is_gone

HOUR, YEAR = 3600, 365 * 86400
RESTART_WAIT_S = 4.0
"""For a daemon to end, and again for the next to answer, before the other fault is lifted."""


@dataclass
class Scene:
    """What the two faults of a pair share."""

    site: Site
    dice: random.Random
    before: Status
    taken: list[str] = field(default_factory=list)
    """The cameras and workers that have been hit."""
    afterwards: list[Callable[[], object]] = field(default_factory=list)
    """What must wait until both faults have been lifted."""

    def take(self, names: list[str]) -> str:
        self.taken.append(self.dice.choice([name for name in names if name not in self.taken]))
        return self.taken[-1]


Injection = Callable[[Scene], AbstractContextManager[object]]


@dataclass(frozen=True)
class Fault:
    name: str
    weight: float
    part: str
    inject: Injection
    longest: float = 0.0
    """The most seconds that it is held, unless its partner takes longer. A blow has none."""
    limit: float | None = None
    """The promised seconds until frames flow again; 0 if it should not stop them."""

    def goes_with(self, other: Fault) -> bool:
        return self.part != other.part or self.part in ("worker", "camera")


def _send(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


def _hit_worker(number: int, kind: str) -> Injection:
    def kind_of(worker: dict[str, Any]) -> str:
        return str(worker["kind"]) if worker["kind"] in ("ingest", "publish") else "stage"

    @contextmanager
    def inject(scene: Scene) -> Iterator[None]:
        site, workers = scene.site, scene.before["stages"]
        name = scene.take([worker["name"] for worker in workers if kind_of(worker) == kind])
        victim = site.daemon.worker(name, scene.before)

        def replaced(status: Status) -> bool:
            worker = site.daemon.worker(name, status)
            return bool(worker["state"] == "running" and worker["pid"] != victim["pid"])

        _send(victim["pid"], number)
        scene.afterwards.append(lambda: site.daemon.wait_for(replaced))
        yield

    return inject


def _hit_camera(begin: Callable[[Any], None]) -> Injection:
    @contextmanager
    def inject(scene: Scene) -> Iterator[None]:
        proxy = scene.site.proxies[scene.take(list(CAMERAS))]
        begin(proxy)
        yield
        proxy.resume()

    return inject


@contextmanager
def _stop_broker(scene: Scene) -> Iterator[None]:
    scene.site.broker.stop()
    yield
    scene.site.broker.start()


def _hit_disk(how: str) -> Injection:
    return lambda scene: getattr(scene.site.disk, how)()


def _set_clock(*offsets: int) -> Injection:
    """It is put right afterwards, which is a jump the other way."""

    @contextmanager
    def inject(scene: Scene) -> Iterator[None]:
        scene.site.clock.offset = scene.dice.choice(offsets)
        yield
        scene.site.clock.offset = 0

    return inject


def _pause(*, everything: bool) -> Injection:
    @contextmanager
    def inject(scene: Scene) -> Iterator[None]:
        family = scene.site.daemon.processes()[: None if everything else 1]
        pids = {process.pid for process in family}
        for pid in pids:
            _send(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            victims = {w["pid"] for w in scene.before["stages"] if w["name"] in scene.taken}
            for pid in pids - victims:  # the other fault's stays frozen
                _send(pid, signal.SIGCONT)

    return inject


def _end_daemon(number: int) -> Injection:
    """The next one starts under the other fault or, as often, finds no trace of it."""

    @contextmanager
    def inject(scene: Scene) -> Iterator[None]:
        site, old = scene.site, scene.site.daemon
        family = old.processes()

        def start_next() -> None:
            code = old.wait()
            assert code == (0 if number == signal.SIGTERM else -number), f"it exited with {code}"
            if site.disk:
                site.disk.nothing_is_open()
            site.daemon = site.start_daemon()

        old.process.send_signal(number)
        yield
        with contextlib.suppress(subprocess.TimeoutExpired):
            old.process.wait(RESTART_WAIT_S)
        if scene.dice.random() < 0.5 or old.process.returncode is None:
            scene.afterwards.insert(0, start_next)
        else:
            start_next()
            give_up_at = time.monotonic() + RESTART_WAIT_S
            while not site.daemon.status() and time.monotonic() < give_up_at:
                time.sleep(0.05)
        scene.afterwards.append(lambda: eventually(lambda: all(map(is_gone, family))))

    return inject


_KILL, _STOP = signal.SIGKILL, signal.SIGSTOP
_NOW = round(time.time())

FAULTS = (
    Fault("full disk", 7, "disk", _hit_disk("full"), 2, 0),
    Fault("read-only disk", 7, "disk", _hit_disk("read_only"), 2, 0),
    Fault("frozen disk", 7, "disk", _hit_disk("frozen"), 2, 0),
    Fault("clock ahead", 7, "clock", _set_clock(HOUR, 40 * 24 * HOUR, 10 * YEAR), 1.5, 0),
    Fault("clock behind", 7, "clock", _set_clock(-HOUR, -YEAR, HOUR - _NOW), 1.5, 0),
    Fault("stop the broker", 11, "broker", _stop_broker, 1.5, 0),
    Fault("corrupt packets", 7, "camera", _hit_camera(lambda proxy: proxy.corrupt(3)), 0.5),
    Fault("stall a camera", 1.5, "camera", _hit_camera(lambda proxy: proxy.stall()), 7),
    Fault("pause the supervisor", 3.5, "pause", _pause(everything=False), 4.5),
    Fault("pause every process", 3.5, "pause", _pause(everything=True), 4.5),
    Fault("kill the publisher", 7, "publisher", _hit_worker(_KILL, "publish"), limit=2),
    Fault("kill a stage", 12, "worker", _hit_worker(_KILL, "stage"), limit=2),
    Fault("kill an ingest", 5, "worker", _hit_worker(_KILL, "ingest"), limit=2 + KEYFRAME_SECONDS),
    Fault("cut a camera", 4, "camera", _hit_camera(lambda proxy: proxy.cut(stay_down=True)), 1),
    Fault("freeze the publisher", 1, "publisher", _hit_worker(_STOP, "publish"), limit=10),
    Fault("freeze a stage", 0.7, "worker", _hit_worker(_STOP, "stage"), limit=10),
    Fault("freeze an ingest", 0.5, "worker", _hit_worker(_STOP, "ingest"), limit=10),
    Fault("kill the daemon", 5.5, "daemon", _end_daemon(_KILL), 0.3),
    Fault("stop the daemon", 2.8, "daemon", _end_daemon(signal.SIGTERM), 0.3),
)
"""From the mildest to the gravest. The graver of two begins second, and gives the pair its row."""

Pair = tuple[Fault, Fault]


def draw_pair(dice: random.Random) -> Pair:
    while True:
        first, second = dice.choices(FAULTS, [fault.weight for fault in FAULTS], k=2)
        if first.goes_with(second):
            return first, second
