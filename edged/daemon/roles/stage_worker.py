"""The process of one replica of one stage."""

from __future__ import annotations

import logging
import sys

from edged.config.secrets import secrets_of
from edged.core.stage import Stage
from edged.daemon import logs
from edged.daemon.plan import build_stage
from edged.daemon.process.messages import Configure
from edged.daemon.process.session import WorkerSession
from edged.daemon.roles.stage import AttachRing, RestoreState, StageSetup
from edged.daemon.wiring import load_stage_class
from edged.runtime.messages import Task
from edged.runtime.ring import Ring
from edged.runtime.step import Step

log = logging.getLogger(__name__)


def run(session: WorkerSession, setup: StageSetup) -> None:
    sys.path[:] = setup.import_path
    stage = build_stage(load_stage_class(setup.stage, setup.node), setup.options, setup.config)
    stage.context = session.context
    stage.setup()
    try:
        _serve(
            session, stage, Step(setup.node, stage, host=setup.config.node, fed_back=setup.fed_back)
        )
    finally:
        stage.teardown()


def _serve(session: WorkerSession, stage: Stage, step: Step) -> None:
    rings: dict[str, Ring] = {}
    session.ready(stage.self_test)
    for message in session.messages(stage.self_test):
        match message:
            case Task():
                session.send(step.run(message, rings[message.ref.camera], rings))
            case AttachRing(camera, layout):
                rings[camera] = session.take_ring(layout)
            case RestoreState(camera, state, remembered):
                try:
                    (stage.recall if remembered else stage.restore)(camera, state)
                except Exception:  # better to start afresh than to crash at every restart
                    log.exception("the state of camera %s could not be restored", camera)
            case Configure(config):
                logs.hide(secrets_of(config))
                stage.configure(config)
                rings = {name: ring for name, ring in rings.items() if name in config.cameras}
