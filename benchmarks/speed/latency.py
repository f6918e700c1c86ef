"""From a frame's arrival at the daemon to its alarm's arrival at a subscriber."""

from __future__ import annotations

import time
from datetime import datetime
from typing import Any

import numpy as np

from benchmarks.speed import clips
from benchmarks.speed.findings import Effort, Finding, InvalidRunError, Row
from benchmarks.speed.site import Stopwatch, open_site, pets_camera, warm_up
from harness.broker import Subscriber

CAMERAS = 4
MEDIAN_LIMIT_MS = 50
TAIL_LIMIT_MS = 150


def latency(effort: Effort) -> Finding:
    alone = _measure(effort.seconds(50), rain=False)
    beside_rain = _measure(effort.seconds(50), rain=True)
    measures = {
        "Frame arrival to alarm at a subscriber, four live PETS cameras": alone,
        "The same four, beside a fifth that is full of rain": beside_rain,
    }
    rows = [
        Row(
            measure,
            f"median **{found['median_ms']:.0f} ms**, 99th percentile "
            f"**{found['p99_ms']:.0f} ms**, of {found['alarms']} alarms{found['usage'].caveat}",
            f"{MEDIAN_LIMIT_MS} ms and {TAIL_LIMIT_MS} ms",
            found["median_ms"] <= MEDIAN_LIMIT_MS and found["p99_ms"] <= TAIL_LIMIT_MS,
        )
        for measure, found in measures.items()
    ]
    return Finding(rows, {"alone": alone, "beside_rain": beside_rain})


def _measure(seconds: float, *, rain: bool) -> dict[str, Any]:
    camera = pets_camera()
    played = [clips.PETS] * CAMERAS + [clips.RAIN] * rain
    topics = [f"edged/+/camera{number}/event" for number in range(CAMERAS)]
    with open_site(played) as site, site.daemon(*[camera] * len(played)) as daemon:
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
