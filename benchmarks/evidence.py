"""What pictures, history and clips add: `python -m benchmarks.evidence`.

Four daemons watch one 1080p camera of traffic at the same time, so changes of pace cancel out.
"""

from __future__ import annotations

import contextlib
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.speed import clips
from benchmarks.speed.site import SLOW_FPS, Site, Stopwatch, open_site, warm_up
from edged.cli.tables import print_table
from edged.evidence.history import History
from harness.daemon import Daemon
from harness.needs import data

SECONDS = 60
FILL_S = 35.0  # for the packet ring to go round once
LINE = {"name": "near", "type": "line", "points": [[0, 0.8], [1, 0.8]]}
COLUMNS = (
    *("evidence", "alarms", "PSS MB", "of which evidence", "record", "shared"),
    *("% of a core", "of which evidence", "record", "supervisor", "ms per alarm"),
)


def start(site: Site, folder: str, evidence: dict[str, Any], **camera: Any) -> Daemon:
    config = {
        "node": Path(folder).name,
        "model_dir": data("models"),
        "mqtt": {"port": site.broker.port},
        "evidence": evidence,
        "cameras": {"road": {"source": site.urls[0], "fps": SLOW_FPS, "rules": [LINE], **camera}},
    }
    return Daemon(folder, config)


def main() -> None:
    with open_site([clips.TRAFFIC_H264]) as site, contextlib.ExitStack() as running:
        settings: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
            "off": ({"history": False, "pictures": False}, {}),
            "default": ({}, {}),
            "clips": ({"clips": True}, {}),
            "clip_source": ({}, {"clip_source": site.urls[0]}),
        }
        daemons = {}
        for name, (evidence, camera) in settings.items():
            folder = running.enter_context(tempfile.TemporaryDirectory())
            daemons[name] = running.enter_context(start(site, folder, evidence, **camera))
        warm_up(*daemons.values(), seconds=FILL_S)
        stopwatches = {name: Stopwatch(site, daemon, SLOW_FPS) for name, daemon in daemons.items()}
        before = {name: History(each.state_dir).last_position() for name, each in daemons.items()}
        time.sleep(SECONDS)
        rows = []
        for name, daemon in daemons.items():
            usage = stopwatches[name].stop()
            alarms = History(daemon.state_dir).last_position() - before[name]
            memory, sides = usage.memory, ("evidence", "record.road")
            megabytes = [memory.pss, *(memory.private.get(s, 0) for s in sides), memory.frames]
            cores = [usage.total_cores, *(usage.cores.get(s, 0) for s in (*sides, "supervisor"))]
            each = 1000 * cores[1] * usage.seconds / max(alarms, 1)
            figures = [*megabytes, *(100 * share for share in cores), each]
            rows.append([name + usage.caveat, alarms, *(round(figure, 1) for figure in figures)])
    print_table(COLUMNS, rows)


if __name__ == "__main__":
    main()
