"""Cameras as installers meet them, each played by a stand-in."""

import base64
import hashlib
from urllib.request import parse_http_list, parse_keqv_list

import av
import cv2
import numpy as np
import pytest

from edged.config.camera import Camera
from edged.tools.doctor.links import check_streams
from edged.video import cameras, refresh
from edged.video.pins import Pins
from harness.cameras import Publisher, RtspServer, encode_clip
from harness.daemon import eventually
from harness.ingest import Viewer, number_in, numbered_images
from harness.needs import program
from harness.proxy import Proxy
from harness.receiver import Receiver

KNOWS_SHA = int(av.__version__.split(".")[0]) >= 19
LAP = 750  # frames, after which a clip begins again with its keyframe
LOGIN = {"username": "admin", "password": "secret"}


@pytest.fixture(scope="module")
def server():
    with RtspServer(program("mediamtx")) as running:
        yield running


def h264():
    return encode_clip(numbered_images(75), rate=25, keyframe_interval=5)


def doctor(source, **settings):
    return next(check_streams({"camera": Camera(source=source, **settings)}, Pins()))


def snapshots(algorithms=()):
    """A server's answers: one JPEG for each request, after a digest login if any is named."""
    jpegs = (cv2.imencode(".jpg", image)[1].tobytes() for image in numbered_images(79))

    def answer(post):
        fields = parse_keqv_list(parse_http_list(post.headers.get("Authorization", "")[7:]))
        algorithm = fields.get("algorithm", "MD5").replace("-", "").lower()

        def digest(*parts):
            return hashlib.new(algorithm, ":".join(parts).encode()).hexdigest()

        right = digest(digest("admin", "camera", "secret"), "n", digest("GET", post.path))
        if algorithms and fields.get("response") != right:
            challenges = (f'Digest realm="camera", nonce="n", algorithm={a}' for a in algorithms)
            return 401, {"WWW-Authenticate": "\r\nWWW-Authenticate: ".join(challenges)}
        return 200, {"Content-Type": "image/jpeg"}, next(jpegs)

    return answer


@pytest.mark.parametrize("path", ["/snapshot.jpg", "/front%20door.jpg", "/cgi-bin/snap?channel=1"])
def test_an_address_that_gives_one_jpeg_is_polled_at_fps(path):
    with (
        Receiver(snapshots(["MD5"])) as camera,
        Viewer(camera.url + path, fps=5, **LOGIN) as viewer,
    ):
        numbers = [number_in(viewer.picture) for _ in range(6) for _ in viewer.watch(1)]
    assert numbers == sorted(set(numbers))
    assert viewer.captures[-1].time - viewer.captures[0].time > 0.9
    assert [link.state for link in viewer.links] == ["connecting", "online"]


@pytest.mark.parametrize("path", ["/a.jpg", "/snap.cgi"])
def test_a_large_snapshot_of_unstated_length_takes_one_login_that_is_right(path):
    jpeg = cv2.imencode(".jpg", next(numbered_images(1, (1280, 720))))[1].tobytes()
    right = "Basic " + base64.b64encode(b"admin:@dmin123").decode()

    def answer(post):
        if post.headers.get("Authorization") != right:
            return 401, {"WWW-Authenticate": 'Basic realm="camera"'}
        return 200, {"Content-Length": None, "Connection": "close"}, jpeg

    with (
        Receiver(answer) as camera,
        Viewer(camera.url + path, username="admin", password="@dmin123") as viewer,
    ):
        viewer.watch(3)
    assert {post.headers.get("Authorization") for post in camera.posts} == {None, right}
    assert [link.state for link in viewer.links] == ["connecting", "online"]


@pytest.mark.parametrize("algorithms", [["SHA-256"], ["MD5", "SHA-256"]])
def test_a_digest_that_ffmpeg_lacks_is_not_called_a_wrong_password(algorithms):
    with Receiver(snapshots(algorithms)) as camera:
        found = doctor(f"{camera.url}/a.jpg", **LOGIN)
    if KNOWS_SHA:
        assert found.verdict == "ok"
    else:
        assert "digest algorithm to MD5" in found.detail
        assert "may well be right" in found.mend


def test_the_same_over_rtsp_while_a_wrong_password_is_still_called_one():
    with (
        RtspServer(program("mediamtx"), login=("admin", "other"), digest=True) as server,
        Publisher(h264(), server.url()),
        Proxy(server.port) as proxy,
    ):
        assert "wrong username or password" in doctor(proxy.url(), **LOGIN).detail
        proxy.rewrite = lambda chunk: chunk.replace(b'algorithm="MD5"', b'algorithm="SHA-256"')
        assert ("wrong" if KNOWS_SHA else "SHA-256 digest") in doctor(proxy.url(), **LOGIN).detail


@pytest.mark.slow
def test_a_restream_that_answers_late_is_waited_for(server):
    with Publisher(h264(), server.url("late")), Proxy(server.port) as proxy:
        proxy.delay = 2.8
        with Viewer(proxy.url("late"), timeout=2) as viewer:
            viewer.watch(2)
            proxy.cut()
            viewer.until("offline")
            viewer.watch(1)
    assert sum("no answer within 2 s" in link.detail for link in viewer.links) == 1


def h265(path, tuning, asphalt=0):
    options = {
        "preset": "ultrafast",
        "x265-params": f"{tuning}:bframes=0:ref=1:scenecut=0:log-level=none",
    }
    [ground] = numbered_images(1, (320, 192))
    ground[len(ground) - asphalt :] = 131
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx265", 25, options)
        stream.codec_context.width, stream.codec_context.height = 320, 192
        for number in range(LAP):
            image = cv2.rectangle(
                ground.copy(), (number % 300, 90), (number % 300 + 12, 110), (0,) * 3, -1
            )
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    return ground


@pytest.mark.slow
@pytest.mark.parametrize("asphalt", [0, 80])
def test_h265_that_refreshes_without_keyframes_gives_whole_pictures(
    server, tmp_path, monkeypatch, asphalt
):
    monkeypatch.setattr(cameras, "REFRESH_AFTER", 0.2)
    monkeypatch.setattr(refresh, "LAST_SECONDS", 4)
    ground = h265(tmp_path / "a.mp4", "keyint=25:intra-refresh=1", asphalt)
    with (
        Publisher(tmp_path / "a.mp4", url := server.url("refresh")) as camera,
        Viewer(url) as viewer,
    ):
        eventually(lambda: camera.sent > 5)
        viewer.watch(1)
        assert np.abs(viewer.picture.bgr().astype(int) - ground).mean() < 10
        viewer.watch(10)
        assert camera.sent < LAP
    assert [link.state for link in viewer.links] == ["connecting", "waiting", "online"]


@pytest.mark.slow
def test_the_grey_between_rare_keyframes_is_not_taken_for_a_picture(server, tmp_path, monkeypatch):
    monkeypatch.setattr(cameras, "REFRESH_AFTER", 0.2)
    ground = h265(tmp_path / "a.mp4", "keyint=125:open-gop=0")
    with Publisher(tmp_path / "a.mp4", url := server.url("rare")) as camera, Viewer(url) as viewer:
        eventually(lambda: camera.sent > 5)
        viewer.watch(1)
    assert np.abs(viewer.picture.bgr().astype(int) - ground).mean() < 10


@pytest.mark.slow
def test_h264_that_is_announced_as_h265_is_named(server):
    with Publisher(h264(), server.url("liar")), Proxy(server.port) as proxy:
        proxy.rewrite = lambda chunk: chunk.replace(b"H264/90000", b"H265/90000")
        with Viewer(proxy.url("liar"), timeout=2) as viewer:
            detail = viewer.until("offline").detail
        assert all(codec in detail for codec in ("H.264", "H.265"))
        assert "restart it" in doctor(proxy.url("liar"), timeout=2).mend
