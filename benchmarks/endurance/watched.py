"""`edged`, which also writes each event to a ledger as it is raised, out of the faults' reach."""

import functools
import json
import os
import time

from edged.cli import run
from edged.cli.main import main
from edged.core.events import Event
from edged.daemon.supervisor import run_daemon


def enter(event: Event) -> None:
    entry = {"at": time.monotonic(), "run": os.getpid(), "event": event}
    os.write(ledger, f"{json.dumps(entry)}\n".encode())


if __name__ == "__main__":
    ledger = os.open(os.environ["LEDGER_FILE"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    vars(run)["run_daemon"] = functools.partial(run_daemon, listener=enter)
    main()
