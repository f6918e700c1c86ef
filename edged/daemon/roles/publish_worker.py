"""The process of the publisher."""

from __future__ import annotations

import contextlib
import logging
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from edged.config.secrets import secrets_of
from edged.core.errors import EdgedError
from edged.core.events import Event
from edged.daemon import logs
from edged.daemon.process.messages import CommandReply, CommandRequest, Configure
from edged.daemon.process.session import WorkerSession
from edged.daemon.roles.publish import BatchTaken, PublishBatch, PublishSetup, Receipt
from edged.runtime.channel import ChannelClosedError

if TYPE_CHECKING:
    from edged.outputs.destination import ArmRequest
    from edged.outputs.publisher import Publish

log = logging.getLogger(__name__)


def run(session: WorkerSession, setup: PublishSetup) -> None:
    from edged.outputs.publisher import Publish

    def obey(command: ArmRequest) -> None:
        _tell(session, CommandRequest(0, "arm", command._asdict()))

    def on_receipt(raised: list[Event], safe: list[str]) -> None:
        _tell(session, Receipt(raised, safe))

    state_dir = Path(setup.state_dir)
    publish = Publish(
        setup.config, state_dir, obey, on_receipt, partial(_stored_picture, state_dir)
    )
    publish.setup(setup.periods)
    for outage in setup.outages.values():
        if outage["type"] == "fault":
            publish.resume_outage(outage)
    try:
        session.heartbeat.statistics = publish.statistics
        session.ready()
        for message in session.messages(publish.self_test):
            match message:
                case PublishBatch():
                    _hand_on(message, publish)
                    session.send(BatchTaken())
                case Configure():
                    logs.hide(secrets_of(message.config))
                    publish.configure(message.config)
                case CommandReply() if message.error:
                    log.warning("ignored a command from the broker: %s", message.error)
    finally:
        publish.teardown()


def _hand_on(message: PublishBatch, publish: Publish) -> None:
    if message.events:
        publish.store(message.events)
    if message.periods is not None:
        publish.switch(message.periods)
    if message.picture is not None:
        publish.add_picture(message.picture)
    if message.status is not None:
        publish.report(message.status)


def _stored_picture(state_dir: Path, event_id: str) -> bytes | None:
    from edged.evidence.history import History

    with contextlib.suppress(EdgedError, OSError):
        entry = History(state_dir).find(event_id)
        return entry.picture.read_bytes() if entry and entry.picture else None
    return None


def _tell(session: WorkerSession, message: CommandRequest | Receipt) -> None:
    """From any thread."""
    with contextlib.suppress(ChannelClosedError):  # the main thread will find that out
        session.send(message)
