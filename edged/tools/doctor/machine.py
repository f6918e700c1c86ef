"""The machine, as its /proc, /sys, /dev and /etc show it, and what a check says of it."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Literal, NamedTuple

from edged.tools.service_unit import DEVICE_GROUPS

Verdict = Literal["ok", "warning", "failure"]

_GROUP_ACCESS = stat.S_IRGRP | stat.S_IWGRP
_OPEN_TO_ALL = stat.S_IROTH | stat.S_IWOTH


# What a check says.


class Finding(NamedTuple):
    subject: str
    verdict: Verdict
    detail: str
    mend: str = ""


class Check(NamedTuple):
    subject: str
    seconds: float
    """The time that it gets for each finding."""
    run: Callable[[], Iterable[Finding]]


def ok(subject: str, detail: str) -> Finding:
    return Finding(subject, "ok", detail)


def warning(subject: str, detail: str, mend: str) -> Finding:
    """edged will run, but not as well as it could."""
    return Finding(subject, "warning", detail, mend)


def failure(subject: str, detail: str, mend: str) -> Finding:
    return Finding(subject, "failure", detail, mend)


@dataclass(frozen=True)
class Machine:
    """The machine, as its /proc, /sys, /dev and /etc show it."""

    root: Path = Path("/")
    user: int = field(default_factory=os.geteuid)
    groups: tuple[int, ...] = field(default_factory=lambda: (os.getegid(), *os.getgroups()))

    def read(self, name: str | Path) -> str:
        """Empty if it is missing or closed. The device tree ends its strings with zeros."""
        try:
            return (self.root / name).read_text(errors="replace").replace("\0", " ").strip()
        except OSError:
            return ""

    def find(self, *patterns: str) -> list[Path]:
        return sorted(path for pattern in patterns for path in self.root.glob(pattern))

    def shown(self, path: Path) -> str:
        return f"/{path.relative_to(self.root)}"

    def access(self, subject: str, nodes: Iterable[Path], severity: Verdict) -> Finding:
        """Whether both the service and this user may open all these device nodes."""
        found = {node: node.stat() for node in nodes}
        closed = {node: s for node, s in found.items() if s.st_mode & _OPEN_TO_ALL != _OPEN_TO_ALL}
        names = dict(re.findall(r"(?m)^([^:\n]+):[^:\n]*:(\d+):", self.read("etc/group")))
        groups = {int(names[name]): name for name in DEVICE_GROUPS if name in names}
        if barred := [
            node
            for node, status in closed.items()
            if status.st_gid not in groups or status.st_mode & _GROUP_ACCESS != _GROUP_ACCESS
        ]:
            detail = f"the service cannot open {', '.join(map(self.shown, barred))}"
            return Finding(subject, severity, detail, _udev_mend(barred))
        if self.user and (lacked := {s.st_gid for s in closed.values()} - set(self.groups)):
            needed = ",".join(sorted(groups[number] for number in lacked))
            mend = f"Run `sudo usermod -aG {needed} $USER`, and log in again."
            return Finding(
                subject, severity, f"the service has access, but you lack {needed}", mend
            )
        return ok(subject, f"{', '.join(map(self.shown, found))} can be opened")


def version_in(text: str) -> tuple[int, ...]:
    """The first dotted number, or nothing."""
    found = re.search(r"\d+(\.\d+)+", text)
    return tuple(map(int, found[0].split("."))) if found else ()


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def installed(package: str) -> str | None:
    """The version of a Python package, without importing it."""
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _udev_mend(nodes: list[Path]) -> str:
    matches = dict.fromkeys(
        'SUBSYSTEM=="dma_heap"' if node.parent.name == "dma_heap" else f'KERNEL=="{node.name}"'
        for node in nodes
    )
    rules = "".join(f'\n    {match}, GROUP="video", MODE="0660"' for match in matches)
    return f"Add to /etc/udev/rules.d/99-edged.rules, and run `sudo udevadm trigger`:{rules}"
