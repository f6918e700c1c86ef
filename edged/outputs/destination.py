"""What an output has to provide, and the destinations that a config names."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

from edged.config.output import OutputSettings
from edged.config.schema import OUTPUTS, Config
from edged.graph.events import Event

if TYPE_CHECKING:
    from edged.outputs.sender import Sender

MAIN_OUTPUT = "mqtt"
"""Its outbox is simply "the outbox", and its figures lie at the top of the statistics."""

Settings = TypeVar("Settings", bound=OutputSettings)


class EventPicture(NamedTuple):
    camera: str
    event_id: str
    jpeg: bytes


class ArmRequest(NamedTuple):
    """An order that comes back from a destination."""

    camera: str | None
    """None is the whole node."""
    armed: bool | None
    """None goes back to the schedules."""
    delay: float | None
    """None is the config's."""


class DeliveryError(Exception):
    """The reason follows the destination's title in a message, and holds no secret."""

    def __init__(self, reason: str, *, refused: bool = False, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.refused = refused
        """Whether the trouble lies with this event or picture, so that others may get through."""
        self.retry_after = retry_after


class DeliveryResult(NamedTuple):
    verdict: Literal["ok", "note", "failed"]
    text: str


class Destination(Generic[Settings]):
    """One place that events go to. A subclass needs no more than `send`.

    Each instance is used by one thread, which may block: pictures get an instance of their own.
    The constructor must not wait for the network, and may raise ConfigError.
    """

    own_sender: ClassVar[type[Sender] | None] = None
    """In place of `send`, for a protocol that cannot wait for each answer before the next event."""

    def __init__(self, name: str, settings: Settings) -> None:
        self.name = name
        self.settings = settings

    @property
    def title(self) -> str:
        """For messages."""
        return f"the output {self.name}"

    def send(self, event: Event) -> None:
        """Return once it has arrived, or raise DeliveryError, and it will be offered again."""
        raise NotImplementedError

    def send_picture(self, picture: EventPicture) -> None:
        """After its event, if the settings ask for pictures. May raise DeliveryError."""
        raise DeliveryError("it takes only events", refused=True)

    def close(self) -> None:
        """Nothing is left to send for now. More may follow."""

    def test(self, event: Event, picture: EventPicture) -> Iterator[DeliveryResult]:
        """Send a test alarm, beside any daemon, and say what arrived."""
        what = "the alarm"
        with closing(self):
            try:
                self.send(event)
                yield DeliveryResult("ok", "it took the alarm")
                if self.settings.pictures:
                    what = "the picture"
                    self.send_picture(picture)
                    yield DeliveryResult("ok", "it took the picture")
                else:
                    yield self._no_picture()
            except DeliveryError as error:
                yield DeliveryResult("failed", f"{what} did not arrive: {error}")

    def _no_picture(self) -> DeliveryResult:
        return DeliveryResult("note", f"no picture was sent: {self.name}.pictures is off")


def destination_settings(config: Config) -> Iterator[tuple[str, OutputSettings]]:
    """A destination is named by its place in the config: `webhook`, or `SECTION.NAME`."""
    for key in OUTPUTS:
        section = getattr(config, key)
        if isinstance(section, dict):
            yield from ((f"{key}.{name}", settings) for name, settings in section.items())
        elif section is not None:
            yield key, section


def destinations(config: Config) -> list[Destination[Any]]:
    return [
        pkgutil.resolve_name(OUTPUTS[name.partition(".")[0]].destination)(name, settings)
        for name, settings in destination_settings(config)
    ]


def figures_by_destination(statistics: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """From the publisher's statistics."""
    others = {name: each for name, each in statistics.items() if name.partition(".")[0] in OUTPUTS}
    return {MAIN_OUTPUT: statistics, **others}
