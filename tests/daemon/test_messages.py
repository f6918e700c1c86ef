"""From a camera to a phone, through the real daemon and real servers."""

import contextlib

import cv2
import numpy as np
import psutil
import pytest
import yaml

from edged.evidence.history import History, HistoryFilter
from harness.cameras import Publisher, RtspServer, encode_clip
from harness.daemon import edged, eventually
from harness.inboxes import Ntfy, Smtp
from harness.ingest import numbered_images
from harness.needs import data, program
from harness.receiver import Receiver
from harness.toy_graph import toy_camera

pytestmark = pytest.mark.slow


def is_picture(content):
    return content is not None and cv2.imdecode(np.frombuffer(content, np.uint8), 1) is not None


def holds_apprise(daemon):
    with contextlib.suppress(psutil.NoSuchProcess):
        return any("apprise" in " ".join(each.cmdline()) for each in daemon.processes())
    return True


def test_a_minute_of_a_busy_street_gives_a_handful_of_messages(tmp_path, start):
    config = yaml.safe_load(data("scenes/pets.yaml").read_text())
    config["cameras"]["pets"]["source"] = data("data/pets09-s2l1/vtest.avi")
    config |= {"classifiers": {}, "model_dir": data("models"), "evidence": {"keep_free_mb": 0}}
    with Ntfy(tmp_path) as ntfy, Smtp() as smtp:
        daemon = start(config | {"notify": {"phone": ntfy.url, "mail": smtp.url}})
        daemon.wait_for(
            lambda s: (
                s["cameras"]["pets"]["frames_done"] + s["cameras"]["pets"]["frames_dropped"] >= 600
            ),
            200,
        )
        for inbox in (ntfy, smtp):
            messages = inbox.wait_for()
            assert len(messages) <= 7
            assert all(is_picture(told.picture) and "Person" in told.text for told in messages)
    alarms = History(daemon.state_dir).newest(HistoryFilter(types=["line", "loiter"]), limit=500)
    assert len(alarms) > 30
    assert len({entry.event["incident"] for entry in alarms}) == 1


def test_a_message_and_its_picture_outlive_a_kill_and_apprise_does_not_stay(
    tmp_path, start, toy_clip
):
    ntfy = Ntfy(tmp_path)
    config = {
        "cameras": {"yard": toy_camera(toy_clip)},
        "graph": {"button": {"stage": "harness.alarms:Button", "options": {"folder": tmp_path}}},
        "notify": {"phone": {"url": ntfy.url}},
        "evidence": {"keep_free_mb": 0},
    }
    daemon = start(config)
    daemon.wait_healthy()
    eventually(lambda: not holds_apprise(daemon))
    (tmp_path / "yard").touch()
    eventually(lambda: any(entry.picture for entry in History(daemon.state_dir).newest()))
    status = daemon.wait_for(lambda status: "(1 waiting)" in str(status["warnings"]))
    daemon.process.kill()
    daemon.wait()
    with ntfy:
        daemon = start(config)
        [told] = ntfy.wait_for()
        assert (told.title, is_picture(told.picture)) == ("Alarm at yard", True)
    assert Ntfy.TOPIC not in daemon.log + str(status)


def test_from_init_to_a_test_alarm_without_a_broker(tmp_path):
    clip = encode_clip(numbered_images(25, (160, 96)), rate=25, keyframe_interval=2)
    with Ntfy(tmp_path) as ntfy, RtspServer(program("mediamtx")) as server:
        with Publisher(clip, server.url()):
            refused = edged("init", f"drive={server.url()}", "--notify", "nfty://a/b", cwd=tmp_path)
            assert "Apprise cannot use its URL" in refused.stderr
            done = edged("init", f"drive={server.url()}", "--notify", ntfy.url, cwd=tmp_path)
        assert "edged test-alarm edged.yaml" in done.stdout
        tested = edged("test-alarm", "edged.yaml", cwd=tmp_path)
        assert tested.returncode == 0, tested.stdout
        assert is_picture(ntfy.wait_for()[0].picture)
    failed = edged("test-alarm", "edged.yaml", cwd=tmp_path)
    assert (failed.returncode, "nothing is listening" in failed.stdout) == (1, True)
    written = (tmp_path / "edged.yaml").read_text()
    assert Ntfy.TOPIC not in written + done.stdout + tested.stdout + failed.stdout


def test_the_dead_mans_switch_is_called_only_while_the_node_is_healthy(start, tmp_path):
    clip = encode_clip(numbered_images(25, (160, 96)), rate=25, keyframe_interval=2)
    with Receiver() as receiver, RtspServer(program("mediamtx")) as server:
        camera = {"source": server.url(), "max_size": [160, 96]}
        switch = {"url": receiver.url, "interval": 1}
        daemon = start(
            {
                "cameras": {"yard": camera},
                "detector": "motion",
                "classifiers": {},
                "dead_mans_switch": switch,
            }
        )
        daemon.wait_for(
            lambda status: status["uptime"] > 4 and "offline" in str(status["problems"])
        )
        assert receiver.posts == []
        with Publisher(clip, server.url()):
            eventually(lambda: len(receiver.posts) >= 2)
