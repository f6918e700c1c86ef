"""Calls a URL while the node is healthy, so that a service elsewhere notices when it is not."""

import contextlib
import logging
import math
import threading
import time

from edged.config.outputs import DeadMansSwitch
from edged.core.errors import ConfigError
from edged.outputs.destination import DeliveryError
from edged.outputs.http import HttpClient

log = logging.getLogger(__name__)

RETRY_AFTER = 10.0


class DeadMansCaller:
    """Only a report of health starts a call, so a supervisor that has hung makes none."""

    def __init__(self, settings: DeadMansSwitch) -> None:
        self.settings = settings
        self.problem = ""
        self._due_at = 0.0

    def report(self, *, healthy: bool) -> None:
        if healthy and time.monotonic() >= self._due_at:
            self._due_at = math.inf
            threading.Thread(target=self._call, name="dead man's switch", daemon=True).start()

    def _call(self) -> None:
        began, wait = time.monotonic(), min(self.settings.interval, RETRY_AFTER)
        try:
            with contextlib.closing(HttpClient("dead_mans_switch", self.settings)) as client:
                client.request("GET")
            self.problem, wait = "", self.settings.interval
        except (DeliveryError, ConfigError) as error:
            problem = f"the dead man's switch at {self.settings.address} is not reached: {error}"
            if problem != self.problem:
                log.warning("%s", problem)
            self.problem = problem
        finally:
            self._due_at = began + wait - 0.5  # reports come about once a second
