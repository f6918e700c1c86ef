"""Tell systemd how the daemon is doing: one datagram to $NOTIFY_SOCKET for each message."""

import logging
import os
import socket
import time

log = logging.getLogger(__name__)

MAX_STATUS_CHARACTERS = 500
"""systemd ignores a datagram of more than 4096 bytes."""


class SystemdNotifier:
    """Does nothing outside systemd. No method blocks or raises."""

    def __init__(self) -> None:
        self._address = _address(os.environ.get("NOTIFY_SOCKET", ""))
        self._failing = False
        self.watchdog_interval = _watchdog_interval()
        """Seconds between calls of `watchdog`: half of systemd's deadline. None without one."""

    def ready(self) -> None:
        """Start-up has ended, or a reload has, whether or not the new config was accepted."""
        self._send("READY=1")

    def watchdog(self) -> None:
        self._send("WATCHDOG=1")

    def status(self, text: str) -> None:
        # A line break would begin another instruction.
        line = "".join(c if c.isprintable() else " " for c in text[:MAX_STATUS_CHARACTERS])
        self._send(f"STATUS={line}")

    def extend_start(self, seconds: float) -> None:
        """Allow start-up to go on for this long from now."""
        self._send(f"EXTEND_TIMEOUT_USEC={round(seconds * 1e6)}")

    def reloading(self) -> None:
        self._send(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def stopping(self) -> None:
        self._send("STOPPING=1")

    def _send(self, message: str) -> None:
        if self._address is None:
            return
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.sendto(message.encode(), socket.MSG_DONTWAIT, self._address)
        except OSError as error:
            if not self._failing:
                log.warning("cannot notify systemd: %s", error)
            self._failing = True
        else:
            self._failing = False


def _address(name: str) -> str | None:
    if name.startswith("@"):
        return "\0" + name[1:]
    return name if name.startswith("/") else None


def _watchdog_interval() -> float | None:
    own_pid = str(os.getpid())
    deadline = os.environ.get("WATCHDOG_USEC", "")
    if os.environ.get("WATCHDOG_PID", own_pid) != own_pid or not deadline.isdecimal():
        return None
    return int(deadline) / 2e6 or None
