import contextlib
import hashlib
import itertools
import threading
import time
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import parse_http_list, parse_keqv_list

import av
import cv2
import numpy as np
import pytest

from harness.cameras import encode_clip
from harness.ingest import Viewer, number_in, numbered_images

USER, PASSWORD = "admin", "p@:/#?%41 +"


def md5(*parts):
    return hashlib.md5(":".join(parts).encode()).hexdigest()


class WebCamera(BaseHTTPRequestHandler):
    """Each path names the method that serves it."""

    def do_GET(self):
        self.server.requests.append(self.path)
        with contextlib.suppress(OSError, av.FFmpegError):
            getattr(self, self.path[1:].split(".")[0], lambda: self.send_error(404))()

    def log_message(self, *arguments):
        pass

    def answer(self, status=200, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def mjpeg(self, damage_after=None):
        self.answer(Content_Type="multipart/x-mixed-replace; boundary=frame")
        for index, image in enumerate(itertools.cycle(numbered_images(60))):
            jpeg = cv2.imencode(".jpg", image)[1].tobytes()
            if damage_after and index > damage_after:
                jpeg = bytes(len(jpeg))
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
            self.wfile.write(head.encode() + jpeg + b"\r\n")
            time.sleep(0.05)

    def damaged(self):
        self.mjpeg(damage_after=10)

    def basic(self):
        login = b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        if self.headers["Authorization"] == f"Basic {login}":
            return self.mjpeg()
        return self.answer(401, WWW_Authenticate='Basic realm="camera"')

    def digest(self):
        fields = parse_keqv_list(parse_http_list((self.headers["Authorization"] or "")[7:]))
        if fields.get("response") == md5(md5(USER, "camera", PASSWORD), "n", md5("GET", self.path)):
            return self.mjpeg()
        return self.answer(401, WWW_Authenticate='Digest realm="camera", nonce="n"')

    def transport_stream(self):
        """Two seconds of video with audio, and then audio alone."""
        self.answer(Content_Type="video/mp2t")
        with av.open(self.wfile, "w", "mpegts", {"max_interleave_delta": "1"}) as output:
            video = output.add_stream("libx264", 20, {"tune": "zerolatency", "g": "5"})
            video.codec_context.width, video.codec_context.height = 160, 96
            audio = output.add_stream("mp2", 48000, layout="mono")
            images = numbered_images(40)
            while True:
                for image in itertools.islice(images, 1):
                    output.mux(video.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
                sound = av.AudioFrame.from_ndarray(np.zeros((1, 2400), np.int16), layout="mono")
                sound.rate = 48000
                output.mux(audio.encode(sound))
                time.sleep(0.05)

    def fragments(self):
        self.answer(Content_Type="video/mp4")
        with av.open(self.wfile, "w", "mp4", {"movflags": "empty_moov+frag_keyframe"}) as output:
            video = output.add_stream("libx264", 20, {"tune": "zerolatency", "g": "2"})
            video.codec_context.width, video.codec_context.height = 160, 96
            for image in itertools.cycle(numbered_images(60)):
                output.mux(video.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
                time.sleep(0.05)

    def page(self):
        self.answer(Content_Type="text/html", Content_Length=20)
        self.wfile.write(b"<html>Welcome</html>")

    def playlist(self):
        self.answer(Content_Type="application/vnd.apple.mpegurl")
        self.wfile.write(b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n/other.ts\n")

    def redirect(self):
        self.answer(302, Location="/mjpeg")

    def recording(self):
        self.answer(Content_Type="video/mp4")
        self.wfile.write(encode_clip(numbered_images(40)).read_bytes())


@pytest.fixture
def web():
    with ThreadingHTTPServer(("127.0.0.1", 0), WebCamera) as server:
        server.requests = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("path", ["mjpeg", "basic", "digest", "fragments"])
def test_streams_and_logins(web, path):
    with Viewer(f"{web.url}/{path}", username=USER, password=PASSWORD) as viewer:
        assert viewer.watch(4)[-1].number == number_in(viewer.picture)


def test_a_camera_is_not_reached_through_the_machines_proxy(web, monkeypatch):
    monkeypatch.setenv("http_proxy", web.url)
    monkeypatch.setenv("no_proxy", "")
    with Viewer(f"{web.url}/mjpeg") as viewer:
        viewer.until("online")
    assert web.requests == ["/mjpeg"]  # a proxy is asked for the whole URL


def test_a_wrong_password(web):
    with Viewer(f"{web.url}/digest", username=USER, password="wrong") as viewer:
        assert viewer.until("offline").detail == "wrong username or password"


@pytest.mark.slow
def test_audio_does_not_keep_a_dead_transport_stream_online(web):
    with Viewer(f"{web.url}/transport_stream", timeout=2) as viewer:
        assert viewer.watch(2)[-1].number == number_in(viewer.picture)
        assert viewer.until("offline").detail == "only audio, and no video, for 2 s"


@pytest.mark.slow
def test_undecodable_video_is_not_online(web):
    with Viewer(f"{web.url}/damaged", timeout=2) as viewer:
        assert "damaged" in viewer.until("offline").detail
    assert viewer.captures
    assert viewer.discarded


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("absent", "no such path"),
        ("page", "not a video stream"),
        ("playlist.m3u8", "not a video stream"),
        ("redirect", "redirect"),
        ("recording", "not a live stream"),
    ],
)
def test_what_is_not_a_stream_is_named_and_not_followed(web, path, message):
    with Viewer(f"{web.url}/{path}") as viewer:
        assert message in viewer.until("offline").detail
    assert set(web.requests) == {f"/{path}"}
