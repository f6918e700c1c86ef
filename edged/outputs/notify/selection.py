"""Which events are worth a message to one destination, and how long each should wait first."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from edged.config.models import MOTION_LABEL
from edged.config.outputs import Notify
from edged.config.schema import Config
from edged.core.events import (
    RECOVERIES,
    TROUBLES,
    Event,
    is_alarm,
    is_recovery,
    moment_of,
    subject_of,
)
from edged.vision.rules.schedule import timetable_of

RULE_GAP = 10.0
"""Seconds after a message in which further rules of its incident are gathered into one more."""
BROKER_GRACE = 60.0  # seconds; a broker that restarts needs nobody
FLAPS, FLAP_WINDOW, FLAP_GRACE = 3, 3600.0, 300.0
"""A trouble that has come this often in so many seconds must last this long to be told again."""
REPEAT_AFTER = 6 * 3600.0  # for a fault that is raised again and again, and never ends
MAX_SUBJECTS = 1000


@dataclass
class _ToldIncident:
    id: object
    told_at: float
    severity: int
    rules: set[str]


@dataclass
class _ToldTrouble:
    began: deque[float] = field(default_factory=lambda: deque(maxlen=FLAPS))
    ended: bool = True


class Selection:
    def __init__(self, name: str, settings: Notify, config: Config) -> None:
        self._name = name
        self._incidents: dict[str, _ToldIncident] = {}
        self._troubles: dict[str, _ToldTrouble] = {}
        self.configure(settings, config)

    def configure(self, settings: Notify, config: Config) -> None:
        self._settings, self._remind = settings, config.incidents.remind
        self._timetable = timetable_of(settings.schedule, config)

    def is_on_duty(self, wall_time: float) -> bool:
        return self._timetable is None or self._timetable.is_armed(wall_time)

    def wait_for(self, event: Event, now: float) -> float | None:
        """Seconds until its message is due, or None if it gets none. `now` is monotonic."""
        if not self._settings.matches(event) or event.get("output") == self._name:
            return None
        if is_alarm(event):
            moment = moment_of(event)
            on_duty = moment is None or self.is_on_duty(moment.timestamp())
            return self._wait_for_alarm(event, now) if on_duty else None
        return self._wait_for_trouble(event, now) if _needs_a_person(event) else None

    def _wait_for_alarm(self, event: Event, now: float) -> float | None:
        camera, rule, level = (
            event["camera"],
            str(event.get("rule", event["type"])),
            severity(event),
        )
        told = self._incidents.get(camera)
        if told is None or told.id != event.get("incident"):
            self._incidents[camera] = _ToldIncident(event.get("incident"), now, level, {rule})
            return 0.0
        is_new_rule = rule not in told.rules
        told.rules.add(rule)
        if level > told.severity or now - told.told_at >= self._remind:
            told.severity, told.told_at = max(level, told.severity), now
        elif not is_new_rule:
            return None
        elif told.told_at <= now:
            told.told_at = max(now, told.told_at + RULE_GAP)
        return told.told_at - now

    def _wait_for_trouble(self, event: Event, now: float) -> float | None:
        if len(self._troubles) >= MAX_SUBJECTS:
            del self._troubles[next(iter(self._troubles))]
        told = self._troubles.setdefault(subject_of(event), _ToldTrouble())
        if is_recovery(event):
            told.ended = True
            return 0.0
        if not told.ended and now - told.began[-1] < REPEAT_AFTER:
            return None
        flaps = len(told.began) == FLAPS and now - told.began[0] < FLAP_WINDOW
        told.began.append(now)
        told.ended = False
        return FLAP_GRACE if flaps else BROKER_GRACE * (event.get("reason") == "broker_offline")


def severity(event: Event) -> int:
    """Something without a name, anything else, a person."""
    label = event.get("label")
    return 2 if label == "person" else 0 if label in (None, MOTION_LABEL) else 1


def over_before_told(held: Iterable[Event], waiting: Iterable[Event]) -> list[str]:
    """The ids of the `held` troubles whose recovery is `waiting` behind them, and of those."""
    held_ids = {event["id"] for event in held}
    open_troubles: dict[str, str] = {}
    over = []
    for event in waiting:
        if is_recovery(event):
            if trouble := open_troubles.pop(subject_of(event), None):
                over += [trouble, event["id"]]
        elif event["id"] in held_ids and not is_alarm(event):
            open_troubles[subject_of(event)] = event["id"]
    return over


def _needs_a_person(event: Event) -> bool:
    if event["type"] not in (*TROUBLES, *RECOVERIES):
        return False
    seen_already = event.get("reason") == "config_refused" and event.get("source") != "signal"
    return not (seen_already or event.get("action") == "restart")
