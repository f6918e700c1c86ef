"""A small installation on loopback: four cameras behind proxies, a broker and the daemon."""

from __future__ import annotations

import contextlib
import json
import mmap
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from harness.broker import Broker, Subscriber
from harness.cameras import Publisher, RtspServer, encode_clip
from harness.daemon import Daemon
from harness.disk import CannotMountError, Disk
from harness.needs import ROOT, data
from harness.proxy import Proxy

NODE = "site"
CAMERAS = ("north", "east", "south", "west")
CLIP_FRAMES = 795
CLIP_SECONDS = 79.5
KEYFRAME_SECONDS = 1.0
DISK_MB = 400
LEDGER = "ledger.jsonl"
WATCHED = [sys.executable, "-m", "benchmarks.endurance.watched"]

Status = dict[str, Any]


class Clock:
    """The daemon's wall clock, and nobody else's."""

    def __init__(self, path: Path) -> None:
        path.write_bytes(bytes(8))
        with path.open("r+b") as file:
            self._shared = memoryview(mmap.mmap(file.fileno(), 8)).cast("q")
        search = os.pathsep.join(map(str, [Path(__file__).parent / "clock", ROOT]))
        self.variables = {"CLOCK_OFFSET_FILE": path, "PYTHONPATH": search}

    @property
    def offset(self) -> int:
        return self._shared[0]

    @offset.setter
    def offset(self, seconds: int) -> None:
        self._shared[0] = seconds


@dataclass
class Site:
    daemon: Daemon
    start_daemon: Callable[[], Daemon]
    broker: Broker
    heard: Subscriber
    proxies: dict[str, Proxy]
    clock: Clock
    disk: Disk | None

    def status(self) -> Status:
        status: Status = self.daemon.wait_for(bool)
        return status

    def ledger(self) -> list[dict[str, Any]]:
        """Each `event` that any `run` of the daemon has raised, `at` a monotonic time."""
        lines = (self.daemon.folder / LEDGER).read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines]


@contextlib.contextmanager
def running_site(fps: float = 10, *, own_disk: bool = False, **top_level: Any) -> Iterator[Site]:
    """Each camera loops the PETS clip from a different place, with all its rules."""
    clip = encode_clip(data("data/pets09-s2l1/vtest.avi"))
    rules = yaml.safe_load(data("scenes/pets.yaml").read_text())["cameras"]["pets"]["rules"]
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="edged-site-")))
        disk = None
        try:
            disk = stack.enter_context(Disk(folder / "state", DISK_MB)) if own_disk else None
        except CannotMountError as error:
            print(f"No disk faults: {error}", file=sys.stderr)
        server = stack.enter_context(RtspServer())
        broker = stack.enter_context(Broker(folder, persistent=True))
        heard = stack.enter_context(Subscriber(broker, f"edged/{NODE}/#"))
        proxies = {}
        for number, name in enumerate(CAMERAS):
            first_frame = number * CLIP_FRAMES // len(CAMERAS)
            stack.enter_context(Publisher(clip, server.url(name), first_frame=first_frame))
            proxies[name] = stack.enter_context(Proxy(server.port, seed=number))
        config = {
            "node": NODE,
            "mqtt": {"port": broker.port, "commands": True},
            "model_dir": data("models"),
            "cameras": {
                name: {"source": proxy.url(name), "fps": fps, "rules": rules}
                for name, proxy in proxies.items()
            },
            **top_level,
        }
        clock = Clock(folder / "clock")

        def start_daemon() -> Daemon:
            variables = {"LEDGER_FILE": folder / LEDGER, **clock.variables}
            return Daemon(folder, config, program=WATCHED, **variables)

        site = Site(start_daemon(), start_daemon, broker, heard, proxies, clock, disk)
        stack.callback(lambda: site.daemon.__exit__())
        site.daemon.wait_healthy(240)
        yield site
