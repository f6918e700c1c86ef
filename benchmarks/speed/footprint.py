"""What live cameras cost: a still one, four busy ones, forty small ones, and starting up."""

from __future__ import annotations

import contextlib
import statistics
import time
from functools import partial

from benchmarks.speed import clips
from benchmarks.speed.decode_only import DecodeOnly
from benchmarks.speed.findings import Effort, Finding, InvalidRunError, Row
from benchmarks.speed.meter import cpu_seconds
from benchmarks.speed.site import SLOW_FPS, Stopwatch, open_site, warm_up, watch
from harness.daemon import Daemon

SETTLE_S = 15.0  # for parked cars to come to rest, and the decoder to fall asleep
FEW, MANY = 4, 40
MAX_PSS_MB = 384


def still(effort: Effort) -> Finding:
    """All three read one stream at one time, so the machine's changes of pace cancel out."""
    camera = {"fps": SLOW_FPS}
    with (
        open_site([clips.STILL_1080P]) as site,
        contextlib.closing(DecodeOnly(site.urls[0])) as floor,
        site.daemon(camera) as awake,
        site.daemon({**camera, "sleep": True}) as asleep,
    ):
        warm_up(awake, asleep, seconds=SETTLE_S)
        stopwatches = [Stopwatch(site, daemon, SLOW_FPS) for daemon in (awake, asleep)]
        floor_before, started = cpu_seconds(floor.pid), time.monotonic()
        time.sleep(effort.seconds(40))
        floor_cores = (cpu_seconds(floor.pid) - floor_before) / (time.monotonic() - started)
        usages = [stopwatch.stop() for stopwatch in stopwatches]
    measures = "A still 1080p camera at 25 fps, analysed at 5", "The same with `sleep: true`"
    caveats = usages[0].caveat, ""  # a sleeping decoder passes over frames on purpose
    rows = []
    for measure, usage, limit, caveat in zip(measures, usages, (1.25, 0.3), caveats, strict=True):
        ratio = usage.total_cores / floor_cores
        result = (
            f"**{ratio:.2f}** of decode only: {usage.total_cores:.1%} of a core "
            f"against {floor_cores:.1%}{caveat}"
        )
        rows.append(Row(measure, result, f"at most {limit}", ratio <= limit))
    percent = {
        "decode only": 100 * floor_cores,
        "edged": 100 * usages[0].total_cores,
        "edged, sleeping": 100 * usages[1].total_cores,
    }
    return Finding(rows, {"percent_of_core": percent, "awake": usages[0], "asleep": usages[1]})


def memory(effort: Effort) -> Finding:
    traffic = partial(watch, [clips.TRAFFIC_H264] * FEW, {"fps": SLOW_FPS}, effort.seconds(24))
    usage = traffic()
    detections, classifications = (usage.calls.get(kind, 0) for kind in ("detect", "classify"))
    if not (detections and classifications):
        raise InvalidRunError(f"both models must be in use, but the calls were {usage.calls}")
    pss = usage.memory.pss
    row = Row(
        "Summed PSS, four 1080p cameras of traffic analysed at 5 fps",
        f"**{pss:.0f} MB**, with {detections / usage.seconds:.0f} calls a second to the detector "
        f"and {classifications / usage.seconds:.0f} to the classifier{usage.caveat}",
        f"at most {MAX_PSS_MB} MB",
        pss <= MAX_PSS_MB,
    )
    rows = [row]
    if effort.earlier:
        earlier = traffic(source=effort.earlier)
        rows.append(effort.earlier_row(f"{earlier.memory.pss:.0f} MB"))
    return Finding(rows, {"pss_mb": pss, "usage": usage})


def scaling(effort: Effort) -> Finding:
    camera = {"fps": SLOW_FPS, "max_size": "640x360"}
    run = partial(watch, camera=camera, seconds=effort.seconds(20), warm_up_s=SETTLE_S)
    few, many = (run([clips.STILL_SMALL] * count) for count in (FEW, MANY))
    cpu_growth, memory_growth = many.total_cores / few.total_cores, many.memory.pss / few.memory.pss
    row = Row(
        f"From {FEW} still 640x360 cameras at 5 fps to {MANY}",
        f"CPU **{cpu_growth:.1f} times** ({few.total_cores:.0%} to {many.total_cores:.0%} of a "
        f"core), memory **{memory_growth:.1f} times** ({few.memory.pss:.0f} to "
        f"{many.memory.pss:.0f} MB){many.caveat}",
        f"at most {MANY // FEW} times",
        max(cpu_growth, memory_growth) <= MANY / FEW,
    )
    rows = [row]
    if effort.earlier:
        before = run([clips.STILL_SMALL] * MANY, source=effort.earlier).total_cores
        result = f"{before:.0%} of a core for {MANY}"
        rows.append(effort.earlier_row(result, "half of that now", many.total_cores <= before / 2))
    return Finding(rows, {"few": few, "many": many})


def start(effort: Effort) -> Finding:
    """A camera gives no picture before its next keyframe, so that wait is part of the figure."""
    times = []
    with open_site([clips.STILL_1080P]) as site:
        rounds, interval = effort.rounds(5), clips.KEYFRAME_INTERVAL_S
        for turn in range(rounds):  # each at another distance from a keyframe
            time.sleep((interval * turn / rounds - time.monotonic()) % interval)
            started = time.monotonic()
            with site.daemon({"fps": SLOW_FPS}) as daemon:
                times.append(_time_start(daemon, started))
    ready, analysed = zip(*times, strict=True)
    typical = statistics.median(analysed)
    row = Row(
        "Start to the first analysed frame of a 1080p camera, models cached",
        f"**{typical:.1f} s** (longest {max(analysed):.1f}): {statistics.median(ready):.1f} s to "
        "be ready, then the camera's next keyframe",
        "at most 3 s",
        typical <= 3,
    )
    return Finding([row], {"ready_s": ready, "first_frame_s": analysed})


def _time_start(daemon: Daemon, started: float) -> tuple[float, float]:
    daemon.wait_for(lambda status: all(s["state"] == "running" for s in status["stages"]))
    ready = time.monotonic() - started
    warm_up(daemon, seconds=0)
    return ready, time.monotonic() - started
