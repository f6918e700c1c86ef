"""The role of one replica of one stage."""

from __future__ import annotations

import logging
import sys

from edged.config.secrets import secrets_of
from edged.daemon import logs
from edged.daemon.messages.common import Configure
from edged.daemon.messages.stage import Attach, Restore, StageRole
from edged.daemon.plan import build_stage
from edged.daemon.stage_classes import load_stage_class
from edged.daemon.worker.session import Session
from edged.graph.stage import Stage
from edged.runtime.step import Step
from edged.runtime.tickets import Task
from edged.transport.ring import Ring

log = logging.getLogger(__name__)


def run_stage(session: Session, role: StageRole) -> None:
    sys.path[:] = role.import_path
    stage = build_stage(load_stage_class(role.stage, role.node), role.options, role.config)
    stage.liaison = session.liaison
    stage.setup()
    try:
        _serve(
            session, stage, Step(role.node, stage, host=role.config.node, fed_back=role.fed_back)
        )
    finally:
        stage.teardown()


def _serve(session: Session, stage: Stage, step: Step) -> None:
    rings: dict[str, Ring] = {}
    session.ready(stage.self_test)
    for message in session.messages(stage.self_test):
        match message:
            case Task():
                session.send(step.run(message, rings[message.stamp.camera]))
            case Attach(camera, layout):
                rings[camera] = session.take_ring(layout)
            case Restore(camera, state, remembered):
                try:
                    (stage.recall if remembered else stage.restore)(camera, state)
                except Exception:  # better to start afresh than to crash at every restart
                    log.exception("the state of camera %s could not be restored", camera)
            case Configure(config):
                logs.hide(secrets_of(config))
                stage.configure(config)
                rings = {name: ring for name, ring in rings.items() if name in config.cameras}
