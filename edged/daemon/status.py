"""The status document, which `edged status --json` prints and the publisher draws on."""

from __future__ import annotations

import os
import time
from typing import Any

from edged import __version__
from edged.core.stage import Need
from edged.daemon.armed_rules import node_arm_status
from edged.daemon.arming import Arming
from edged.daemon.event_router import EventRouter
from edged.daemon.health import (
    DROPS_PROBLEM,
    DROPS_WARNING,
    camera_problem,
    camera_warnings,
    describe_drops,
    worker_problem,
)
from edged.daemon.learned import StageMemories
from edged.daemon.pipeline import Pipeline
from edged.daemon.plan import Plan
from edged.daemon.process.handle import WorkerHandle
from edged.daemon.roles.ingest import IngestHandle
from edged.daemon.roles.stage import StageHandle
from edged.runtime.replica import Timing

NO_CAMERAS = "there are no cameras yet; add one on the web page"


def build_status(
    pipeline: Pipeline,
    router: EventRouter,
    arming: Arming,
    learned: StageMemories,
    started_at: float,
) -> dict[str, Any]:
    publisher, auxiliary, now = router.publisher, router.auxiliary.launched, time.monotonic()
    ingests = pipeline.ingests
    workers: list[WorkerHandle] = [*ingests.values(), *pipeline.stages.values(), publisher]
    idle = {ingest for ingest in ingests.values() if ingest.ended or not pipeline.started}
    awaited = [w for w in workers if w.optional and w.refusals and w.fault and w.fault.passing]
    problems = [worker_problem(w, now) for w in workers if w not in idle and w not in awaited]
    problems.append(None if ingests else NO_CAMERAS)
    overloads: list[str | None] = []
    cameras = {}
    for name, ingest in ingests.items():
        problem = camera_problem(ingest, pipeline.plan.graph, now)
        cameras[name] = _camera(ingest, healthy=problem is None and not ingest.ended, now=now)
        cameras[name] |= arming.describe(name, now)
        if problem and pipeline.started:
            problems.append(f"camera {name} {problem}")
        elif not ingest.ended and (share := ingest.overload.share) >= DROPS_WARNING:
            (problems if share >= DROPS_PROBLEM else overloads).append(describe_drops(ingest))
    warnings = [
        *overloads,
        *(worker_problem(worker, now) for worker in awaited),
        *publisher.warnings,
        *(text for worker in (*workers, *auxiliary) for text in worker.notices.warnings.values()),
        *(worker_problem(worker, now) for worker in auxiliary if worker.fault),
        arming.warning,
        learned.warning,
    ]
    for name, ingest in ingests.items():
        warnings += camera_warnings(
            name, pipeline.plan.config.cameras[name], ingest.queue.record.readings
        )
    found = [problem for problem in problems if problem]
    return {
        **_identity(pipeline.plan),
        "uptime": round(now - started_at, 1),
        "healthy": pipeline.started and not found,
        "problems": found,
        "warnings": list(dict.fromkeys(filter(None, warnings))),
        **node_arm_status(cameras),
        "stages": [_worker(worker, now) for worker in workers],
        "sides": [_worker(worker, now) for worker in auxiliary],
        "graph": outline(pipeline.plan),
        "cameras": cameras,
        "events": {
            "raised": publisher.raised,
            "unstored": publisher.unstored,
            "dropped": publisher.dropped,
        },
    }


def waiting_status(plan: Plan, problem: str, started_at: float) -> dict[str, Any]:
    """Of a daemon that has started no worker yet."""
    return {
        **_identity(plan),
        "uptime": round(time.monotonic() - started_at, 1),
        "healthy": False,
        "problems": [problem],
        "warnings": [],
        **node_arm_status({}),
        "arming_reason": "no camera is watched yet",
        "stages": [],
        "sides": [],
        "graph": outline(plan),
        "cameras": {},
        "events": {"raised": 0, "unstored": 0, "dropped": 0},
    }


def _identity(plan: Plan) -> dict[str, Any]:
    return {
        "node": plan.config.node,
        "version": __version__,
        "config_hash": plan.config_hash,
        "timezone": plan.config.timezone,
        "history_max_mb": plan.config.evidence.max_mb,
        "pid": os.getpid(),
    }


def _timing(timing: Timing) -> dict[str, Any]:
    return {
        "calls": timing.calls,
        "failures": timing.failures,
        "mean_ms": round(1000 * timing.mean_seconds, 2),
        "recent_ms": round(1000 * timing.recent_seconds, 2),
        "wait_ms": round(1000 * timing.recent_wait, 2),
        "longest_ms": round(1000 * timing.longest_seconds, 2),
        "counts": dict(timing.counts),
    }


def _worker(handle: WorkerHandle, now: float) -> dict[str, Any]:
    return {
        "name": handle.name,
        "kind": handle.kind,
        "pid": handle.pid,
        "state": "stalled" if handle.stalled(now) else handle.state.value,
        "restarts": handle.restarts,
        "last_fault": handle.fault and handle.fault.message,
        **(_timing(handle.replica.timing) if isinstance(handle, StageHandle) else {}),
        "facts": handle.notices.facts,
        "statistics": handle.statistics,
    }


def _camera(ingest: IngestHandle, *, healthy: bool, now: float) -> dict[str, Any]:
    queue, record = ingest.queue, ingest.queue.record
    readings = dict(record.readings)
    if not healthy and "occupancy" in readings:
        readings["occupancy"] = None  # nobody is looking, so nobody knows
    return {
        "state": ingest.link,
        "healthy": healthy,
        "detail": ingest.detail,
        "fps": round(record.recent_fps(now), 1),
        "delay_ms": round(1000 * record.recent_delay, 1),
        "frames_done": record.frames_done,
        "frames_degraded": record.frames_degraded,
        "frames_dropped": record.dropped.total(),
        "dropped": dict(record.dropped),
        "discarded": dict(record.discarded),
        "slots": queue.slots,
        "slots_free": queue.slots_free,
        "readings": readings,
    }


def outline(plan: Plan) -> dict[str, list[dict[str, Any]]]:
    """The graph as plain nodes and edges, with its two fixed ends, for whoever draws it.

    Nodes come in running order, each with the names of its processes.
    """
    nodes = [_node("ingest", "ingest", [f"ingest.{name}" for name in plan.config.cameras])]
    edges = []
    for name, node in plan.graph.nodes.items():
        nodes.append(_node(name, plan.kind(name), node.replica_names))
        if not node.producers():
            edges.append(_edge("ingest", name, "frame"))
        for port, producers in node.inputs.items():
            feedback = node.stage.inputs[port].need is Need.FEEDBACK
            edges += [_edge(producer, name, port, feedback) for producer in producers]
        if node.stage.raises_events:
            edges.append(_edge(name, "publish", "events"))
    return {"nodes": [*nodes, _node("publish", "publish", ["publish"])], "edges": edges}


def _node(name: str, kind: str, workers: list[str]) -> dict[str, Any]:
    return {"name": name, "kind": kind, "workers": workers}


def _edge(source: str, target: str, port: str, feedback: bool = False) -> dict[str, Any]:
    return {"from": source, "to": target, "port": port, "feedback": feedback}
