import socket

import av
import pytest

from harness.daemon import edged
from harness.needs import DATA, data

pytestmark = pytest.mark.slow


@pytest.fixture
def no_network():
    """Variables that send every download to a loopback port on which nothing listens."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{unused.getsockname()[1]}"
        yield {"https_proxy": proxy, "HTTPS_PROXY": proxy, "no_proxy": "", "NO_PROXY": ""}


def frames_in(path):
    with av.open(str(path)) as video:
        return sum(1 for _ in video.decode(video=0))


def test_with_no_network_it_draws_a_scene_and_says_so(tmp_path, no_network):
    bare = {"CACHE_DIRECTORY": tmp_path / "cache", "EDGED_TEST_DATA": "", **no_network}
    done = edged("demo", cwd=tmp_path, **bare)
    assert done.returncode == 0, done.stderr
    assert "the motion detector" in done.stdout
    assert "demo: line" in done.stdout
    assert frames_in(tmp_path / "edged-demo/demo.mp4") > 50


def test_with_the_model_and_the_clip_it_uses_them(tmp_path):
    data("data/pets09-s2l1/vtest.avi")
    done = edged("demo", "--output", tmp_path, EDGED_TEST_DATA=DATA)
    assert done.returncode == 0, done.stderr
    assert "YOLOX-Nano on the PETS" in done.stdout
    assert "person" in done.stdout
    assert frames_in(tmp_path / "demo.mp4") > 50
