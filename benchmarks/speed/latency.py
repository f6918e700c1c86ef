"""From a frame's arrival at the daemon to its alarm's arrival at a subscriber."""

from __future__ import annotations

import time
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed import clips
from benchmarks.speed.findings import Effort, Finding, InvalidRunError, Row
from benchmarks.speed.site import Stopwatch, open_site, pets_camera, warm_up
from harness.broker import Subscriber

CAMERAS = 4
LIMITS_MS = 50, 150  # the median, and the 99th percentile
LIMITS_TOGETHER_MS = 30, 80


def latency(effort: Effort) -> Finding:
    seconds = effort.seconds(50)
    alone = "Frame arrival to alarm at a subscriber, four live PETS cameras"
    runs = {
        alone: (_measure(seconds), LIMITS_MS),
        "The same four, beside a fifth that is full of rain": (
            _measure(seconds, rain=True),
            LIMITS_MS,
        ),
        "The same four, with frames that arrive together": (
            _measure(seconds, together=True),
            LIMITS_TOGETHER_MS,
        ),
    }
    rows = [
        Row(
            measure,
            f"median **{found['median_ms']:.0f} ms**, 99th percentile "
            f"**{found['p99_ms']:.0f} ms**, of {found['alarms']} alarms{found['usage'].caveat}",
            f"{median} ms and {tail} ms",
            found["median_ms"] <= median and found["p99_ms"] <= tail,
        )
        for measure, (found, (median, tail)) in runs.items()
    ]
    if effort.earlier:
        found = _measure(seconds, together=True, source=effort.earlier)
        result = "median {median_ms:.0f} ms, 99th percentile {p99_ms:.0f} ms".format(**found)
        rows.append(effort.earlier_row(result))
    return Finding(rows, {measure: found for measure, (found, _) in runs.items()})


def _measure(
    seconds: float, *, rain: bool = False, together: bool = False, source: Path | None = None
) -> dict[str, Any]:
    camera = pets_camera()
    played = [clips.PETS] * CAMERAS + [clips.RAIN] * rain
    topics = [f"edged/+/camera{number}/event" for number in range(CAMERAS)]
    with (
        open_site(played, together=together) as site,
        site.daemon(*[camera] * len(played), source=source) as daemon,
    ):
        warm_up(daemon)
        with Subscriber(site.broker, "edged/+/+/event") as subscriber:
            stopwatch = Stopwatch(site, daemon, camera["fps"])
            time.sleep(seconds)
            messages = [message for topic in topics for message in subscriber.on(topic)]
            usage = stopwatch.stop()
    delays = [
        1000 * (message.arrived - _parse_time(message.json["time"]))
        for message in messages
        if message.json["type"] in ("line", "loiter")
    ]
    if not delays:
        raise InvalidRunError("no alarm arrived")
    median, p99, longest = np.percentile(delays, (50, 99, 100)).tolist()
    return {
        "alarms": len(delays),
        "median_ms": median,
        "p99_ms": p99,
        "longest_ms": longest,
        "usage": usage,
    }


def _parse_time(text: str) -> float:
    return datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()
