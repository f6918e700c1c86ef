import shutil

import pytest

from harness.daemon import edged
from harness.models import dead_network, resnet18_file
from harness.needs import data

pytestmark = pytest.mark.slow


@pytest.fixture
def models(tmp_path):
    """Runs `edged models` with an empty cache and no network."""

    def run(*arguments, silent=False):
        with dead_network(silent=silent) as network:
            return edged("models", *arguments, CACHE_DIRECTORY=tmp_path / "cache", **network)

    return run


def test_an_offline_board_is_provisioned_by_import(models, tmp_path):
    assert models("list").stdout.count("not on this machine") == 2
    for source in (data("models/yolox_nano_reexport.onnx"), resnet18_file()):
        shutil.copyfile(source, tmp_path / "download (1)")
        assert models("import", tmp_path / "download (1)").returncode == 0
    listed = models("list").stdout
    assert "cache/yolox_nano.onnx (differs from the published file)" in listed
    assert "cache/resnet18.safetensors (the published file)" in listed
    assert models("fetch").stdout.count("is ready") == 2


def test_a_file_that_is_no_model_is_not_imported(models, tmp_path):
    result = models("import", data("data/dog.jpg"))
    assert result.returncode == 78
    assert "dog.jpg is damaged or not an ONNX model" in result.stderr
    assert not (tmp_path / "cache/yolox_nano.onnx").exists()


def test_with_no_network_fetch_explains_each_model(models):
    result = models("fetch")
    assert result.returncode == 75
    assert "Traceback" not in result.stderr
    for part in ["yolox_nano.onnx", "resnet18.safetensors", "--detector motion", "classifiers: {}"]:
        assert part in result.stderr


def test_the_hubs_own_timeouts_do_not_hold_up_an_offline_start(models, monkeypatch):
    monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "86400")
    result = models("fetch", "resnet18", silent=True)
    assert result.returncode == 75
    assert "no answer in 6 s" in result.stderr
