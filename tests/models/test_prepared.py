import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from edged.models.backends.session import Placement
from edged.models.picture_model import known_picture
from edged.models.preparing import entry, prepared
from edged.models.preparing.entry import Recipe
from edged.models.store import locked, writable_cache
from harness.daemon import EDGED, environment, eventually, is_gone
from harness.models import colour_classifier, dead_network, resnet18_file
from harness.needs import data
from harness.networks import onnx_bytes


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    monkeypatch.setenv("CACHE_DIRECTORY", str(tmp_path / "cache"))
    return Recipe("resnet", str(colour_classifier(tmp_path)), 3)


@pytest.fixture
def builds(monkeypatch):
    """The entries that have been built. A toy stands in for the networks, which take seconds."""
    entries = []
    toy = onnx_bytes("edged (uint8[1,8,8,3] x) => (float[1,8,8,3] y) { y = Cast<to = 1>(x) }")

    def record(recipe, model_dir):
        entries.append(writable_cache() / entry.entry_name(recipe, Path(recipe.model)))
        entry.write_entry(entry.PreparedModel(toy, (8, 8), known_picture(8, 8), 0), entries[-1])
        return entries[-1]

    monkeypatch.setattr(prepared, "build_in_subprocess", record)
    return entries


def load(recipe):
    return prepared.load_prepared(recipe, None, Placement())


def test_replicas_that_start_together_build_once(recipe, builds):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(load, [recipe] * 3))
    assert len(builds) == 1


def test_a_damaged_entry_is_built_again(recipe, builds, caplog):
    load(recipe)
    model = builds[0] / entry.MODEL
    model.write_bytes(model.read_bytes().replace(b"edged", b"edgeD", 1))
    load(recipe).self_test()
    (builds[0] / entry.CONTENTS).write_bytes(b"")
    load(recipe).self_test()
    load(recipe)
    assert len(builds) == 3
    assert "will be built again" in caplog.text


def test_new_content_or_a_new_runtime_means_a_new_entry(recipe, tmp_path, monkeypatch):
    source = tmp_path / "colours.onnx"
    first = entry.entry_name(recipe, source)
    assert entry.entry_name(recipe, source.rename(tmp_path / "moved.onnx")) == first
    second = entry.entry_name(recipe, colour_classifier(tmp_path, softmax=True))
    monkeypatch.setattr(entry, "runtime_identity", lambda: "onnxruntime 99")
    assert len({first, second, entry.entry_name(recipe, source)}) == 3


def test_the_cache_does_not_grow_for_ever(recipe, builds, tmp_path):
    for number in range(prepared.MAX_ENTRIES + 3):
        (tmp_path / f"cache/prepared/yolox-{number}").mkdir(parents=True)
    load(recipe)
    kept = list(builds[0].parent.iterdir())
    assert builds[0] in kept
    assert len(kept) == prepared.MAX_ENTRIES


@pytest.mark.slow
def test_a_warm_start_imports_none_of_the_builders_libraries():
    resnet18_file()
    script = f"""
import pathlib, sys
from edged.config.models import *
import edged.stages.crop, edged.stages.classify, edged.stages.merge, edged.models.memory
from edged.models.classifying import scorer
from edged.models.detecting import detector
assert "onnxruntime" not in sys.modules
detector.load_detector(DetectorConfig(), DEFAULT_LABELS, pathlib.Path({str(data("models"))!r}))
scorer.load_backbone(None)
assert not sys.modules.keys() & {{"onnx", "huggingface_hub", "safetensors", "urllib.request"}}
"""
    subprocess.run([sys.executable, "-c", script], env=environment(), check=True)


@pytest.mark.slow
def test_the_builder_dies_with_its_parent(tmp_path, monkeypatch):
    monkeypatch.setenv("CACHE_DIRECTORY", str(tmp_path))
    command = [*EDGED, "models", "fetch", "yolox_nano"]
    with (
        dead_network(silent=False) as network,
        locked("download-yolox_nano"),  # the builder waits for this, for as long as it lives
        subprocess.Popen(command, env=environment(**network)) as parent,
    ):
        try:
            (builder,) = eventually(psutil.Process(parent.pid).children)
            eventually(lambda: ".download-" in str(builder.open_files()))
        finally:
            parent.kill()
        eventually(lambda: is_gone(builder))
