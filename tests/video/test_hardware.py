"""The child decoders, on the software codecs of the real ffmpeg and GStreamer."""

import itertools
import signal
import subprocess
import time
from contextlib import suppress
from unittest.mock import Mock

import av
import numpy as np
import psutil
import pytest

from edged.config.camera import PRESETS
from edged.video.hardware import codec as hardware_codec
from edged.video.hardware import commands, offload
from edged.video.hardware.commands import chosen
from harness.cameras import encode_clip
from harness.daemon import is_gone
from harness.ingest import Viewer, numbered_images
from harness.needs import program

PROGRAMS = {"ffmpeg": "ffmpeg", "gstreamer": "gst-launch-1.0"}
FRAMES = 50


@pytest.fixture(params=PROGRAMS)
def decoder(request):
    program(PROGRAMS[request.param])
    return request.param


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """A loaded machine must not pass for a stalled child."""
    program("ffmpeg")
    monkeypatch.setattr(offload, "STALL_SECONDS", 30.0)
    monkeypatch.setattr(offload, "MAX_ARREARS", 300.0)


def clip(codec="h264", size=(160, 96)):
    return encode_clip(numbered_images(FRAMES, size), codec=codec, rate=25, keyframe_interval=10)


def converted(path, *options, source=None):
    command = ["ffmpeg", "-v", "error", "-i", source or clip(), *options, path]
    subprocess.run(command, check=True, capture_output=True)
    return path


def children():
    return [child for child in psutil.Process().children() if child.name() in PROGRAMS.values()]


class Comparison(Viewer):
    """Loops a file, beside the software decoder: slowly while a report is awaited, else at once."""

    def __init__(self, source, decoder, tolerance=0, **settings):
        self.tolerance = tolerance
        settings = {"fps": 25, "loop": True, **settings}
        super().__init__(source, decoder=decoder, patient=False, **settings)
        self._software = Viewer(source, patient=False, **settings)

    def until_report(self):
        before = len(self.decodings)
        while len(self.decodings) == before:
            self.compare(1)
            time.sleep(0.04)
        return self.decodings[-1]

    def compare(self, count):
        """The next pictures are the software decoder's, none missing, at the same times."""
        for _ in range(count):
            (ours,), (theirs,) = self.watch(1), self._software.watch(1)
            for field in ("number", "time", "size", "source_size"):
                assert getattr(ours, field) == getattr(theirs, field)
            for plane in "yuv":
                pair = getattr(self.picture, plane), getattr(self._software.picture, plane)
                assert np.abs(np.subtract(*pair, dtype=int)).mean() <= self.tolerance


def compare_in_the_child(source, decoder, **settings):
    with Comparison(source, decoder, **settings) as viewer:
        assert viewer.until_report().problem == ""
        viewer.compare(60)
        assert len(children()) == 1
    assert not any(decoding.problem for decoding in viewer.decodings)
    assert not children()


def long(tmp_path, *options, name="long.mp4", source=None):
    """Forty seconds, so that a child starts within one lap however loaded the machine."""
    once = converted(tmp_path / f"once-{name}", *options, source=source)
    command = ["ffmpeg", "-v", "error", "-stream_loop", "19", "-i", once, "-c", "copy"]
    subprocess.run([*command, tmp_path / name], check=True)
    return tmp_path / name


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    program("ffmpeg")
    return long(tmp_path_factory.mktemp("plain"), "-c", "copy")


@pytest.mark.slow
@pytest.mark.parametrize("fps", [25, 5])
@pytest.mark.parametrize("encoder", ["libx264", "libx265"])
def test_b_frames_keep_their_times(decoder, encoder, fps, tmp_path):
    tuning = f"-{encoder[3:]}-params", "keyint=10:bframes=3:b-adapt=0:scenecut=0:open-gop=0"
    compare_in_the_child(long(tmp_path, "-c:v", encoder, *tuning), decoder, fps=fps)


@pytest.mark.slow
def test_full_range_scaled_and_turned(decoder, tmp_path):
    smooth = "-vf", "gblur=sigma=3,scale=322:194", "-pix_fmt", "yuvj420p", "-g", "10", "-bf", "0"
    compare_in_the_child(
        long(tmp_path, *smooth), decoder, tolerance=2, rotate=90, max_size=(160, 96)
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("camera", "size"),
    [
        ({}, (320, 96)),
        ({"max_size": (200, 96), "rotate": 90}, (60, 200)),
        ({"aspect": 1.0}, (160, 160)),
    ],
)
def test_squeezed_pictures(decoder, tmp_path, camera, size):
    source = long(tmp_path, "-vf", "gblur=sigma=3,setsar=2", "-g", "10", "-bf", "0")
    with Comparison(source, decoder, tolerance=2, **camera) as viewer:
        assert viewer.until_report().problem == ""
        viewer.compare(20)
    assert {capture.size for capture in viewer.captures} == {size}


def test_a_shape_that_only_the_container_declares(decoder, tmp_path):
    with Comparison(long(tmp_path, "-c", "copy", "-aspect", "10:3"), decoder) as viewer:
        assert viewer.until_report().problem == ""
        viewer.compare(20)
    assert {capture.size for capture in viewer.captures} == {(320, 96)}


@pytest.mark.parametrize("form", ["NV12", "I420"])
def test_padded_rows_and_planes(form, plain):
    program("gst-launch-1.0")
    padded = (
        "gst-launch-1.0 {input} ! avdec_{codec} max-threads=1 ! videobox right=-96 bottom=-32 ! "
        f"videoconvert ! video/x-raw,format={form} ! "
        "capssetter caps=video/x-raw,width=160,height=96 ! {output}"
    )
    compare_in_the_child(plain, padded)


@pytest.mark.slow
def test_the_size_changes_in_mid_stream(decoder, tmp_path, monkeypatch):
    parts = [
        long(tmp_path, "-c", "copy", name=f"{width}.ts", source=clip(size=(width, 96)))
        for width in (160, 240)
    ]
    (both := tmp_path / "both.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    with Comparison(both, decoder, fps=5) as viewer:
        viewer.until_report()
        (first,) = children()
        while viewer.captures[-1].number < 20 * FRAMES - 15:
            viewer.compare(1)
        # It still owes the last pictures of the old size when it is replaced.
        monkeypatch.setattr(offload, "FEW_OWED", FRAMES)
        monkeypatch.setattr(offload, "MAX_OWED", FRAMES)
        with suppress(psutil.NoSuchProcess):
            first.suspend()
        while viewer.captures[-1].size == (160, 96):
            viewer.compare(1)
        assert viewer.until_report().problem == ""
        viewer.compare(10)
        assert is_gone(first)
        assert (len(viewer.decodings), viewer.captures[-1].size) == (2, (240, 96))


@pytest.mark.slow
@pytest.mark.parametrize("codec", ["h264", "h265"])
def test_damaged_packets_shift_no_time(decoder, codec, tmp_path):
    source = long(tmp_path, "-c", "copy", source=clip(codec))
    damaged = tmp_path / "damaged.mkv"
    with av.open(source) as whole, av.open(damaged, "w") as output:
        stream = output.add_stream_from_template(whole.streams.video[0])
        for index, packet in enumerate(p for p in whole.demux(video=0) if p.size):
            if index % 10 == 9:  # the last before a keyframe, so no other picture suffers
                noise = np.random.default_rng(index).bytes(packet.size - 6)
                packet.update(bytes(packet)[:6] + noise)
            packet.stream = stream
            output.mux(packet)
    compare_in_the_child(damaged, decoder, fps=5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("blow", "reason"), [(signal.SIGKILL, "died of signal 9"), (signal.SIGSTOP, "has stalled")]
)
def test_software_takes_over_without_a_gap_and_hands_back(
    decoder, blow, reason, plain, monkeypatch
):
    monkeypatch.setattr(hardware_codec, "RETRY_SECONDS", (0.2,))
    with Comparison(plain, decoder) as viewer:
        viewer.until_report()
        viewer.compare(14)
        (child,) = children()
        monkeypatch.setattr(offload, "STALL_SECONDS", 0.2)
        child.send_signal(blow)
        assert reason in viewer.until_report().problem
        assert is_gone(child)
        monkeypatch.setattr(offload, "STALL_SECONDS", 30.0)
        assert viewer.until_report().decoder == decoder
        viewer.compare(10)


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("no-such-ffmpeg {input} {output}", "no-such-ffmpeg is not installed"),
        ("ffmpeg -hwaccel bogus {input} {output}", "Unrecognized hwaccel: bogus"),
        ("ffmpeg {input} -vf lutyuv=y=0:u=0:v=0 {output}", "differs from the software"),
        ("ffmpeg {input} -vf vflip {output}", "differs from the software"),
        ("ffmpeg {input} -vf select=0 {output}", "gives no picture"),
        ("gst-launch-1.0 {input} ! nodecoder ! {output}", 'no element "nodecoder"'),
        ("gst-launch-1.0 {input} ! {output}", "neither I420 nor NV12"),
        ("gst-launch-1.0 {input} ! fakesink audiotestsrc ! {output}", "neither I420 nor NV12"),
    ],
)
def test_a_useless_child_costs_no_frame(command, reason, plain, monkeypatch):
    if reason == "gives no picture":
        monkeypatch.setattr(offload, "START_SECONDS", 0.0)
    if command.startswith("gst"):
        program("gst-launch-1.0")
    with Comparison(plain, command) as viewer:
        assert reason in viewer.until_report().problem
        viewer.compare(30)
        assert len(viewer.decodings) == 1
        assert not children()


def test_nonsense_later_is_found_at_the_next_check(plain, monkeypatch):
    monkeypatch.setattr(hardware_codec, "CHECK_SECONDS", 0.0)
    sours = "ffmpeg {input} -vf negate=enable=gt(n\\\\,600) {output}"
    with Comparison(plain, sours) as viewer:
        assert viewer.until_report().problem == ""
        viewer.watch(650)
    assert "differs from the software" in viewer.decodings[1].problem


def test_a_slow_child_is_given_up(plain, monkeypatch):
    program("gst-launch-1.0")
    monkeypatch.setattr(offload, "MAX_ARREARS", 0.1)
    monkeypatch.setattr(offload, "MAX_OWED", 2)
    slow = (
        "gst-launch-1.0 {input} ! avdec_h264 max-threads=1 ! identity sleep-time=200000 ! {output}"
    )
    with Comparison(plain, slow) as viewer:
        problem = viewer.until_report().problem or viewer.until_report().problem
        assert "cannot keep up" in problem
        viewer.compare(10)


@pytest.mark.slow
def test_a_decoder_that_holds_eight_frames_of_a_slow_camera_has_not_stalled(tmp_path, monkeypatch):
    monkeypatch.setattr(offload, "STALL_SECONDS", 1.0)
    slow = long(tmp_path, "-vf", "setpts=5*PTS", "-r", "5", "-g", "10", "-bf", "0")
    holding = "ffmpeg -threads 9 -thread_type frame {input} {output}"
    with Viewer(slow, decoder=holding, fps=5) as viewer:
        while not viewer.decodings:
            viewer.watch(1)
        viewer.watch(15)
    assert [decoding.problem for decoding in viewer.decodings] == [""]


@pytest.mark.parametrize(("reorders", "value"), [(False, "true"), (True, "false")])
def test_a_jetson_holds_no_frames_unless_they_come_out_of_order(reorders, value, monkeypatch):
    program("gst-launch-1.0")
    started = []
    monkeypatch.setattr(
        commands, "DecoderProcess", lambda words: started.extend(words(3)) or Mock(unsent=b"")
    )
    commands.start("jetson", "h264", (640, 360), reorders=reorders)
    assert f"disable-dpb={value}" in started


def test_vaapi_is_asked_to_take_baseline_in_words_that_ffmpeg_knows(plain):
    words = PRESETS["vaapi"].split()
    flags = words[words.index("-hwaccel_flags") :][:2]
    assert flags[1] == "allow_profile_mismatch"
    compare_in_the_child(plain, f"ffmpeg {' '.join(flags)} {{input}} {{output}}")


def test_a_child_that_floods_its_log_does_not_block(plain):
    compare_in_the_child(
        plain, "ffmpeg {input} -vf showinfo,showinfo,showinfo {output} -loglevel trace"
    )


@pytest.mark.slow
def test_a_sleeping_camera_keeps_its_child(decoder, tmp_path):
    still = encode_clip(itertools.repeat(next(numbered_images(1)), FRAMES), rate=25)
    with Comparison(long(tmp_path, "-c", "copy", source=still), decoder, sleep=True) as viewer:
        viewer.until_report()
        viewer.ingest.scene_active = False
        viewer.watch(60)
        assert any(capture.fill is None for capture in viewer.captures)
        viewer.ingest.scene_active = True
        numbers = [capture.number for capture in viewer.watch(20)]
    assert numbers[5:] == list(range(numbers[5], numbers[5] + 15))
    assert len(viewer.decodings) == 1


@pytest.mark.parametrize(("codec", "live"), [("mjpeg", True), ("h264", False)])
def test_mjpeg_and_replays_stay_in_software(codec, live):
    with Viewer(
        clip(codec), decoder="missing {input} {output}", live=live, patient=False
    ) as viewer:
        assert len(viewer.to_the_end()) == 20
    assert not viewer.decodings


def test_auto_goes_by_the_board(tmp_path):
    assert chosen("auto", tmp_path) == "software"
    (tmp_path / "dev").mkdir()
    (tmp_path / "dev/mpp_service").touch()
    assert (chosen("auto", tmp_path), chosen("vaapi", tmp_path)) == ("rkmpp", "vaapi")
