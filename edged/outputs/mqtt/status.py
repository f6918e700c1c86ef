"""The daemon's status as MQTT messages: retained topics that follow it, and a heartbeat."""

import time
from collections.abc import Iterable
from typing import Any

from edged.config.outputs import Mqtt
from edged.core.events import PAYLOAD_VERSION, encode, timestamp
from edged.outputs.mqtt.connection import Connection
from edged.outputs.mqtt.link import BrokerLink
from edged.outputs.mqtt.session import Message
from edged.outputs.mqtt.topics import OFFLINE, ONLINE, STOPPED, Topics

SUPERVISOR_SILENCE = 30.0
"""Seconds without a report, after which the retained state stops vouching for the node."""

Status = dict[str, Any]
"""What `edged status --json` prints."""

_COVER = ("arming_state", "arming_reason", "arming_until", "silenced")
_WORDING = ("problems", "warnings")
"""Their texts count seconds, so a change of text alone waits for the next heartbeat."""


class StatusPublisher:
    def __init__(self, link: BrokerLink, topics: Topics, settings: Mqtt) -> None:
        self._link = link
        self._topics = topics
        self._settings = settings
        self._node: Status = {}
        self._cameras: dict[str, Status] = {}
        self._reported_at = time.monotonic()
        self._reword_at = 0.0
        self._heartbeat_due = 0.0
        self._last_heartbeat: tuple[Connection, bool] | None = None
        self._retain(ONLINE)

    def update(self, status: Status, backlog: int) -> None:
        self._reported_at = time.monotonic()
        gone = self._cameras.keys() - status["cameras"].keys()
        self._cameras = {name: _camera_state(camera) for name, camera in status["cameras"].items()}
        self._follow_node(status)
        self._retain(ONLINE)
        self._clear_leftovers(gone)
        self._beat(status, backlog)

    def check_supervisor(self) -> None:
        """Call now and then, whether or not reports come."""
        if self._node and time.monotonic() - self._reported_at > SUPERVISOR_SILENCE:
            self._give_up("the supervisor is not responding")
            self._retain(ONLINE)

    def leave(self) -> None:
        if self._node:
            self._give_up(STOPPED)
        self._retain(OFFLINE)

    def _give_up(self, why: str) -> None:
        for camera in self._cameras.values():
            readings = {**(camera["readings"] or {}), "occupancy": None}
            camera.update(state="offline", healthy=False, detail=why, readings=readings)
        self._node.update(healthy=False, problems=[why], cameras=self._camera_health())
        self._reword_at = 0.0

    def _follow_node(self, status: Status) -> None:
        cameras = self._cameras.values()
        node = {
            "node": status.get("node"),
            "software_version": status.get("version"),
            "config_hash": status.get("config_hash"),
            "healthy": status["healthy"],
            "problems": status.get("problems", []),
            "warnings": status.get("warnings", []),
            "started": self._node.get("started") or timestamp(time.time() - status["uptime"]),
            "armed": any(camera["armed"] for camera in cameras),
            "arming": any(camera["arming"] for camera in cameras),
            **{key: status.get(key) for key in _COVER},
            "cameras": self._camera_health(),
        }
        if _gist(node) != _gist(self._node) or self._reported_at >= self._reword_at:
            self._node = node
            self._reword_at = self._reported_at + self._settings.heartbeat

    def _camera_health(self) -> dict[str, bool]:
        return {name: camera["healthy"] for name, camera in self._cameras.items()}

    def _retain(self, node_status: bytes) -> None:
        topics = {self._topics.status: node_status}
        for name, camera in self._cameras.items():
            topics[self._topics.camera_state(name)] = encode({"version": PAYLOAD_VERSION, **camera})
            topics[self._topics.camera_status(name)] = ONLINE if camera["healthy"] else OFFLINE
        if self._node:
            topics[self._topics.state] = encode({"version": PAYLOAD_VERSION, **self._node})
        if self._link.session.retained.replace(topics):
            self._link.wake()

    def _clear_leftovers(self, gone: Iterable[str]) -> None:
        """Only once the cameras are known, or all that the broker retains would look stale."""
        session = self._link.session
        for topic_filter in self._topics.retained_by_cameras:
            session.on_stored(topic_filter, session.retained.found)
        session.on_stored(self._topics.picture_ids, self._found_picture)
        for name in gone if self._settings.pictures else ():
            self._found_picture(self._topics.latest_picture_id(name))
            self._link.wake()

    def _found_picture(self, id_topic: str) -> None:
        wanted = self._cameras if self._settings.pictures else ()
        if id_topic not in map(self._topics.latest_picture_id, wanted):
            self._link.session.retained.found(self._topics.picture_beside(id_topic))
            self._link.session.retained.found(id_topic)

    def _beat(self, status: Status, backlog: int) -> None:
        """Driven by the supervisor's reports, so the heartbeat stops if the supervisor does."""
        connection, now = self._link.connection, time.monotonic()
        situation = (connection, status["healthy"])
        nothing_new = situation == self._last_heartbeat and now < self._heartbeat_due
        if nothing_new or not connection.accepted:
            return
        self._last_heartbeat = situation
        self._heartbeat_due = now + self._settings.heartbeat
        heartbeat = {
            "version": PAYLOAD_VERSION,
            "time": timestamp(time.time()),
            "interval": self._settings.heartbeat,
            **{key: status.get(key) for key in ("node", "healthy", "problems", "uptime")},
            "cameras": {name: camera["state"] for name, camera in status["cameras"].items()},
            "backlog": backlog,
        }
        # QoS 0, or old heartbeats would crowd out alarms in an absent subscriber's queue.
        connection.send(Message(self._topics.heartbeat, encode(heartbeat), qos=0))
        self._link.wake()


def _camera_state(camera: Status) -> Status:
    return {
        **{key: camera.get(key) for key in ("state", "healthy", "detail", "armed")},
        "arming": camera.get("arming_in") is not None,
        **{key: camera.get(key) for key in _COVER},
        "readings": camera.get("readings"),
    }


def _gist(node: Status) -> Status:
    return {key: len(value) if key in _WORDING else value for key, value in node.items()}
