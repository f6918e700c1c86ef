"""What publishing costs: an alarm's delay to a subscriber, and a full outbox at start.

Run `python -m benchmarks.outbox > /dev/null`; the figures go to stderr. It needs mosquitto.
"""

import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from edged.core.events import Event, make_event
from edged.outputs.outbox import Outbox
from harness.broker import Broker, Subscriber
from harness.publishing import publishing

ALARMS = 500
BACKLOG = 3000
DEFAULT_LIMIT_BYTES = 64_000_000


def alarm() -> Event:
    return make_event(
        "line",
        "garage",
        "drive",
        time.time(),
        rule="gate",
        stream_time=12345.6,
        direction="in",
        track_id=712,
        label="car",
        score=0.86,
        box=[0.4112, 0.3212, 0.5812, 0.5512],
        attributes={"type": {"label": "pickup", "score": 0.71}},
        degraded=[],
    )


def show(name: str, figure: str) -> None:
    print(f"{name:36} {figure}", file=sys.stderr)


def spread(seconds: list[float]) -> str:
    cuts = statistics.quantiles(seconds, n=100)
    return f"median {cuts[49] * 1e3:.1f} ms, 95th percentile {cuts[94] * 1e3:.1f} ms"


def measure_delivery(folder: Path) -> None:
    with closing(Outbox(folder, "mqtt", DEFAULT_LIMIT_BYTES, "garage", print)) as outbox:
        outbox.add(alarm() for _ in range(BACKLOG))
    with (
        Broker(folder) as server,
        Subscriber(server, "+/+/+/event") as subscriber,
        publishing(folder, server.port) as publish,
    ):
        heard = subscriber.messages
        subscriber.wait_for(lambda: len(heard) == BACKLOG)
        show("backlog", f"{BACKLOG / (heard[-1].arrived - heard[0].arrived):.0f} events a second")
        delays, stores = [], []
        for _ in range(ALARMS):
            time.sleep(0.01)
            heard.clear()
            began = time.time()
            publish.store(events := [alarm()])
            publish.wait_until_safe(events)
            stores.append(time.time() - began)
            delays.append(subscriber.wait_for(lambda: heard)[0].arrived - began)
        show("publisher to subscriber", spread(delays))
        show("publisher to disk or broker", spread(stores))


def measure_full_outbox(folder: Path) -> None:
    with closing(Outbox(folder, "mqtt", DEFAULT_LIMIT_BYTES, "garage", print)) as outbox:
        while not outbox.dropped:
            outbox.add(alarm() for _ in range(1000))
            outbox.flush()
        show("a full outbox", f"{len(outbox)} events")
    for name in ("opening it", "rescuing it with its header ruined"):
        began = time.process_time()
        with closing(Outbox(folder, "mqtt", DEFAULT_LIMIT_BYTES, "garage", print)) as outbox:
            outbox.flush()
            show(name, f"{time.process_time() - began:.1f} s of CPU, {len(outbox)} events")
        with (folder / "outbox.sqlite").open("r+b") as file:
            file.write(bytes(100))


def main() -> None:
    for measure in (measure_delivery, measure_full_outbox):
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder))


if __name__ == "__main__":
    main()
