import io
import itertools
import mmap
import struct
from fractions import Fraction
from types import SimpleNamespace

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.config.camera import Camera
from edged.config.schema import Config, Evidence
from edged.core import linux
from edged.core.events import make_event
from edged.core.stage import StageContext
from edged.evidence import clips as clips_module
from edged.evidence.archive import Archive
from edged.evidence.clips import Clips
from edged.evidence.history import History
from edged.video import packet_ring
from edged.video.clip_file import stamps_of, write_clip
from edged.video.packet_ring import PacketRing, RingWriter
from edged.video.tap import Packet, StreamCoding
from harness.alarms import RATE, numbered_video, shown
from harness.squeezed import squeezed_disc

PLAIN = "libx264", "keyint=20:scenecut=0:bframes=0"
ENCODINGS = {
    "h264": PLAIN,
    "h264 with B-frames": ("libx264", "keyint=20:scenecut=0:bframes=3:b-adapt=0"),
    "h265 with an open GOP": (
        "libx265",
        "keyint=20:min-keyint=20:scenecut=0:bframes=3:b-adapt=0:open-gop=1:log-level=none",
    ),
    "mjpeg": ("mjpeg", ""),
}


def new_ring(size):
    return PacketRing(linux.sealed_memory("test", size))


class Rig:
    """A camera, its ring and the history, on a clock of their own."""

    def __init__(self, folder, monkeypatch, ring_bytes=1_000_000, **camera):
        self.now = 100.0
        clock = SimpleNamespace(monotonic=lambda: self.now)
        monkeypatch.setattr(packet_ring, "time", clock)
        monkeypatch.setattr(clips_module, "time", clock)
        self.folder, self.history, self.warnings = folder, History(folder), {}
        self.context = StageContext()
        self.context.warn = self.warnings.__setitem__
        evidence = Evidence(clips=True, before=1, after=1, keep_free_mb=0)
        self.config = Config(cameras={"yard": Camera(source="a", **camera)}, evidence=evidence)
        self.archive = Archive(folder, self.config, self.context)
        self.clips = Clips(self.archive, self.config, self.context)
        self.ring, self.writer = new_ring(ring_bytes), RingWriter()
        self.writer.attach(self.ring)
        self.clips.attach("yard", self.ring)

    def play(self, encoding=PLAIN, alarms=(), frames=120, suffix="mp4", size=(160, 120)):
        """One connection. `alarms` are counted in packets."""
        path = numbered_video(self.folder / f"camera.{suffix}", *encoding, frames, size)
        with av.open(str(path)) as container:
            coding = StreamCoding.of(container.streams.video[0])
            self.writer.begin(coding._replace(size=(0, 0)) if suffix == "ts" else coding)
            for index, packet in enumerate(p for p in container.demux() if p.size):
                self.now += 1 / RATE
                time = float(packet.pts * packet.time_base)
                self.writer.take(Packet(bytes(packet), time, packet.is_keyframe))
                if index in alarms:
                    self.alarm()
                if index % 5 == 0:
                    self.clips.cut_due()

    def alarm(self):
        self.archive.add(make_event("line", "box", "yard", 0), None, self.now)

    @property
    def entries(self):
        return self.history.after(0)


@pytest.fixture
def rig(tmp_path, monkeypatch):
    return Rig(tmp_path, monkeypatch)


def numbers(entry):
    return [number for _, number in shown(entry.clip)]


def number_at_alarm(entry):
    return min(shown(entry.clip), key=lambda frame: abs(frame[0] - entry.clip_offset))[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "suffix"),
    [*itertools.product(list(ENCODINGS)[:3], ["mp4", "ts"]), ("mjpeg", "avi")],
)
def test_a_clip_shows_every_frame_round_its_alarm_on_time(rig, name, suffix):
    rig.play(ENCODINGS[name], alarms=[70], suffix=suffix)
    (entry,) = rig.entries
    times, seen = zip(*shown(entry.clip), strict=True)
    assert list(seen) == list(range(seen[0], seen[-1] + 1))
    assert 40 <= seen[0] <= 50
    assert 89 <= seen[-1] <= 94
    assert times == pytest.approx([(number - seen[0]) / RATE for number in seen], abs=0.002)
    assert number_at_alarm(entry) == pytest.approx(70, abs=3)
    content = entry.clip.read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")
    assert (b"hvc1" in content[:2000]) == name.startswith("h265")


@pytest.mark.slow
def test_overlapping_alarms_share_a_clip_and_a_later_one_has_its_own(rig):
    rig.play(alarms=[45, 60, 130], frames=170)
    first, second, third = rig.entries
    assert first.clip == second.clip != third.clip
    assert [number_at_alarm(entry) for entry in rig.entries] == [45, 60, 130]
    assert numbers(first)[-1] >= 79


def test_alarms_without_a_pause_still_get_their_clips(rig, monkeypatch):
    monkeypatch.setattr(clips_module, "LONGEST_WAIT", 1.0)
    rig.play(alarms=range(30, 120, 10))
    assert rig.entries[0].clip
    assert rig.entries[-1].clip_pending


def test_a_clip_bridges_a_reconnection(rig):
    rig.play(alarms=[37], frames=40)
    rig.now += 0.4
    rig.play(frames=40)
    frames = shown(rig.entries[0].clip)
    assert [number for _, number in frames][:44] == [*range(40), 0, 1, 2, 3]
    assert frames[40][0] - frames[39][0] == pytest.approx(0.45, abs=0.01)


def test_a_change_of_size_parts_the_clips(rig):
    rig.play(alarms=[35], frames=40)
    rig.play(alarms=[5], frames=40, size=(320, 240))
    widths = [
        av.open(str(entry.clip)).streams.video[0].codec_context.width for entry in rig.entries
    ]
    assert widths == [160, 320]
    assert [number_at_alarm(entry) for entry in rig.entries] == [35, 5]


@pytest.mark.slow
def test_the_fallback_serves_only_the_alarms_that_the_main_stream_missed(rig):
    main, fallback, ring = rig.writer, RingWriter(), new_ring(1_000_000)
    fallback.attach(ring)
    rig.clips.attach_fallback("yard", ring)
    rig.writer = fallback
    rig.play(frames=60)
    rig.now, rig.writer = 100.0, main  # the same three seconds, on the other stream
    rig.play(alarms=[45], frames=60, size=(320, 240))
    rig.writer = fallback
    rig.play(alarms=[5], frames=40)
    widths = [
        av.open(str(entry.clip)).streams.video[0].codec_context.width for entry in rig.entries
    ]
    assert widths == [320, 160]
    assert [number_at_alarm(entry) for entry in rig.entries] == [45, 5]


def test_an_alarm_from_before_a_reboot_costs_no_other_its_clip(rig):
    rig.archive.add(make_event("line", "box", "yard", 0), None, rig.now + 9999)
    rig.play(alarms=[0], frames=40)
    assert [(bool(e.clip), e.clip_pending) for e in rig.entries] == [(False, False), (True, False)]


def test_closing_cuts_what_there_is(rig):
    rig.play(alarms=[37], frames=40)
    assert rig.entries[0].clip_pending
    rig.clips.close()
    assert numbers(rig.entries[0]) == list(range(40))


def test_a_ring_that_is_too_small_still_keeps_the_alarm(tmp_path, monkeypatch):
    rig = Rig(tmp_path, monkeypatch, ring_bytes=30_000)
    rig.play(ENCODINGS["mjpeg"], alarms=[70], suffix="avi")
    assert 70 in numbers(rig.entries[0])
    assert rig.archive.dropped == {"clip_start_overwritten": 1}
    assert "buffer_mb" in rig.warnings["clips of yard"]


def test_an_alarm_with_no_video_near_it_gets_no_clip(rig):
    rig.play(frames=20)
    rig.now += 10
    rig.alarm()
    rig.now += 10
    rig.clips.cut_due()
    assert (rig.entries[0].clip, rig.entries[0].clip_pending) == (None, False)
    assert rig.archive.dropped == {"clip_no_video": 1}


def test_a_codec_that_mp4_cannot_hold_is_named(rig):
    rig.play(("msmpeg4", ""), alarms=[5], frames=40, suffix="avi")
    assert rig.archive.dropped == {"clip_unusable_video": 1}
    assert "msmpeg4v3" in rig.warnings["clips of yard"]


def test_a_clip_that_ended_the_process_is_not_tried_again(rig, monkeypatch):
    rig.context.keep = lambda state: setattr(rig.context, "kept", state)
    monkeypatch.setattr(clips_module, "write_clip", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        rig.play(alarms=[5], frames=40)
    assert not Clips(rig.archive, rig.config, rig.context).cut_due()
    assert rig.archive.dropped == {"clip_crashed": 1}
    assert not list(rig.folder.rglob("*.part"))


def test_a_turned_camera_gives_a_clip_that_players_turn(tmp_path, monkeypatch):
    rig = Rig(tmp_path, monkeypatch, rotate=90)
    rig.play(alarms=[5], frames=40)
    with av.open(str(rig.entries[0].clip)) as clip:
        assert next(clip.decode(video=0)).rotation == -90  # FFmpeg counts anticlockwise


def shown_shape(file):
    """A clip's pixel shape, and the size in its track header. Players go by either."""
    content = file.read()
    with av.open(io.BytesIO(content)) as clip:
        assert next(clip.decode(video=0))
        shape = clip.streams.video[0].sample_aspect_ratio or 1
    sides = struct.unpack_from(">II", content, content.index(b"tkhd") + 80)
    return shape, tuple(round(side / 65536) for side in sides)


def test_a_clip_has_its_cameras_aspect(tmp_path, monkeypatch):
    rig = Rig(tmp_path, monkeypatch, aspect=2.0, rotate=90)
    rig.play(alarms=[5], frames=40)
    with rig.entries[0].clip.open("rb") as file:
        assert shown_shape(file) == (Fraction(3, 2), (240, 120))


@pytest.mark.slow
@pytest.mark.parametrize("announced", [None, (0, 0), (960, 1080)], ids=["true", "none", "stale"])
@pytest.mark.parametrize("encoder", ["libx264", "libx265"])
@pytest.mark.parametrize(
    ("stored", "declared", "aspect", "shape"),
    [
        ((176, 144), "16/11", "auto", Fraction(16, 11)),
        ((176, 144), "16/11", 176 / 144, 1),
        ((640, 720), None, "auto", 2),
        ((640, 720), "1", "auto", 2),
        ((176, 144), None, "auto", 1),
    ],
)
def test_a_clip_has_its_true_shape(tmp_path, announced, encoder, stored, declared, aspect, shape):
    path = squeezed_disc(tmp_path / "a.ts", stored, 1, declared, encoder=encoder, frames=range(5))
    with av.open(str(path)) as container:
        coding, data = StreamCoding.of(container.streams.video[0]), bytes(next(container.demux()))
    if announced:
        coding = coding._replace(size=announced, declared=None)
    file = io.BytesIO()
    write_clip(file, coding, [Packet(data, 0.0, True)], aspect=aspect)
    file.seek(0)
    assert shown_shape(file) == (shape, (stored[0] * shape, stored[1]))


def test_the_index_has_room_for_the_most_uneven_clip(tmp_path):
    with av.open(str(numbered_video(tmp_path / "a.mp4", *PLAIN, frames=1))) as container:
        coding, data = StreamCoding.of(container.streams.video[0]), bytes(next(container.demux()))
    times = [0.0, *(n + n * n % 97 / 20 for n in range(1, 5000))]
    file = io.BytesIO()
    write_clip(file, coding, [Packet(data, time, index != 1) for index, time in enumerate(times)])
    file.seek(0)
    assert av.open(file).streams.video[0].frames == len(times)


@given(st.lists(st.floats(0, 100), min_size=1, max_size=40))
def test_any_times_give_stamps_that_a_muxer_takes(times):
    stamps = stamps_of(times)
    assert all(dts <= pts and duration > 0 for pts, dts, duration in stamps)
    assert all(a[1] < b[1] for a, b in itertools.pairwise(stamps))
    assert len({pts for pts, _, _ in stamps}) == len(times)


@given(st.lists(st.one_of(st.integers(0, 1200), st.none()), max_size=60))
def test_the_ring_holds_the_newest_packets_whoever_wrote_them(sizes):
    """None is a new writer, as after a crash."""
    ring, written, writer = new_ring(4096), [], None
    for index, size in enumerate([None, *sizes]):
        if size is None:
            writer = RingWriter()
            writer.attach(ring)
            writer.begin(StreamCoding("h264", b"", (0, 0)))
        else:
            written.append((b"\xedPKT%d" % index * size)[:size])
            writer.take(Packet(written[-1], 0.0, keyframe=index % 3 == 0))
    held = [ring.read(record)[1] for record in ring.records()]
    assert held == written[len(written) - len(held) :]
    assert len(held) >= min(len(written), 2)


def test_tiny_packets_do_not_make_the_ring_slow_to_list():
    ring, writer = new_ring(100_000), RingWriter()
    writer.attach(ring)
    writer.begin(StreamCoding("h264", b"", (0, 0)))
    for _ in range(1000):
        writer.take(Packet(b"a", 0.0, keyframe=False))
    assert 90 < len(ring.records()) < 100


@given(st.sets(st.integers(0, 299)))
def test_a_packet_of_which_only_some_bytes_are_visible_is_never_given(unseen):
    """On ARM, a reader may see the writer's stores in any order."""
    descriptor = linux.sealed_memory("test", 1024)
    with mmap.mmap(descriptor, 0) as memory:
        ring, writer, whole = PacketRing(descriptor), RingWriter(), []
        writer.attach(ring)
        for codec, data in (("h264", b"a" * 200), ("hevc", b"b" * 150)):
            old = memory[:]
            writer.begin(StreamCoding(codec, b"", (0, 0)))
            writer.take(Packet(data, len(data), keyframe=True))
            whole += [(record, ring.read(record)) for record in ring.records()]
        for place in unseen:
            memory[place] = old[place]
    for record in ring.records():
        assert ring.read(record) is None or (record, ring.read(record)) in whole


def test_a_packet_that_is_overwritten_after_it_was_listed_is_not_given():
    ring, writer = new_ring(4096), RingWriter()
    writer.attach(ring)
    writer.begin(StreamCoding("h264", b"", (0, 0)))
    writer.take(Packet(b"a" * 3000, 0.0, keyframe=True))
    (record,) = ring.records()
    writer.take(Packet(b"b" * 3000, 0.1, keyframe=True))
    assert ring.read(record) is None
