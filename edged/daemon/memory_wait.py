"""Before a start: waiting, and saying so, while other programs hold the memory that it needs."""

from __future__ import annotations

import contextlib
import logging
import signal
import time
from typing import Any

from edged.daemon.budget import Budget
from edged.daemon.control import Commands, ControlServer
from edged.daemon.notify import Notifier
from edged.daemon.plan import Plan
from edged.daemon.process.loop import Loop
from edged.daemon.state_dir import Claim
from edged.daemon.status import waiting_status
from edged.errors import PassingError

log = logging.getLogger(__name__)

RETRY_S = 1.0


def wait_for_memory(plan: Plan, claim: Claim) -> bool:
    """False if a signal ended the wait. A config that could never fit is refused."""
    budget, began_at = Budget.of(plan), time.monotonic()
    if not (shortage := budget.shortage()):
        return True
    log.warning("%s", shortage)
    stops: list[int] = []

    def status() -> dict[str, Any]:
        return waiting_status(plan, shortage or "starting", began_at)

    def refuse(armed: Any = None, camera: Any = None, delay: Any = None) -> None:
        raise PassingError(f"the daemon is {shortage}")

    commands: Commands = {"status": status, "recent": list, "reload": refuse, "arm": refuse}
    notifier = Notifier()
    with (
        contextlib.closing(Loop()) as loop,
        contextlib.closing(ControlServer(claim, commands)) as control,
    ):
        loop.on_signal(signal.SIGTERM, lambda: stops.append(signal.SIGTERM))
        loop.on_signal(signal.SIGINT, lambda: stops.append(signal.SIGINT))
        loop.on_signal(signal.SIGHUP, lambda: None)
        loop.watch(control.fileno(), control.serve)
        notifier.ready()  # or the board's boot would wait too
        while not stops and (shortage := budget.shortage()):
            notifier.status(shortage)
            notifier.watchdog()
            control.serve()
            loop.wait(RETRY_S)
    return not stops
