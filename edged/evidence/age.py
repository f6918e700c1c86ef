"""The clock by which the history ages.

A board with no battery starts in 1970 and leaps decades when it finds the network. By the wall
clock that would expire everything, so age is counted in the board's uptime, from boot to boot.
"""

from __future__ import annotations

import time
from pathlib import Path
from typing import NamedTuple

LONGEST_BELIEVED_GAP = 7 * 86400.0
"""Seconds. Up to this, the wall clock is believed about how long the board was off."""


class AgeClock(NamedTuple):
    seconds: float
    boot: str
    uptime: float
    wall_time: float

    @classmethod
    def starting_now(cls) -> AgeClock:
        return cls(0.0, boot_id(), time.clock_gettime(time.CLOCK_BOOTTIME), time.time())

    def advanced_to(self, now: AgeClock) -> AgeClock:
        if now.boot == self.boot and now.uptime >= self.uptime:
            passed = now.uptime - self.uptime
        else:
            gap = now.wall_time - self.wall_time
            passed = gap if 0 <= gap <= LONGEST_BELIEVED_GAP else 0.0
        return now._replace(seconds=self.seconds + passed)


def boot_id() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return ""
