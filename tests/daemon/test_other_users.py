"""The daemon's abstract socket has no file's permissions: any user can take or call its name."""

import contextlib
import os
import socket
import subprocess
import sys

import pytest

from edged.core.errors import EdgedError
from edged.daemon.control import ControlServer, ask
from edged.daemon.state_dir import StateDirLock, socket_name
from harness.daemon import eventually

STRANGER = 61234
pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")

DISARM = """
import os, sys, zmq
client = zmq.Context().socket(zmq.REQ)
os.seteuid(int(sys.argv[2]))
client.connect(f"ipc://@{sys.argv[1]}")
client.send_json({"command": "disarm", "arguments": {}})
client.poll(float(sys.argv[3]) * 1000)
os._exit(0)
"""


def test_a_stranger_who_holds_the_name_is_taken_for_no_daemon(tmp_path):
    """Root asks at its own state directory before the service's, and seldom has one."""
    state_dir = tmp_path / "state"
    with socket.socket(socket.AF_UNIX) as squatter:
        squatter.bind(f"\0{socket_name(state_dir)}")
        os.seteuid(STRANGER)
        try:
            squatter.listen()
        finally:
            os.seteuid(0)
        with pytest.raises(EdgedError, match="no daemon is running"):
            ask(state_dir, "status", 0.1)
        StateDirLock(state_dir).close()


@pytest.mark.parametrize(("user", "seconds", "orders"), [(0, 60, 1), (STRANGER, 0.5, 0)])
def test_a_stranger_gives_no_order_by_the_name(tmp_path, user, seconds, orders):
    heard = []
    with (
        contextlib.closing(StateDirLock(tmp_path)) as claim,
        contextlib.closing(ControlServer(claim, {"disarm": lambda: heard.append(1)})) as server,
        subprocess.Popen(
            [sys.executable, "-c", DISARM, socket_name(tmp_path), str(user), str(seconds)]
        ) as client,
    ):
        eventually(lambda: server.serve() or client.poll() is not None)
    assert (client.returncode, len(heard)) == (0, orders)
