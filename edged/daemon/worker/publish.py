"""The role of the publisher."""

from __future__ import annotations

import contextlib
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from edged.daemon.messages.common import Answer, Ask, Configure
from edged.daemon.messages.publish import PublishRole, Receipt, Store, Taken
from edged.daemon.worker.session import Session
from edged.graph.events import Event
from edged.transport.channel import ChannelClosedError

if TYPE_CHECKING:
    from edged.outputs.mqtt.commands import Command
    from edged.stages.publish import Publish

log = logging.getLogger(__name__)


def run_publish(session: Session, role: PublishRole) -> None:
    from edged.stages.publish import Publish  # paho, ssl and sqlite are for this process alone

    def obey(command: Command) -> None:
        _tell(session, Ask(0, "arm", command._asdict()))

    def on_receipt(raised: list[Event], safe: list[str]) -> None:
        _tell(session, Receipt(raised, safe))

    publish = Publish(role.config, Path(role.state_dir), obey, on_receipt)
    publish.setup()
    if role.outage:
        publish.resume_outage(role.outage)
    try:
        session.heart.statistics = publish.statistics
        session.ready()
        for message in session.messages(publish.self_test):
            match message:
                case Store():
                    _hand_on(message, publish)
                    session.send(Taken())
                case Configure():
                    publish.configure(message.config)
                case Answer() if message.error:
                    log.warning("ignored a command from the broker: %s", message.error)
    finally:
        publish.teardown()


def _hand_on(message: Store, publish: Publish) -> None:
    if message.events:
        publish.store(message.events)
    if message.picture is not None:
        publish.add_picture(message.picture)
    if message.status is not None:
        publish.report(message.status)


def _tell(session: Session, message: Ask | Receipt) -> None:
    """From any thread."""
    with contextlib.suppress(ChannelClosedError):  # the main thread will find that out
        session.send(message)
