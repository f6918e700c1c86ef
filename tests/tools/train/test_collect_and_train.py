"""From a recording to an alarm that depends on what was taught, as a user would go."""

import re
import shutil

import cv2
import numpy as np
import pytest
import yaml

from edged.tools.train.collector import Collector
from edged.tools.train.examples import origin_of, read_crop
from edged.vision.boxes import as_boxes
from edged.vision.crops import cut_out
from edged.vision.results import Detections
from edged.vision.tracks import Track, Tracks
from harness import footage
from harness.broker import Subscriber
from harness.cameras import Publisher, RtspServer, encode_clip
from harness.daemon import Daemon, edged, write_config
from harness.models import resnet18_file
from harness.needs import data, program
from harness.scenes import frame_of, path, street, with_person

pytestmark = pytest.mark.slow

VEST = 0, 255, 210


def in_vest(image, x, y, height):
    corners = (x - 0.12 * height, y - 0.8 * height), (x + 0.12 * height, y - 0.48 * height)
    return cv2.rectangle(image, *np.rint(corners).astype(int).tolist(), VEST, -1)


def walks(*people):
    """Each is (vest, y of the feet, height), and crosses the street from the right in 2.5 s."""
    for vest, y, height in people:
        for x in path((0, 800), (2.5, 500)):
            image = with_person(street(), x, y, height)
            yield in_vest(image, x, y, height) if vest else image
        yield from [street()] * 25


def has_vest(file):
    return (abs(cv2.imread(str(file)).astype(int) - VEST).max(axis=2) < 60).mean() > 0.02


def test_a_taught_attribute_decides_who_raises_the_alarm(tmp_path, broker):
    resnet18_file()
    models = ("--model-dir", data("models"))
    people = [(n % 2, 290 + 18 * n, 90 + 4 * n) for n in range(8)]
    lesson = footage.video("vests-lesson", lambda: walks(*people))
    done = edged("collect", lesson, "-o", tmp_path / "vest", "--label", "Person", *models)
    assert done.returncode == 0, done.stderr
    for file in list((tmp_path / "vest/unsorted").iterdir()):
        (folder := tmp_path / "vest" / ("yes" if has_vest(file) else "no")).mkdir(exist_ok=True)
        shutil.move(file, folder)

    done = edged("train", "vest", *models, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Too few tracks" in done.stdout
    printed, for_rule = re.search(r"(classifiers:.*)and in a rule:(.*)", done.stdout, re.S).groups()
    assert yaml.safe_load(for_rule)["attributes"]["vest"] in (["yes"], ["no"])

    exam = footage.video("vests-exam", lambda: walks((1, 345, 104), (0, 335, 100)))
    line = {"type": "line", "points": [[0.7, 0.2], [0.7, 0.9]], "if_no_attribute": "ignore"}
    rules = [
        {"name": answer, **line, "labels": ["person"], "attributes": {"vest": [answer]}}
        for answer in ("yes", "no")
    ]
    cameras = {"yard": {"source": exam, "rules": rules, "slots": 32}}
    config = {"node": "box", "mqtt": {"port": broker.port}, "cameras": cameras}
    config |= yaml.safe_load(printed)
    with Subscriber(broker) as heard, Daemon(tmp_path, config, *models) as daemon:
        assert daemon.wait() == 0, daemon.log
        heard.wait_for(lambda: len(heard.on("edged/box/yard/event")) >= 2)
        events = [message.json for message in heard.on("edged/box/yard/event")]
    assert [(e["rule"], e["stream_time"] < 5) for e in events] == [("yes", True), ("no", False)]
    assert all(event["attributes"]["vest"]["score"] >= 0.7 for event in events)


def test_a_live_camera_is_bounded_by_count_and_publishes_nothing(tmp_path, broker):
    clip = encode_clip(data(f"data/{footage.PETS}"))
    with RtspServer(program("mediamtx")) as server, Publisher(clip, server.url()):
        config = {"mqtt": {"port": broker.port}, "cameras": {"yard": {"source": server.url()}}}
        with Subscriber(broker) as heard:
            arguments = write_config(tmp_path, config), "--count", 3, "--model-dir", data("models")
            done = edged("collect", *arguments, cwd=tmp_path)
            assert heard.messages == []
    assert done.returncode == 0, done.stderr
    files = list((tmp_path / "crops/unsorted").iterdir())
    assert [bool(origin_of(file.name)) for file in files] == [True] * 3


def test_a_camera_that_is_down_is_bounded_by_time(tmp_path):
    with RtspServer(program("mediamtx")) as server:
        options = "--minutes", 0.02, "--model-dir", data("models")
        done = edged("collect", server.url("nobody"), *options, cwd=tmp_path)
    assert done.returncode == 1
    assert "nothing was saved" in done.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--label", "persn"], "person"),
        (["--camera", "b"], "no camera is named"),
        (["--detector", "motion"], "knows objects"),
    ],
)
def test_a_mistake_leaves_no_folder(tmp_path, options, cause):
    done = edged("collect", "a.mp4", *options, cwd=tmp_path)
    assert (done.returncode, list(tmp_path.iterdir())) == (78, [])
    assert cause in done.stderr


def test_a_missing_recording_leaves_no_folder_either(tmp_path):
    done = edged("collect", "a.mp4", "--label", "person,", cwd=tmp_path)
    assert (done.returncode, list(tmp_path.iterdir())) == (1, [])
    assert "no such file" in done.stderr


@pytest.mark.parametrize(("output", "cause"), [("", "file name"), ("a+b", "cannot hold '+'")])
def test_an_output_that_cannot_name_an_attribute_is_refused(tmp_path, output, cause):
    done = edged("train", tmp_path, "--output", output)
    assert (done.returncode, cause in done.stderr) == (2, True)


def test_views_differ_and_are_the_daemons_own_pixels(tmp_path):
    collector = Collector(tmp_path, ["person"], per_track=4, limit=100)
    for number, x in enumerate(path((0, 700), (8, 100))):
        picture = frame_of(with_person(with_person(street(), 300, 500), x)).picture
        boxes = [(x - 18, 238, x + 18, 328), (282, 408, 318, 498)]
        tracks = [Track(n, n, "person", 0.9, box, (0, 0)) for n, box in enumerate(boxes, 1)]
        found = Detections(as_boxes(boxes), np.float32([0.9, 0.9]), ["person"] * 2, as_boxes([]))
        collector.look("yard", picture, found, Tracks(number / 10, picture.size, tracks))
    assert len(list(tmp_path.glob("*track0001_*"))) == 4
    (standing,) = tmp_path.glob("*track0002_*")
    assert np.array_equal(read_crop(standing), cut_out(picture, boxes[1], 128))
