import numpy as np
import pytest

from edged.core.errors import EdgedError
from edged.tools.mot import read_labels
from edged.tools.scores import FrameTracks, TrackScores, score_alarms, score_tracks
from edged.vision.rules.line import LineRule
from edged.vision.rules.loiter import LoiterRule

CLEAN = "1,4,10,20,30.5,40,1,-1,-1,-1\n2,4,12,20,30.5,40,1,-1,-1,-1\n"


@pytest.fixture
def labels(tmp_path):
    def read(content):
        path = tmp_path / "gt.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_labels(path)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "  "),
        CLEAN.replace(",", ", ").replace("\n", ",,\n\n"),
        CLEAN.replace("30.5", '"30.5"'),
        CLEAN.replace(",1,-1,-1,-1", ""),
        "Drive, 2026\n# a comment\nFrame,ID,x,y,w,h,conf,x,y,z\n" + CLEAN,
    ],
)
def test_labels_are_read_as_people_save_them(labels, content):
    found = labels(content)
    assert (found.frames.tolist(), found.ids.tolist()) == ([1, 2], [4, 4])
    assert found.boxes.tolist() == [[10, 20, 40.5, 60], [12, 20, 42.5, 60]]
    assert found.scored.all()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no labels"),
        (b"\x89PNG\x00\x01\x02", "holds no labels"),
        (CLEAN + "3,4,12,20\n", "line 3: expected frame,id"),
        (CLEAN + "3,4,12,,30,40,1,-1,-1,-1\n", "line 3: '' is not a number"),
        ("1,4,nan,20,30,40\n", "line 1: 'nan' is not a number"),
        (CLEAN + CLEAN, "line 3: frame 1 has the id 4 twice"),
        ("0,4,10,20,30,40\n", "count from 1"),
        ("1,-1,10,20,30,40\n", "a file of detections"),
        ("id,frame,x,y,w,h\n" + CLEAN, "line 1: the columns must be in the order"),
        ("frame,id,x1,y1,x2,y2\n" + CLEAN, "line 1: the columns must be in the order"),
    ],
)
def test_labels_that_cannot_be_used_say_why(labels, content, message):
    with pytest.raises(EdgedError, match=message):
        labels(content)


def found(frame, **lefts):
    boxes = [[left, 0, left + 50, 100] for left in lefts.values()]
    ids = [ord(name) for name in lefts]
    return FrameTracks(frame, np.array(ids, np.int64), np.array(boxes, float).reshape(-1, 4))


@pytest.mark.slow
def test_only_the_analysed_frames_are_scored(labels):
    truth = labels("".join(f"{frame},1,0,0,50,100\n" for frame in range(1, 9)))
    scores = score_tracks(truth, [found(1, a=0), found(3, a=0), found(5, b=0), found(7, b=0)])
    assert scores == TrackScores(hota=70.7, mota=75, idf1=50, switches=1, ids=2, true_ids=1)


def test_finding_nothing_scores_nothing(labels):
    assert score_tracks(labels(CLEAN), [found(1), found(2)]).hota == 0


@pytest.mark.parametrize(
    ("scored", "other", "mota"),
    [
        ("1,-1,-1,-1", "0,-1,-1,-1", 100),  # MOT15: flagged as not to be scored
        ("1,1,1", "0,7,1", 100),  # MOT16: a person who sits still
        ("1,1,1", "0,3,1", 0),  # MOT16: a car, which is no excuse for a person
    ],
)
def test_both_conventions_for_unscored_boxes(labels, scored, other, mota):
    truth = labels(f"1,1,0,0,50,100,{scored}\n1,2,200,0,50,100,{other}\n")
    assert score_tracks(truth, [found(1, a=0, b=200)]).mota == mota


def test_alarms_are_hits_false_missed_or_excused(labels):
    # One walks across at 2 s and stays; the other just touches the line at 8 s.
    rows = [f"{n},1,{280 + 10 * min(n, 40)},400,40,100" for n in range(1, 201)]
    rows += [f"{n},2,{485 - 2 * abs(n - 80)},700,40,100" for n in range(1, 201)]
    rules = [
        LineRule(name="gate", points=[(0.5, 0.0), (0.5, 1.0)]),
        LineRule(name="cars", points=[(0.5, 0.0), (0.5, 1.0)], labels=["car"]),
        LoiterRule(
            name="porch", points=[(0.6, 0.1), (0.9, 0.1), (0.9, 0.9), (0.6, 0.9)], seconds=5
        ),
    ]
    events = [
        {"rule": "gate", "label": "person", "direction": "in", "stream_time": time}
        for time in (2.2, 8.0, 15.0)
    ]
    times = {number: (number - 1) / 10 for number in range(1, 201)}
    scores = score_alarms(labels("\n".join(rows)), "person", rules, events, times, (1000, 1000))
    assert scores == {"gate": (1, 1, 0, 0.667), "porch": (0, 0, 1, 0.0)}
