"""What a replay writes as its frames finish: tracks, annotated videos and a timeline."""

from __future__ import annotations

import contextlib
import itertools
import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from edged.config.camera import Camera
from edged.core.errors import EdgedError
from edged.daemon.finished import FinishedFrame
from edged.drawing.render import Renderer
from edged.tools.mot import MotWriter

_STAGES, _FRAMES = 1, 2


class Recorder(contextlib.ExitStack):
    """Writes each camera's tracks and annotated video as its frames finish."""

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

    def write(self, frame: FinishedFrame) -> None:
        if not (self._tables or self._videos):
            return
        ref = frame.ref
        tracks = frame.tracks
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


class Trace:
    """A replay's timeline in the Trace Event format, which Perfetto opens.

    A row for each process with its calls, and one for each slot with the frames in it.
    """

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("w", encoding="utf-8")
        self._file.write('{"displayTimeUnit": "ms", "traceEvents": [\n')
        self._separator = ""
        self._started = time.monotonic()
        self._rows: dict[tuple[int, str], int] = {}
        self._frames = itertools.count(1)
        for group, name in ((_STAGES, "stages"), (_FRAMES, "frames")):
            self._write(ph="M", name="process_name", pid=group, args={"name": name})

    def write(self, frame: FinishedFrame) -> None:
        ref, calls = frame.ref, frame.calls
        about = {"camera": ref.camera, "frame": ref.number, "stream_time": ref.time}
        # A flow joins the frame's slices, so that choosing one shows its way through the graph.
        flow = {"bind_id": next(self._frames), "flow_out": True}
        ended = max((call.ended_at for call in calls), default=frame.arrived_at)
        slot = self._row(_FRAMES, f"{ref.camera}, slot {ref.slot}")
        span = self._span(frame.arrived_at, ended)
        self._write(name=f"frame {ref.number}", args=about, **slot, **span, **flow)
        for call in calls:
            row = self._row(_STAGES, call.replica)
            span = self._span(call.ended_at - call.seconds, call.ended_at)
            details = {**about, "outcome": call.outcome.name.lower(), "items": call.items}
            self._write(name=call.replica, args=details, flow_in=True, **row, **span, **flow)
        for event in frame.events:
            name = f"{event['type']} {event.get('rule', '')}".strip()
            self._write(ph="i", s="t", name=name, ts=self._micros(ended), args=event, **slot)

    def close(self) -> None:
        with self._file:
            self._file.write("\n]}\n")

    def _row(self, group: int, name: str) -> dict[str, int]:
        if (group, name) not in self._rows:
            number = self._rows[group, name] = _FRAMES + len(self._rows) + 1
            self._write(ph="M", name="thread_name", pid=group, tid=number, args={"name": name})
        return {"pid": group, "tid": self._rows[group, name]}

    def _span(self, start: float, end: float) -> dict[str, Any]:
        return {
            "ph": "X",
            "ts": self._micros(start),
            "dur": self._micros(end) - self._micros(start),
        }

    def _micros(self, moment: float) -> int:
        return round((moment - self._started) * 1e6)

    def _write(self, **event: Any) -> None:
        self._file.write(self._separator + json.dumps(event, ensure_ascii=False))
        self._separator = ",\n"
