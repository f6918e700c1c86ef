"""Gives orders to arm and disarm, and knows from them alone which cameras must be armed."""

from __future__ import annotations

import contextlib
import math
import random
import time
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.endurance.site import CAMERAS, NODE, Site, Status
from edged.core.errors import EdgedError
from edged.daemon.control import ask

ANSWER_S = 6.0
LOOKS = 20
LATE_S = 15.0
"""How long after it was given an order that got no answer may still arrive."""
CLOCK_REVIEW_S = 20.0


class Order(NamedTuple):
    camera: str | None
    armed: bool
    over_mqtt: bool


@dataclass
class Leave:
    """A time in which a camera may be disarmed, on the monotonic clock."""

    begins: float
    ends: float = math.inf
    unsure_until: float = 0.0
    dated_ahead: bool = False


class Orders:
    def __init__(self, site: Site) -> None:
        self.leaves: dict[str, list[Leave]] = {camera: [] for camera in CAMERAS}
        self.tally: Counter[str] = Counter()
        self.wrongly_disarmed: list[str] = []
        self._site = site

    def choose(self, dice: random.Random, status: Status) -> Order:
        """Mostly the opposite of how a camera stands, so that a lost order shows."""
        off = [name for name, camera in status["cameras"].items() if not camera["armed"]]
        if dice.random() < 0.1:
            return Order(None, dice.random() < 0.8, over_mqtt=False)
        camera = dice.choice(off if off and dice.random() < 0.6 else CAMERAS)
        return Order(camera, camera in off, over_mqtt=dice.random() < 0.3)

    def give(self, order: Order) -> None:
        """An arm binds once it is answered. A disarm may count from the moment that it is sent."""
        cameras = [order.camera] if order.camera else list(CAMERAS)
        sent_at, offset = time.monotonic(), self._site.clock.offset
        answered = self._publish(order) if order.over_mqtt else self._ask(order)
        self.tally["given"] += 1
        self.tally["answered"] += answered
        for camera in cameras:
            leave = self._open_leave(camera)
            if order.armed:
                if answered and leave and sent_at > leave.unsure_until:
                    leave.ends = time.monotonic()
                continue
            if leave is None:
                self.leaves[camera].append(leave := Leave(sent_at))
            leave.dated_ahead = answered and offset == self._site.clock.offset > 0
            if not answered:
                leave.unsure_until = time.monotonic() + LATE_S

    def check(self, after: str) -> None:
        """Call when the clock is right and no order is under way."""
        status = self._site.status()
        for camera in CAMERAS:
            leave = self._open_leave(camera)
            if leave and leave.dated_ahead and leave.begins > leave.unsure_until:
                self.tally["disarms dated ahead"] += 1
                status = self._once_armed(camera)
                leave.ends, leave = time.monotonic(), None
            state = status["cameras"][camera]
            if leave and state["armed"] and time.monotonic() > leave.unsure_until:
                # Be it by doubt or by an order that got no answer: what looks armed must stay so.
                leave.ends, leave = time.monotonic(), None
            self.tally["checks of an armed camera"] += leave is None
            if leave is None and state["arming_state"] != "armed":
                self.wrongly_disarmed.append(f"{camera} is {state['arming_reason']} after {after}")
                self.leaves[camera].append(Leave(0.0))  # told once

    def _once_armed(self, camera: str) -> Status:
        give_up_at = time.monotonic() + CLOCK_REVIEW_S
        status: Status = self._site.daemon.wait_for(
            lambda now: now["cameras"][camera]["armed"] or time.monotonic() > give_up_at
        )
        return status

    def _open_leave(self, camera: str) -> Leave | None:
        return next((leave for leave in self.leaves[camera][-1:] if leave.ends == math.inf), None)

    def _ask(self, order: Order) -> bool:
        with contextlib.suppress(EdgedError):
            state_dir = self._site.daemon.state_dir
            ask(state_dir, "arm", ANSWER_S, camera=order.camera, armed=order.armed)
            return True
        return False

    def _publish(self, order: Order) -> bool:
        """Its answer is the camera's status. It is not queued for a broker that is away."""
        site = self._site
        site.heard.send(f"edged/{NODE}/{order.camera}/armed/set", "ON" if order.armed else "OFF")
        for _ in range(LOOKS):
            time.sleep(0.05)
            if status := site.daemon.status():
                state = status["cameras"][order.camera]
                if state["armed"] == order.armed and "MQTT" in state["arming_reason"]:
                    return True
        return False
