"""What an output has to provide, and the destinations that a config names."""

from __future__ import annotations

import pkgutil
import socket
import ssl
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, NamedTuple, NoReturn, TypeVar

from edged.config.outputs import OutputSettings
from edged.config.schema import OUTPUTS, Config
from edged.core.errors import ConfigError, describe_error
from edged.core.events import Event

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


class OnPeriod(NamedTuple):
    """When an action is to be on, by the monotonic clock."""

    start: float
    until: float
    asked_at: float
    """When it was last called for. Long after that, it is too late to switch it on."""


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


def open_destination(name: str, settings: OutputSettings) -> Destination[Any]:
    kind: type[Destination[Any]] = pkgutil.resolve_name(OUTPUTS[name.partition(".")[0]].destination)
    return kind(name, settings)


def destinations(config: Config) -> list[Destination[Any]]:
    return [open_destination(name, settings) for name, settings in destination_settings(config)]


def figures_by_destination(statistics: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """From the publisher's statistics."""
    others = {name: each for name, each in statistics.items() if name.partition(".")[0] in OUTPUTS}
    return {MAIN_OUTPUT: statistics, **others}


# What outputs on the network share: whom to trust, and failures in an installer's words.


def trusting(key: str, ca: str | None) -> ssl.SSLContext:
    """Checks the server's certificate and its name. `key` is where the config names `ca`."""
    check_readable(key, ca)
    try:
        context = ssl.create_default_context(cafile=ca)
    except ssl.SSLError:
        raise ConfigError(f"{key}: {ca} is not a PEM certificate") from None
    # Python 3.13 would refuse the many private authorities made by a plain `openssl req`.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def load_identity(context: ssl.SSLContext, section: str, cert: str, key: str | None) -> None:
    def refuse_passphrase() -> NoReturn:
        # OpenSSL would otherwise wait for someone to type it.
        raise ConfigError(f"{section}.key: {key or cert} has a passphrase; use a key without one")

    check_readable(f"{section}.cert", cert)
    check_readable(f"{section}.key", key)
    try:
        context.load_cert_chain(cert, key, password=refuse_passphrase)
    except ssl.SSLError:
        raise ConfigError(
            f"{section}: {cert} and {key or 'the key in it'} "
            "are not a PEM certificate and the key that belongs to it"
        ) from None


def check_readable(key: str, path: str | None) -> None:
    try:
        if path is not None:
            Path(path).open("rb").close()
    except OSError as error:
        raise ConfigError(f"{key}: cannot read {path}: {error.strerror}") from None


def explain_network(error: Exception) -> str:
    if isinstance(error, socket.gaierror | UnicodeError):
        return "its name cannot be looked up"
    if isinstance(error, ConnectionRefusedError):
        return "nothing is listening on that port"
    if isinstance(error, TimeoutError):
        return "it does not answer"
    return describe_error(error, brief=True).lower()
