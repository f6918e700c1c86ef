"""Runs each check in a process of its own: a driver may hang or crash, and a report must end."""

from __future__ import annotations

import multiprocessing
import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from multiprocessing.connection import Connection

from edged import linux
from edged.errors import describe_error
from edged.field.doctor.finding import Check, Finding, failure

AT_ONCE = 6
_SEE_THE_KERNEL = "Look for a driver's errors in `sudo dmesg`, and run this again."


def run_checks(checks: Iterable[Check]) -> Iterator[Finding]:
    """The findings in the order of the checks, each as soon as it is known."""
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
