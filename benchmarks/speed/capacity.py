"""How many live cameras the machine holds. Each trial's cost tells which count to try next."""

from __future__ import annotations

import contextlib
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from benchmarks.speed import clips
from benchmarks.speed.decode_only import DecodeOnly
from benchmarks.speed.findings import Effort, Finding, Row
from benchmarks.speed.meter import cpu_seconds
from benchmarks.speed.recorded import record
from benchmarks.speed.site import (
    MAX_LOST,
    SLOW_FPS,
    Stopwatch,
    open_site,
    pets_camera,
    warm_up,
    watch,
)
from edged.config.schema import Config
from edged.daemon.wiring import default_graph
from harness.daemon import eventually
from harness.needs import data

CORES = len(os.sched_getaffinity(0))
MAX_TRIALS = 4
USABLE_LOAD = 0.95  # frames come in bursts, so some are lost before the cores are quite full
PROMISED = 8
GAIN = 1.6
BUSY = 10  # cameras; enough to keep the caches as warm as they would be at the limit


@dataclass(frozen=True)
class Trial:
    cameras: int
    frames_lost: float
    load: float
    """Of the machine or, if that is more, of the busiest process. At 1 it is full."""
    details: Any = None

    @property
    def held(self) -> bool:
        return self.frames_lost < MAX_LOST

    @property
    def estimate(self) -> int:
        return int(self.cameras * (1 - self.frames_lost) * USABLE_LOAD / self.load)


def search(attempt: Callable[[int], Trial], first: int, most_trials: int) -> list[Trial]:
    """Try counts until one holds and the next does not, or the trials run out."""
    trials = [attempt(first)]
    while len(trials) < most_trials:
        low, high = _bounds(trials)
        if high == low + 1:
            break
        guess = max(trials[-1].estimate, low + 1)
        trials.append(attempt(guess if high is None else min(guess, high - 1)))
    return trials


def describe(trials: list[Trial]) -> str:
    low, high = _bounds(trials)
    if high is None:
        return f"at least {low}"
    return str(low) if high == low + 1 else f"{low} to {high - 1}"


def pets_capacity(effort: Effort) -> Finding:
    attempt = partial(_try_daemon, clips.PETS, pets_camera(), effort.seconds(16))
    trials = search(attempt, PROMISED, effort.rounds(MAX_TRIALS))
    promised = trials[0]
    rows = [
        Row(
            "Eight live cameras, each the PETS clip at 10 fps",
            f"**{promised.frames_lost:.1%}** of frames dropped, "
            f"on {promised.details.total_cores:.2f} cores",
            f"under {MAX_LOST:.0%}",
            promised.held,
        ),
        Row("The most such cameras that it holds", f"**{describe(trials)}**"),
    ]
    if effort.earlier:
        attempt = partial(attempt, source=effort.earlier)
        earlier = search(attempt, max(_bounds(trials)[0] - 1, 1), effort.rounds(MAX_TRIALS))
        met = _bounds(trials)[0] >= GAIN * _bounds(earlier)[0]
        rows.append(effort.earlier_row(describe(earlier), f"{GAIN} times as many now", met))
    return Finding(rows, {"trials": trials})


def single_processes(effort: Effort) -> Finding:
    """Where a board with an NPU and many cores ends: one core each, at the cost measured here."""
    video = clips.PETS.encoded()
    camera = {**pets_camera(), "source": video, "loop": True}
    detect = {
        "stage": "benchmarks.speed.recorded:Recorded",
        "inputs": {"activity": "gate", "tracks": "track"},
        "options": {"path": record(video)},
    }
    graph = {**msgspec.to_builtins(default_graph(Config())), "detect": detect}
    with open_site([]) as site, site.daemon(*[camera] * BUSY, graph=graph) as daemon:
        warm_up(daemon)
        stopwatch = Stopwatch(site, daemon, camera["fps"])
        time.sleep(effort.seconds(40))
        usage = stopwatch.stop()
    served = {name: int(BUSY / usage.cores[name]) for name in ("gate", "track", "supervisor")}
    row = Row(
        "With recorded detections, the busy cameras that one core serves",
        ", ".join(f"{name} **{count}**" for name, count in served.items()) + usage.caveat,
    )
    return Finding([row], {"cameras": served, "usage": usage})


def shared_canvas(effort: Effort) -> Finding:
    """Without sharing, each shared look would have been a call."""
    played = [clips.PETS] * 2 + [clips.VISITORS] * 6
    detector = {"model": data("models/yolox_nano.tflite")}

    def measure(*, together: bool, source: Path | None = None) -> tuple[str, float]:
        with (
            open_site(played, together=together) as site,
            site.daemon(*[{"fps": 10}] * len(played), source=source, detector=detector) as daemon,
        ):
            warm_up(daemon)
            stopwatch, delays = Stopwatch(site, daemon, 10), []
            for _ in range(round(effort.seconds(24))):
                time.sleep(1)
                delays += [each["delay_ms"] for each in daemon.wait_for(bool)["cameras"].values()]
            usage, counts = stopwatch.stop(), daemon.worker("detect")["counts"]
        calls, shared = counts.get("looks", 1), counts.get("shared_looks", 0)
        delay = f"a frame takes {statistics.mean(delays):.0f} ms{usage.caveat}"
        return delay, calls / (calls + shared)

    rows, shares = [], {}
    for together, measured in (
        (False, "Two busy and six quiet cameras on `tflite`: calls for each look"),
        (True, "The same, with frames that arrive together"),
    ):
        delay, shares[measured] = measure(together=together)
        share = shares[measured]
        rows.append(Row(measured, f"**{share:.2f}**; {delay}", "at most 0.5", share <= 0.5))
        if effort.earlier:
            rows.append(
                effort.earlier_row(f"1; {measure(together=together, source=effort.earlier)[0]}")
            )
    return Finding(rows, shares)


def h265_capacity(effort: Effort) -> Finding:
    clip, seconds = clips.TRAFFIC_H265, effort.seconds(10)
    first, most_trials = 2 * CORES, effort.rounds(MAX_TRIALS)
    ours = search(partial(_try_daemon, clip, {"fps": SLOW_FPS}, seconds), first, most_trials)
    floor = search(partial(_try_decoding, clip, seconds), 2 * first, most_trials)
    row = Row(
        "The most 1080p H.265 cameras of traffic at 25 fps, analysed at 5",
        f"**{describe(ours)}**; decode only holds {describe(floor)}",
    )
    return Finding([row], {"trials": ours, "decode_only_trials": floor})


def _bounds(trials: list[Trial]) -> tuple[int, int | None]:
    """The most cameras that held, and the fewest that did not."""
    return (
        max((trial.cameras for trial in trials if trial.held), default=0),
        min((trial.cameras for trial in trials if not trial.held), default=None),
    )


def _try_daemon(
    clip: clips.Clip, camera: dict[str, Any], seconds: float, count: int, source: Path | None = None
) -> Trial:
    usage = watch([clip] * count, camera, seconds, source=source)
    load = max((usage.total_cores + usage.server_cores) / CORES, *usage.cores.values())
    return Trial(count, usage.frames_lost, load, usage)


def _try_decoding(clip: clips.Clip, seconds: float, count: int) -> Trial:
    with open_site([clip] * count) as site, contextlib.ExitStack() as running:
        readers = [running.enter_context(contextlib.closing(DecodeOnly(url))) for url in site.urls]
        pids = [*site.servers, *(reader.pid for reader in readers)]

        def totals() -> tuple[float, float, float]:
            frames = sum(reader.frames for reader in readers)
            return time.monotonic(), frames, sum(map(cpu_seconds, pids))

        eventually(lambda: all(reader.frames > clip.fps for reader in readers))
        before = totals()
        time.sleep(seconds)
        elapsed, frames, cpu = (end - start for start, end in zip(before, totals(), strict=True))
    due = count * clip.fps * elapsed
    return Trial(count, max(0, due - frames - count) / due, cpu / elapsed / CORES)
