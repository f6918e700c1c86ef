"""Replaying files: as fast as they decode, dropping nothing, with the same result every time."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import cv2
from msgspec.structs import replace

from edged.config.load import LoadedConfig
from edged.core.errors import EdgedError, SourceError, describe_error
from edged.core.events import Event
from edged.core.stage import StageContext
from edged.daemon.budget import Budget, Pool
from edged.daemon.failure_policy import describe_fault, fatal_error, refusal
from edged.daemon.finished import FinishedFrame
from edged.daemon.incidents import IncidentLog
from edged.daemon.pipeline import Pipeline
from edged.daemon.plan import Plan, build_stage, make_plan
from edged.daemon.process.handle import WorkerFault, WorkerHandle
from edged.daemon.process.notices import DaemonCallbacks
from edged.daemon.process.workers import CHECK_INTERVAL_S, Workers
from edged.runtime.camera_queue import Job
from edged.runtime.dispatcher import Dispatcher
from edged.runtime.in_process import InProcess
from edged.runtime.step import Step
from edged.video.ingest import Ingest
from edged.vision.rules.schedule import is_plausible


def replay(
    loaded: LoadedConfig,
    executor: str,
    observer: Callable[[FinishedFrame], None],
    recorded_at: float | None = None,
) -> Dispatcher:
    """Run every camera's file to its end. The dispatcher that is returned has the statistics.

    Without the Unix time at which the files begin, schedules are ignored: today's clock says
    nothing of a recording.
    """
    if recorded_at is None:
        loaded = _without_schedules(loaded)
    elif has_schedules(loaded) and not is_plausible(recorded_at):
        raise EdgedError(
            "schedules take a time before 2025 or after 2099 for a clock that is wrong; "
            "give the same weekday and hour in a year between them"
        )
    evidence = replace(loaded.config.evidence, history=False, clips=False)  # it stores nothing
    plan = make_plan(loaded.replace(evidence=evidence))
    require_files(loaded)
    Budget.of(plan).require()
    incidents = IncidentLog()

    def finish(job: Job) -> None:
        for event in job.events:
            incidents.assign(event, plan.config.incidents.quiet)
        observer(FinishedFrame(job, plan.graph, pool))

    with contextlib.closing(Pool(plan.layouts)) as pool:
        dispatcher = plan.dispatcher(live=False, on_finished=finish, recorded_at=recorded_at)
        if executor == "pipeline":
            _run_in_processes(plan, dispatcher, pool)
        else:
            _run_here(plan, dispatcher, pool, threads=executor == "task")
    return dispatcher


def require_files(loaded: LoadedConfig) -> None:
    loaded.require_cameras()
    for name, camera in loaded.config.cameras.items():
        if not camera.is_file:
            keys = ["cameras", name, "source"]
            raise loaded.error(
                keys, "a replay needs a recorded file", "use `edged run` for cameras"
            )


def has_schedules(loaded: LoadedConfig) -> bool:
    return any(rule.schedule for camera in loaded.config.cameras.values() for rule in camera.rules)


def _without_schedules(loaded: LoadedConfig) -> LoadedConfig:
    cameras = {
        name: replace(camera, rules=[replace(rule, schedule=None) for rule in camera.rules])
        for name, camera in loaded.config.cameras.items()
    }
    return loaded.replace(cameras=cameras)


def in_replay_order(event: Event) -> tuple[Any, ...]:
    return event["stream_time"], event["camera"], str(event.get("rule", ""))


def _run_here(plan: Plan, dispatcher: Dispatcher, pool: Pool, *, threads: bool) -> None:
    cv2.setNumThreads(1)
    config = plan.config
    with contextlib.ExitStack() as teardowns:
        steps = {}
        for replica in dispatcher.replicas:
            node = replica.node
            stage = build_stage(node.stage, dict(node.options), config)
            stage.context = StageContext(replica.index)
            try:
                stage.setup()
            except EdgedError:
                raise
            except Exception as error:
                raise EdgedError(
                    f"{replica.name} could not start: {describe_error(error)}"
                ) from error
            teardowns.callback(stage.teardown)
            fed_back = node.name in plan.graph.fed_back
            steps[replica] = Step(node.name, stage, host=config.node, fed_back=fed_back)
        sources = {name: Ingest(camera, live=False) for name, camera in config.cameras.items()}
        rings = {name: pool.map(name) for name in config.cameras}
        InProcess(dispatcher, steps, sources, rings).run(threads=threads)


def _run_in_processes(plan: Plan, dispatcher: Dispatcher, pool: Pool) -> None:
    errors: list[EdgedError] = []

    def on_fault(handle: WorkerHandle, fault: WorkerFault) -> None:
        # Going on would skip frames, which a replay never does.
        error = refusal(handle, fault) or fatal_error(handle, fault)
        errors.append(error or EdgedError(describe_fault(handle, fault)))

    with contextlib.closing(Workers(plan, on_fault, DaemonCallbacks(), deadlines=False)) as workers:
        pipeline = Pipeline(plan, dispatcher, pool, workers)
        while not (errors or pipeline.finished):
            pipeline.turn(CHECK_INTERVAL_S)
        pipeline.stop()
    errors += [SourceError(ingest.error) for ingest in pipeline.ingests.values() if ingest.error]
    if errors:
        raise errors[0]
