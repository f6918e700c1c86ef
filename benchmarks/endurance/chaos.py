"""Inject faults two at a time, arm and disarm meanwhile, and account for every event and order.

python -m benchmarks.endurance.chaos [--faults 1000] [--seed 1]

Ctrl-C or SIGTERM ends it after the pair under way, with the accounts so far.
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import random
import signal
import statistics
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import msgspec

from benchmarks.endurance.accounts import Accounts
from benchmarks.endurance.faults import FAULTS, Fault, Pair, Scene, draw_pair
from benchmarks.endurance.orders import Orders
from benchmarks.endurance.site import CAMERAS, Site, Status, running_site
from edged.config.schema import Config
from edged.core.events import moment_of
from edged.daemon.wiring import default_graph
from harness.daemon import eventually

WITNESS = "benchmarks.endurance.witness"
EVIDENCE = {"max_mb": 20, "keep_free_mb": 10}
GRAVITY = {fault.name: rank for rank, fault in enumerate(FAULTS)}
PAIRS_PER_PROGRESS = 10
BLOW_GAP_S = 0.3
SETTLE_S = 30.0


@dataclass
class Report:
    injected: Counter[Fault] = field(default_factory=Counter)
    recoveries: dict[Fault, list[float]] = field(default_factory=lambda: defaultdict(list))
    """By the graver fault of each pair."""
    figures: dict[str, float] = field(default_factory=dict)
    broken: list[str] = field(default_factory=list)
    slow: list[str] = field(default_factory=list)
    """Promises about time are kept apart, since a loaded machine would break them by itself."""


def run(pairs: Iterable[Pair], dice: random.Random, *, fps: float = 10) -> Report:
    """Where no disk can be mounted, the pairs that need one are left out."""
    report = Report()
    with running_site(fps, own_disk=True, graph=_witnessed_graph(), evidence=EVIDENCE) as site:
        began, orders, accounts = time.monotonic(), Orders(site), Accounts(site)
        possible = (p for p in pairs if site.disk or all(fault.part != "disk" for fault in p))
        for number, pair in enumerate(possible, start=1):
            milder, graver = sorted(pair, key=lambda fault: GRAVITY[fault.name])
            name = f"pair {number} ({milder.name}, {graver.name})"
            site.daemon.wait_for(lambda s: all(w["state"] == "running" for w in s["stages"]))
            seconds = _inject(milder, graver, Scene(site, dice, accounts.take_status()), orders)
            orders.check(name)
            report.injected.update(pair)
            report.recoveries[graver].append(seconds)
            if graver.limit and milder.limit is not None and seconds > graver.limit + milder.limit:
                report.slow.append(f"{name} took {seconds:.1f} s")
            if number % PAIRS_PER_PROGRESS == 0:
                _show_progress(site, orders, report, time.monotonic() - began)
        report.figures["minutes"] = (time.monotonic() - began) / 60
        _settle(site, orders, accounts, report)
        if code := site.daemon.stop():
            report.broken.append(f"the daemon stopped with {code}")
    return report


def _inject(milder: Fault, graver: Fault, scene: Scene, orders: Orders) -> float:
    """Returns the seconds until frames flowed, from the blow, or else from the faults' end."""
    dice, site = scene.dice, scene.site
    order = orders.choose(dice, scene.before)
    order_step = 0 if graver.part == "daemon" else dice.randrange(2)  # while there is one to ask
    together = dice.uniform(0, graver.longest or BLOW_GAP_S)
    alone = max(dice.uniform(0, milder.longest) - together, dice.uniform(0, BLOW_GAP_S))
    with ThreadPoolExecutor(1) as hand:
        with contextlib.ExitStack() as faults:
            for step, (fault, hold) in enumerate([(milder, alone), (graver, together)]):
                faults.enter_context(fault.inject(scene))
                since = time.monotonic()
                if step == order_step:
                    given = hand.submit(orders.give, order)
                time.sleep(hold)
        if graver.part not in ("worker", "publisher", "daemon"):
            since = time.monotonic()
        for wait in scene.afterwards:
            wait()
        _until_frames_flow(site)
        seconds = time.monotonic() - since
        given.result()
    return seconds


def _until_frames_flow(site: Site) -> None:
    """Until each camera has had two more frames analysed on which no stage failed."""

    def whole_frames(status: Status, camera: str) -> int:
        counts = status["cameras"][camera]
        return int(counts["frames_done"] - counts["frames_degraded"])

    before = site.status()
    site.daemon.wait_for(
        lambda now: all(whole_frames(now, c) >= whole_frames(before, c) + 2 for c in CAMERAS)
    )


def _witnessed_graph() -> dict[str, Any]:
    return {
        "seal": {"stage": f"{WITNESS}:Seal"},
        **msgspec.to_builtins(default_graph(Config(cameras={}))),
        "verify": {"stage": f"{WITNESS}:Verify", "inputs": {"seal": "seal", "after": "track"}},
    }


def _show_progress(site: Site, orders: Orders, report: Report, seconds: float) -> None:
    received = {event["id"] for event in site.heard.events()}
    ledger = site.ledger()
    awaited = [entry["at"] for entry in ledger if entry["event"]["id"] not in received]
    oldest = time.monotonic() - min(awaited) if awaited else 0
    print(
        f"{report.injected.total()} faults in {seconds:.0f} s: {len(ledger)} events raised, "
        f"{len(awaited)} not yet received (the oldest for {oldest:.0f} s), "
        f"{len(orders.wrongly_disarmed)} wrongly disarmed, {len(report.slow)} slow",
        file=sys.stderr,
    )


def _settle(site: Site, orders: Orders, accounts: Accounts, report: Report) -> None:
    """Cut every camera, so that nothing is in flight while the two ends are compared."""
    site.daemon.wait_healthy()
    for proxy in site.proxies.values():
        proxy.cut(stay_down=True)
    site.daemon.wait_for(lambda s: not any(c["healthy"] for c in s["cameras"].values()))
    give_up_at = time.monotonic() + SETTLE_S
    site.daemon.wait_for(lambda s: not _slots_in_use(s) or time.monotonic() > give_up_at)
    eventually(lambda: _drained(site))
    leaked, ledger = _slots_in_use(accounts.take_status()), site.ledger()
    missing = _missing(site, ledger)
    events = site.heard.events()
    crossings = accounts.crossings(ledger, orders.leaves)
    witnessed = sum(
        (Counter(site.daemon.worker("verify", run)["counts"]) for run in accounts.runs), Counter()
    )
    report.figures |= {
        "runs of the daemon": len(accounts.runs),
        "events raised": len(ledger),
        "events lost": len(missing),
        "events repeated": len(events) - len({event["id"] for event in events}),
        "alarms with a wrong date": sum(map(_is_misdated_alarm, ledger)),
        **{f"orders: {name}": count for name, count in orders.tally.items()},
        "cameras wrongly disarmed": len(orders.wrongly_disarmed),
        "crossings with an alarm": crossings.alarmed,
        "crossings while disarmed": crossings.while_disarmed,
        "frames checked": witnessed.total(),
        "frames torn": witnessed["torn"],
        "slots leaked": leaked,
    }
    report.broken += [
        *(f"lost: {entry}" for entry in missing),
        *orders.wrongly_disarmed,
        *(f"armed, but silent: {where}" for where in crossings.silent),
        *(f"counted twice: {where}" for where in crossings.twice),
    ]
    checks = {
        "nothing crossed a line": crossings.alarmed > 0,
        "a frame was torn": witnessed["whole"] > 0 and not witnessed["torn"],
        "a slot leaked": not leaked,
    }
    report.broken += [complaint for complaint, kept in checks.items() if not kept]


def _slots_in_use(status: Status) -> int:
    return sum(camera["slots"] - camera["slots_free"] for camera in status["cameras"].values())


def _missing(site: Site, ledger: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """No fault here fills an outbox, so not even a counted loss is allowed."""
    give_up_at = time.monotonic() + SETTLE_S
    while True:
        received = {event["id"] for event in site.heard.events()}
        missing = [entry for entry in ledger if entry["event"]["id"] not in received]
        if not missing or time.monotonic() > give_up_at:
            return missing
        time.sleep(0.2)


def _is_misdated_alarm(entry: dict[str, Any]) -> bool:
    """These show that the clock's faults reached the workers."""
    moment, true_time = moment_of(entry["event"]), time.time() - time.monotonic() + entry["at"]
    return bool("rule" in entry["event"] and moment and abs(moment.timestamp() - true_time) > 600)


def _drained(site: Site) -> bool:
    status = site.status()
    outbox = site.daemon.worker("publish", status)["statistics"]
    waiting = status["events"]["unstored"] + outbox.get("backlog", 1)
    return bool(not waiting and outbox["broker"] == "connected")


def _draw(dice: random.Random, ended: threading.Event) -> Iterator[Pair]:
    while not ended.is_set():
        yield draw_pair(dice)


def main() -> None:
    parser = argparse.ArgumentParser(description="Inject faults into a running daemon.")
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    ended = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: ended.set())
    pairs = itertools.islice(_draw(random.Random(arguments.seed), ended), arguments.faults // 2)
    report = run(pairs, random.Random(f"within {arguments.seed}"))
    print("| Fault | Times | As the graver | Frames flow: median | Longest |\n" + "|---" * 5 + "|")
    for fault in filter(report.injected.__contains__, FAULTS):
        seconds = report.recoveries[fault]
        times = f"{statistics.median(seconds):.1f} s | {max(seconds):.1f} s" if seconds else "|"
        print(f"| {fault.name} | {report.injected[fault]} | {len(seconds)} | {times} |")
    print(f"faults: {report.injected.total()}")
    for name, figure in report.figures.items():
        print(f"{name}: {figure:.6g}")
    sys.exit("\n".join(report.broken + report.slow) or None)


if __name__ == "__main__":
    main()
