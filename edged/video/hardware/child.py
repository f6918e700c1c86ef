"""A decoder's process and its pipes. Nothing here blocks but `wait`, which serves them all."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import signal
import subprocess
from collections.abc import Callable, Generator
from functools import partial
from pathlib import Path

import numpy as np

from edged.core import linux
from edged.core.errors import EdgedError
from edged.core.picture import Pixels

PIPE_BYTES = 1 << 20  # the most that Linux grants by default
LOG_BYTES = 2000
EXIT_SECONDS = 0.5  # a process that hangs in a driver cannot even be killed
_F_SETPIPE_SZ = 1031


class ChildError(EdgedError):
    """The child is missing, has ended, has stalled or gives nonsense."""


class DecoderProcess:
    """Pictures come on a pipe of their own, since vendors' libraries print to standard output."""

    def __init__(self, command: Callable[[int], list[str]]) -> None:
        """`command` is given the descriptor to which the child shall write."""
        self.unsent = bytearray()
        self.midway = False
        """Part of a picture has come, so the rest is about to."""
        self._log = b""
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:
            stdin, self._input = _pipe(theirs, ours)
            self._output, pictures = _pipe(ours, theirs)
            self._messages, stderr = _pipe(ours, theirs)
            words = command(pictures)
            self.name = Path(words[0]).name
            self._process = subprocess.Popen(
                words,
                stdin=stdin,
                stdout=subprocess.DEVNULL,
                stderr=stderr,
                pass_fds=[pictures],
                start_new_session=True,
                preexec_fn=partial(linux.die_with, os.getpid()),
            )
            self._pipes = ours.pop_all()
        self._reading = [self._output, self._messages]
        for descriptor in (self._input, *self._reading):
            os.set_blocking(descriptor, False)
        with contextlib.suppress(OSError):
            fcntl.fcntl(self._output, _F_SETPIPE_SZ, PIPE_BYTES)

    def write(self, data: bytes) -> None:
        self.unsent += data
        self.wait(0)

    def read(self, count: int) -> Generator[None, None, Pixels]:
        """Yields whenever the pipe is empty, and returns `count` bytes."""
        data, filled = np.empty(count, np.uint8), 0
        while filled < count:
            try:
                received = os.readv(self._output, [data.data[filled:]])
            except BlockingIOError:
                yield
                continue
            if not received:
                raise self._ended()
            filled += received
            self.midway = filled < count
        return data

    def wait(self, seconds: float) -> None:
        """Until any pipe is ready. Sends what fits, and takes in the child's messages."""
        poll = select.poll()
        for descriptor in self._reading:
            poll.register(descriptor, select.POLLIN)
        if self.unsent:
            poll.register(self._input, select.POLLOUT)
        ready = dict(poll.poll(1000 * max(seconds, 0)))
        if self._messages in ready:
            self._read_messages()
        if self._input in ready:
            try:
                del self.unsent[: os.write(self._input, self.unsent)]
            except BrokenPipeError:
                raise self._ended() from None

    def close(self) -> None:
        if self._process.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)  # the command may be a script
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(EXIT_SECONDS)
        self._pipes.close()

    def error(self, what: str) -> ChildError:
        """With the child's own first words, which usually name the cause."""
        self._read_messages()
        lines = filter(None, map(str.strip, self._log.decode(errors="replace").splitlines()))
        said = "".join(filter(str.isprintable, " / ".join(list(lines)[:2])))[:300]
        return ChildError(f"{self.name} {what}{said and f' ({said})'}")

    def forget_messages(self) -> None:
        """A picture has come since, so they explain no later failure."""
        self._log = b""

    def _read_messages(self) -> None:
        with contextlib.suppress(BlockingIOError):
            if text := os.read(self._messages, PIPE_BYTES // 16):
                self._log = (self._log + text)[:LOG_BYTES]
            else:
                self._reading = [self._output]

    def _ended(self) -> ChildError:
        try:
            code = self._process.wait(EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            return self.error("closed its pipe")
        return self.error(f"died of signal {-code}" if code < 0 else f"ended with code {code}")


def _pipe(reader: contextlib.ExitStack, writer: contextlib.ExitStack) -> tuple[int, int]:
    """Each end is closed by the stack of its side."""
    ends = os.pipe()
    for side, end in zip((reader, writer), ends, strict=True):
        side.callback(os.close, end)
    return ends
