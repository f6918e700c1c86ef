"""An event in words. It may come from a user's stage, so none of its fields is relied on."""

from collections import UserDict
from collections.abc import Mapping
from typing import Any

from edged.config.rules import rule_types
from edged.core.events import Event

_NOT_DETAILS = {
    *("version", "id", "node", "stream_time", "picture_time", "box", "score", "incident"),
    *("time", "camera", "type", "label", "track_id", "attributes", "message"),
}
"""Fields that are of no use to a reader, and those that have a place of their own."""


def headline(event: Event, *, numbered: bool = False) -> str:
    """Such as `Car (pickup) crossed gate, in`. `numbered` adds the track's id."""
    who = subject(event, numbered=numbered)
    if not (text := _phrase(who, event)):
        details = _joined(", ", who, *map(event.get, ("rule", "direction", "reason", "state")))
        text = _joined(": ", event.get("type"), details)
    return text[:1].upper() + text[1:]


def in_full(event: Event) -> str:
    """Such as `drive: line: car #7 (pickup) crossed gate, in`, with the fields that this leaves."""
    fields, kind, who = _Unsaid(event), event.get("type"), subject(event, numbered=True)
    what = _joined(": ", kind, _phrase(who, fields) or who)
    if event.get("rule") == kind:  # a camera without rules has one that is named after its type
        fields.unsaid.pop("rule", None)
    details = (
        f"{name} {text}"
        for name, value in fields.unsaid.items()
        if name not in _NOT_DETAILS and value is not None and (text := _plain(value))
    )
    where = event.get("camera") or event.get("node")
    return _joined(": ", where, _joined(", ", what, *details), event.get("message"))


def subject(event: Event, *, numbered: bool = False) -> str:
    """Such as `car (pickup)`."""
    track_id, attributes = event.get("track_id"), event.get("attributes")
    labels = _plain(list(attributes.values())) if isinstance(attributes, dict) else ""
    number = numbered and track_id is not None and f"#{track_id}"
    return _joined(" ", event.get("label"), number, labels and f"({labels})")


class _Unsaid(UserDict[str, Any]):
    """An event that knows which of its fields a phrase has not read."""

    def __init__(self, event: Event) -> None:
        super().__init__(event)
        self.unsaid = dict(event)

    def __getitem__(self, name: str) -> Any:
        self.unsaid.pop(name, None)
        return super().__getitem__(name)


def _phrase(who: str, event: Mapping[str, Any]) -> str:
    """Empty unless the event has a rule's type."""
    rule_type = rule_types().get(str(event.get("type")))
    return rule_type.phrase(who, event).strip() if rule_type else ""


def _joined(separator: str, *parts: object) -> str:
    return separator.join(str(part) for part in parts if part)


def _plain(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:g}"
    if isinstance(value, list | tuple):
        return ", ".join(map(_plain, value))
    if isinstance(value, dict):
        if "label" in value:
            return str(value["label"])
        return " ".join(f"{name}={_plain(item)}" for name, item in value.items())
    return str(value)
