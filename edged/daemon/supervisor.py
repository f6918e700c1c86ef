"""The daemon: a live pipeline, with its publisher, its health and its controls."""

from __future__ import annotations

import contextlib
import logging
import signal
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from edged.config.load import LoadedConfig
from edged.core import linux
from edged.core.errors import ConfigError, EdgedError, PassingError, SourceError
from edged.core.events import Event
from edged.core.state_file import StateFiles
from edged.daemon import logs
from edged.daemon.actions import Actions
from edged.daemon.arming import Arming
from edged.daemon.budget import Budget, Pool
from edged.daemon.control import Commands, ControlServer
from edged.daemon.coverage import CoverageLog
from edged.daemon.event_router import EventRouter, Observer
from edged.daemon.failure_policy import describe_fault, fatal_error
from edged.daemon.finished import FinishedFrame
from edged.daemon.health import OfflineDetector, deserves_watchdog, worker_problem
from edged.daemon.learned import StageMemories
from edged.daemon.pipeline import Pipeline
from edged.daemon.plan import Plan, make_plan, without_fixed_changes
from edged.daemon.process.handle import WorkerFault, WorkerHandle, WorkerState
from edged.daemon.process.loop import Loop
from edged.daemon.process.notices import DaemonCallbacks
from edged.daemon.process.workers import Workers
from edged.daemon.roles.publish import PublishHandle
from edged.daemon.runs import RunLog
from edged.daemon.state_dir import RuntimeDir, StateDirLock
from edged.daemon.status import build_status, waiting_status
from edged.daemon.systemd import SystemdNotifier
from edged.daemon.zone_note import ZoneNote

log = logging.getLogger(__name__)

REVIEW_INTERVAL_S = 1.0
START_EXTENSION_S = 30.0

RETRY_S = 1.0
STEADY_S = 10.0  # for which a worker that was out of order must run, to count as recovered


def run_daemon(
    load: Callable[[], LoadedConfig],
    state_dir: Path,
    observer: Callable[[FinishedFrame], None] = lambda _: None,
    listener: Callable[[Event], None] = lambda _: None,
) -> None:
    """Run until a signal, or until every source has ended. `load` is called again to reload."""
    plan = make_plan(load())
    with contextlib.closing(StateDirLock(state_dir)) as claim, contextlib.ExitStack() as resources:
        if wait_for_memory(plan, claim):
            Supervisor(plan, load, claim, Observer(observer, listener), resources).run()


class Supervisor:
    def __init__(
        self,
        plan: Plan,
        load: Callable[[], LoadedConfig],
        claim: StateDirLock,
        observer: Observer,
        resources: contextlib.ExitStack,
    ) -> None:
        state_dir = claim.path
        files = self._files = StateFiles(state_dir)
        self._load = load
        self._started_at = time.monotonic()
        self._notifier = SystemdNotifier()
        self._error: EdgedError | None = None
        self._stop_requested = False
        self._stopped_by = "end_of_video", "every source has ended"
        self._reload_requested = False
        self._ready = False
        self._systemd_waits = True
        self._summary = ""
        self._offline_detectors: dict[str, OfflineDetector] = {}
        self._out_of_order: dict[WorkerHandle, str] = {}
        callbacks = DaemonCallbacks(
            self._raise,
            self._commands,
            lambda event, jpeg: self._publisher.add_picture(event, jpeg),
            str(state_dir),
            lambda encoded: self._router.auxiliary.observe(encoded),
        )
        self._coverage = CoverageLog(callbacks.observe)
        runtime_dir = resources.enter_context(contextlib.closing(RuntimeDir(state_dir)))
        workers = self._workers = Workers(plan, self._on_fault, callbacks, deadlines=True)
        resources.callback(workers.close)
        workers.loop.on_signal(signal.SIGTERM, lambda: self._request_stop("SIGTERM"))
        workers.loop.on_signal(signal.SIGINT, lambda: self._request_stop("Ctrl-C"))
        workers.loop.on_signal(signal.SIGHUP, self._request_reload)
        pool = resources.enter_context(contextlib.closing(Pool(plan.layouts)))
        control = ControlServer(claim, self._commands("cli"))
        self._control = resources.enter_context(contextlib.closing(control))
        workers.loop.watch(control.fileno(), control.serve)
        actions = Actions(plan.config, lambda camera, rule: self._arming.is_armed(camera, rule))
        router = EventRouter(plan, state_dir, runtime_dir, workers, observer, actions)
        self._router: EventRouter = router
        self._zone_note = resources.enter_context(contextlib.closing(ZoneNote(files)))
        self._publisher: PublishHandle = router.publisher
        workers.on_pause = self._on_pause
        self._runs = resources.enter_context(contextlib.closing(RunLog(files, router.note)))
        router.on_event = self._runs.follow
        arming = Arming(plan.config, files, router.note, runtime_dir)
        self._arming: Arming = resources.enter_context(contextlib.closing(arming))
        dispatcher = plan.dispatcher(
            live=True,
            on_event=router.take_event,
            on_finished=lambda job: router.take_frame(FinishedFrame(job, plan.graph, pool)),
        )
        self._learned = StageMemories(files, plan, dispatcher)
        self._pipeline = Pipeline(plan, dispatcher, pool, workers, router.hand_over)
        resources.callback(lambda: self._learned.close(self._pipeline.plan))
        router.auxiliary.arrange_clips(plan.config, self._pipeline.ingests)
        workers.launch(self._publisher)

    def run(self) -> None:
        pipeline = self._pipeline
        interval = min(REVIEW_INTERVAL_S, self._notifier.watchdog_interval or REVIEW_INTERVAL_S)
        review_at = 0.0
        while not (self._stop_requested or self._error or pipeline.finished):
            now = time.monotonic()
            if not self._ready and pipeline.started and self._publisher.ever_ready:
                self._announce_ready()
            if self._ready and self._reload_requested:
                self._reload_requested = False
                with contextlib.suppress(EdgedError):  # a refusal is logged and published
                    self._reload("signal")
            if now >= review_at:
                self._review(now)
                review_at = now + interval
            pipeline.turn(review_at - now)
        self._stop()
        if self._error:
            raise self._error
        if unreadable := [ingest.error for ingest in pipeline.ingests.values() if ingest.error]:
            raise SourceError("\n".join(unreadable))

    def _commands(self, source: str) -> Commands:
        def arm(
            armed: bool | None, camera: str | None = None, delay: float | None = None
        ) -> dict[str, Any]:
            self._arming.command(armed, camera, delay, source)
            cameras = self._report(time.monotonic())["cameras"]
            return {name: self._arming.describe(name, time.monotonic()) for name in cameras}

        return {
            "status": self._status,
            "page": lambda: self._router.auxiliary.web.link(),
            "reload": lambda: self._reload(source),
            "arm": arm,
            "recent": lambda: list(self._router.recent),
        }

    def _announce_ready(self) -> None:
        self._ready, self._systemd_waits = True, False
        linux.trim_heap()
        self._notifier.ready()
        log.info("watching %s", ", ".join(self._pipeline.ingests) or "no camera yet")

    def _review(self, now: float) -> None:
        """Tell the broker and systemd how things stand."""
        self._workers.notice_pause()
        if self._control.renew():
            self._files.save_again()
        self._control.serve()
        self._runs.review(now)
        self._zone_note.follow(self._pipeline.plan.config.timezone)
        if self._pipeline.started:
            self._review_cameras(now)
            self._learned.review(self._pipeline.plan, now)
        self._review_workers(now)
        status = self._report(now)
        for kind, camera, fields in self._runs.recoveries(status):
            self._raise(kind, camera, **fields)
        if (pipeline := self._pipeline).started:
            self._coverage.review(pipeline.plan.config, pipeline.ingests, status, time.time())
        summary = "; ".join(status["problems"]) or f"watching {len(status['cameras'])} camera(s)"
        if summary != self._summary:
            self._summary = summary
            self._notifier.status(summary)
        if self._systemd_waits:
            self._notifier.extend_start(START_EXTENSION_S)
        elif all(
            deserves_watchdog(h, now) for h in (*self._pipeline.stages.values(), self._publisher)
        ):
            self._notifier.watchdog()

    def _report(self, now: float) -> dict[str, Any]:
        self._apply_arming(now)
        status = self._status()
        self._publisher.report(status)
        self._publisher.hand_over()
        return status

    def _apply_arming(self, now: float) -> None:
        self._arming.review(now)
        self._router.review_actions(now)
        for name, queue in self._pipeline.dispatcher.cameras.items():
            queue.record.order = self._arming.order(name)

    def _review_workers(self, now: float) -> None:
        for handle, reason in list(self._out_of_order.items()):
            if handle.state is WorkerState.STOPPED:
                del self._out_of_order[handle]
            elif worker_problem(handle, now) is None and now - (handle.ready_at or now) > STEADY_S:
                del self._out_of_order[handle]
                message = f"{handle.name} works again"
                self._raise("recovered", None, stage=handle.name, reason=reason, message=message)

    def _review_cameras(self, now: float) -> None:
        ingests = self._pipeline.ingests
        self._offline_detectors = {
            name: self._offline_detectors.get(name) or OfflineDetector(now) for name in ingests
        }
        for name, ingest in ingests.items():
            if ingest.ended and not ingest.error:
                continue
            record = ingest.queue.record
            ingest.overload.update(record.frames_done, record.dropped.total(), now)
            change = self._offline_detectors[name].update(
                ingest.camera, ingest.link, ingest.seen_at, now
            )
            if change == "camera_offline":
                self._raise(change, name, message=ingest.detail or "no frames arrive")
            elif change:
                self._raise(change, name)

    def _on_pause(self, seconds: float) -> None:
        for detector in self._offline_detectors.values():
            detector.allow_for_pause(seconds)
        message = f"edged stood still for {seconds:.0f} s, and analysed no frames meanwhile"
        log.warning("%s", message)
        self._router.note("paused", None, source="process", message=message)

    def _status(self) -> dict[str, Any]:
        self._workers.notice_pause()
        return build_status(
            self._pipeline, self._router, self._arming, self._learned, self._started_at
        )

    def _on_fault(self, handle: WorkerHandle, fault: WorkerFault) -> None:
        error = fatal_error(handle, fault)
        self._error = self._error or error
        if error and not handle.ever_ready:
            return  # the command's last words say it
        if handle.refusals and self._systemd_waits and not self._pipeline.started:
            self._systemd_waits = False  # or the board's boot would wait for the network too
            self._notifier.ready()
        if handle.refusals > 1 and not error:
            return  # told once; status goes on saying it
        later = handle.state is WorkerState.BROKEN or handle.refusals
        action = "stop" if error else "retry_later" if later else "restart"
        if action == "retry_later":
            self._out_of_order[handle] = fault.reason
        message = describe_fault(handle, fault)
        log.error("%s", message)
        fields = {"stage": handle.name, "reason": fault.reason, "message": message}
        self._raise("fault", None, **fields, action=action)

    def _raise(self, kind: str, camera: str | None, **fields: Any) -> None:
        self._router.raise_event(kind, camera, **fields)

    def _reload(self, source: str) -> dict[str, list[str]]:
        running = self._pipeline.plan
        if not self._ready or self._stop_requested or self._error:
            raise EdgedError("the daemon is starting or stopping, and cannot reload now")
        self._notifier.reloading()
        try:
            wanted = self._load()
            make_plan(wanted)  # all of it must be right, or the next start would fail
            applicable, needs_restart = without_fixed_changes(running.config, wanted)
            plan = make_plan(applicable)
            Budget.of(plan).require(already_held=Budget.of(running).total)
            opened = self._pipeline.follow(plan)
        except (EdgedError, OSError) as error:
            message = logs.scrub(f"the config was refused, and the old one runs on: {error}")
            log.error("%s", message)
            self._raise("fault", None, reason="config_refused", message=message, source=source)
            raise ConfigError(message) from None
        finally:
            self._notifier.ready()
        self._arming.follow(plan.config)
        self._apply_arming(time.monotonic())
        self._router.follow(self._pipeline)
        log.info("reloaded")
        if needs_restart:
            log.warning("changes to %s need a restart", ", ".join(needs_restart))
        removed = [name for name in running.config.cameras if name not in plan.config.cameras]
        changes = {"opened": opened, "removed": removed, "needs_restart": needs_restart}
        listed = {key: names for key, names in changes.items() if names}
        self._router.note("reloaded", None, source=source, **listed)
        return changes

    def _request_reload(self) -> None:
        self._reload_requested = True

    def _request_stop(self, name: str) -> None:
        self._stop_requested, self._stopped_by = True, ("signal", f"stopped by {name}")

    def _stop(self) -> None:
        self._stop_requested = True
        self._notifier.stopping()
        source, message = ("error", str(self._error)) if self._error else self._stopped_by
        self._runs.end(source, logs.scrub(message))
        self._coverage.close(time.time())
        self._pipeline.stop()
        self._router.stop(self._pipeline)


def wait_for_memory(plan: Plan, claim: StateDirLock) -> bool:
    """Wait, and say so, while other programs hold the memory that a start needs.

    False if a signal ended the wait. A config that could never fit is refused.
    """
    budget, began_at = Budget.of(plan), time.monotonic()
    if not (shortage := budget.shortage()):
        return True
    log.warning("%s", shortage)
    stops: list[int] = []

    def status() -> dict[str, Any]:
        return waiting_status(plan, shortage or "starting", began_at)

    def refuse(armed: Any = None, camera: Any = None, delay: Any = None) -> None:
        raise PassingError(f"the daemon is {shortage}")

    commands: Commands = {"status": status, "recent": list, "reload": refuse, "arm": refuse}
    notifier = SystemdNotifier()
    with (
        contextlib.closing(Loop()) as loop,
        contextlib.closing(ControlServer(claim, commands)) as control,
    ):
        loop.on_signal(signal.SIGTERM, lambda: stops.append(signal.SIGTERM))
        loop.on_signal(signal.SIGINT, lambda: stops.append(signal.SIGINT))
        loop.on_signal(signal.SIGHUP, lambda: None)
        loop.watch(control.fileno(), control.serve)
        notifier.ready()  # or the board's boot would wait too
        while not stops and (shortage := budget.shortage()):
            notifier.status(shortage)
            notifier.watchdog()
            control.serve()
            loop.wait(RETRY_S)
    return not stops
