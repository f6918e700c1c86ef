"""Live frames: fetched only while someone waits for one, and encoded once for all who do."""

from __future__ import annotations

import asyncio
import struct
import time
from collections.abc import Callable, Coroutine
from functools import cached_property
from typing import Any, Generic, TypeVar

import cv2
import msgspec

from edged.core.picture import Picture
from edged.vision.tracks import Still, Track
from edged.web.link import DaemonLink

Result = TypeVar("Result")

WIDTHS = (480, 800, 1280, 1920)
"""Few, so that viewers share encodes."""
JPEG_QUALITY = 80
MAX_CAMERA_FPS = 12
MAX_TOTAL_FPS = 40
TIMEOUT_S = 5.0
TRAIL_POINTS = 30


class SharedWork(Generic[Result]):
    """One piece of work for everyone who wants its result at the same time."""

    def __init__(self, work: Callable[[str], Coroutine[Any, Any, Result]]) -> None:
        self._work = work
        self._running: dict[str, asyncio.Task[Result]] = {}

    def __len__(self) -> int:
        return len(self._running)

    async def result(self, key: str) -> Result:
        """Joins the work on this key, or starts it. Whoever leaves does not stop it for others."""
        if key not in self._running:
            self._running[key] = asyncio.create_task(self._run(key))
            # Or a failure that nobody stayed for would be logged as a bug.
            self._running[key].add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._running[key])

    async def _run(self, key: str) -> Result:
        try:
            return await self._work(key)
        finally:
            del self._running[key]


class LiveFrame:
    def __init__(self, still: Still, picture: Picture) -> None:
        self._still = still
        self._picture = picture
        self._jpegs: dict[int, bytes] = {}

    def jpeg(self, wanted_width: int) -> bytes:
        full_width, full_height = self._still.size
        width = min(full_width, next((w for w in WIDTHS if w >= wanted_width), WIDTHS[-1]))
        if width not in self._jpegs:
            image = self._picture.bgr(size=(width, max(2, full_height * width // full_width)))
            _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
            self._jpegs[width] = jpeg.tobytes()
        return self._jpegs[width]

    def message(self, wanted_width: int) -> bytes:
        """The length of the JSON, the JSON, and the JPEG: boxes cannot part from their picture."""
        return struct.pack(">I", len(self._facts)) + self._facts + self.jpeg(wanted_width)

    @cached_property
    def _facts(self) -> bytes:
        still = self._still
        shown = [track for track in still.tracks if track.id is not None and not track.lost]
        facts = {
            "camera": still.camera,
            "time": still.wall_time,
            "tracks": [self._describe(track) for track in shown],
            "motion": [self._fractions(*box) for box in still.motion],
            "tiles": [self._fractions(*box) for box in still.tiles],
        }
        return msgspec.json.encode(facts)

    def _describe(self, track: Track) -> dict[str, Any]:
        trail = self._still.trails.get(track.key, [])[-TRAIL_POINTS:]
        return {
            "id": track.id,
            "label": track.label,
            "score": round(track.score, 2),
            "box": self._fractions(*track.box),
            "trail": [self._fractions(*point) for point in trail],
            "resting": track.resting,
            "attributes": {
                name: {"label": attribute.label, "score": round(attribute.score, 2)}
                for name, attribute in track.attributes.items()
            },
        }

    def _fractions(self, *pixels: float) -> list[float]:
        """Of x, y, x, y and so on."""
        size = self._still.size
        return [round(min(max(at / size[i % 2], 0), 1), 4) for i, at in enumerate(pixels)]


class LiveFrames:
    def __init__(self, link: DaemonLink) -> None:
        self._link = link
        self._fetches = SharedWork(self._fetch)
        self._asked_at: dict[str, float] = {}

    async def next(self, camera: str) -> LiveFrame | None:
        """Never one from before the call. None if the camera gives none for a while."""
        return await self._fetches.result(camera)

    async def _fetch(self, camera: str) -> LiveFrame | None:
        interval = max(1 / MAX_CAMERA_FPS, len(self._fetches) / MAX_TOTAL_FPS)
        await asyncio.sleep(self._asked_at.get(camera, 0.0) + interval - time.monotonic())
        self._asked_at[camera] = time.monotonic()
        try:
            return LiveFrame(*await asyncio.wait_for(self._link.next_still(camera), TIMEOUT_S))
        except asyncio.TimeoutError:
            return None
