import logging
import socket

import pytest

from harness.cameras import Publisher, RtspServer, encode_clip
from harness.daemon import eventually
from harness.ingest import Viewer, number_in, numbered_images
from harness.needs import program
from harness.proxy import Proxy

TIMEOUT = 2.0


def clip(codec="h264", keyframe_interval=5):
    return encode_clip(
        numbered_images(75), codec=codec, rate=25, keyframe_interval=keyframe_interval
    )


@pytest.fixture(scope="module")
def server():
    with RtspServer(program("mediamtx"), transport="both") as running:
        yield running


@pytest.fixture
def camera(server):
    with Publisher(clip(), server.url()) as publisher:
        yield publisher


@pytest.fixture
def proxy(server, camera):
    with Proxy(server.port) as running:
        yield running


@pytest.mark.parametrize("transport", ["tcp", "udp"])
@pytest.mark.parametrize("codec", ["h264", "h265", "mjpeg"])
def test_codecs_and_transports(server, codec, transport):
    url = server.url(codec + transport)
    with Publisher(clip(codec), url), Viewer(url, transport=transport, fps=25) as viewer:
        offsets = {
            (number_in(viewer.picture) - c.number) % 75 for _ in range(8) for c in viewer.watch(1)
        }
    assert len(offsets) == 1
    assert viewer.captures[0].size == (160, 96)
    assert (viewer.links[0].state, viewer.links[-1].state) == ("connecting", "online")
    assert f"'{codec}{transport}', with {transport.upper()}" in server.log


def test_auto_prefers_tcp(server):
    with Publisher(clip(), server.url("auto")), Viewer(server.url("auto")) as viewer:
        viewer.watch(1)
    assert "'auto', with TCP" in server.log


def test_a_camera_that_speaks_only_udp():
    with (
        RtspServer(program("mediamtx"), transport="udp") as server,
        Publisher(clip(), server.url()),
    ):
        with Viewer(server.url()) as viewer:
            viewer.watch(2)
            assert "offline" not in [link.state for link in viewer.links]
        with Viewer(server.url(), transport="tcp") as viewer:
            assert "transport: auto" in viewer.until("offline").detail


@pytest.mark.slow
def test_udp_is_tried_after_tcp_brought_nothing(server):
    publisher = Publisher(clip(), server.url("mute"))
    publisher.silent = True
    with publisher, Viewer(server.url("mute"), timeout=TIMEOUT) as viewer:
        assert viewer.until("offline").detail == "timed out: no video for 2 s"
        publisher.silent = False
        viewer.watch(1)
    assert "'mute', with UDP" in server.log


@pytest.mark.parametrize(("digest", "password"), [(False, "p@/#?%41 +ü"), (True, "p@#+&$")])
def test_login(digest, password):
    with (
        RtspServer(program("mediamtx"), login=("admin", password), digest=digest) as server,
        Publisher(clip(), server.url()),
    ):
        with Viewer(server.url(), username="admin", password=password) as viewer:
            assert viewer.until("online")
        with Viewer(server.url()) as viewer:
            assert "needs a username" in viewer.until("offline").detail


@pytest.mark.slow
def test_a_wrong_password_is_named_rarely_retried_and_never_shown(capfd, caplog):
    caplog.set_level(logging.DEBUG)
    with (
        RtspServer(program("mediamtx"), login=("admin", "right")) as server,
        Viewer(
            server.url(), username="admin", password="hunter2", timeout=20, patient=False
        ) as viewer,
    ):
        assert {viewer.until("offline").detail for _ in range(3)} == {"wrong username or password"}
    assert viewer.pauses == [5, 30]
    assert "hunter2" not in "".join([*capfd.readouterr(), caplog.text])


def test_a_wrong_path(server):
    with Viewer(server.url("nothing")) as viewer:
        assert "no such path" in viewer.until("offline").detail


def test_a_refused_connection_is_retried_with_a_capped_backoff():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with Viewer(f"rtsp://127.0.0.1:{closed.getsockname()[1]}/a", patient=False) as viewer:
            assert all("refused" in viewer.until("offline").detail for _ in range(8))
    assert viewer.pauses == [0.25, 0.5, 1, 2, 5, 5, 5]


def test_a_silent_server_times_out():
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        Viewer(f"rtsp://127.0.0.1:{silent.getsockname()[1]}/a", timeout=0.5) as viewer,
    ):
        assert viewer.until("offline").detail == "timed out: no answer within 0.5 s"


def test_a_missing_device():
    with Viewer("/dev/v4l/by-id/not-plugged-in") as viewer:
        assert viewer.until("offline").detail == "there is no such device"


@pytest.mark.slow
def test_a_stall_is_noticed_and_time_carries_on_across_it(proxy):
    with Viewer(proxy.url(), timeout=TIMEOUT, resume_at=100) as viewer:
        assert viewer.watch(1)[0].time >= 100
        proxy.stall()
        assert viewer.until("offline").detail == "timed out: no video for 2 s"
        before = viewer.captures[-1]
        proxy.resume()
        assert viewer.watch(1)[0].time - before.time > TIMEOUT
        assert viewer.links[-1].state == "online"


def test_a_cut_is_followed_by_a_new_connection(proxy):
    with Viewer(proxy.url()) as viewer:
        viewer.watch(1)
        proxy.cut()
        assert viewer.until("offline").detail == "the stream ended"
        viewer.watch(2)
    assert proxy.accepted == 2


def test_corrupt_packets_are_counted_and_survived(proxy):
    with Viewer(proxy.url()) as viewer:
        viewer.watch(1)
        while not viewer.discarded:
            proxy.corrupt()
            viewer.watch(1)
        proxy.corrupt(0)
        assert viewer.watch(5)
    assert viewer.discarded[0].startswith("corrupt")


@pytest.mark.slow
def test_it_waits_past_the_timeout_for_a_late_keyframe(server):
    url = server.url("late")
    with (
        Publisher(clip(keyframe_interval=75), url) as publisher,
        Viewer(url, timeout=TIMEOUT) as viewer,
    ):
        eventually(lambda: publisher.sent > 3)
        viewer.watch(1)
    assert [link.state for link in viewer.links] == ["connecting", "waiting", "online"]
    assert number_in(viewer.picture) == 1


@pytest.mark.slow
def test_it_does_not_wait_for_a_keyframe_for_ever(server, monkeypatch):
    monkeypatch.setattr("edged.video.cameras.KEYFRAME_SECONDS", 0.2)
    url = server.url("never")
    with Publisher(clip(keyframe_interval=75), url, send_rate=5) as publisher:
        eventually(lambda: publisher.sent > 2)
        with Viewer(url) as viewer:
            assert viewer.until("offline").detail == "video arrives, but no keyframe in 0.2 s"


@pytest.mark.slow
def test_stamps_that_lie_or_jump_do_not_move_time_from_the_clock(server):
    url = server.url("liar")
    with Publisher(clip(), url, send_rate=8) as publisher, Viewer(url) as viewer:
        for publisher.stamp_offset in (0, 3600, -3600):
            viewer.watch(7)
    lags = [capture.wall_time - capture.time for capture in viewer.captures]
    assert max(lags) - min(lags) < 1
    assert "offline" not in [link.state for link in viewer.links]


@pytest.mark.slow
def test_a_reader_that_fell_behind_skips_to_the_present(server, camera):
    with Viewer(server.url()) as viewer:
        viewer.watch(1)
        backlog = camera.sent + 60
        eventually(lambda: camera.sent >= backlog)
        first, then = viewer.captures[-1], viewer.watch(1)[0]
    assert then.number - first.number >= 40
    assert set(viewer.discarded) == {"decoding_too_slow"}
    assert len(viewer.discarded) < then.number - first.number - 10  # only those that fps selects
