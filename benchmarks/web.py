"""What the web page costs, and does to the alarm delay: `python -m benchmarks.web [SECONDS]`.

Four live PETS cameras, one case after another. A viewer asks for frames as the page does.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import signal
import struct
import sys
import tempfile
import time
from typing import Any, NamedTuple

import aiohttp
import numpy as np
from tabulate import tabulate

from benchmarks.speed import clips
from benchmarks.speed.site import Site, Stopwatch, open_site, pets_camera, warm_up
from edged.core.events import moment_of
from harness.broker import Subscriber, free_port
from harness.daemon import Daemon
from harness.needs import data
from harness.web import bearer, page_url, web_process

CAMERAS = [f"camera{number}" for number in range(4)]
SECONDS = 50.0
WIDTH = 800
KILL_INTERVAL_S = 7.0
COLUMNS = (
    *("page", "alarms", "median ms", "99th ms", "frames shown/s"),
    *("% of a core", "of which web", "supervisor", "PSS MB", "of which web"),
)


class Case(NamedTuple):
    name: str
    on: bool = True
    viewers: int = 0
    killed: bool = False


CASES = [
    Case("off", on=False),
    Case("closed"),
    Case("1 viewer", viewers=1),
    Case("8 viewers", viewers=8),
    Case(f"killed every {KILL_INTERVAL_S:g} s", killed=True),
]


async def view(daemon: Daemon, seconds: float) -> int:
    """Returns how many frames came."""
    frames, end = 0, time.monotonic() + seconds
    async with (
        aiohttp.ClientSession(headers=bearer(daemon)) as client,
        client.ws_connect(f"{page_url(daemon)}/api/live") as socket,
    ):
        for camera in CAMERAS:
            await socket.send_json({"camera": camera, "width": WIDTH})
        while time.monotonic() < end:
            if isinstance(message := (await socket.receive()).data, bytes):
                facts = json.loads(message[4 : 4 + struct.unpack_from(">I", message)[0]])
                await socket.send_json({"camera": facts["camera"], "width": WIDTH})
                frames += 1
    return frames


async def act(case: Case, daemon: Daemon, seconds: float) -> int:
    views = [view(daemon, seconds) for _ in range(case.viewers)]
    for _ in range(int(seconds / KILL_INTERVAL_S) * case.killed):
        if pid := web_process(daemon.wait_for(bool))["pid"]:
            os.kill(pid, signal.SIGKILL)
        await asyncio.sleep(KILL_INTERVAL_S)
    frames = await asyncio.gather(*views, asyncio.sleep(0 if case.killed else seconds, 0))
    return sum(frames)


def measure(site: Site, case: Case, seconds: float) -> list[Any]:
    camera = pets_camera()
    config = {
        "model_dir": data("models"),
        "mqtt": {"port": site.broker.port},
        "web": case.on and {"port": free_port()},
        "cameras": {
            n: {"source": url, **camera} for n, url in zip(CAMERAS, site.urls, strict=True)
        },
    }
    with contextlib.ExitStack() as running:
        folder = running.enter_context(tempfile.TemporaryDirectory())
        daemon = running.enter_context(Daemon(folder, config))
        daemon.wait_for(lambda status: status["events"]["raised"])  # evidence starts with the first
        warm_up(daemon)
        subscriber = running.enter_context(Subscriber(site.broker, "edged/+/+/event"))
        stopwatch = Stopwatch(site, daemon, camera["fps"])
        frames = asyncio.run(act(case, daemon, seconds))
        usage = None if case.killed else stopwatch.stop()
        alarms = [(m.arrived, moment_of(m.json)) for m in subscriber.on("edged/+/+/event")]
    delays = [1000 * (arrived - moment.timestamp()) for arrived, moment in alarms if moment]
    row = [len(delays), *np.percentile(delays, (50, 99)), frames / seconds]
    if usage is None:
        return [case.name, *row]
    cores = [usage.total_cores, usage.cores.get("web", 0), usage.cores["supervisor"]]
    megabytes = [usage.memory.pss, usage.memory.private.get("web", 0)]
    return [case.name + usage.caveat, *row, *(100 * each for each in cores), *megabytes]


def main() -> None:
    seconds = float(sys.argv[1]) if sys.argv[1:] else SECONDS
    with open_site([clips.PETS] * len(CAMERAS)) as site:
        rows = [measure(site, case, seconds) for case in CASES]
    print(tabulate(rows, COLUMNS, "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
