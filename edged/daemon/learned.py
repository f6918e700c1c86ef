"""Keeps what stages have learned about each camera's view across restarts of the daemon."""

from __future__ import annotations

import hashlib
import logging
import math
from pathlib import Path

import msgspec

from edged.daemon.plan import Plan
from edged.daemon.state_file import UNREADABLE, StateFile, Versioned
from edged.runtime.dispatcher import Dispatcher
from edged.stages.per_camera import view_of

log = logging.getLogger(__name__)

FILE_NAME = "learned.json"
LEARNED_VERSION = 1
SAVE_INTERVAL_S = 600.0  # spares the flash; the first news is saved at once


class _Camera(msgspec.Struct):
    view: str
    """A digest, since a source's address may hold a token."""
    checkpoints: dict[str, bytes]
    """By the kind of stage."""


class _Stored(Versioned):
    cameras: dict[str, _Camera] = {}


class Learned:
    """Holds the checkpoints of the stages that are `persistent`."""

    def __init__(self, state_dir: Path, plan: Plan, dispatcher: Dispatcher) -> None:
        self._file = StateFile(state_dir / FILE_NAME)
        self._dispatcher = dispatcher
        self._saved_at = -math.inf
        self._stored = _Stored(LEARNED_VERSION)
        try:
            self._stored = self._file.read(self._stored)
        except UNREADABLE as error:
            log.warning("%s cannot be read, so cameras learn afresh: %s", self._file.path, error)
        for name, lane in dispatcher.lanes.items():
            known = self._stored.cameras.get(name)
            if known and known.view == _digest(plan, name):
                for node, kind in _persistent(plan).items():
                    if kind in known.checkpoints:
                        lane.record.checkpoints[node] = known.checkpoints[kind]

    @property
    def warning(self) -> str | None:
        error = self._file.error
        return error and f"what the cameras have learned will not survive a restart: {error}"

    def review(self, plan: Plan, now: float) -> None:
        if now - self._saved_at >= SAVE_INTERVAL_S and self._gather(plan):
            self._saved_at = now
            self._file.save(self._stored)

    def close(self, plan: Plan) -> None:
        self._gather(plan)
        self._file.close(self._stored)

    def _gather(self, plan: Plan) -> bool:
        """Returns whether anything is unsaved."""
        cameras, nodes = {}, _persistent(plan)
        for name, lane in self._dispatcher.lanes.items():
            held = lane.record.checkpoints
            if checkpoints := {kind: held[node] for node, kind in nodes.items() if node in held}:
                cameras[name] = _Camera(_digest(plan, name), checkpoints)
        if cameras != self._stored.cameras:
            self._stored, self._file.unsaved = _Stored(LEARNED_VERSION, cameras), True
        return self._file.unsaved


def _persistent(plan: Plan) -> dict[str, str]:
    nodes = plan.graph.nodes
    return {name: plan.kind(name) for name, node in nodes.items() if node.stage.persistent}


def _digest(plan: Plan, camera: str) -> str:
    return hashlib.sha256(repr(view_of(plan.config.cameras[camera])).encode()).hexdigest()[:16]
