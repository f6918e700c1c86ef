"""`edged.api.Graph`, from scripts as users write them."""

import re
import subprocess
import sys

import pytest

from edged.api import EdgedError, Graph, Stage
from harness.daemon import environment
from harness.needs import ROOT, data
from harness.toy_graph import draw_clip

pytestmark = pytest.mark.slow

SCRIPT = """
from edged.api import Graph, Stage

class Tenth(Stage):
    raises_events = True

    def process(self, frame):
        if frame.number % 10 == 0:
            frame.emit("tenth", number=frame.number)

def show(event):
    if event["type"] == "tenth":
        print("seen", event["number"])

graph = Graph({"detector": "motion", "cameras": {"yard": {"source": "clip.mp4", "fps": 20}}})
graph.add("tenth", Tenth)
"""
GUARD = 'if __name__ == "__main__":'


def python(*arguments, cwd=None, **variables):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, cwd=cwd, env=environment(**variables), capture_output=True, text=True
    )


def run_script(folder, ending):
    draw_clip(folder / "clip.mp4")
    (folder / "mine.py").write_text(SCRIPT + ending)
    return python("mine.py", cwd=folder)


def test_the_example_finds_a_crowd():
    video = data("data/tud-stadtmitte/video.mp4")
    done = python(ROOT / "docs/examples/crowd.py", video, EDGED_MODEL_DIR=data("models"))
    records = [int(people) for people in re.findall(r"(\d+) people", done.stdout)]
    assert records[0] >= 5, done.stderr
    assert records == sorted(set(records))


@pytest.mark.parametrize("executor", ["sequential", "pipeline"])
def test_a_scripts_own_stage_runs_in_a_replay(tmp_path, executor):
    done = run_script(tmp_path, f"{GUARD} list(map(show, graph.replay({executor!r})))")
    assert done.stdout == "seen 10\nseen 20\n", done.stderr


def test_a_listener_that_raises_stops_the_daemon(tmp_path):
    ending = f"{GUARD} graph.run(lambda event: event['type'] == 'tenth' and 1 / 0, 'state')"
    done = run_script(tmp_path, ending)
    assert done.stderr.endswith("ZeroDivisionError: division by zero\n"), done.stderr


def test_a_script_with_no_guard_is_told_to_add_one(tmp_path):
    assert GUARD in run_script(tmp_path, "graph.replay('pipeline')").stderr


def test_mistakes_are_named():
    class Local(Stage):
        pass

    with pytest.raises(EdgedError, match=r"cameras\.yard: unknown key 'fsp'"):
        Graph({"cameras": {"yard": {"source": "a.mp4", "fsp": 5}}})
    graph = Graph({"cameras": {"yard": {"source": "a.mp4"}}})
    with pytest.raises(EdgedError, match="must be plain"):
        graph.add("mine", Local, options={"callback": print})
    with pytest.raises(EdgedError, match="not an instance"):
        graph.add("mine", Local())
    with pytest.raises(EdgedError, match="outside any function"):
        graph.add("mine", Local).replay()
