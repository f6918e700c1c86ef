"""What an observer of the daemon or of a replay sees of each frame."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeVar

from edged.core.events import Event
from edged.core.graph import StageGraph
from edged.core.picture import Picture, Pixels, picture_bytes
from edged.daemon.budget import Pool
from edged.runtime import codec
from edged.runtime.camera_queue import Call, Job
from edged.runtime.messages import FrameRef
from edged.vision.tracks import Tracks

Value = TypeVar("Value")


@dataclass(frozen=True)
class FinishedFrame:
    """A frame that has been through the graph. It is valid only until the observer returns."""

    _job: Job
    _graph: StageGraph
    _pool: Pool

    @property
    def ref(self) -> FrameRef:
        """Its camera, number, time and sizes."""
        return self._job.ref

    @property
    def events(self) -> list[Event]:
        return self._job.events

    @property
    def picture_times(self) -> list[float]:
        """The stream times of the pictures that alarms to come may want."""
        return self._job.picture_times

    @property
    def arrived_at(self) -> float:
        """On the monotonic clock, as the calls' times are."""
        return self._job.arrived_at

    @property
    def calls(self) -> list[Call]:
        return self._job.calls

    @property
    def picture(self) -> Picture:
        return Picture.over(self._slot, *self.ref.size)

    @property
    def pixels(self) -> Pixels:
        """The picture's planes as one flat buffer."""
        return self._slot[: picture_bytes(*self.ref.size)]

    @property
    def tracks(self) -> Tracks:
        """Predicted from the last ones, if the tracker rested. Empty if it failed."""
        for name, rest in self._job.rests.items():
            if rest.value and self._graph.nodes[name].stage.output is Tracks:
                earlier: Tracks = codec.decode(rest.value, Tracks, self._slot)
                return earlier.carried_to(self.ref.time)
        return self.result(Tracks) or Tracks(self.ref.time, self.ref.size, [])

    def result(self, kind: type[Value]) -> Value | None:
        """What the last node with this type of output gave, if anything."""
        value = self.encoded(kind)
        return None if value is None else codec.decode(value, kind, self._slot)

    def encoded(self, kind: type) -> bytes | None:
        for node in reversed(self._graph.nodes.values()):
            if node.stage.output is kind:
                return next(iter(self._job.results[node.name].values), None)
        return None

    @property
    def _slot(self) -> Pixels:
        return self._pool.map(self.ref.camera).slot(self.ref.slot)
