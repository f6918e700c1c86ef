"""Memory, disk, clock and heat."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import Path

from edged import linux
from edged.daemon.budget import Budget
from edged.field.doctor.finding import Finding, failure, ok, warning
from edged.field.doctor.machine import Machine
from edged.units import MB

SPARE_MEMORY = 100 * MB
MIN_DISK = 100 * MB  # the outbox's default limit, and a little
LOW_DISK = 1000 * MB
EARLIEST_YEAR = 2026  # a board without a battery starts at the date of its image, or in 1970
HOT_CELSIUS = 85  # about where both kinds of board slow themselves down


def check_memory(available: int, budget: Budget | None, *, running: bool) -> Finding:
    detail = f"{available // MB} MB is available"
    needed = budget.total if budget and not running else 0
    if budget:
        detail += (
            ", with edged running" if running else f", and edged needs about {needed // MB} MB"
        )
    mend = "Lower the cameras' `max_size` or `slots`, or the number of cameras or of replicas."
    if available < needed:
        return failure("memory", detail, mend)
    return (
        warning("memory", detail, mend)
        if available < needed + SPARE_MEMORY
        else ok("memory", detail)
    )


def check_disk(state_dir: Path) -> Finding:
    folder = next(filter(os.path.exists, (state_dir, *state_dir.absolute().parents)))
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        mend = "Choose another --state-dir. If the card has gone read-only, replace it."
        return failure("disk", f"{folder} is not a folder that can be written", mend)
    free = shutil.disk_usage(folder).free
    detail = f"{free // MB} MB is free for {state_dir}"
    mend = "Free some space: alarms wait there for the broker, and pictures and clips are kept."
    if free < MIN_DISK:
        return failure("disk", detail, mend)
    return warning("disk", detail, mend) if free < LOW_DISK else ok("disk", detail)


def check_clock() -> Finding:
    now = datetime.now(timezone.utc).astimezone()
    detail = f"{now:%Y-%m-%d %H:%M %Z}"
    mend = "Run `sudo timedatectl set-ntp true`. Schedules, TLS and the times of alarms need it."
    if now.year < EARLIEST_YEAR:
        return failure("clock", f"{detail} is in the past", mend)
    if not linux.clock_is_synchronised():
        return warning("clock", f"{detail}, and not set by a time server", mend)
    return ok("clock", detail)


def check_heat(machine: Machine) -> Iterator[Finding]:
    readings = map(machine.read, machine.find("sys/class/thermal/thermal_zone*/temp"))
    if celsius := max((int(text) // 1000 for text in readings if text.isdigit()), default=0):
        detail, mend = f"{celsius} C", "Fit a heat sink or a fan: a hot board slows down."
        yield warning("heat", detail, mend) if celsius >= HOT_CELSIUS else ok("heat", detail)
