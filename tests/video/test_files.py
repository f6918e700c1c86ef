import itertools
import os
import socket
import types

import av
import cv2
import numpy as np
import pytest

from edged.core.errors import SourceError
from edged.video.files import FileInfo, probe_file
from harness.cameras import encode_clip
from harness.ingest import Viewer, number_in, numbered_images
from harness.needs import data


def write_clip(path, images, codec="libx264", pix_fmt="yuv420p", muxer=None, rotation=0, **options):
    images = list(images)
    with av.open(path, "w", container_options=muxer or {}) as container:
        stream = container.add_stream(codec, 10, options)
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        stream.codec_context.pix_fmt = pix_fmt
        if rotation:
            stream.set_display_rotation(rotation)
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    return path


def replay(path, **settings):
    return Viewer(path, live=False, **settings)


def first_picture(path, **settings):
    viewer = replay(path, **settings)
    return viewer.watch(1)[0], viewer.picture.bgr().astype(int)


def quarters(width, height):
    image = np.zeros((height, width, 3), np.uint8)
    image[: height // 2, : width // 2] = 255
    image[: height // 2, width // 2 :] = 40, 60, 200
    image[height // 2 :, : width // 2] = 180, 120, 30
    return image


@pytest.mark.parametrize("every", [1, 3])
@pytest.mark.parametrize("b_frames", ["0", "3"])
@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "avi", "h264"])
def test_numbers_times_and_pixels_belong_together(tmp_path, suffix, b_frames, every):
    path = write_clip(tmp_path / f"a.{suffix}", numbered_images(40), bf=b_frames, g="12")
    viewer = replay(path, fps=10 / every, loop=True, sleep=True)
    viewer.ingest.scene_active = False
    seen = [(c.number, number_in(viewer.picture), round(c.time, 3)) for c in viewer.pictures()]
    assert seen == [(n, n, (n - 1) / 10) for n in range(1, 41, every)]
    assert viewer.pauses == viewer.discarded == []


def test_motion_jpeg_is_selected_alike():
    viewer = replay(encode_clip(numbered_images(20), codec="mjpeg", rate=25), fps=5)
    seen = [(capture.number, number_in(viewer.picture)) for capture in viewer.pictures()]
    assert seen == [(n, n) for n in (1, 6, 11, 16)]


def test_b_frames_stamped_in_the_order_of_decoding_are_not_lost(tmp_path):
    clip = write_clip(tmp_path / "a.mp4", numbered_images(30), bf="2", b_strategy="0")
    with av.open(str(clip)) as source, av.open(str(tmp_path / "a.mkv"), "w") as output:
        stream = output.add_stream_from_template(source.streams[0])
        for index, packet in enumerate(itertools.islice(source.demux(), 30)):
            packet.pts = packet.dts = index * packet.duration
            packet.stream = stream
            output.mux(packet)
    viewer = replay(tmp_path / "a.mkv")
    shown = [number_in(viewer.picture) for _ in viewer.pictures()]
    assert shown[:28] == list(range(1, 29))


def test_an_uneven_file_keeps_its_times():
    with av.open(str(data("data/clips/tree.avi"))) as container:
        times = [frame.time for frame in container.decode(video=0)]
    captures = replay(data("data/clips/tree.avi")).to_the_end()
    assert [capture.time for capture in captures] == pytest.approx(times, abs=1e-5)


def test_a_live_file_is_paced_and_loops_with_time_running_on():
    viewer = Viewer(encode_clip(numbered_images(10), rate=0.1), loop=True, patient=False)
    seen = [(viewer.watch(1)[0].time, number_in(viewer.picture)) for _ in range(25)]
    assert seen == [(10.0 * i, i % 10 + 1) for i in range(25)]
    assert viewer.captures[-1].number == 25
    assert not any(capture.last for capture in viewer.captures)
    assert 200 < viewer.pauses[-1] <= 240  # none of the pauses was waited for


@pytest.mark.parametrize(("resume_at", "loop", "shown"), [(2.45, False, 26), (42.45, True, 26)])
def test_a_restarted_file_goes_on_where_it_was(resume_at, loop, shown):
    clip = encode_clip(numbered_images(40))
    viewer = Viewer(clip, resume_at=resume_at, loop=loop, patient=False)
    (capture,) = viewer.watch(1)
    assert capture.time == pytest.approx(resume_at + 0.05)
    assert capture.number == round(capture.time * 10) + 1
    assert number_in(viewer.picture) == shown
    assert viewer.pauses == []


@pytest.mark.parametrize(("live", "frames"), [(False, 9), (True, 9), (False, 1)])
def test_only_the_final_capture_is_marked_as_the_last(live, frames):
    viewer = Viewer(encode_clip(numbered_images(frames)), live=live, fps=5, patient=False)
    marks = [capture.last for capture in viewer.to_the_end()]
    assert marks == [False] * (frames // 2) + [True]


def test_a_file_restarted_past_its_end_just_ends():
    assert Viewer(encode_clip(numbered_images(40)), resume_at=99).to_the_end() == []


def test_a_still_image_loops_at_fps(tmp_path):
    cv2.imwrite(str(tmp_path / "100%d: a.png"), quarters(64, 48))
    viewer = Viewer(tmp_path / "100%d: a.png", loop=True, fps=2, patient=False)
    assert [capture.time for capture in viewer.watch(3)] == [0, 0.5, 1]


@pytest.mark.parametrize(
    ("codec", "pix_fmt"),
    [
        ("libx264", "yuv420p"),
        ("libx264", "yuvj420p"),
        ("libx264", "yuv444p"),
        ("ffv1", "yuv420p10le"),
        ("mjpeg", "yuvj422p"),
        ("rawvideo", "yuyv422"),
        ("png", "rgb24"),
    ],
)
def test_any_pixel_format_gives_the_same_colours(tmp_path, codec, pix_fmt):
    image = quarters(200, 120)  # the decoder pads rows of this width
    _, picture = first_picture(write_clip(tmp_path / "a.nut", [image], codec, pix_fmt))
    assert np.abs(picture - image)[10::60, 10::100].max() <= 6


@pytest.mark.parametrize("max_size", [(1920, 1080), (100, 60)])
@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
def test_rotation_and_scaling(tmp_path, rotate, max_size):
    path = write_clip(tmp_path / "a.mp4", [np.rot90(quarters(200, 120), rotate // 90).copy()])
    capture, picture = first_picture(path, rotate=rotate, max_size=max_size)
    assert capture.source_size == (200, 120)
    assert capture.size == min(max_size, (200, 120))
    assert np.abs(picture - quarters(*capture.size)).mean() < 4


def test_a_phone_held_upright(tmp_path):
    path = write_clip(tmp_path / "a.mp4", [np.rot90(quarters(120, 200)).copy()], rotation=-90)
    capture, picture = first_picture(path, max_size=(200, 120))
    assert capture.size == (120, 200)
    assert np.abs(picture - quarters(120, 200)).mean() < 4


def test_an_odd_size_loses_one_row_and_column(tmp_path):
    cv2.imwrite(str(tmp_path / "a.jpg"), quarters(853, 481))
    capture, picture = first_picture(tmp_path / "a.jpg")
    assert (capture.size, capture.source_size) == ((852, 480), (853, 481))
    assert np.abs(picture - quarters(853, 481)[:480, :852]).mean() < 2


def test_the_resolution_changes_in_mid_stream(tmp_path):
    parts = [
        write_clip(tmp_path / f"{width}.ts", numbered_images(10, (width, 96)), bf="0").read_bytes()
        for width in (160, 320)
    ]
    (tmp_path / "both.ts").write_bytes(b"".join(parts))
    captures = replay(tmp_path / "both.ts").to_the_end()
    assert [capture.size[0] for capture in captures] == [160] * 10 + [320] * 10
    assert captures[-1].time == pytest.approx(1.9)


def test_a_corrupt_packet_is_counted_and_keeps_its_number(tmp_path):
    path = write_clip(tmp_path / "a.mp4", numbered_images(30), bf="0", g="10")
    with av.open(str(path)) as container:
        position = list(container.demux())[14].pos
    with path.open("r+b") as file:
        file.seek(position)
        file.write(b"\xff" * 8)
    viewer = replay(path)
    seen = {capture.number: number_in(viewer.picture) for capture in viewer.pictures()}
    assert "corrupt_packet" in viewer.discarded
    assert 15 not in seen
    assert [seen[n] for n in range(21, 31)] == list(range(21, 31))


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_a_truncated_file_gives_what_it_has_and_says_so(tmp_path, suffix):
    muxer = {"movflags": "faststart"} if suffix == "mp4" else {}
    path = write_clip(tmp_path / f"a.{suffix}", numbered_images(60), muxer=muxer, g="5")
    os.truncate(path, path.stat().st_size * 2 // 3)
    viewer = replay(path)
    with pytest.raises(SourceError, match=rf"a\.{suffix}: the file is cut short .* of 6\.\d s"):
        viewer.to_the_end()
    assert 20 < len(viewer.captures) < 50
    assert viewer.captures[-1].last


def test_an_avi_written_to_a_pipe_is_not_called_truncated(tmp_path):
    with (tmp_path / "a.avi").open("wb") as file:
        pipe = types.SimpleNamespace(write=file.write, name=file.name)
        write_clip(pipe, numbered_images(20), "mpeg4")
    assert len(replay(tmp_path / "a.avi").to_the_end()) == 20


def write_audio(path):
    with av.open(str(path), "w", format="wav") as container:
        stream = container.add_stream("pcm_s16le", 8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.int16), layout="mono")
        frame.rate = 8000
        container.mux(stream.encode(frame))


def write_without_index(path):
    os.truncate(write_clip(path, numbered_images(30)), 2000)


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("a.mp4", lambda path: None, "no such file"),
        ("a.mp4", lambda path: path.touch(), "is empty"),
        ("a.mp4", lambda path: path.mkdir(), "is a folder"),
        ("a.mp4", os.mkfifo, "not a regular file"),
        ("a.mp4", lambda path: path.write_text("<html>Not found</html>"), "not a video file"),
        ("a.jpg", lambda path: path.write_text("<html>Not found</html>"), "not a video file"),
        ("a.mp4", write_without_index, "cut short"),
        ("a.txt", lambda path: path.write_text("some notes\n" * 500), "text, not video"),
        ("a.wav", write_audio, "only audio"),
        ("a.png", lambda path: cv2.imwrite(str(path), quarters(8, 8)), "8x8, under 16"),
        ("a.jpg", lambda path: cv2.imwrite(str(path), np.zeros((6200, 6200), np.uint8)), "limit"),
    ],
)
def test_an_unusable_file_gives_one_clear_error(tmp_path, name, make, message):
    make(tmp_path / name)
    with pytest.raises(SourceError, match=f"{name}: .*{message}"):
        probe_file(tmp_path / name)
    with pytest.raises(SourceError, match=f"{name}: .*{message}"):
        replay(tmp_path / name).to_the_end()


def test_a_playlist_leads_nowhere(tmp_path):
    write_clip(tmp_path / "other.ts", numbered_images(5))
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        hls = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        playlists = {
            "local.m3u8": hls.format("other.ts"),
            "remote.m3u8": hls.format(f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"),
            "joined.mp4": "ffconcat version 1.0\nfile other.ts\n",
        }
        for name, text in playlists.items():
            (tmp_path / name).write_text(text)
            with pytest.raises(SourceError, match="not a video file"):
                probe_file(tmp_path / name)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_probe():
    assert probe_file(encode_clip(numbered_images(40))) == FileInfo((160, 96), 10, 4)
