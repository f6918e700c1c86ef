"""One camera's learned gate. Whenever its model cannot answer, the pixel gate decides alone."""

from __future__ import annotations

import math
import time
from concurrent.futures import Executor, Future
from contextlib import suppress

from edged.config.backends import AUTO, TENSORRT
from edged.config.gate import GateConfig
from edged.errors import describe_error
from edged.graph.frame import Frame
from edged.graph.liaison import Liaison
from edged.graph.picture import Picture
from edged.inference.backend import BackendError, Placement
from edged.models.classifying.sentry import Sentry
from edged.models.files.cache import writable_cache

OPEN_SECONDS = 1.0  # after a yes: long enough for a track to begin, which then holds the gate open
SHUT_SECONDS = 0.25  # after a no
RETRY_SECONDS = 60.0
FIRST_NPU_CORE = 2  # the detector starts at core 0, and classifiers at core 1


class LearnedGate:
    def __init__(self, camera: str, config: GateConfig, liaison: Liaison, loader: Executor) -> None:
        self.config = config
        self._camera = camera
        self._liaison = liaison
        self._loader = loader
        self._sentry: Sentry | None = None
        self._loading: Future[Sentry] | None = None
        self._failed = False
        self._retry_at = -math.inf
        self._verdict, self._verdict_until = True, -math.inf

    def load_now(self) -> None:
        """At the start a bad file is refused. A device that is down is only reported."""
        if self._liaison.last_fault == "stage_hung":
            self._fail(BackendError("the gate stalled, perhaps in this model"))
            return
        try:
            self._sentry = self._load()
        except BackendError as error:
            self._fail(error)

    def tend(self, frame: Frame) -> None:
        """Call this on every frame. It loads a missing model, without holding any frame up."""
        if self._loading and self._loading.done():
            loading, self._loading = self._loading, None
            try:
                self._take_up(loading.result())
            except Exception as error:
                self._fail(error)
        elif not (self._sentry or self._loading) and time.monotonic() >= self._retry_at:
            self._loading = self._loader.submit(self._load)
        if self._failed:
            frame.degrade()

    def wakes(self, frame: Frame, picture: Picture) -> bool | None:
        """None if it cannot tell."""
        if self._sentry is None:
            return None
        if frame.time >= self._verdict_until:
            try:
                self._verdict = self._sentry.score(picture) >= self.config.threshold
            except Exception as error:
                self._fail(error)
                frame.degrade()
                return None
            self._verdict_until = frame.time + (OPEN_SECONDS if self._verdict else SHUT_SECONDS)
            frame.count("learned_yes" if self._verdict else "learned_no")
        return self._verdict

    def self_test(self) -> None:
        try:
            if self._sentry:
                self._sentry.self_test()
        except Exception as error:
            self._fail(error)

    def close(self) -> None:
        if self._loading and not self._loading.cancel():
            self._loading.add_done_callback(_close_unwanted)
        self._drop_model()
        self._liaison.warn(f"gate of {self._camera}", None)

    def _load(self) -> Sentry:
        config = self.config
        cache = writable_cache() if config.backend in (AUTO, TENSORRT) else None
        placement = Placement(config.backend, 1, FIRST_NPU_CORE + self._liaison.replica, {}, cache)
        return Sentry(str(config.model), config.wake_on, placement)

    def _take_up(self, sentry: Sentry) -> None:
        self._sentry = sentry
        if self._failed:
            self._failed = False
            self._liaison.warn(f"gate of {self._camera}", None)
            message = f"The learned gate of {self._camera} runs again."
            self._liaison.announce("recovered", message, self._camera)

    def _fail(self, error: Exception) -> None:
        self._drop_model()
        self._retry_at = time.monotonic() + RETRY_SECONDS
        cause = describe_error(error, brief=True)
        message = f"The learned gate of {self._camera} is open, as its model failed: {cause}"
        self._liaison.warn(f"gate of {self._camera}", message)
        if not self._failed:
            self._failed = True
            self._liaison.announce("fault", message, self._camera, reason="gate_failed")

    def _drop_model(self) -> None:
        sentry, self._sentry = self._sentry, None
        with suppress(Exception):  # a device that has failed may fail at this too
            if sentry:
                sentry.close()


def _close_unwanted(loaded: Future[Sentry]) -> None:
    if loaded.exception() is None:
        loaded.result().close()
