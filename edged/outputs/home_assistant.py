"""Keep Home Assistant's picture of the node true: one retained message for each entity."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from edged.config.camera import Camera
from edged.config.outputs import Mqtt
from edged.config.rules import Rule, rule_types
from edged.config.schema import Config
from edged.core.events import encode
from edged.outputs.mqtt.link import BrokerLink
from edged.outputs.mqtt.session import Message, Subscription
from edged.outputs.mqtt.topics import OFFLINE, ONLINE, Topics

SLUG_LENGTH = 32
DIGEST_BYTES = 6

ALARM_TYPES = [*rule_types(), "tamper", "test"]
FAULT_TYPES = ["fault", "recovered"]
OTHER_ALARM = "other"
"""For an alarm from a user's own stage."""


# Users' names as Home Assistant's ids, and inside its templates.


def identifier(*names: str) -> str:
    """Readable where the names allow it, and distinct whatever they are."""
    slug = re.sub(r"[^a-z0-9]+", "_", " ".join(names).lower())[:SLUG_LENGTH].strip("_")
    exact = json.dumps(names).encode()
    digest = hashlib.blake2b(exact, digest_size=DIGEST_BYTES).hexdigest()
    return f"{slug}_{digest}".lstrip("_")


def literal(name: str) -> str:
    """A Jinja string that can hold no code."""
    escaped = re.sub(r"[^A-Za-z0-9 _-]", lambda found: f"\\U{ord(found[0]):08x}", name)
    return f"'{escaped}'"


class Entity(NamedTuple):
    """One entity, and how it reads edged's ordinary topics."""

    component: str
    key: tuple[str, ...]
    """Tells it from the others of its device, for good."""
    fields: dict[str, Any]
    needs_online: tuple[str, ...] = ()
    """Status topics. Events and pictures have none: what has happened stays true, and Home
    Assistant hides whatever comes for an unavailable entity."""


def node_entities(topics: Topics, settings: Mqtt) -> Iterator[Entity]:
    node_online = (topics.status,)
    yield Entity("binary_sensor", ("online",), _online(topics.status))
    health = {
        "name": "Health",
        "device_class": "problem",
        **_flag(topics.state, "not value_json.healthy"),
        **_attributes(topics.state, "problems", "warnings"),
    }
    yield Entity("binary_sensor", ("health",), health, node_online)
    faults = _events("Fault", topics.event(None), FAULT_TYPES, f"value_json.type in {FAULT_TYPES}")
    yield Entity("event", ("fault",), {**faults, "entity_category": "diagnostic"})
    yield from _arming(topics.state, topics.arm(None), settings, node_online)


def camera_entities(name: str, camera: Camera, topics: Topics, settings: Mqtt) -> Iterator[Entity]:
    state, events = topics.camera_state(name), topics.event(name)
    node_online = (topics.status,)
    watched = (topics.status, topics.camera_status(name))
    online = {**_online(topics.camera_status(name)), **_attributes(state, "detail")}
    yield Entity("binary_sensor", ("online",), online, node_online)
    yield Entity("event", ("alarm",), _alarms(events))
    yield from _arming(state, topics.arm(name), settings, node_online)
    if settings.pictures:
        picture = {
            "name": "Picture",
            "image_topic": topics.latest_picture(name),
            "content_type": "image/jpeg",
            **_attributes(topics.latest_picture_id(name), "id"),
        }
        yield Entity("image", ("picture",), picture)
    if camera.tamper:
        tamper = {"name": "Tamper", "device_class": "tamper", **_flag(state, _reading("tamper"))}
        yield Entity("binary_sensor", ("tamper",), tamper, watched)
    for rule in camera.rules:
        if rule.alarm:
            yield Entity("event", (rule.name, "event"), _rule_events(rule, events))
        for component, key, fields in _rule_readings(rule, state):
            yield Entity(component, (rule.name, key), fields, watched)


def _online(status: str) -> dict[str, Any]:
    return {
        "name": "Online",
        "device_class": "connectivity",
        "entity_category": "diagnostic",
        "state_topic": status,
        "payload_on": ONLINE.decode(),
        "payload_off": OFFLINE.decode(),
    }


def _arming(
    state: str, command: str, settings: Mqtt, needs_online: tuple[str, ...]
) -> Iterator[Entity]:
    fields = {
        "name": "Armed",
        "icon": "mdi:shield-home",
        **_flag(state, "value_json.armed and not value_json.silenced or value_json.arming"),
        **_attributes(state, "arming"),
    }
    if not settings.takes_commands:
        yield Entity("binary_sensor", ("armed",), fields, needs_online)
    else:
        yield Entity(
            "switch", ("arm",), {**fields, "command_topic": command, "qos": 1}, needs_online
        )
    cover = {
        "name": "Arming",
        "icon": "mdi:shield-half-full",
        "state_topic": state,
        "value_template": _shown("value_json.arming_state"),
        **_attributes(state, "arming_reason", "arming_until", "silenced"),
    }
    yield Entity("sensor", ("arming",), cover, needs_online)


def _alarms(topic: str) -> dict[str, Any]:
    is_alarm = "value_json.get('rule') or value_json.get('state') == 'tampered'"
    kind = f"value_json.type if value_json.type in {ALARM_TYPES} else '{OTHER_ALARM}'"
    wanted = f"{is_alarm} or value_json.type == 'test'"
    return _events("Alarm", topic, [*ALARM_TYPES, OTHER_ALARM], wanted, kind)


def _rule_events(rule: Rule, topic: str) -> dict[str, Any]:
    wanted = f"value_json.get('rule') == {literal(rule.name)} and value_json.type == '{rule.kind}'"
    if rule.directions:
        return _events(rule.name, topic, list(rule.directions), wanted, "value_json.direction")
    return _events(rule.name, topic, [rule.kind], wanted)


def _rule_readings(rule: Rule, state: str) -> Iterator[tuple[str, str, dict[str, Any]]]:
    def number(what: str, state_class: str, *keys: str) -> tuple[str, str, dict[str, Any]]:
        fields = {"name": f"{rule.name} {what}", "icon": "mdi:counter", "state_class": state_class}
        template = _shown(_reading(*keys))
        return "sensor", what, {**fields, "state_topic": state, "value_template": template}

    if rule.reading == "counts":
        for direction in rule.directions:
            yield number(direction, "total_increasing", "counts", rule.name, direction)
    elif rule.reading == "occupancy":
        yield number("count", "measurement", "occupancy", rule.name)
        count = _reading("occupancy", rule.name)
        occupied = {
            "name": f"{rule.name} occupied",
            "device_class": "occupancy",
            "state_topic": state,
            "value_template": _shown(f"none if {count} is none else 'ON' if {count} else 'OFF'"),
        }
        yield "binary_sensor", "occupied", occupied


def _events(
    name: str, topic: str, types: list[str], wanted: str, kind: str = "value_json.type"
) -> dict[str, Any]:
    """Every field of the event becomes an attribute."""
    event = f"dict(value_json, event_type=({kind})) | tojson"
    template = _shown(f"{event} if {wanted} else none")
    return {"name": name, "state_topic": topic, "event_types": types, "value_template": template}


def _flag(topic: str, condition: str) -> dict[str, Any]:
    return {"state_topic": topic, "value_template": _shown(f"'ON' if {condition} else 'OFF'")}


def _attributes(topic: str, *keys: str) -> dict[str, Any]:
    chosen = ", ".join(f"{key}=value_json.{key}" for key in keys)
    template = _shown(f"dict({chosen}) | tojson", otherwise="dict()")
    return {"json_attributes_topic": topic, "json_attributes_template": template}


def _reading(*keys: str) -> str:
    """An expression that is `none` where the camera's state lacks any of the keys."""
    expression = "value_json.readings"
    for key in keys:
        expression = f"({expression} or dict()).get({literal(key)})"
    return expression


def _shown(expression: str, otherwise: str = "none") -> str:
    """`otherwise` is for a topic that is being cleared."""
    return f"{{{{ ({expression}) if value_json is defined else {otherwise} }}}}"


class Announcements:
    """A node's discovery topics and their payloads."""

    def __init__(self, settings: Mqtt, node: str) -> None:
        self._settings = settings
        self._topics = Topics(settings.prefix, node)
        self._node_id = identifier(settings.prefix, node)
        self.all = self._topic("+", "+")
        self.home_assistant_status = f"{settings.discovery_prefix}/status"

    def of(self, config: Config) -> dict[str, bytes]:
        device = {"identifiers": [self._node_id], "name": config.node, "model": "Node"}
        messages = self._device((), device, node_entities(self._topics, self._settings))
        for name, camera in config.cameras.items():
            device = {
                "identifiers": [f"{self._node_id}_{identifier(name)}"],
                "name": name,
                "model": "Camera",
                "via_device": self._node_id,
            }
            entities = camera_entities(name, camera, self._topics, self._settings)
            messages |= self._device((name,), device, entities)
        return messages

    def alarm_topic(self, camera: str) -> str:
        """Of the entity on which all of a camera's alarms appear."""
        return self._topic("event", identifier(camera, "alarm"))

    def _device(
        self, path: tuple[str, ...], device: dict[str, Any], entities: Iterable[Entity]
    ) -> dict[str, bytes]:
        messages = {}
        for entity in entities:
            object_id = identifier(*path, *entity.key)
            payload = {
                **entity.fields,
                "unique_id": f"{self._node_id}_{object_id}",
                "device": {**device, "manufacturer": "edged"},
                "origin": {"name": "edged"},
            }
            if entity.needs_online:
                payload["availability"] = [{"topic": topic} for topic in entity.needs_online]
                payload["availability_mode"] = "all"
            messages[self._topic(entity.component, object_id)] = encode(payload)
        return messages

    def _topic(self, component: str, object_id: str) -> str:
        return f"{self._settings.discovery_prefix}/{component}/{self._node_id}/{object_id}/config"


class Discovery:
    def __init__(self, link: BrokerLink, settings: Mqtt, node: str) -> None:
        self._link = link
        self._on = settings.discovery
        self._announcements = Announcements(settings, node)
        self._marker = Topics(settings.prefix, node).discovered

    def follow(self, config: Config) -> None:
        extras = self._link.extras
        if self._on:
            extras.retained.replace({self._marker: b"true", **self._announcements.of(config)})
            extras.on_stored(self._announcements.all, extras.retained.found)
            status = self._announcements.home_assistant_status
            extras.subscriptions[status] = Subscription(self._on_home_assistant_status)
        else:
            extras.on_stored(self._marker, self._withdraw)
        self._link.wake()

    def _on_home_assistant_status(self, message: Message) -> None:
        if message.payload == ONLINE and not message.retain:
            self._link.announce_again()

    def _withdraw(self, marker: str) -> None:
        """Discovery was on in an earlier run. Only then is there cause to touch its topics."""
        extras = self._link.extras
        extras.on_stored(self._announcements.all, extras.retained.found)
        extras.retained.found(marker)
