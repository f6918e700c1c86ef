"""Which of a camera's rules are armed, why, and until when: as data, and in words."""

from __future__ import annotations

import math
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from edged.config.scalars import zone_of
from edged.core.events import timestamp
from edged.core.frame import ArmCommand
from edged.vision.rules.schedule import Timetable, is_plausible, order_holds, rule_is_armed

SOURCES = {
    "cli": "from the command line",
    "web": "from the web page or API",
    "mqtt": "over MQTT",
    "doubt": "because the last order is in doubt",
}
UNSAVED = "arming will not survive a restart"
_REASONS = {"schedule": "by schedule", "clock": "because the clock is wrong", "default": ""}


class _RuleArming(NamedTuple):
    armed: bool
    why: str
    until: float


def camera_arm_status(
    timetables: Mapping[str, Timetable | None],
    order: ArmCommand | None,
    source: str,
    wall_time: float,
    zone: str | None,
) -> dict[str, Any]:
    """`timetables` is by rule, and `source` is where the order came from."""
    rules = {name: _rule(order, timetable, wall_time) for name, timetable in timetables.items()}
    alike: dict[_RuleArming, list[str]] = {}
    for name, rule in sorted(rules.items(), key=lambda item: item[1].armed):
        alike.setdefault(rule, []).append(name)
    reasons = [
        (f"{', '.join(names)}: " if len(alike) > 1 else "") + _in_words(rule, source, zone)
        for rule, names in alike.items()
    ]
    armed = [rule.armed for rule in rules.values()]
    return {
        "armed": any(armed),
        "arming_state": "armed" if all(armed) else "partly armed" if any(armed) else "disarmed",
        "arming_reason": "; ".join(reasons),
        "arming_until": _moment(min(rule.until for rule in rules.values())),
        "silenced": [name for name, r in rules.items() if not r.armed and r.why == "order"],
        "rules": {name: r._asdict() | {"until": _moment(r.until)} for name, r in rules.items()},
    }


def node_arm_status(cameras: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """The same for all cameras together. Here `silenced` names cameras."""
    states = {camera["arming_state"] for camera in cameras.values()}
    alike: dict[str, list[str]] = {}
    for name, camera in cameras.items():
        alike.setdefault(camera["arming_reason"], []).append(name)
    reasons = [
        f"{', '.join(names)} ({reason})" if len(alike) > 1 else reason
        for reason, names in alike.items()
    ]
    changes = filter(None, (camera["arming_until"] for camera in cameras.values()))
    return {
        "armed": any(camera["armed"] for camera in cameras.values()),
        "arming_state": "partly armed" if len(states) > 1 else next(iter(states), "disarmed"),
        "arming_reason": ", ".join(reasons),
        "arming_until": min(changes, default=None),
        "silenced": [name for name, camera in cameras.items() if camera["silenced"]],
    }


def _rule(order: ArmCommand | None, timetable: Timetable | None, wall_time: float) -> _RuleArming:
    armed = rule_is_armed(order, timetable, wall_time)
    if timetable is None:
        return _RuleArming(armed, "order" if order else "default", math.inf)
    ordered = order is not None and order_holds(order, timetable, wall_time)
    if not is_plausible(wall_time):
        return _RuleArming(armed, "order" if ordered else "clock", math.inf)
    until = timetable.next_change(wall_time)
    if until < math.inf and timetable.is_armed(until) == armed:  # the schedule takes over
        until = timetable.next_change(until)
    return _RuleArming(armed, "order" if ordered else "schedule", until)


def _in_words(rule: _RuleArming, source: str, zone: str | None) -> str:
    why = SOURCES.get(source, "by an order") if rule.why == "order" else _REASONS[rule.why]
    if rule.until < math.inf:
        local = datetime.fromtimestamp(rule.until).astimezone(zone_of(zone))
        until = f"until {local:%Y-%m-%d %H:%M %Z}"
    else:
        until = "" if rule.armed else "until the next order"
    return " ".join(filter(None, ["armed" if rule.armed else "disarmed", why, until]))


def _moment(wall_time: float) -> str | None:
    return timestamp(wall_time) if wall_time < math.inf else None
