import sys

import pytest

from edged.config.load import load_config
from edged.core.errors import ConfigError
from edged.core.units import MB
from edged.daemon import budget
from edged.daemon.budget import Budget, available_bytes
from edged.daemon.plan import make_plan

CAMERA = "cameras: {yard: {source: yard.mp4}}\n"
TOY = "harness.toy_stages"


@pytest.fixture
def plan(tmp_path):
    def make(text=""):
        (tmp_path / "edged.yaml").write_text(CAMERA + text)
        return make_plan(load_config(tmp_path / "edged.yaml"))

    return make


def test_the_default_graph(plan):
    nodes = plan().graph.nodes
    assert [(name, node.replicas) for name, node in nodes.items()] == [
        ("gate", 1),
        ("detect", 1),
        ("crop", 1),
        ("classify", 2),
        ("merge", 1),
        ("track", 1),
    ]


def test_each_classifier_gets_its_own_branch_and_none_gives_none(plan):
    nodes = plan("classifiers: {type: {labels: [car]}, breed: {labels: [dog]}}").graph.nodes
    assert nodes["merge"].inputs == {"opinions": ("classify", "classify-breed")}
    assert list(plan("classifiers: {}").graph.nodes) == ["gate", "detect", "track"]


def test_a_nodes_settings_come_from_the_nearest_place_that_has_them(plan):
    policies = plan(
        "on_failure: hard_stop\n"
        "stages: {eyes/gate: {frame_timeout: 9}}\n"
        "graph:\n"
        "  eyes: {on_failure: soft_skip, frame_timeout: 7}\n"
        "  track: {inputs: {detections: eyes}}\n"
        "subgraphs:\n"
        "  eyes: {output: detect, nodes: {gate: {}, detect: {inputs: {activity: gate}}}}\n"
    ).policies
    assert {name: (p.hard_stop, p.frame_timeout) for name, p in policies.items()} == {
        "eyes/gate": (False, 9),
        "eyes/detect": (False, 7),
        "track": (True, 5),
        "ingest": (True, 5),
        "publish": (True, 5),
    }


def test_a_stage_beside_the_config_is_found(plan, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    (tmp_path / "beside_config.py").write_text(
        "from edged.api import Stage\nclass Mine(Stage):\n    def process(self, frame): pass\n"
    )
    assert plan("graph: {mine: {stage: 'beside_config:Mine'}}").kind("mine") == "custom"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            f"graph:\n  a: {{stage: '{TOY}:Collect', inputs: {{parts: b}}}}\n"
            f"  b: {{stage: '{TOY}:Collect', inputs: {{parts: a}}}}",
            "cycle: a -> b -> a",
        ),
        (
            "graph:\n  gate: {}\n  track: {inputs: {detections: gate}}",
            "(?s):4.*'detections' of 'track' takes Detections, but 'gate' gives Activity",
        ),
        ("graph:\n  track: {}\n  detect: {}", "(?s):4.*'detect' is unused"),
        ("graph: {detect: {}, track: {inputs: {detections: detct}}}", "(?i)did you mean 'detect'"),
        (
            "graph: {detect: {}, track: {inputs: {detection: detect}}}",
            "(?i)did you mean 'detections'",
        ),
        ("graph: {detect: {}, crop: {}}", "(?s)not connected.*detections: detect"),
        ("graph: {trak: {}}", "(?i)did you mean 'track'"),
        ("graph: {publish: {}}", "always part of the graph"),
        ("graph: {a: {stage: 'no_such_module:Stage'}}", "No module named 'no_such_module'"),
        ("graph: {a: {stage: 'json:loads'}}", "not a subclass of Stage"),
        ("graph: {track: {options: {colour: red}}}", "'track' refuses its settings"),
        (
            "graph: {detect: {}, crop: {inputs: {detections: detect}},\n"
            "  classify: {inputs: {crops: crop}, replicas: 2},\n"
            "  track: {inputs: {opinions: classify}}}",
            "one per replica",
        ),
        (
            "graph: {a: {}}\nsubgraphs: {a: {nodes: {b: {}}}, b: {nodes: {a: {}}}}",
            "contains itself",
        ),
        (
            "graph: {a: {}, track: {inputs: {detections: a}}}\n"
            "subgraphs: {a: {nodes: {detect: {}}}}",
            "`output` must name one of its nodes",
        ),
        ("stages: {clasify: {replicas: 3}}", "(?i)did you mean 'classify'"),
        ("stages: {ingest: {replicas: 3}}", "cannot have replicas"),
    ],
)
def test_a_graph_that_cannot_run_is_refused_by_name(plan, text, expected):
    with pytest.raises(ConfigError, match=expected):
        plan(text)


def test_subgraphs_cannot_multiply_without_limit(plan):
    levels = "".join(
        f"  s{n}: {{nodes: {{a: {{stage: s{n + 1}}}, b: {{stage: s{n + 1}}}}}}}\n"
        for n in range(40)
    )
    with pytest.raises(ConfigError, match="more than 64 nodes"):
        plan(f"graph: {{s0: {{}}}}\nsubgraphs:\n{levels}  s40: {{nodes: {{track: {{}}}}}}\n")


def test_a_pool_that_does_not_fit_is_refused_with_the_figures(plan, monkeypatch):
    needed = Budget.of(plan())
    assert needed.pool > 3 * 1920 * 1080 * 1.5
    monkeypatch.setattr(budget, "available_bytes", lambda: 50 * MB)
    with pytest.raises(
        ConfigError, match=rf"50 MB is available.*{needed.total // MB} MB.*max_size"
    ):
        needed.require()


def test_a_decoders_child_is_counted(tmp_path):
    def needed(decoder):
        path = tmp_path / "edged.yaml"
        path.write_text(f"cameras: {{yard: {{source: yard.mp4, decoder: {decoder}}}}}")
        return Budget.of(make_plan(load_config(path))).total

    assert 60 * MB < needed("ffmpeg") - needed("software") < 90 * MB  # one at 1080p has 66


def test_the_tightest_cgroup_limits_what_is_available(tmp_path):
    (tmp_path / "cgroup").write_text("0::/system.slice/edged.service\n")
    service = tmp_path / "system.slice/edged.service"
    service.mkdir(parents=True)
    (service / "memory.max").write_text("max\n")
    (service.parent / "memory.max").write_text(f"{100 * MB}\n")
    (service.parent / "memory.stat").write_text(f"anon {30 * MB}\nfile {60 * MB}\nshmem {MB}\n")
    assert available_bytes(tmp_path / "cgroup", tmp_path) == 69 * MB
