"""The examples in docs/graph.md work as they are printed."""

import json
import re
import shutil

import pytest

from edged.config.load import load_config
from edged.daemon.plan import make_plan
from harness.daemon import edged
from harness.needs import ROOT, data

PAGE = (ROOT / "docs/graph.md").read_text()
DEFAULT, SETTINGS, SUBGRAPH, OWN_STAGE = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)


def write(folder, text, source="yard.mp4"):
    path = folder / "edged.yaml"
    path.write_text(f"cameras: {{yard: {{source: '{source}', fps: 5}}}}\n{text}")
    return path


def edges(folder, text):
    nodes = make_plan(load_config(write(folder, text))).graph.nodes
    return {name: (node.stage, node.inputs, node.replicas) for name, node in nodes.items()}


def test_the_printed_default_graph_is_the_default(tmp_path):
    assert edges(tmp_path, DEFAULT) == edges(tmp_path, "")


@pytest.mark.parametrize(
    ("text", "node", "replicas"), [(SETTINGS, "classify", 3), (SUBGRAPH, "refine/classify", 2)]
)
def test_the_examples_load(tmp_path, text, node, replicas):
    assert edges(tmp_path, text)[node][2] == replicas


@pytest.mark.slow
def test_the_example_stage_runs_from_beside_the_config(tmp_path):
    shutil.copy(ROOT / "docs/examples/crowd.py", tmp_path)
    config = write(tmp_path, OWN_STAGE, data("data/tud-stadtmitte/video.mp4"))
    events = tmp_path / "events.jsonl"
    done = edged("replay", config, "--events", events, EDGED_MODEL_DIR=data("models"))
    assert done.returncode == 0, done.stderr
    raised = map(json.loads, events.read_text().splitlines())
    records = [event["people"] for event in raised if event["type"] == "crowd"]
    assert records[0] >= 5
    assert records == sorted(set(records))
