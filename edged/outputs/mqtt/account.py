"""Where and as whom to connect, and why that failed, in an installer's words."""

from __future__ import annotations

import ssl
from dataclasses import dataclass, replace

from paho.mqtt.reasoncodes import ReasonCode

from edged.config.outputs import Mqtt, Tls
from edged.outputs.destination import explain_network, load_identity, trusting
from edged.outputs.mqtt.topics import Topics, level

_LOGIN_REFUSALS = ("Bad user name or password", "Not authorized")


# TLS to the broker, with each failure in an installer's words.


def tls_context(settings: bool | Tls) -> ssl.SSLContext | None:
    """Always checks the broker's certificate and its name."""
    if not isinstance(settings, Tls):
        return ssl.create_default_context() if settings else None
    context = trusting("mqtt.tls.ca", settings.ca)
    if settings.cert is not None:
        load_identity(context, "mqtt.tls", settings.cert, settings.key)
    return context


def explain_tls(error: ssl.SSLError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"its certificate is not trusted ({error.verify_message.rstrip('.')}); "
            "check mqtt.tls.ca, mqtt.host and this machine's clock"
        )
    reason = (error.reason or "closed by the broker").replace("_", " ").lower()
    return (
        f"the TLS handshake failed ({reason}); "
        "check that this port speaks TLS, and whether it wants a client certificate"
    )


class BrokerError(Exception):
    """Why a connection failed or ended, in an installer's words."""


def explain_dialling(error: Exception, *, tls: bool) -> str:
    if isinstance(error, ssl.SSLError):
        return explain_tls(error)
    if isinstance(error, ConnectionError) and not isinstance(error, ConnectionRefusedError) and tls:
        return "it hung up during the TLS handshake; check that this port speaks TLS"
    return explain_network(error)


def explain_refusal(reason: ReasonCode) -> str:
    if str(reason) in _LOGIN_REFUSALS:
        return "it refused the login; check mqtt.username and mqtt.password"
    return f"it refused the connection: {str(reason).lower()}"


def explain_closing(*, logged_in: bool, tls: bool) -> str:
    if logged_in:
        return "it closed the connection"
    if tls:
        return "it hung up before the login; check the client certificate, mqtt.tls.cert"
    return "it hung up before the login; check that this port speaks MQTT without TLS"


@dataclass(frozen=True)
class Account:
    """Where and as whom to connect."""

    settings: Mqtt
    client_id: str
    tls: ssl.SSLContext | None
    topics: Topics
    has_will: bool = True
    guest_will: tuple[str, bytes] | None = None
    """A topic and its payload."""

    @classmethod
    def of(cls, settings: Mqtt, node: str) -> Account:
        client_id = settings.client_id or f"edged-{level(node)}"
        return cls(settings, client_id, tls_context(settings.tls), Topics(settings.prefix, node))

    def as_guest(self, purpose: str) -> Account:
        """For a further connection, whose coming and going the node's own does not feel."""
        return replace(self, client_id=f"{self.client_id}.{purpose}", has_will=False)
