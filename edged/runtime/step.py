"""The one step that every executor shares: gather inputs, call, time, and name the outcome."""

from __future__ import annotations

import logging
import time
from collections.abc import Mapping, Sized
from typing import Any

from edged.core.errors import describe_error
from edged.core.events import Event, make_event
from edged.core.frame import Frame
from edged.core.picture import Pixels
from edged.core.stage import Stage
from edged.runtime import codec
from edged.runtime.messages import Outcome, Reply, Task
from edged.runtime.ring import Ring

log = logging.getLogger(__name__)

# A stage that fails on every frame must not flood the journal; status counts every failure.
TRACEBACK_INTERVAL_S = 60.0


class Step:
    """Runs one stage on one task. It never raises: an error becomes a failed reply."""

    def __init__(self, name: str, stage: Stage, *, host: str, fed_back: bool) -> None:
        self._name = name
        self._stage = stage
        self._host = host
        self._fed_back = fed_back
        self._next_traceback = 0.0
        self._built_in = type(stage).__module__.startswith("edged.")

    def run(self, task: Task, ring: Ring, rings: Mapping[str, Ring] = {}) -> Reply:
        """`rings` has those of the tasks that wait behind this one."""
        started = time.perf_counter()
        try:
            reply = self._attempt(task, ring, rings)
        except Exception as error:
            reply = Reply(Outcome.FAILED, error=describe_error(error))
            if time.monotonic() >= self._next_traceback:
                self._next_traceback = time.monotonic() + TRACEBACK_INTERVAL_S
                ref = task.ref
                log.exception("%s failed on frame %d of %s", self._name, ref.number, ref.camera)
        reply.seconds = time.perf_counter() - started
        return reply

    def _call_of(self, task: Task, ring: Ring) -> tuple[Frame, dict[str, Any]]:
        ref = task.ref
        slot = ring.slot(ref.slot)
        frame = Frame(
            camera=ref.camera,
            number=ref.number,
            time=ref.time,
            wall_time=ref.wall_time,
            size=ref.size,
            picture=ring.picture(ref.slot, ref.size) if ref.has_pixels else None,
            last=ref.last,
            degraded=task.degraded,
            order=task.order,
            passed=task.passed,
            share=slice(task.part, None, task.parts),
            spare_memory=ring.area(ref.slot, self._name),
        )
        return frame, self._gather(task, slot)

    def _attempt(self, task: Task, ring: Ring, rings: Mapping[str, Ring]) -> Reply:
        slot = ring.slot(task.ref.slot)
        frame, inputs = self._call_of(task, ring)
        if task.waiting:
            frame.waiting = (self._call_of(each, rings[each.ref.camera]) for each in task.waiting)
        value = self._stage.process(frame, **inputs)
        effects = frame.effects
        reply = Reply(
            Outcome.SKIPPED if value is None and self._stage.output else Outcome.DONE,
            events=[
                self._event(frame, event_id, *event)
                for event_id, event in zip(effects.event_ids, effects.events, strict=True)
            ],
            readings=codec.plain(effects.readings) if effects.readings else {},
            counts={str(reason): int(amount) for reason, amount in effects.counts.items()},
            attention=effects.attention,
            checkpoint=effects.checkpoint,
            degraded=effects.degraded,
            picture_times=effects.picture_times,
            memory=effects.memory,
            done_ahead=effects.done_ahead,
            rest=effects.rest,
        )
        if value is not None:
            self._check_type(value)
            # A value that is fed back is read after this slot has been reused.
            reply.value = codec.encode(value, None if self._fed_back else slot)
            if not self._built_in:  # or a field of the wrong type would be blamed on its reader
                codec.decode(reply.value, type(value), slot)
            reply.items = len(value) if isinstance(value, Sized) else 1
        return reply

    def _gather(self, task: Task, slot: Pixels) -> dict[str, Any]:
        arguments = {}
        for name, port in self._stage.inputs.items():
            values = [codec.decode(data, port.type, slot) for data in task.inputs.get(name, ())]
            arguments[name] = values if port.many else next(iter(values), None)
        return arguments

    def _check_type(self, value: object) -> None:
        output = self._stage.output
        if output is None or not isinstance(value, output):
            expected = output.__name__ if output else "None"
            raise TypeError(f"process returned {type(value).__name__}, not {expected}")

    def _event(self, frame: Frame, event_id: str, kind: str, fields: dict[str, Any]) -> Event:
        event = make_event(str(kind), self._host, frame.camera, frame.wall_time, id=event_id)
        event["stream_time"] = round(frame.time, 3)
        event |= {key: value for key, value in codec.plain(fields).items() if key not in event}
        event["degraded"] = [*frame.degraded, *([self._name] if frame.effects.degraded else [])]
        return event
