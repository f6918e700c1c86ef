"""The headline: what each process of a live daemon spends on a frame of a busy camera."""

from __future__ import annotations

import contextlib
import statistics
import time
from pathlib import Path

from benchmarks.speed import clips
from benchmarks.speed.baselines import Baselines
from benchmarks.speed.decode_only import DecodeOnly
from benchmarks.speed.findings import Effort, Finding, Row
from benchmarks.speed.meter import cpu_seconds
from benchmarks.speed.site import Stopwatch, Usage, open_site, pets_camera, warm_up

CAMERAS = 4
PLAIN_FRAMES = 150
LIMIT = 0.55


def live(effort: Effort) -> Finding:
    """A run lasts one lap of the clip, between two stretches of the plain loop."""
    baselines, video = Baselines(), clips.PETS.encoded()
    seconds = effort.seconds(clips.PETS.seconds)
    before = baselines.plain_loop(video, 100, PLAIN_FRAMES)
    usage, decode_only = _measure(seconds)
    plain = statistics.mean([before, baselines.plain_loop(video, 500, PLAIN_FRAMES)])
    total = sum(usage.ms_per_frame.values())
    shares = ", ".join(f"{name} {ms:.1f}" for name, ms in usage.ms_per_frame.items() if ms >= 0.05)
    rows = [
        Row(
            "**Four live PETS cameras with nine rules and a broker**, CPU per frame",
            f"**{total / plain:.2f}** of the plain loop: {total:.1f} ms against {plain:.1f} "
            f"(decode only {decode_only:.1f}){usage.caveat}",
            f"at most {LIMIT}",
            total / plain <= LIMIT,
        ),
        Row("The same by process, in ms", shares),
    ]
    figures = {"plain loop": plain, "edged": total, "decode only": decode_only}
    if effort.earlier:
        earlier = sum(_measure(seconds, effort.earlier)[0].ms_per_frame.values())
        rows.append(effort.earlier_row(f"{earlier / plain:.2f}: {earlier:.1f} ms"))
    return Finding(rows, {"cpu_ms_per_frame": figures, "usage": usage})


def _measure(seconds: float, source: Path | None = None) -> tuple[Usage, float]:
    """With the CPU ms that decoding alone takes for a frame of the same stream."""
    camera = pets_camera()
    with (
        open_site([clips.PETS] * CAMERAS) as site,
        contextlib.closing(DecodeOnly(site.urls[0])) as floor,
        site.daemon(*[camera] * CAMERAS, source=source) as daemon,
    ):
        warm_up(daemon)
        stopwatch = Stopwatch(site, daemon, camera["fps"])
        cpu, frames = cpu_seconds(floor.pid), floor.frames
        time.sleep(seconds)
        return stopwatch.stop(), 1000 * (cpu_seconds(floor.pid) - cpu) / (floor.frames - frames)
