"""Pictures, clips and the history, through the real daemon."""

import os
import signal

import av
import cv2
import numpy as np
import pytest

from edged.daemon.control import ask
from edged.evidence.history import History, HistoryFilter
from harness.alarms import number_in, numbered_image, numbered_video, shown
from harness.cameras import Publisher, RtspServer, encode_clip
from harness.daemon import edged, eventually, is_gone, write_config
from harness.needs import program
from harness.proxy import Proxy
from harness.toy_graph import toy_camera, toy_config

pytestmark = pytest.mark.slow

FRAMES = 100
TUNING = "keyint=10:scenecut=0:bframes=0:log-level=none"
SHORT_CLIPS = {"clips": True, "before": 1, "after": 1, "buffer_mb": 1, "keep_free_mb": 0}


@pytest.fixture
def video(tmp_path):
    return numbered_video(tmp_path / "numbers.mp4", "libx264", TUNING, FRAMES)


@pytest.fixture
def site(tmp_path, broker, heard, start):
    return Site(tmp_path, broker, heard, start)


class Site:
    def __init__(self, folder, broker, heard, start):
        self.folder, self.heard, self._start = folder, heard, start
        self.history = History(folder / "state")
        button = {"stage": "harness.alarms:Button", "options": {"folder": str(folder)}}
        self.config = {"node": "box", "mqtt": {"port": broker.port}, "graph": {"button": button}}

    def start(self, camera, frames=30, **evidence):
        self.config |= {"cameras": {"yard": camera}, "evidence": {"keep_free_mb": 0, **evidence}}
        self.daemon = self._start(self.config)
        self.daemon.wait_frames(frames)
        return self.daemon

    def reload(self):
        write_config(self.folder, self.config)
        self.daemon.wait_for(
            lambda status: self.daemon.worker("publish", status)["state"] == "running"
        )
        return ask(self.daemon.state_dir, "reload", timeout=60)

    def alarm(self):
        count = len(self.heard.events(type="button"))
        (self.folder / "yard").touch()
        return self.heard.wait_for_events(count + 1, type="button")[-1]

    def entry(self, event, having="position"):
        def attempt():
            entry = self.history.find(event["id"])
            return entry if entry and getattr(entry, having) else None

        return eventually(attempt, explain=lambda: f"{self.daemon.status()}\n{self.daemon.log}")

    def side(self, name):
        def running(status):
            return [s for s in status["sides"] if (s["name"], s["state"]) == (name, "running")]

        return running(self.daemon.wait_for(running))[0]


def numbers(entry):
    return [number for _, number in shown(entry.clip)]


def test_an_alarm_gets_a_picture_of_its_own_frame_by_default(site, video):
    site.start(toy_camera(video), frames=5)
    event = site.alarm()
    (message,) = site.heard.wait_for(lambda: site.heard.on(f"edged/box/yard/picture/{event['id']}"))
    image = cv2.imdecode(np.frombuffer(message.payload, np.uint8), cv2.IMREAD_COLOR)
    assert number_in(image) == event["shows"]
    entry = site.entry(event)
    assert (entry.event, entry.picture.read_bytes()) == (event, message.payload)
    assert (entry.clip, entry.clip_pending) == (None, False)


def test_alarms_go_on_while_evidence_hangs_and_it_catches_up(site, video):
    daemon = site.start(toy_camera(video), **SHORT_CLIPS)
    events = [site.alarm()]
    site.entry(events[0])
    pid = site.side("evidence")["pid"]
    os.kill(pid, signal.SIGSTOP)
    events += [site.alarm(), site.alarm()]
    assert daemon.wait_healthy()
    os.kill(pid, signal.SIGKILL)
    for event in events:
        entry = site.entry(event, "clip")
        assert number_in(cv2.imread(str(entry.picture))) == event["shows"]
        assert event["shows"] in numbers(entry)
    (fault,) = eventually(lambda: site.history.newest(HistoryFilter(types=["fault"])))
    assert (fault.event["stage"], fault.event["reason"]) == ("evidence", "stage_died")


def test_a_clip_outlives_ingest_and_is_cut_at_shutdown(site, video):
    daemon = site.start(toy_camera(video), **SHORT_CLIPS | {"after": 120})
    event = site.alarm()
    os.kill(daemon.worker("ingest.yard")["pid"], signal.SIGKILL)
    daemon.wait_for(lambda status: daemon.worker("ingest.yard", status)["restarts"])
    daemon.wait_frames(10)
    assert daemon.stop() == 0
    seen = numbers(site.history.find(event["id"]))
    assert 10 <= seen.index(event["shows"]) <= len(seen) - 10
    assert (
        str(site.history.find(event["id"]).clip)
        in edged("events", "--state-dir", daemon.state_dir).stdout
    )


def test_a_stop_gives_up_pictures_before_events_and_says_so(site, video):
    daemon = site.start(toy_camera(video), frames=1)
    site.entry(site.alarm())
    pid = site.side("evidence")["pid"]
    os.kill(pid, signal.SIGSTOP)
    site.alarm()
    last = site.alarm()
    daemon.process.terminate()
    eventually(lambda: "get no picture" in daemon.log)
    os.kill(pid, signal.SIGCONT)
    assert daemon.process.wait(60) == 0
    entry = site.history.find(last["id"])  # a loaded machine may not get to it
    assert entry.picture is None if entry else "missing from the history" in daemon.log


def test_after_sigkill_the_history_is_whole_and_awaits_nothing(site, video):
    daemon = site.start(toy_camera(video), frames=1, **SHORT_CLIPS | {"after": 120})
    event = site.alarm()
    picture = site.entry(event, "clip_pending").picture.read_bytes()
    processes = daemon.processes()
    daemon.process.kill()
    eventually(lambda: all(map(is_gone, processes)))
    assert site.history.find(event["id"]).picture.read_bytes() == picture
    site.start(toy_camera(video), frames=1)
    eventually(lambda: not site.history.find(event["id"]).clip_pending)


def test_a_reload_turns_clips_on_and_off_and_leaves_the_camera_alone(site, video):
    daemon = site.start(toy_camera(video), frames=1)
    pid = daemon.worker("ingest.yard")["pid"]
    site.config["evidence"] = SHORT_CLIPS | {"after": 120}
    assert site.reload()["opened"] == []
    daemon.wait_frames(15)
    event = site.alarm()
    site.entry(event, "clip_pending")
    site.config["evidence"] = {"pictures": False}
    site.reload()
    assert event["shows"] in numbers(site.entry(event, "clip"))
    later = site.entry(site.alarm())
    assert (later.picture, later.clip_pending) == (None, False)
    assert daemon.worker("ingest.yard")["pid"] == pid
    eventually(
        lambda: (
            not any("edged-packets" in m.path for p in daemon.processes() for m in p.memory_maps())
        )
    )


def test_clips_come_from_the_main_stream_or_else_the_analysed_one(site, video, tmp_path):
    main = numbered_video(tmp_path / "main.mp4", "libx265", TUNING, FRAMES, (320, 240))
    with (
        RtspServer(program("mediamtx"), login=("admin", "s3cret-main")) as server,
        Publisher(video, server.url("sub")),
        Publisher(main, server.url("main")),
        Proxy(server.port) as proxy,
    ):
        camera = {
            "source": server.url("sub").replace("//", "//admin:s3cret-main@"),
            "clip_source": proxy.url("main"),
            "fps": 20,
        }
        daemon = site.start(camera, **SHORT_CLIPS | {"clips": False})
        eventually(lambda: site.side("record.yard")["facts"].get("online"))
        daemon.wait_frames(20)
        entry = site.entry(site.alarm(), "clip")
        with av.open(str(entry.clip)) as clip:
            context = clip.streams.video[0].codec_context
            assert (context.codec_tag, context.width) == ("hvc1", 320)
        seen = numbers(entry)
        assert len(seen) > 20
        assert seen == [(seen[0] + step) % FRAMES for step in range(len(seen))]

        proxy.cut(stay_down=True)
        site.heard.wait_for_events(type="fault", reason="clip_source_offline", camera="yard")
        assert any("clip_source" in warning for warning in daemon.wait_healthy()["warnings"])
        with av.open(str(site.entry(site.alarm(), "clip").clip)) as clip:
            assert clip.streams.video[0].width == 160
        told = f"{daemon.status()}{daemon.log}{site.heard.events()}{site.history.newest()}"
        assert "s3cret" not in told
        proxy.resume()
        daemon.wait_for(lambda status: not status["warnings"])

        pid = site.side("record.yard")["pid"]
        del camera["clip_source"]
        assert site.reload()["opened"] == []
        assert [side["name"] for side in daemon.status()["sides"]] == ["evidence"]
        eventually(lambda: pid not in [process.pid for process in daemon.processes()])


def test_a_replay_stores_nothing(site, video, tmp_path):
    (tmp_path / "yard").touch()
    config = site.config | {"cameras": {"yard": toy_camera(video)}, "evidence": SHORT_CLIPS}
    events, state = tmp_path / "events.jsonl", tmp_path / "state"
    edged("replay", write_config(tmp_path, config), "--events", events, STATE_DIRECTORY=state)
    assert "button" in events.read_text()
    assert not state.exists()


def test_frames_that_wait_are_bounded_and_their_events_still_stored(start, toy_clip):
    daemon = start(toy_config(toy_clip, evidence={"keep_free_mb": 0}))
    history = History(daemon.state_dir)
    eventually(history.last_position)
    (evidence,) = daemon.status()["sides"]
    os.kill(evidence["pid"], signal.SIGSTOP)
    status = daemon.wait_for(lambda status: status["sides"][0]["facts"].get("dropped"))
    os.kill(evidence["pid"], signal.SIGKILL)
    assert list(status["sides"][0]["facts"]["dropped"]) == ["picture_queue_full"]
    raised = status["events"]["raised"]
    eventually(lambda: history.last_position() > raised)
    entries = history.after(0, HistoryFilter(types=["frame"]), limit=raised)
    assert [entry.event["seen"] for entry in entries] == list(range(1, len(entries) + 1))
    assert not all(entry.picture for entry in entries)


def test_an_alarm_while_the_decoder_sleeps_takes_the_next_picture(site):
    still = encode_clip([numbered_image(77, (160, 120))] * 80, keyframe_interval=40)
    daemon = site.start(toy_camera(still, sleep=True), frames=1)
    event = eventually(lambda: (alarm := site.alarm())["shows"] is None and alarm)
    assert number_in(cv2.imread(str(site.entry(event).picture))) == 77
    assert not daemon.status()["sides"][0]["facts"].get("dropped")
