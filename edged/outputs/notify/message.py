"""Events as a message that a person reads on a phone."""

import time
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple
from urllib.parse import quote

from edged.config.scalars import zone_of
from edged.config.schema import Config
from edged.core.events import Event, is_alarm, is_recovery, moment_of
from edged.drawing.wording import headline
from edged.outputs.notify.selection import severity
from edged.outputs.terminal import printable

MAX_LINES = 10
MAX_SENTENCE = 300


class Notification(NamedTuple):
    title: str
    body: str
    level: str
    """Apprise's name for it, which some services show as a colour."""


def main_event(events: Sequence[Event]) -> Event:
    """The one whose picture and link a message gets: the worst, and of those the latest."""
    return max(
        reversed(events),
        key=lambda event: (is_alarm(event), severity(event), "stream_time" in event),
    )


def single(events: Sequence[Event], config: Config) -> Notification:
    """Of one event, or of alarms of one incident."""
    event = main_event(events)
    others = dict.fromkeys(
        str(each.get("rule", each["type"])) for each in events if each is not event
    )
    also = f", with alarms from {', '.join(others)}" if others else ""
    where = event["camera"] or event["node"]
    if is_alarm(event):
        title, level = f"Alarm at {where}", "warning"
    elif is_recovery(event):
        title, level = f"Back to normal at {where}", "success"
    else:
        title, level = f"Problem at {where}", "failure"
    sentence = _shortened(f"{_what_happened(event)}{also}")
    return Notification(title, f"{sentence} ({_when(event, config)}).{_link(event, config)}", level)


def summary(events: Sequence[Event], config: Config) -> Notification:
    alarms = sum(map(is_alarm, events))
    counts = ((alarms, "alarm"), (len(events) - alarms, "other event"))
    what = " and ".join(f"{count} {noun}{'s' * (count > 1)}" for count, noun in counts if count)
    lines = [
        f"{_when(each, config)} {_shortened(_what_happened(each))}" for each in events[-MAX_LINES:]
    ]
    latest = f" The latest {MAX_LINES}:" if len(events) > MAX_LINES else ""
    body = "\n".join([f"{what} since {_when(events[0], config)}.{latest}", *lines])
    return Notification(
        f"{what} at {config.node}", body + _link(main_event(events), config), "warning"
    )


def _what_happened(event: Event) -> str:
    kind, camera, message = event["type"], event["camera"], str(event.get("message", ""))
    if is_alarm(event):
        return f"{headline(event)}, on camera {camera}"
    if kind == "tamper":
        state = "has its view back" if is_recovery(event) else f"seems to be {event.get('reason')}"
        return f"Camera {camera} {state}"
    if kind == "camera_online":
        return f"Camera {camera} is online again"
    if kind == "camera_offline":
        return f"Camera {camera} is offline: {message}"
    return message[:1].upper() + message[1:].removesuffix(".") or headline(event)


def _shortened(text: str) -> str:
    text = printable(text)
    return text if len(text) <= MAX_SENTENCE else f"{text[: MAX_SENTENCE - 1]}…"


def _when(event: Event, config: Config) -> str:
    """With the date, unless that is today."""
    zone = zone_of(config.timezone)
    now = datetime.fromtimestamp(time.time()).astimezone(zone)
    local = (moment_of(event) or now).astimezone(zone)
    return f"{local:%H:%M:%S}" if local.date() == now.date() else f"{local:%Y-%m-%d %H:%M}"


def _link(event: Event, config: Config) -> str:
    if not (config.web and config.web.url and config.evidence.history):
        return ""
    return f"\n{config.web.url.rstrip('/')}/#/events?id={quote(event['id'])}"
