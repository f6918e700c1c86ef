"""The zygote of the built-in graph, which is a fork of the supervisor."""

import os
import signal
from pathlib import Path

import pytest

from harness.daemon import eventually
from harness.toy_graph import toy_camera

pytestmark = pytest.mark.slow


def zygote_of(daemon):
    return eventually(lambda: [p for p in daemon.processes() if "zygote" in p.name()])[0]


def test_it_keeps_nothing_of_the_supervisor_open(start, toy_clip):
    daemon = start({"cameras": {"yard": toy_camera(toy_clip)}, "detector": "motion"})
    daemon.wait_healthy()
    zygote = zygote_of(daemon)
    held = [str(link.readlink()) for link in Path(f"/proc/{zygote.pid}/fd").iterdir()]
    assert len(held) == 4, held  # the standard streams and its requests
    assert os.getsid(zygote.pid) == zygote.pid
    assert "onnxruntime" not in Path(f"/proc/{zygote.pid}/maps").read_text()


def test_a_fresh_one_takes_its_place(start, toy_clip):
    daemon = start({"cameras": {"yard": toy_camera(toy_clip)}, "detector": "motion"})
    daemon.wait_healthy()
    zygote_of(daemon).kill()
    os.kill(daemon.worker("gate")["pid"], signal.SIGKILL)
    daemon.wait_for(lambda status: daemon.worker("gate", status)["restarts"] and status["healthy"])
    assert daemon.stop() == 0
