"""Compares what the daemon counted and raised, over all its runs, with what was received."""

from __future__ import annotations

import itertools
import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from benchmarks.endurance.orders import Leave
from benchmarks.endurance.site import Site, Status

IN_FLIGHT_S = 1.0
"""A frame obeys the order that stood when it came in."""


class _Reading(NamedTuple):
    total: int
    from_status: bool
    at: float


@dataclass
class Crossings:
    """A line's count must go up by one with each alarm, and without one only while disarmed."""

    alarmed: int = 0
    while_disarmed: int = 0
    silent: list[str] = field(default_factory=list)
    twice: list[str] = field(default_factory=list)


class Accounts:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._last: dict[int, Status] = {}
        self._readings: dict[tuple[int, str, str], list[_Reading]] = defaultdict(list)

    @property
    def runs(self) -> list[Status]:
        """The last status that was taken of each."""
        return list(self._last.values())

    def take_status(self) -> Status:
        status = self._site.status()
        self._last[status["pid"]] = status
        for name, camera in status["cameras"].items():
            for rule, counts in camera["readings"].get("counts", {}).items():
                reading = _Reading(sum(counts.values()), True, time.monotonic())
                self._readings[status["pid"], name, rule].append(reading)
        return status

    def crossings(self, ledger: list[dict[str, Any]], leaves: dict[str, list[Leave]]) -> Crossings:
        lines = defaultdict(list, {key: list(each) for key, each in self._readings.items()})
        found = Crossings()
        for entry in ledger:
            if (event := entry["event"])["type"] == "line":
                reading = _Reading(sum(event["counts"].values()), False, entry["at"])
                lines[entry["run"], event["camera"], event["rule"]].append(reading)
                found.alarmed += 1
        for (_, camera, rule), readings in lines.items():
            for old, new in itertools.pairwise(sorted(readings)):
                unheard = new.total - old.total - (not new.from_status)
                where = f"{camera}/{rule} from {old.total} to {new.total}"
                if unheard < 0:
                    found.twice.append(where)
                elif any(
                    leave.begins <= new.at and old.at <= leave.ends + IN_FLIGHT_S
                    for leave in leaves[camera]
                ):
                    found.while_disarmed += unheard
                elif unheard:
                    found.silent.append(where)
        return found
