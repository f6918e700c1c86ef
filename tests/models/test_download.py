import hashlib
import io
import socket
import sys
import threading

import pytest

from edged.models.catalogue import HubFile
from edged.models.download import DownloadError, download
from harness.models import dead_network, serving

BODY = bytes(range(256)) * 1000
SHA256 = hashlib.sha256(BODY).hexdigest()


def test_a_file_arrives_whole_with_one_line_in_the_log(tmp_path, capsys):
    with serving(BODY) as (url, _):
        target = download(url, tmp_path / "new/clip.avi", SHA256)
    assert target.read_bytes() == BODY
    assert list(target.parent.iterdir()) == [target]
    assert capsys.readouterr().err == "Downloading clip.avi (0.3 MB)\n"


def test_a_terminal_gets_a_progress_bar(tmp_path, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    with serving(BODY) as (url, _):
        download(url, tmp_path / "clip.avi", SHA256)
    assert "clip.avi: 100%" in sys.stderr.getvalue()


@pytest.mark.parametrize(
    ("body", "server", "cause"),
    [
        (b"<html>Log in to the hotel's network</html>", {}, "SHA-256"),
        (BODY[:1000], {"length": len(BODY)}, "closed with 255000 bytes to come"),
        (BODY * 2, {}, "over the limit"),
        (BODY * 2, {"length": None}, "over the limit"),
        (b"", {"status": 404}, "answered 404"),
    ],
    ids=["other content", "cut short", "too big", "too big unannounced", "not found"],
)
def test_a_bad_download_names_its_cause_and_changes_nothing(tmp_path, body, server, cause):
    target = tmp_path / "model"
    target.write_bytes(b"the old one")
    with serving(body, **server) as (url, _), pytest.raises(DownloadError, match=cause):
        download(url, target, SHA256, max_bytes=len(BODY))
    assert target.read_bytes() == b"the old one"
    assert list(tmp_path.iterdir()) == [target]


@pytest.mark.parametrize(("silent", "cause"), [(True, "no answer in"), (False, "refused")])
def test_a_dead_server_is_given_up(tmp_path, silent, cause):
    with dead_network(silent=silent) as network, pytest.raises(DownloadError, match=cause):
        download(network["https_proxy"], tmp_path / "model", SHA256, timeout=0.2 if silent else 60)


def test_a_name_lookup_that_hangs_is_given_up(tmp_path, monkeypatch):
    done = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: done.wait() and [])
    with pytest.raises(DownloadError, match=r"no answer in 0\.2 s"):
        download("http://localhost/model", tmp_path / "model", SHA256, timeout=0.2)
    done.set()


def test_a_file_from_the_hub_is_checked_like_any_other(tmp_path, monkeypatch):
    def hf_hub_download(repository, name, *, local_dir, **_):
        local_dir.mkdir()
        (local_dir / name).write_bytes(BODY)
        return local_dir / name

    monkeypatch.setattr("huggingface_hub.hf_hub_download", hf_hub_download)
    source, target = HubFile("maker/model", "main", "weights"), tmp_path / "model"
    with serving(b"") as (url, _):
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", url)
        with pytest.raises(DownloadError, match=r"maker/model/resolve/main/weights: its SHA-256"):
            download(source, target, "0" * 64)
        assert not list(tmp_path.iterdir())
        assert download(source, target, SHA256).read_bytes() == BODY
    assert list(tmp_path.iterdir()) == [target]
