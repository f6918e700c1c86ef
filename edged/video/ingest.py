"""The graph's first end: one camera or file, as a `Source`."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing

from edged.config.camera import Camera
from edged.core.source import Capture, SourceItem
from edged.video.cameras import CameraReader
from edged.video.feed import Feed
from edged.video.files import FilePlayer
from edged.video.pins import Pins
from edged.video.tap import PacketRelay, Tap


class Ingest:
    """Reads one camera for ever, or one file to its end.

    Unless `live`, a file is a replay: not paced, not looped and never asleep, so it is repeatable.
    `resume_at` is the stream time to go on from, after the process was restarted.
    `tap` gets every packet before it is decoded, and also those that never are.
    Without `pins`, a certificate is pinned only for as long as this reads.
    """

    def __init__(
        self,
        camera: Camera,
        *,
        live: bool,
        resume_at: float = 0.0,
        tap: Tap | None = None,
        pins: Pins | None = None,
    ) -> None:
        self._camera = camera
        self._live = live
        self._pins = pins
        self._resume_at = resume_at
        self._feed = Feed(camera, live=live, tap=tap)

    @property
    def scene_active(self) -> bool:
        return self._feed.scene_active

    @scene_active.setter
    def scene_active(self, active: bool) -> None:
        self._feed.scene_active = active

    def read(self) -> Generator[SourceItem, None, None]:
        return _read(
            self._camera, self._feed, self._pins, live=self._live, resume_at=self._resume_at
        )


def read_packets(
    camera: Camera, tap: Tap, *, resume_at: float = 0.0, pins: Pins | None = None
) -> Generator[SourceItem, None, None]:
    """Read a source live as `Ingest` does, but only into `tap`: nothing is decoded or captured."""
    relay = PacketRelay(camera, tap)
    with closing(_read(camera, relay, pins, live=True, resume_at=resume_at)) as items:
        yield from (item for item in items if not isinstance(item, Capture))


def _read(
    camera: Camera, feed: Feed | PacketRelay, pins: Pins | None, *, live: bool, resume_at: float
) -> Generator[SourceItem, None, None]:
    if camera.is_file:
        return FilePlayer(camera, feed, live=live, resume_at=resume_at).read()
    return CameraReader(camera, feed, pins or Pins(), resume_at=resume_at).read()
