"""Which checks a machine and its config get."""

from __future__ import annotations

import multiprocessing
import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from multiprocessing.connection import Connection
from pathlib import Path

from edged.config.camera import AUTO
from edged.core import linux
from edged.core.errors import EdgedError, describe_error
from edged.daemon.budget import Budget, available_bytes
from edged.daemon.control import ask
from edged.daemon.plan import Plan
from edged.daemon.state_dir import default_state_dir, pins_folder
from edged.tools.doctor import hardware, links, runtimes
from edged.tools.doctor.machine import Check, Finding, Machine, failure
from edged.video.cameras import PATIENCES
from edged.video.connection import open_seconds
from edged.video.hardware.commands import chosen
from edged.video.pins import Pins

MACHINE_SECONDS = 20.0
RUNTIME_SECONDS = 120.0  # TensorRT builds even the test model, and a model is prepared once
BROKER_SECONDS = 45.0

AT_ONCE = 6
_SEE_THE_KERNEL = "Look for a driver's errors in `sudo dmesg`, and run this again."


def checks(plan: Plan | None, machine: Machine, state_dir: Path | None) -> Iterator[Check]:
    memory = available_bytes()  # before the checks have taken any
    yield Check("board", MACHINE_SECONDS, partial(_machine, plan, machine, state_dir, memory))
    yield Check("backends", RUNTIME_SECONDS, runtimes.check_runtimes)
    if not plan:
        return
    config = plan.config
    yield Check("models", RUNTIME_SECONDS, partial(runtimes.check_models, config))
    for streams in links.streams_by_host(config).values():
        longest = max(
            open_seconds(camera, PATIENCES[1]) + camera.timeout for camera in streams.values()
        )
        seconds = 2 * longest + links.LOOK_SECONDS
        pins = Pins(pins_folder(state_dir))
        yield Check(next(iter(streams)), seconds, partial(links.check_streams, streams, pins))
    if config.mqtt:
        yield Check("broker", BROKER_SECONDS, partial(links.check_broker, config.mqtt, config.node))


def default_model_check(model: str | None, model_dir: Path | None) -> Check:
    return Check("models", RUNTIME_SECONDS, partial(runtimes.check_default_model, model, model_dir))


def _machine(
    plan: Plan | None, machine: Machine, state_dir: Path | None, memory: int
) -> Iterator[Finding]:
    yield from hardware.check_board(machine)
    decoders = {camera.decoder for camera in plan.config.cameras.values()} if plan else {AUTO}
    yield from hardware.check_decoder_nodes(machine, {chosen(d, machine.root) for d in decoders})
    budget = Budget.of(plan) if plan else None
    yield hardware.check_memory(memory, budget, running=_is_running(state_dir))
    yield hardware.check_disk(state_dir or default_state_dir())
    yield hardware.check_clock()
    yield from hardware.check_heat(machine)


def _is_running(state_dir: Path | None) -> bool:
    try:
        return bool(ask(state_dir, "status"))
    except EdgedError:
        return False


def run_checks(checks: Iterable[Check]) -> Iterator[Finding]:
    """Runs each check in a process of its own: a driver may hang or crash, and a report must end.

    The findings in the order of the checks, each as soon as it is known.
    """
    starting = map(_Running, checks)
    running = deque(islice(starting, AT_ONCE))
    try:
        while running:
            yield from running[0].findings()
            running.popleft().end()
            running.extend(islice(starting, 1))
    finally:
        for each in running:
            each.end()


class _Running:
    def __init__(self, check: Check) -> None:
        self._check = check
        self._deadline = time.monotonic() + check.seconds
        context = multiprocessing.get_context("fork")
        self._results, theirs = context.Pipe(duplex=False)
        with theirs:
            self._process = context.Process(target=_serve, args=(check, theirs, os.getpid()))
            self._process.start()

    def findings(self) -> Iterator[Finding]:
        subject, seconds, _ = self._check
        while self._results.poll(max(0.0, self._deadline - time.monotonic())):
            try:
                finding = self._results.recv()
            except EOFError:
                yield failure(subject, "the check crashed", _SEE_THE_KERNEL)
                return
            if finding is None:
                return
            yield finding
            self._deadline = time.monotonic() + seconds
        yield failure(subject, f"the check did not end within {seconds:g} s", _SEE_THE_KERNEL)

    def end(self) -> None:
        self._process.kill()
        self._process.join(1)
        self._results.close()


def _serve(check: Check, results: Connection, parent: int) -> None:
    linux.die_with(parent)
    os.setsid()  # Ctrl-C is for the parent
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(nowhere, stream)  # runtimes print, and would spoil the report
    try:
        for finding in check.run():
            results.send(finding)
    except Exception as error:
        detail = f"the check broke off: {describe_error(error)}"
        results.send(failure(check.subject, detail, "If the cause is unclear, report it as a bug."))
    results.send(None)
    os._exit(0)
