"""Keeps what stages remember of each camera across restarts of the daemon."""

from __future__ import annotations

import hashlib
import logging
import math

import msgspec

from edged.core.state_file import UNREADABLE, StateFile, StateFiles, Versioned
from edged.daemon.plan import Plan
from edged.runtime.dispatcher import Dispatcher
from edged.stages.per_camera import view_of

log = logging.getLogger(__name__)

LEARNED_VERSION = 1


class _Memory(msgspec.Struct):
    view: str
    """A digest, since a source's address may hold a token."""
    state: bytes


class _StoredMemories(Versioned):
    cameras: dict[str, _Memory] = {}


class _NodeFile:
    """Each node has its own, so that small and frequent news rewrites nothing large."""

    def __init__(self, file: StateFile) -> None:
        self.file, self.stored = file, _StoredMemories(LEARNED_VERSION)
        self.saved_at, self.due_at = -math.inf, math.inf
        try:
            self.stored = self.file.read(self.stored)
        except UNREADABLE as error:
            log.warning("%s cannot be read, so what it held starts afresh: %s", file.path, error)


class StageMemories:
    def __init__(self, files: StateFiles, plan: Plan, dispatcher: Dispatcher) -> None:
        self._cameras = dispatcher.cameras
        self._nodes = {
            node: _NodeFile(files.open(f"learned-{node.replace('/', '.')}.json"))
            for node in plan.graph.nodes
        }
        for node, kept in self._nodes.items():
            for camera, memory in kept.stored.cameras.items():
                if camera in self._cameras and memory.view == _digest(plan, camera):
                    self._cameras[camera].record.memories[node] = memory.state

    @property
    def warning(self) -> str | None:
        error = next(filter(None, (kept.file.error for kept in self._nodes.values())), None)
        return error and f"counts and learned views will not survive a restart: {error}"

    def review(self, plan: Plan, now: float) -> None:
        for queue in self._cameras.values():
            while queue.record.save_intervals:
                node, interval = queue.record.save_intervals.popitem()
                kept = self._nodes[node]
                kept.due_at = min(kept.due_at, kept.saved_at + interval)
        for node, kept in self._nodes.items():
            if now >= kept.due_at:
                self._gather(plan, node)
                kept.saved_at, kept.due_at = now, math.inf
            kept.file.save(kept.stored)

    def close(self, plan: Plan) -> None:
        for node, kept in self._nodes.items():
            self._gather(plan, node)
            kept.file.close(kept.stored)

    def _gather(self, plan: Plan, node: str) -> None:
        kept = self._nodes[node]
        cameras = {
            name: _Memory(_digest(plan, name), queue.record.memories[node])
            for name, queue in self._cameras.items()
            if node in queue.record.memories
        }
        if cameras != kept.stored.cameras:
            kept.stored, kept.file.unsaved = _StoredMemories(LEARNED_VERSION, cameras), True


def _digest(plan: Plan, camera: str) -> str:
    return hashlib.sha256(repr(view_of(plan.config.cameras[camera])).encode()).hexdigest()[:16]
