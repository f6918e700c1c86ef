"""`edged eval`, and with it the demo's drawn scene, whose actors' routes serve as labels."""

import json
import sys

import msgspec
import pytest

from edged.core.errors import EdgedError
from edged.tools import demo_scene
from edged.tools.scores import load_trackeval
from harness.daemon import edged, write_config


def route_labels():
    sizes = [(26, 76)] * len(demo_scene.WALKERS) + [(140, 54)] * len(demo_scene.CARS)
    actors = zip(demo_scene.WALKERS + demo_scene.CARS, sizes, strict=True)
    for identity, (actor, (width, height)) in enumerate(actors, 1):
        for number in range(1, demo_scene.SECONDS * demo_scene.RATE + 1):
            x, y = actor.position((number - 1) / demo_scene.RATE)
            if 0 < x < demo_scene.WIDTH:
                yield f"{number},{identity},{x - width / 2},{y - height},{width},{height}\n"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    rules = msgspec.to_builtins(demo_scene.draw_demo_scene(folder / "street.mp4"))
    (folder / "gt.txt").write_text("".join(route_labels()))
    street = {"source": "street.mp4", "rules": rules}
    cameras = {"all": street, "half": {**street, "fps": 5}, "live": {"source": "/dev/video9"}}
    write_config(folder, {"detector": {"model": "motion"}, "cameras": cameras})
    return folder


@pytest.mark.slow
def test_the_drawn_scene_raises_exactly_the_alarms_that_its_routes_call_for(site):
    truths = "--truth", "all=gt.txt", "--truth", "half=gt.txt"
    done = edged("eval", "edged.yaml", *truths, "--json", cwd=site)
    assert done.returncode == 0, done.stderr
    scores = json.loads(done.stdout)
    assert scores["half"]["frames"] == (scores["all"]["frames"] + 1) // 2
    assert scores["all"]["idf1"] > 70
    assert scores["all"]["rules"] == {
        name: {"hits": hits, "false": 0, "missed": 0, "f1": 1.0}
        for name, hits in (("pavement", 2), ("road", 2), ("porch", 1))
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["--truth", "gt.txt"], 2, "CAMERA is one of all, half, live"),
        (["--truth", "all=none.txt"], 1, "none.txt: No such file"),
        (
            ["--truth", "all=gt.txt", "--detector", "yolox_nano", "--label", "yeti"],
            2,
            "tracks only",
        ),
    ],
)
def test_a_mistake_gives_one_message(site, arguments, code, message):
    done = edged("eval", "edged.yaml", *arguments, cwd=site)
    assert (done.returncode, message in done.stderr) == (code, True), done.stderr


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "trackeval.metrics", None)
    with pytest.raises(EdgedError, match="pip install"):
        load_trackeval()
