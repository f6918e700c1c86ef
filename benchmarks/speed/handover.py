"""Passing a 1080p frame to another process, and hearing that it has arrived."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import socket
import statistics
import time
from collections.abc import Callable, Iterator
from multiprocessing.queues import Queue
from typing import Any

import numpy as np

from benchmarks.speed.findings import Effort, Finding, Row
from benchmarks.speed.meter import cpu_seconds
from edged.core.picture import Picture, Pixels, picture_bytes
from edged.runtime.channel import Channel
from edged.runtime.messages import FrameRef, Outcome, Reply, Task
from edged.runtime.ring import Ring, RingLayout, reserve

SIZE = 1920, 1080
FRAMES = 100
_SPAWN = multiprocessing.get_context("spawn")

Route = tuple[Callable[[], object], list[int]]
"""A call that hands over one frame and waits for the answer, and the processes that take part."""


def handover(effort: Effort) -> Finding:
    frame = np.random.default_rng(0).integers(0, 256, picture_bytes(*SIZE), np.uint8)
    with _by_ring(frame) as (first, later), _by_queue(frame) as queue:
        routes = {"ring_with_copy": first, "ring": later, "queue": queue}
        rounds = [
            {name: _time(route) for name, route in routes.items()} for _ in range(effort.rounds(3))
        ]
    figures = {
        name: {key: statistics.median(r[name][key] for r in rounds) for key in ("ms", "cpu_ms")}
        for name in routes
    }
    first_ms, later_ms, queue_ms = (figures[name]["ms"] for name in routes)
    result = (
        f"{later_ms:.2f} ms, or {first_ms:.2f} ms with the one copy into the ring; "
        f"`multiprocessing.Queue` takes {queue_ms:.1f} ms"
    )
    return Finding([Row("Handing a 1080p frame to a stage, and its answer back", result)], figures)


def _time(route: Route) -> dict[str, float]:
    hand_over, pids = route
    hand_over()
    cpu_before = sum(map(cpu_seconds, pids))
    delays = []
    for _ in range(FRAMES):
        started = time.perf_counter()
        hand_over()
        delays.append(time.perf_counter() - started)
    cpu = sum(map(cpu_seconds, pids)) - cpu_before
    return {"ms": 1000 * statistics.median(delays), "cpu_ms": 1000 * cpu / FRAMES}


@contextlib.contextmanager
def _by_ring(frame: Pixels) -> Iterator[tuple[Route, Route]]:
    """Through a relay, like the supervisor: with ingest's copy, and as later stages get it."""
    layout = RingLayout.plan(1, SIZE, {})
    descriptor = reserve(layout)
    (ours, relay_near), (relay_far, theirs) = socket.socketpair(), socket.socketpair()
    channel: Channel[Reply] = Channel(ours, Reply)
    slot = Ring(descriptor, layout).blank_picture(0, SIZE)
    decoded = Picture.over(frame, *SIZE)

    def hand_on() -> object:
        channel.send(FrameRef("camera", 0, 1, 0.0, 0.0, SIZE, SIZE, has_pixels=True))
        return channel.receive()

    def copy_and_hand_on() -> object:
        slot.y[:], slot.u[:], slot.v[:] = decoded.y, decoded.u, decoded.v
        return hand_on()

    with (
        _running(_relay, relay_near, relay_far) as relay,
        _running(_read_ring, theirs, layout) as reader,
    ):
        socket.send_fds(relay_far, [b"+"], [descriptor])
        os.close(descriptor)
        pids = [os.getpid(), relay, reader]
        yield (copy_and_hand_on, pids), (hand_on, pids)


def _relay(near: socket.socket, far: socket.socket) -> None:
    ingest: Channel[FrameRef] = Channel(near, FrameRef)
    stage: Channel[Reply] = Channel(far, Reply)
    while True:
        stage.send(Task(ingest.receive()[0], {}))
        ingest.send(stage.receive()[0])


def _read_ring(end: socket.socket, layout: RingLayout) -> None:
    ring = Ring(socket.recv_fds(end, 1, 1)[1][0], layout)
    channel: Channel[Task] = Channel(end, Task)
    while True:
        ref = channel.receive()[0].ref
        picture = Picture.over(ring.slot(ref.slot), *ref.size)
        channel.send(Reply(Outcome.DONE, items=int(picture.y[0, 0])))


@contextlib.contextmanager
def _by_queue(frame: Pixels) -> Iterator[Route]:
    frames, answers = _SPAWN.Queue(), _SPAWN.Queue()

    def hand_over() -> object:
        frames.put(frame)
        return answers.get(timeout=60)

    with _running(_read_queue, frames, answers) as reader:
        yield hand_over, [os.getpid(), reader]


def _read_queue(frames: Queue[Pixels], answers: Queue[int]) -> None:
    while True:
        answers.put(int(frames.get()[0]))


@contextlib.contextmanager
def _running(target: Callable[..., None], *arguments: Any) -> Iterator[int]:
    process = _SPAWN.Process(target=target, args=arguments, daemon=True)
    process.start()
    try:
        assert process.pid
        yield process.pid
    finally:
        process.kill()
        process.join()
