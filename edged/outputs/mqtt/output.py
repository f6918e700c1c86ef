"""Everything that the publisher does with a broker."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from edged.config.mqtt import NO_COMMANDS, Mqtt
from edged.config.schema import Config
from edged.graph.events import Event
from edged.outputs.home_assistant.discovery import Discovery
from edged.outputs.mqtt.account import Account
from edged.outputs.mqtt.commands import Command, Commands
from edged.outputs.mqtt.courier import Courier
from edged.outputs.mqtt.outages import Outages
from edged.outputs.mqtt.pictures import BrokerPictures
from edged.outputs.mqtt.presence import Presence, Status
from edged.outputs.pictures import EventPicture, PictureCarrier

log = logging.getLogger(__name__)


class MqttOutput:
    def __init__(
        self,
        settings: Mqtt,
        config: Config,
        state_dir: Path,
        on_fault: Callable[[Event], None],
        obey: Callable[[Command], None],
    ) -> None:
        account = Account.of(settings, config.node)
        self._settings = settings
        self._courier = courier = Courier(account, state_dir, config.node, on_fault)
        self.outbox = courier.outbox
        self.outages = Outages(courier.link, config.node)
        self._presence = Presence(courier.link, account.topics, settings)
        self._discovery = Discovery(courier.link, settings, config.node)
        self._pictures = PictureCarrier(BrokerPictures(account, courier.link, courier.caught_up))
        self._commands = Commands(account.topics, obey)
        if settings.takes_commands:
            self._commands.listen(courier.link.extras)
        elif settings.commands is None:
            log.info("%s", NO_COMMANDS)
        self.configure(config)

    def start(self, on_safer: Callable[[], None]) -> None:
        self._courier.start(on_safer)

    def configure(self, config: Config) -> None:
        self._commands.follow(config.cameras)
        self._unannounced: Config | None = config

    def deliver(self, events: Sequence[Event]) -> None:
        self._courier.deliver(events)

    def add_picture(self, picture: EventPicture) -> None:
        if self._settings.pictures:
            self._pictures.add(picture)

    def report(self, status: Status) -> None:
        self._presence.update(status, len(self._courier.outbox))
        if self._unannounced is not None:  # after the states, so that no entity starts unknown
            self._discovery.follow(self._unannounced)
            self._unannounced = None

    def problems(self) -> list[str]:
        courier = self._courier
        problems = [courier.link.problem, courier.refusal, courier.outbox.problem]
        return [*problems, self._pictures.problem]

    def statistics(self) -> dict[str, Any]:
        courier = self._courier
        others = {"pictures": self._pictures.dropped, "commands": self._commands.ignored}
        return {
            "broker": courier.link.state,
            "backlog": len(courier.outbox),
            "delivered": courier.delivered,
            "pictures": self._pictures.sent,
            "dropped": {**courier.outbox.dropped, **{k: n for k, n in others.items() if n}},
        }

    def check(self) -> None:
        for part in (self._courier, self._pictures, self._commands):
            part.check()
        self._presence.doubt()

    def flush(self, deadline: float) -> None:
        self._commands.stop()
        self._courier.flush(deadline)
        self._pictures.stop(deadline)

    def stop(self, deadline: float) -> None:
        self._presence.leave()
        self._courier.stop(deadline)
