"""Records when each camera was watched, and when it was not, and why."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import msgpack

from edged.config.schema import Config
from edged.daemon.health import DROPS_WARNING
from edged.daemon.roles.ingest import IngestHandle
from edged.vision.observations import SPAN_SAVE_INTERVAL, CameraSetup, Span

LONGEST_STEP = 5.0
"""Seconds between reviews. After more, the daemon was frozen or the clock was set."""


class CoverageLog:
    def __init__(self, store: Callable[[bytes], None]) -> None:
        self._store = store
        self._spans: dict[str, Span] = {}
        self._saved_at = 0.0
        self._config: Config | None = None

    def review(
        self,
        config: Config,
        ingests: Mapping[str, IngestHandle],
        status: Mapping[str, Any],
        wall_time: float,
    ) -> None:
        if config is not self._config:
            self._config, self._setups = (
                config,
                {name: _setup(config, name) for name in config.cameras},
            )
        for name, span in list(self._spans.items()):
            if name not in ingests or not 0 <= wall_time - span.end <= LONGEST_STEP:
                self._end(name)
            else:
                span.end = wall_time
        for name, ingest in ingests.items():
            state, setup = _state(status["cameras"][name], ingest), self._setups[name]
            if name in self._spans and (self._spans[name].state, self._spans[name].setup) != (
                state,
                setup,
            ):
                self._end(name)
            if name not in self._spans:
                span = self._spans[name] = Span(
                    uuid.uuid4().hex[:16], name, state, wall_time, wall_time, True, setup
                )
                self._store(msgpack.encode(span))
        if not 0 <= wall_time - self._saved_at < SPAN_SAVE_INTERVAL:
            self._saved_at = wall_time
            for span in self._spans.values():
                self._store(msgpack.encode(span))

    def close(self, wall_time: float) -> None:
        for name, span in list(self._spans.items()):
            if 0 <= wall_time - span.end <= LONGEST_STEP:
                span.end = wall_time
            self._end(name)

    def _end(self, camera: str) -> None:
        span = self._spans.pop(camera)
        span.ongoing = False
        self._store(msgpack.encode(span))


def _state(camera: Mapping[str, Any], ingest: IngestHandle) -> str:
    if camera["state"] != "online":
        return "offline"
    if not camera["healthy"]:
        return "not_analysed"
    if camera["readings"].get("tamper"):
        return "tampered"
    return "overloaded" if ingest.overload.share >= DROPS_WARNING else "watched"


def _setup(config: Config, name: str) -> CameraSetup:
    camera = config.cameras[name]
    counted: dict[str, str] = {rule.name: rule.reading for rule in camera.rules if rule.reading}
    return CameraSetup(counted, config.tracked_labels, [*camera.masks, *camera.privacy])
