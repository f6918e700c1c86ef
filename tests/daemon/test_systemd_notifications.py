"""What the running daemon tells systemd, heard on a real socket."""

import contextlib
import os
import signal
import socket
import uuid

import pytest

from harness.daemon import PATIENCE_S
from harness.toy_graph import toy_config

pytestmark = pytest.mark.slow


class Systemd:
    def __init__(self, listener, name):
        self.listener = listener
        self.variables = {"NOTIFY_SOCKET": f"@{name}", "WATCHDOG_USEC": 400_000}

    def until(self, wanted):
        """The messages up to the first that holds this text."""
        messages = []
        while not messages or wanted not in messages[-1]:
            messages.append(self.listener.recv(4096).decode())
        return messages


@pytest.fixture
def systemd():
    name = uuid.uuid4().hex
    with contextlib.closing(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)) as listener:
        listener.bind(f"\0{name}")
        listener.settimeout(PATIENCE_S)
        yield Systemd(listener, name)


def test_a_slow_start_is_extended_then_ready_reload_and_stop_are_told(
    start, systemd, toy_clip, tmp_path
):
    flag = tmp_path / "building"
    flag.touch()
    slow = {"mischief": "start_slowly", "while_exists": str(flag)}
    config = toy_config(toy_clip, slow, stages={"count": {"frame_timeout": 2}})
    daemon = start(config, **systemd.variables)
    starting = systemd.until("count has been starting for 4 s")
    assert any(message.startswith("EXTEND_TIMEOUT_USEC=") for message in starting)
    assert "READY=1" not in starting
    flag.unlink()
    systemd.until("READY=1")
    systemd.until("WATCHDOG=1")
    assert daemon.worker("count")["restarts"] == 0
    daemon.process.send_signal(signal.SIGHUP)
    systemd.until("RELOADING=1")
    systemd.until("READY=1")
    daemon.process.terminate()
    systemd.until("STOPPING=1")


def test_the_watchdog_follows_the_stages_and_not_the_cameras(start, systemd, toy_clip):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        cameras = {"yard": {"source": f"rtsp://127.0.0.1:{unused.getsockname()[1]}/live"}}
        daemon = start(toy_config(toy_clip, cameras=cameras), **systemd.variables)
        systemd.until("camera yard is offline")
        systemd.until("WATCHDOG=1")
        os.kill(daemon.worker("count")["pid"], signal.SIGSTOP)
        systemd.until("count is not responding")
        assert "WATCHDOG=1" not in systemd.until("count hung")
        systemd.until("WATCHDOG=1")
