import contextlib
import dataclasses
import hashlib
import resource
from concurrent.futures import ThreadPoolExecutor

import pytest

from edged.core.errors import ModelError, ModelUnavailableError
from edged.models import download, store
from edged.models.catalogue import DOWNLOADS
from edged.models.store import cache_directory
from harness.models import serving

WEIGHTS = b"weights" * 100


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CACHE_DIRECTORY", str(tmp_path / "cache"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return tmp_path / "cache"


@pytest.fixture
def publish(monkeypatch):
    """Moves the detector's address to a loopback server, and gives that server's requests."""

    def start(status=200, delay=0.0):
        url, requests = servers.enter_context(serving(WEIGHTS, status=status, delay=delay))
        sha256 = hashlib.sha256(WEIGHTS).hexdigest()
        model = dataclasses.replace(DOWNLOADS["yolox_nano"], url=url, sha256=sha256)
        monkeypatch.setitem(DOWNLOADS, "yolox_nano", model)
        return requests

    with contextlib.ExitStack() as servers:
        yield start


def test_the_cache_follows_systemd_and_then_xdg(monkeypatch):
    monkeypatch.setenv("HOME", "/home/installer")
    monkeypatch.setenv("XDG_CACHE_HOME", "/data/cache")
    monkeypatch.setenv("CACHE_DIRECTORY", "/var/cache/edged:/var/cache/other")
    assert str(cache_directory()) == "/var/cache/edged"
    monkeypatch.delenv("CACHE_DIRECTORY")
    assert str(cache_directory()) == "/data/cache/edged"
    monkeypatch.delenv("XDG_CACHE_HOME")
    assert str(cache_directory()) == "/home/installer/.cache/edged"


def test_callers_at_once_share_one_download(cache, publish):
    requests = publish()
    with ThreadPoolExecutor(4) as pool:
        paths = set(pool.map(lambda _: store.locate("yolox_nano", None), range(4)))
    assert paths == {cache / "yolox_nano.onnx"}
    assert len(requests) == 1


def test_the_model_folder_comes_before_the_cache(cache, publish, tmp_path):
    publish()
    assert store.locate("yolox_nano", tmp_path).parent == cache
    (tmp_path / "yolox_nano.onnx").write_bytes(b"another export")
    assert store.locate("yolox_nano", tmp_path).parent == tmp_path


def test_a_download_that_has_decayed_is_fetched_again(cache, publish):
    publish()
    store.locate("yolox_nano", None).write_bytes(WEIGHTS[:-1] + b"?")
    (cache / ".yolox_nano.onnx.123.part").write_bytes(b"left by a power failure")
    assert store.locate("yolox_nano", None).read_bytes() == WEIGHTS
    assert not list(cache.glob(".*.part"))


def test_with_no_download_the_message_says_what_to_put_where(cache, publish, tmp_path):
    publish(status=503)
    with pytest.raises(ModelError) as caught:
        store.locate("yolox_nano", tmp_path)
    for part in [
        DOWNLOADS["yolox_nano"].url,
        f"yolox_nano.onnx in {tmp_path}",
        "--detector motion",
    ]:
        assert part in str(caught.value)


@pytest.mark.slow
def test_a_retry_waits_for_a_slow_server(cache, publish, monkeypatch):
    monkeypatch.setattr(download, "CONNECT_SECONDS", 0.01)
    monkeypatch.setattr(download, "STALL_SECONDS", 0.05)
    publish(delay=1.0)
    with pytest.raises(ModelUnavailableError):
        store.locate("yolox_nano", None)
    assert store.locate("yolox_nano", None).read_bytes() == WEIGHTS


def test_a_full_cache_is_a_fault_that_passes(cache, publish):
    publish()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(WEIGHTS) // 2, limits[1]))
    try:
        with pytest.raises(ModelUnavailableError, match="File too large"):
            store.locate("yolox_nano", None)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(cache.glob("*.part"))
    assert store.locate("yolox_nano", None).read_bytes() == WEIGHTS


def test_an_unwritable_cache_gets_a_private_stand_in(cache, publish, caplog):
    requests = publish()
    cache.write_text("a file, which not even root can put a model in")
    path = store.locate("yolox_nano", None)
    assert path.read_bytes() == WEIGHTS
    assert "Set CACHE_DIRECTORY" in caplog.text
    assert store.locate("yolox_nano", None) == path
    assert len(requests) == 1

    path.parent.chmod(0o777)
    with pytest.raises(ModelError, match="Cannot write to the model cache"):
        store.locate("yolox_nano", None)


def test_a_large_file_is_hashed_again_only_when_it_changes(cache, tmp_path, monkeypatch):
    cache.mkdir()
    monkeypatch.setattr(store, "REMEMBER_ABOVE_BYTES", 10)
    path = tmp_path / "large"
    path.write_bytes(WEIGHTS)
    digest = store.content_digest(path)
    with monkeypatch.context() as patch:
        patch.delattr(hashlib, "sha256")
        assert store.content_digest(path) == digest
    path.write_bytes(WEIGHTS * 2)
    assert store.content_digest(path) == hashlib.sha256(WEIGHTS * 2).hexdigest()


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "film.onnx").open("wb") as file:
        file.truncate(store.MAX_MODEL_BYTES + 1)
    with pytest.raises(ModelError, match="too big"):
        store.content_digest(tmp_path / "film.onnx")
