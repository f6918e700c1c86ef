"""What a broker can do. One that speaks MQTT 5 says so when it is asked for a connection."""

from __future__ import annotations

from typing import Any, NamedTuple

MAX_UNACKNOWLEDGED = 20
LARGEST_PACKET = 2**28


class Abilities(NamedTuple):
    retain: bool = True
    qos: int = 1
    window: int = MAX_UNACKNOWLEDGED
    largest_packet: int = LARGEST_PACKET

    def after_refusal(self, reason: str) -> Abilities:
        """The last will asks for both, and a broker that lacks either refuses the connection."""
        if reason == "Retain not supported":
            return self._replace(retain=False)
        return self._replace(qos=0) if reason == "QoS not supported" else self

    def as_declared(self, properties: Any) -> Abilities:
        return Abilities(
            retain=self.retain and bool(getattr(properties, "RetainAvailable", True)),
            qos=min(self.qos, getattr(properties, "MaximumQoS", 1)),
            window=min(self.window, getattr(properties, "ReceiveMaximum", self.window)),
            largest_packet=getattr(properties, "MaximumPacketSize", LARGEST_PACKET),
        )

    @property
    def lacks(self) -> str:
        """In words; empty for a broker with all that edged uses."""
        wanted = {"retained messages": self.retain, "QoS 1": self.qos}
        return " and ".join(name for name, offered in wanted.items() if not offered)
