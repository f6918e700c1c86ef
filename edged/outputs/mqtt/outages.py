"""A broker's outage as two events, so that the history shows when alarms could not leave."""

import time

from edged.graph.events import Event, make_event
from edged.outputs.mqtt.link import Link
from edged.outputs.payload import moment_of

OVER_AFTER = 5.0
"""Seconds on one connection. A broker that comes and goes faster has one long outage."""


class Outages:
    def __init__(self, link: Link, node: str) -> None:
        self._link = link
        self._node = node
        self._failures = 0
        self._down_since: float | None = None
        self._up_since: float | None = None

    def resume(self, fault: Event) -> None:
        """Go on with the outage that an earlier publisher reported."""
        began = moment_of(fault)
        self._down_since = time.monotonic() - max(
            0, time.time() - began.timestamp() if began else 0
        )

    def review(self) -> Event | None:
        """Call every second or so."""
        link, now = self._link, time.monotonic()
        if link.failures != self._failures:
            self._failures, self._up_since = link.failures, None
            if self._down_since is None:
                self._down_since = now
                return self._event("fault", link.last_problem)
        elif self._down_since is not None and link.connection.accepted:
            self._up_since = self._up_since or now
            if now - self._up_since >= OVER_AFTER:
                seconds, self._down_since = round(self._up_since - self._down_since), None
                message = f"the MQTT broker at {link.address} is back after {seconds} s"
                return self._event("recovered", message, seconds=seconds)
        return None

    def _event(self, kind: str, message: str, **fields: int) -> Event:
        source = {"stage": "publish", "output": "mqtt", "reason": "broker_offline"}
        return make_event(kind, self._node, None, time.time(), **source, **fields, message=message)
