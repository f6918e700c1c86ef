"""When each action is to be on. The publisher does the switching, in `outputs/switch.py`."""

from __future__ import annotations

import time
from collections.abc import Callable

from edged.config.schema import Config
from edged.core.events import Event, is_alarm, is_late
from edged.outputs.destination import OnPeriod
from edged.vision.rules.schedule import timetable_of

Cause = tuple[str, str | None]
"""A camera and its rule. Disarming that withdraws its part in an action."""


class Actions:
    def __init__(self, config: Config, is_armed: Callable[[str, str | None], bool]) -> None:
        self._is_armed = is_armed
        self._causes: dict[str, dict[Cause, OnPeriod]] = {}
        self.follow(config)

    @property
    def periods(self) -> dict[str, OnPeriod]:
        return {name: _spanning(causes) for name, causes in self._causes.items() if causes}

    def follow(self, config: Config) -> None:
        self._config = config
        self._causes = {name: self._causes.get(name, {}) for name in config.actions}
        self._timetables = {
            name: timetable_of(action.schedule, config) for name, action in config.actions.items()
        }

    def take(self, event: Event, now: float) -> None:
        is_tamper = event["type"] == "tamper" and event.get("state") == "tampered"
        if not self._causes or not (is_tamper or is_alarm(event)) or is_late(event):
            return
        rule = event.get("rule")
        cause = event["camera"], rule if isinstance(rule, str) else None
        for name, action in self._config.actions.items():
            timetable, causes = self._timetables[name], self._causes[name]
            wanted = action.matches(event) and (not is_tamper or "tamper" in action.types)
            if wanted and (timetable is None or timetable.is_armed(time.time())):
                self._review(causes, now)
                start = _spanning(causes).start if causes else now + action.entry_delay
                asked_at = max(start, now)
                if self._is_armed(*cause):  # it may have been disarmed since the frame
                    causes[cause] = OnPeriod(start, asked_at + action.seconds, asked_at)

    def review(self, now: float) -> None:
        """Forget what is over, or has been disarmed."""
        for causes in self._causes.values():
            self._review(causes, now)

    def _review(self, causes: dict[Cause, OnPeriod], now: float) -> None:
        for cause, period in list(causes.items()):
            if now >= period.until or not self._is_armed(*cause):
                del causes[cause]


def _spanning(causes: dict[Cause, OnPeriod]) -> OnPeriod:
    starts, ends, asked = zip(*causes.values(), strict=True)
    return OnPeriod(min(starts), max(ends), max(asked))
