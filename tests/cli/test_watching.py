"""`edged top`, `edged graph` and `edged replay --trace`."""

import contextlib
import itertools
import json
import os
import pty
import re
import select
import subprocess

import pytest

from edged.cli.tables import table_lines
from harness.daemon import EDGED, Daemon, edged, environment, eventually, write_config
from harness.toy_graph import TOY, draw_clip, toy_config

pytestmark = pytest.mark.slow


@pytest.fixture
def config(tmp_path):
    return toy_config(draw_clip(tmp_path / "clip.mp4"))


def test_top_shows_rates_in_a_pipe_and_on_a_terminal(tmp_path, config):
    with Daemon(tmp_path, config) as daemon:
        daemon.wait_healthy()
        once = edged("top", "--state-dir", daemon.state_dir).stdout
        assert re.search(r"(?m)^yard +online +armed ", once)
        assert re.search(r"(?m)^count +running( +[\d.]+){6}$", once), once
        assert "flowchart" in edged("graph", "--state-dir", daemon.state_dir).stdout
        ours, theirs = pty.openpty()
        command = [*EDGED, "top", "--interval", "0.2", "--state-dir", daemon.state_dir]
        top = subprocess.Popen(command, stdin=theirs, stdout=theirs, env=environment())
        screen = bytearray()

        def shows(text):
            if select.select([ours], [], [], 0)[0]:
                screen.extend(os.read(ours, 1 << 16))
            return text in screen

        with contextlib.ExitStack() as clean_up:
            for step in (lambda: os.close(ours), lambda: os.close(theirs), top.kill):
                clean_up.callback(step)
            eventually(lambda: shows(b"supervisor"))
            daemon.stop()
            eventually(lambda: shows(b"no daemon is running"))
            os.write(ours, b"q")
            eventually(lambda: shows(b"\x1b[?1049l"))
            assert top.wait(60) == 0


def test_columns_line_up_beside_wide_characters():
    rows = table_lines(("name", "n"), [("前门", 1), ("drive", 2)])[1:]
    assert rows == ["前门   1", "drive  2"]


def test_the_graph_keeps_names_as_text(tmp_path, config):
    config["graph"]['end "<b>"'] = {"stage": f"{TOY}:Announce", "inputs": {"numbers": "collect"}}
    path = write_config(tmp_path, config)
    mermaid = edged("graph", path).stdout
    assert '["end #34;#60;b#62;#34;"]' in mermaid
    assert '["square x2"]' in mermaid
    assert re.search(r'(n\d+) -\.->\|"earlier"\| \1\n', mermaid)
    dot = edged("graph", path, "--format", "dot").stdout
    assert '[label="end \\"<b>\\""]' in dot
    assert dot.count("->") == mermaid.count("->") == 8


@pytest.mark.parametrize("executor", ["sequential", "pipeline"])
def test_a_trace_has_every_call_inside_its_frame(tmp_path, config, executor):
    path = tmp_path / "trace.json"
    done = edged("replay", write_config(tmp_path, config), "--trace", path, "--executor", executor)
    assert done.returncode == 0, done.stderr
    slices = [event for event in json.loads(path.read_text())["traceEvents"] if event["ph"] == "X"]
    frames = {s["args"]["frame"]: s for s in slices if s["name"].startswith("frame")}
    assert sorted(frames) == list(range(1, 25))
    assert [s["args"]["frame"] for s in slices if s["name"] == "count"] == sorted(frames)
    for call in slices:
        frame = frames[call["args"]["frame"]]
        # Perfetto drops a flow unless its first slice has no way in.
        assert (call["bind_id"], "flow_in" in call) == (frame["bind_id"], call is not frame)
        assert frame["ts"] <= call["ts"] <= call["ts"] + call["dur"] <= frame["ts"] + frame["dur"]
    slices.sort(key=lambda s: (s["tid"], s["ts"]))
    for first, second in itertools.pairwise(slices):
        assert first["tid"] != second["tid"] or first["ts"] + first["dur"] <= second["ts"]
