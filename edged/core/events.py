"""The event: one JSON object, the same in files and on MQTT."""

import time
import uuid
from datetime import datetime, timezone
from typing import Any

import msgspec

EVENT_VERSION = 1

Event = dict[str, Any]


PAYLOAD_VERSION = 1
"""Of the JSON messages that are not events."""
LATE_AFTER = 5.0
"""Seconds after its `time` at which even an event that never waited in an outbox is late."""

TROUBLES = ("tamper", "camera_offline", "fault")
RECOVERIES = {"camera_online": "camera_offline", "recovered": "fault"}
"""With the type of event that each ends. Tamper ends with a `state` of `restored`."""


def make_event(kind: str, node: str, camera: str | None, wall_time: float, **fields: Any) -> Event:
    """Give an event its id, which stays the same however often it is delivered."""
    return {
        "version": EVENT_VERSION,
        "id": uuid.uuid4().hex,
        "type": kind,
        "node": node,
        "camera": camera,
        "time": timestamp(wall_time),
        **fields,
    }


def is_alarm(event: Event) -> bool:
    """Whether a rule, or a user's own stage, raised it about something in a frame."""
    return "stream_time" in event and event["type"] not in (*TROUBLES, *RECOVERIES)


def timestamp(wall_time: float) -> str:
    moment = datetime.fromtimestamp(wall_time, timezone.utc)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


# Events as the outputs read and write them. One that raised here would be sent for ever.


def encode(fields: dict[str, Any]) -> bytes:
    """JSON of whatever a user's stage may have put in an event."""
    return msgspec.json.encode(_with_storable_text(fields), enc_hook=_plain)


def storable(value: object) -> str:
    """As text without lone surrogates, which neither JSON nor SQLite takes."""
    return str(value).encode(errors="backslashreplace").decode()


def moment_of(event: Event) -> datetime | None:
    try:
        return datetime.fromisoformat(str(event.get("time")).replace("Z", "+00:00"))
    except ValueError:
        return None


def is_late(event: Event) -> bool:
    moment = moment_of(event)
    return moment is not None and time.time() - moment.timestamp() > LATE_AFTER


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else storable(value)


def _with_storable_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {storable(key): _with_storable_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_storable_text, value))
    return storable(value) if isinstance(value, str) else value


def is_recovery(event: Event) -> bool:
    return event["type"] in RECOVERIES or (event["type"], event.get("state")) == (
        "tamper",
        "restored",
    )


def subject_of(event: Event) -> str:
    """The same for a trouble and for its recovery."""
    kind, reason = RECOVERIES.get(event["type"], event["type"]), str(event.get("reason"))
    if kind == "tamper" or reason.startswith("stage_"):
        reason = ""
    return repr((kind, event["camera"], reason, event.get("stage"), event.get("output")))
