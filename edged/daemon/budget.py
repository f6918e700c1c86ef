"""The memory that a plan needs, against what the machine and its cgroup can give."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import psutil

from edged.config.camera import SOFTWARE, Camera
from edged.core.errors import ConfigError, PassingError
from edged.core.units import MB
from edged.daemon.plan import Plan
from edged.models.memory import estimate_bytes
from edged.runtime.ring import Ring, RingLayout, reserve

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")

# Proportional set size on x86-64, from `python -m benchmarks.speed`.
SUPERVISOR_AND_LIBRARIES = 94 * MB
PER_PROCESS = 8_400_000
DECODER_BYTES_PER_PIXEL = 11  # for H.265; H.264 takes about 7
# Of ffmpeg 5.1 and GStreamer 1.22, beside their pictures.
DECODER_LIBRARIES = 42 * MB
PER_DECODER_CHILD = 16 * MB


@dataclass(frozen=True)
class Budget:
    """`pool` and `clips` are exact; the others are estimates."""

    pool: int
    clips: int
    models: int
    decoders: int
    processes: int

    @classmethod
    def of(cls, plan: Plan) -> Budget:
        cameras, nodes = plan.config.cameras, plan.graph.nodes
        per_replica = estimate_bytes(plan.config)
        workers = len(cameras) + sum(node.replicas for node in nodes.values()) + 2
        clip_cameras, buffer = plan.config.clip_cameras, plan.config.evidence.buffer_bytes
        recorders = sum(bool(cameras[name].clip_source) for name in clip_cameras)
        workers += recorders
        cutting = buffer if clip_cameras else 0  # a clip is copied out of its ring
        return cls(
            pool=sum(layout.total_bytes for layout in plan.layouts.values()),
            clips=len(clip_cameras) * buffer + recorders * plan.config.evidence.fallback_bytes,
            models=sum(
                per_replica.get(plan.kind(n), 0) * node.replicas for n, node in nodes.items()
            ),
            decoders=_decoder_bytes(list(cameras.values())),
            processes=SUPERVISOR_AND_LIBRARIES + workers * PER_PROCESS + cutting,
        )

    @property
    def total(self) -> int:
        return self.pool + self.clips + self.models + self.decoders + self.processes

    def __str__(self) -> str:
        clips = f" and {self.clips // MB} MB for clips" if self.clips else ""
        return (
            f"{self.total // MB} MB: a pool of {self.pool // MB} MB{clips} reserved at start, "
            "and about "
            f"{self.models // MB} MB of models, {self.decoders // MB} MB of decoders "
            f"and {self.processes // MB} MB of processes"
        )

    def require(self, *, already_held: int = 0) -> None:
        available = available_bytes() + already_held
        if self.total > available:
            raise ConfigError(
                f"not enough memory: {available // MB} MB is available, and this config needs "
                f"{self}. Lower the cameras' `max_size` or `slots`, or the number of cameras "
                "or of replicas."
            )

    def shortage(self) -> str | None:
        """What a start must wait for. Raises if it would not fit on an idle board either."""
        if self.total <= (available := available_bytes()):
            return None
        if self.total > min([psutil.virtual_memory().total, *filter(None, map(_limit, _groups()))]):
            self.require()
        return (
            f"waiting for memory: {available // MB} MB is available, and this config needs "
            f"{self.total // MB} MB. Stop other programs, or lower `max_size` or `slots`"
        )


def _decoder_bytes(cameras: list[Camera]) -> int:
    """A camera with a child also keeps its software decoder, to fall back on."""
    offloaded = list(filter(_has_child, cameras))
    pixels = sum(camera.max_size[0] * camera.max_size[1] for camera in cameras + offloaded)
    children = DECODER_LIBRARIES + len(offloaded) * PER_DECODER_CHILD if offloaded else 0
    return pixels * DECODER_BYTES_PER_PIXEL + children


def _has_child(camera: Camera) -> bool:
    if camera.decoder == SOFTWARE:
        return False
    from edged.video.hardware.commands import chosen

    return chosen(camera.decoder) != SOFTWARE


def available_bytes(membership: Path = MEMBERSHIP, root: Path = CGROUPS) -> int:
    """The least that the machine, or any cgroup around this process, has left."""
    rooms = filter(None, map(_room, _groups(membership, root)))
    return min([psutil.virtual_memory().available, *rooms])


def _groups(membership: Path = MEMBERSHIP, root: Path = CGROUPS) -> Iterator[Path]:
    for line in _read(membership).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers not in ("", "memory"):
            continue
        group = Path(path.lstrip("/"))
        yield from (root / controllers / each for each in (group, *group.parents))


def _limit(group: Path) -> int | None:
    limit = (_read(group / "memory.max") or _read(group / "memory.limit_in_bytes")).strip()
    return int(limit) if limit.isdigit() else None


def _room(group: Path) -> int | None:
    """Files in the page cache give way, so only anonymous and shared memory counts as used."""
    if (limit := _limit(group)) is None:
        return None
    usage = dict(line.split() for line in _read(group / "memory.stat").splitlines())
    keys = ("anon", "shmem") if "anon" in usage else ("total_rss", "total_shmem")
    return max(limit - sum(int(usage.get(key, 0)) for key in keys), 1)


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


class Pool:
    """Every camera's ring, reserved before its first frame."""

    def __init__(self, layouts: Mapping[str, RingLayout]) -> None:
        self._rings: dict[str, tuple[int, RingLayout]] = {}
        self._mapped: dict[str, Ring] = {}
        self.add(layouts)

    def __getitem__(self, camera: str) -> tuple[int, RingLayout]:
        """The ring's descriptor and layout."""
        return self._rings[camera]

    def add(self, layouts: Mapping[str, RingLayout]) -> None:
        """Reserve new rings, in place of any of the same names: all of them, or none."""
        fresh = {}
        for camera, layout in layouts.items():
            try:
                fresh[camera] = reserve(layout), layout
            except OSError as error:
                for descriptor, _ in fresh.values():
                    os.close(descriptor)
                raise PassingError(
                    f"cannot reserve {layout.total_bytes // MB} MB for camera {camera}: "
                    f"{error.strerror}. Lower its `max_size` or `slots`."
                ) from error
        for camera in fresh:
            self.remove(camera)
        self._rings |= fresh

    def map(self, camera: str) -> Ring:
        if camera not in self._mapped:
            self._mapped[camera] = Ring(*self._rings[camera])
        return self._mapped[camera]

    def remove(self, camera: str) -> None:
        self._mapped.pop(camera, None)
        if camera in self._rings:
            os.close(self._rings.pop(camera)[0])

    def close(self) -> None:
        for camera in list(self._rings):
            self.remove(camera)
