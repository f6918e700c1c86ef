"""Every node that a broker knows, from what it retains. Anyone may have written that."""

import time
import uuid
from contextlib import closing
from typing import Literal
from urllib.parse import unquote

import msgspec

from edged.config.outputs import Mqtt
from edged.core.errors import EdgedError
from edged.outputs.mqtt.account import Account, BrokerError
from edged.outputs.mqtt.link import ShortConnection
from edged.outputs.mqtt.session import Message
from edged.outputs.mqtt.topics import OFFLINE, ONLINE, STOPPED

QUIET_SECONDS = 1.0
"""A broker does not say when it has sent all that it retains."""
LONGEST_SURVEY = 20.0
MAX_NODES = 10_000
MAX_REMARKS = 20
MAX_TEXT = 300
"""Characters of a name or a remark."""


class FleetNode(msgspec.Struct):
    node: str
    health: Literal["healthy", "unhealthy", "offline", "unknown"]
    started: str | None
    armed: bool | None
    arming_state: str | None
    cameras: int
    cameras_healthy: int
    problems: list[str]
    warnings: list[str]
    version: str | None = None
    config_hash: str | None = None


class _State(msgspec.Struct):
    healthy: bool | None = None
    started: str | None = None
    armed: bool | None = None
    arming_state: str | None = None
    cameras: dict[str, bool] = {}
    problems: list[str] = []
    warnings: list[str] = []
    software_version: str | None = None
    config_hash: str | None = None


def survey(settings: Mqtt) -> list[FleetNode]:
    listing = _NodeCollector()
    filters = (f"{settings.prefix}/+/{leaf}" for leaf in ("status", "state"))
    try:
        with closing(
            ShortConnection(Account.of(settings, "fleet"), uuid.uuid4().hex[:6])
        ) as connection:
            if not connection.subscribe(dict.fromkeys(filters, listing.hear)):
                raise BrokerError(f"it does not let this account read {settings.prefix}/#")
            give_up_at = time.monotonic() + LONGEST_SURVEY
            while (
                connection.wait(lambda: listing.grew, QUIET_SECONDS)
                and time.monotonic() < give_up_at
            ):
                listing.grew = False
    except BrokerError as error:
        raise EdgedError(f"cannot ask the MQTT broker at {settings.address}: {error}") from None
    return listing.nodes()


class _NodeCollector:
    def __init__(self) -> None:
        self.grew = False
        self._online: dict[str, bool | None] = {}
        self._stated: dict[str, FleetNode] = {}

    def hear(self, message: Message) -> None:
        if not message.payload or self._too_many:
            return
        self.grew |= message.retain
        *_, level, leaf = message.topic.split("/")
        level = level[: 3 * MAX_TEXT]
        if leaf == "status":
            self._online[level] = {ONLINE: True, OFFLINE: False}.get(message.payload)
        else:
            self._stated[level] = _read_state(level, message.payload)

    @property
    def _too_many(self) -> bool:
        return max(len(self._online), len(self._stated)) > MAX_NODES

    def nodes(self) -> list[FleetNode]:
        if self._too_many:
            raise EdgedError(f"the broker lists more than {MAX_NODES} nodes; is the prefix right?")
        return sorted(map(self._node, self._online), key=lambda node: node.node)

    def _node(self, level: str) -> FleetNode:
        node = self._stated.get(level) or _describe(level, _State())
        if self._online[level] is None:
            node.health, node.problems = "unknown", ["its status is unreadable"]
        elif not self._online[level]:
            if STOPPED not in node.problems:
                node.problems = ["its connection to the broker was lost"]
            node.health, node.cameras_healthy, node.warnings = "offline", 0, []
            node.started = node.armed = node.arming_state = None
        return node


def _read_state(level: str, payload: bytes) -> FleetNode:
    try:
        state = msgspec.json.decode(payload, type=_State)
    except (ValueError, msgspec.DecodeError, RecursionError):
        state = _State(problems=["its state is unreadable"])
    return _describe(level, state)


def _describe(level: str, state: _State) -> FleetNode:
    return FleetNode(
        node=unquote(level)[:MAX_TEXT],
        health="unknown" if state.healthy is None else "healthy" if state.healthy else "unhealthy",
        started=state.started and state.started[:MAX_TEXT],
        armed=state.armed,
        arming_state=state.arming_state and state.arming_state[:MAX_TEXT],
        cameras=len(state.cameras),
        cameras_healthy=sum(state.cameras.values()),
        problems=[text[:MAX_TEXT] for text in state.problems[:MAX_REMARKS]],
        warnings=[text[:MAX_TEXT] for text in state.warnings[:MAX_REMARKS]],
        version=state.software_version and state.software_version[:MAX_TEXT],
        config_hash=state.config_hash and state.config_hash[:MAX_TEXT],
    )
