"""A small installation: cameras, a broker and the real daemon, and what a stretch of it cost."""

from __future__ import annotations

import contextlib
import math
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from benchmarks.scoring import scene_camera
from benchmarks.speed.clips import Clip
from benchmarks.speed.findings import InvalidRunError
from benchmarks.speed.meter import Memory, cpu_seconds, memory_of
from harness.broker import Broker
from harness.cameras import Publisher, RtspServer
from harness.daemon import Daemon
from harness.needs import data, program

WARM_UP_S = 6.0
"""After every camera's first frame: the first look at the whole scene is part of starting."""
SLOW_FPS = 5  # for cameras that send 25
MAX_LOST = 0.01
GOLDEN_RATIO = 0.618034  # its multiples spread any number of cameras evenly

RUN_FROM = "import sys; sys.path[0] = sys.argv.pop(1); from edged.cli.main import main; main()"

Status = dict[str, Any]


class Site:
    def __init__(self, folder: Path, urls: list[str], servers: list[int], broker: Broker) -> None:
        self.urls = urls
        self.servers = servers
        self.broker = broker
        self._folder = folder

    def daemon(
        self, *settings: dict[str, Any], source: Path | None = None, **others: Any
    ) -> Daemon:
        """With the default config, but for these settings of the first so many cameras."""
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        config = {
            "node": folder.name,
            "model_dir": data("models"),
            "mqtt": {"host": "127.0.0.1", "port": self.broker.port},
            "cameras": {
                f"camera{number}": {"source": camera.get("source") or self.urls[number], **camera}
                for number, camera in enumerate(settings)
            },
            **others,
        }
        return Daemon(folder, config, program=source and [sys.executable, "-c", RUN_FROM, source])


@contextlib.contextmanager
def open_site(clips: Sequence[Clip], *, together: bool = False) -> Iterator[Site]:
    """Each camera starts at its own place in its clip. Unless they come `together`, its frames
    fall between the others'."""
    videos = [clip.encoded() for clip in clips]
    with contextlib.ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="edged-speed-")))
        broker = running.enter_context(Broker(folder))
        server = running.enter_context(RtspServer(program("mediamtx")))
        urls = [server.url(f"camera{number}") for number in range(len(clips))]
        for number, (clip, video, url) in enumerate(zip(clips, videos, urls, strict=True)):
            phase = number * GOLDEN_RATIO % 1
            first_frame = int(phase * clip.seconds * clip.fps)
            publisher = Publisher(
                video, url, first_frame=first_frame, phase=0 if together else phase
            )
            running.enter_context(publisher)
        ourselves = psutil.Process()  # the publishers are its threads
        yield Site(folder, urls, [p.pid for p in (ourselves, *ourselves.children())], broker)


def pets_camera() -> dict[str, Any]:
    """Ten frames a second, six lines and three loiter zones."""
    return {key: value for key, value in scene_camera("pets").items() if key != "source"}


def warm_up(*daemons: Daemon, seconds: float = WARM_UP_S) -> None:
    for daemon in daemons:
        daemon.wait_for(lambda status: all(c["frames_done"] for c in status["cameras"].values()))
    time.sleep(seconds)


@dataclass(frozen=True)
class Usage:
    """What a daemon did over a stretch of time."""

    seconds: float
    cores: dict[str, float]
    """CPU time over real time, by process."""
    calls: dict[str, int]
    """By kind of stage."""
    frames_done: int
    frames_dropped: int
    frames_lost: float
    """The share of the frames due that did not reach the end, whether or not it counted them."""
    server_cores: float
    machine_cores: float
    memory: Memory

    @property
    def total_cores(self) -> float:
        return sum(self.cores.values())

    @property
    def ms_per_frame(self) -> dict[str, float]:
        """By kind of process, the dearest first."""
        kinds: dict[str, float] = defaultdict(float)
        for name, cores in self.cores.items():
            kinds[name.partition(".")[0]] += 1000 * cores * self.seconds / self.frames_done
        return dict(sorted(kinds.items(), key=lambda item: -item[1]))

    @property
    def caveat(self) -> str:
        """Frames that were never analysed make a figure look better than it is."""
        return f"; **{self.frames_lost:.0%} of frames dropped**" * (self.frames_lost >= MAX_LOST)


class Stopwatch:
    """Starts when it is made."""

    def __init__(self, site: Site, daemon: Daemon, fps: float) -> None:
        self._daemon = daemon
        self._servers = site.servers
        self._fps = fps
        self._status: Status = daemon.wait_for(bool)
        self._started = time.monotonic()
        self._processes = _name_processes(daemon, self._status)
        self._cpu = self._read_cpu()

    def stop(self) -> Usage:
        cpu = self._read_cpu()
        status = self._daemon.wait_for(bool)
        seconds = time.monotonic() - self._started
        if _name_processes(self._daemon, status) != self._processes:
            raise InvalidRunError(f"a process was restarted:\n{self._daemon.log}")
        if any(stage.get("failures") for stage in status["stages"]):
            raise InvalidRunError(f"a stage failed:\n{self._daemon.log}")
        cores = {name: (cpu[name] - before) / seconds for name, before in self._cpu.items()}
        done, dropped = (
            _frames(status, key) - _frames(self._status, key)
            for key in ("frames_done", "frames_dropped")
        )
        count = len(status["cameras"])
        due = count * self._fps * seconds
        # The stretch may end just before some cameras' next frames.
        missing = max(dropped, due - done - math.ceil(count / 2))
        return Usage(
            seconds=seconds,
            server_cores=cores.pop("servers"),
            machine_cores=cores.pop("machine"),
            cores=cores,
            calls=dict(_calls(status) - _calls(self._status)),
            frames_done=done,
            frames_dropped=dropped,
            frames_lost=missing / due,
            memory=memory_of(self._processes),
        )

    def _read_cpu(self) -> dict[str, float]:
        machine = psutil.cpu_times()
        return {
            **{name: cpu_seconds(pid) for name, pid in self._processes.items()},
            "servers": sum(map(cpu_seconds, self._servers)),
            "machine": machine.user + machine.nice + machine.system + machine.softirq,
        }


def watch(
    clips: Sequence[Clip],
    camera: dict[str, Any],
    seconds: float,
    warm_up_s: float = WARM_UP_S,
    source: Path | None = None,
) -> Usage:
    """Run a daemon on these clips, each camera with the same settings, and measure it when warm."""
    with open_site(clips) as site, site.daemon(*[camera] * len(clips), source=source) as daemon:
        warm_up(daemon, seconds=warm_up_s)
        stopwatch = Stopwatch(site, daemon, camera["fps"])
        time.sleep(seconds)
        return stopwatch.stop()


def _name_processes(daemon: Daemon, status: Status) -> dict[str, int]:
    names = {stage["pid"]: stage["name"] for stage in status["stages"]}
    names[status["pid"]] = "supervisor"
    return {
        names.get(process.pid) or process.name().removeprefix("edged: "): process.pid
        for process in daemon.processes()
    }


def _frames(status: Status, key: str) -> int:
    return sum(camera[key] for camera in status["cameras"].values())


def _calls(status: Status) -> Counter[str]:
    calls: Counter[str] = Counter()
    for stage in status["stages"]:
        calls[stage["kind"]] += stage.get("calls", 0)
    return calls
