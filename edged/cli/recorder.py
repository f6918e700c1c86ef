"""Writing each camera's tracks and annotated video as its frames finish."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from pathlib import Path

from edged.config.camera import Camera
from edged.daemon.finished import Finished
from edged.errors import EdgedError
from edged.outputs.mot import MotWriter
from edged.outputs.render import Renderer
from edged.vision.tracks import Tracks


class Recorder(contextlib.ExitStack):
    def __init__(
        self,
        cameras: Mapping[str, Camera],
        rates: Mapping[str, float],
        *,
        mot: Path | None = None,
        render: Path | None = None,
    ) -> None:
        super().__init__()
        self._tables: dict[str, MotWriter] = {}
        self._videos: dict[str, Renderer] = {}
        for name, camera in cameras.items():
            if mot:
                mot.mkdir(parents=True, exist_ok=True)
                self._tables[name] = self.enter_context(contextlib.closing(MotWriter(mot, name)))
            if render:
                video = _video_path(render, name, cameras)
                renderer = Renderer(video, camera, rates[name])
                self._videos[name] = self.enter_context(contextlib.closing(renderer))

    def write(self, frame: Finished) -> None:
        if not (self._tables or self._videos):
            return
        ref = frame.ref
        tracks = frame.result(Tracks) or Tracks(ref.time, ref.size, [])
        if table := self._tables.get(ref.camera):
            table.write(ref.number, ref.source_size, tracks)
        if (video := self._videos.get(ref.camera)) and ref.has_pixels:
            video.write(frame.picture, ref.time, tracks, frame.events)


def _video_path(directory: Path, name: str, cameras: Mapping[str, Camera]) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"{name}.mp4"
    if any(path.resolve() == Path(camera.source).resolve() for camera in cameras.values()):
        raise EdgedError(f"{path} is a recording, and would be overwritten: render elsewhere")
    return path
