"""Starts Apprise's process when it is needed, and asks it to send."""

import contextlib
import os
import select
import subprocess
import sys

import msgspec

from edged.outputs.destination import DeliveryError
from edged.outputs.notify import apprise_child
from edged.outputs.notify.apprise_child import SendRequest, SendResult

TIMEOUT = 90.0
"""Seconds for loading Apprise on a busy board, and two attempts that each time out."""


class AppriseProcess:
    """Used by one thread, with whose end the process ends."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        return self._process is not None

    def ask(self, request: SendRequest) -> SendResult:
        """Raises DeliveryError."""
        try:
            result = msgspec.json.decode(
                self._exchange(msgspec.json.encode(request)), type=SendResult
            )
        except (OSError, msgspec.DecodeError) as error:
            self.close()
            late = isinstance(error, TimeoutError)
            raise DeliveryError(
                "it does not answer" if late else "Apprise's process failed"
            ) from None
        if result.problem:
            raise DeliveryError(result.problem)
        return result

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            with contextlib.suppress(OSError):
                process.communicate()

    def _exchange(self, line: bytes) -> bytes:
        if self._process is None:
            command = [sys.executable, "-m", apprise_child.__name__, str(os.getpid())]
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, cwd="/"
            )
        requests, answers = self._process.stdin, self._process.stdout
        assert requests
        assert answers
        requests.write(line + b"\n")
        requests.flush()
        poller = select.poll()
        poller.register(answers, select.POLLIN)
        if not poller.poll(1000 * TIMEOUT):
            raise TimeoutError
        return answers.readline()
