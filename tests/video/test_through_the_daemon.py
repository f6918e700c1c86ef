"""Awkward cameras, judged by the alarms that the real commands raise."""

import itertools
import json
import signal
from datetime import datetime

import av
import numpy as np
import psutil
import pytest

from harness.broker import Broker, Subscriber
from harness.cameras import Publisher, RtspServer, encode_clip
from harness.daemon import Daemon, edged, eventually, is_gone, write_config
from harness.needs import program

pytestmark = pytest.mark.slow

LINE = {"name": "middle", "type": "line", "points": [[0.5, 0], [0.5, 1]]}
EVERYWHERE = [[0, 0], [1, 0], [1, 1], [0, 1]]


def crossing(width=160, empty=10, steps=30):
    """An empty yard, and then a bright figure that crosses it from left to right."""
    height = width * 3 // 4
    for step in range(-empty, steps):
        image = np.full((height, width, 3), 60, np.uint8)
        if step >= 0:
            left = width * step // steps
            image[height // 3 : height * 2 // 3, left : left + width // 8] = 230
        yield image


def joined(clips, path):
    """One stream, whose keyframes each bring their own size."""
    with av.open(str(path), "w") as output, av.open(str(clips[0])) as first:
        stream, times = output.add_stream_from_template(first.streams[0]), itertools.count()
        for clip in clips:
            with av.open(str(clip)) as part:
                for packet in filter(lambda packet: packet.size, part.demux()):
                    packet.pts = packet.dts = next(times) * packet.duration
                    packet.stream = stream
                    output.mux(packet)
    return path


def lag_of(event):
    arrived = datetime.fromisoformat(event["time"].replace("Z", "+00:00"))
    return arrived.timestamp() - event["stream_time"]


def test_changing_sizes_and_false_stamps_leave_the_rules_in_place(tmp_path):
    resized = joined([encode_clip(crossing(width)) for width in (160, 320)], tmp_path / "a.mp4")
    loiter = {"name": "stay", "type": "loiter", "points": EVERYWHERE, "seconds": 3}
    zone = {"name": "yard", "type": "zone", "points": EVERYWHERE}
    with (
        Broker(tmp_path) as broker,
        Subscriber(broker) as heard,
        RtspServer(program("mediamtx")) as server,
        Publisher(resized, server.url("resized")),
        Publisher(encode_clip(crossing(), rate=25), server.url("slow"), send_rate=5) as slow,
    ):
        cameras = {
            "resized": {"source": server.url("resized"), "rules": [LINE]},
            "slow": {"source": server.url("slow"), "rules": [zone, loiter]},
        }
        config = {"mqtt": {"port": broker.port}, "cameras": cameras}
        with Daemon(tmp_path, config, "--detector", "motion") as daemon:
            for slow.stamp_offset in (0, 3600, -3600):
                daemon.wait_frames(4)
            heard.wait_for_events(type="loiter")
            heard.wait_for_events(3, type="line")
        crossings, timed = heard.events(type="line"), heard.events(camera="slow")

    assert len({event["direction"] for event in crossings}) == 1
    for left, top, right, bottom in (event["box"] for event in crossings):
        assert 0.4 < (left + right) / 2 < 0.85
        assert (top, bottom) == pytest.approx((1 / 3, 2 / 3), abs=0.1)
    assert np.ptp([lag_of(event) for event in timed]) < 1  # its seconds are the clock's
    assert "offline" not in daemon.log


def test_a_sideways_camera_gives_the_upright_ones_alarms(tmp_path):
    cameras = {
        f"turned-{turns}": {
            "source": encode_clip(np.rot90(image, turns) for image in crossing()),
            "rotate": 90 * turns,
            "rules": [LINE],
        }
        for turns in range(4)
    }
    config, path = write_config(tmp_path, {"cameras": cameras}), tmp_path / "events.jsonl"
    done = edged("replay", config, "--detector=motion", "--executor=sequential", "--events", path)
    assert done.returncode == 0, done.stderr
    events = [json.loads(line) for line in path.read_text().splitlines()]
    assert sorted(event["camera"] for event in events) == list(cameras)
    for event in events:
        assert event["direction"] == events[0]["direction"]
        assert event["stream_time"] == pytest.approx(events[0]["stream_time"], abs=0.11)
        assert event["box"] == pytest.approx(events[0]["box"], abs=0.05)


def test_a_stretched_camera_keeps_its_fractions_and_its_stored_pixels(tmp_path):
    camera = {"source": encode_clip(crossing()), "rules": [LINE]}
    cameras = {"stored": camera, "wide": camera | {"aspect": "8:3"}}
    config, path = write_config(tmp_path, {"cameras": cameras}), tmp_path / "events.jsonl"
    outputs = "--events", path, "--mot", tmp_path / "mot", "--render", tmp_path / "video"
    done = edged("replay", config, "--detector=motion", "--executor=sequential", *outputs)
    assert done.returncode == 0, done.stderr
    first, second = (json.loads(line) for line in path.read_text().splitlines())
    assert first["box"] == pytest.approx(second["box"], abs=0.05)
    (tracks,) = (tmp_path / "mot").glob("wide-*.txt")
    lefts, widths = np.loadtxt(tracks, delimiter=",", usecols=(2, 4), unpack=True)
    assert 140 < max(lefts + widths) < 170
    with av.open(str(tmp_path / "video/wide.mp4")) as video:
        assert (video.streams.video[0].width, video.streams.video[0].height) == (320, 120)


def test_child_decoders_alarm_as_software_does_and_report_their_fall(tmp_path):
    program("ffmpeg"), program("gst-launch-1.0")
    streams = {codec: encode_clip(crossing(), codec=codec, rate=20) for codec in ("h264", "h265")}
    decoders = "software", "ffmpeg", "gstreamer"
    with (
        Broker(tmp_path) as broker,
        Subscriber(broker) as heard,
        RtspServer(program("mediamtx"), login=("admin", "Tr0ub4dor")) as server,
        Publisher(streams["h264"], server.url("h264")),
        Publisher(streams["h265"], server.url("h265")),
    ):
        shared = {"username": "admin", "password": "Tr0ub4dor", "rules": [LINE], "timeout": 30}
        cameras = {
            f"{decoder}-{codec}": {"source": server.url(codec), "decoder": decoder, **shared}
            for decoder, codec in itertools.product(decoders, streams)
        }
        config = {"mqtt": {"port": broker.port}, "cameras": cameras}
        with Daemon(tmp_path, config, "--detector", "motion") as daemon:

            def ingest(name, status=None):
                return daemon.worker(f"ingest.{name}", status)

            def child_of(name):
                (child,) = psutil.Process(ingest(name)["pid"]).children()
                return child

            daemon.wait_for(
                lambda status: all(
                    ingest(name, status)["facts"].get("decoder") == camera["decoder"]
                    for name, camera in cameras.items()
                )
            )
            for name in cameras:
                heard.wait_for_events(
                    len(heard.events(camera=name, type="line")) + 1, camera=name, type="line"
                )
            assert {event["direction"] for event in heard.events(type="line")} == {"in"}
            assert not any("Tr0ub4dor" in " ".join(p.cmdline()) for p in daemon.processes())

            child_of("ffmpeg-h265").kill()
            heard.wait_for_events(type="fault", camera="ffmpeg-h265", reason="decoder_failed")
            status = daemon.wait_for(lambda status: "signal 9" in str(status["warnings"]))
            assert ingest("ffmpeg-h265", status)["facts"]["decoder"] == "software"
            crossed = {"camera": "ffmpeg-h265", "type": "line"}
            heard.wait_for_events(len(heard.events(**crossed)) + 1, **crossed)

            orphan = child_of("gstreamer-h264")
            parent = orphan.parent()
            orphan.send_signal(signal.SIGSTOP)  # so that it cannot notice its pipe closing
            parent.kill()
            eventually(lambda: is_gone(orphan))
