"""What is remembered of each track: its alarms, or why it raised none."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.vision.observations import Count, PathPoint, decode_paths, encode_path
from harness.walks import Observed, nobody, stand, walk

GATE = {"name": "gate", "type": "line", "points": [[0.5, 0.1], [0.5, 0.9]]}
PORCH = {
    "name": "porch",
    "type": "zone",
    "points": [[0.4, 0.4], [0.8, 0.4], [0.8, 0.8], [0.4, 0.8]],
}
ACROSS = (300, 600), (700, 600)
NIGHTS = {"weekly": [{"hours": "22:00-06:00"}]}


def reasons(sighting):
    return [(reason.rule, reason.reason) for reason in sighting.reasons]


@pytest.mark.parametrize(
    ("rule", "frames", "reason"),
    [
        (GATE | {"schedule": NIGHTS}, walk(*ACROSS), "schedule"),
        (GATE | {"labels": ["car"]}, walk(*ACROSS), "label"),
        (GATE | {"min_score": 0.9}, walk(*ACROSS), "score"),
        (GATE | {"min_height": 0.3}, walk(*ACROSS), "size"),
        (GATE | {"alarm": False}, walk(*ACROSS), "counts_only"),
        (GATE | {"direction": "out"}, walk(*ACROSS), "direction"),
        (GATE, walk(*ACROSS, id=None), "never_confirmed"),
        (GATE, walk((300, 600), (480, 600), (300, 600)), "not_crossed"),
        (PORCH, stand(600, 600, 3, moved=False), "never_moved"),
        (PORCH, walk((300, 600), (380, 600)), "not_entered"),
    ],
)
def test_the_reason_for_no_alarm_is_the_true_one(rule, frames, reason):
    [sighting] = Observed(rule).play(frames).sightings
    assert (sighting.alarms, reasons(sighting)) == ([], [(rule["name"], reason)])


def test_a_short_stay_says_how_short():
    rule = PORCH | {"type": "loiter", "seconds": 20}
    [sighting] = Observed(rule).play(stand(600, 600, 12.5)).sightings
    assert [reason.text for reason in sighting.reasons] == ["stayed 12 s of 20"]


def test_the_first_alarms_and_the_second_falls_in_the_cooldown():
    observed = Observed(GATE | {"cooldown": 60}).play(walk(*ACROSS), walk(*ACROSS, key=2))
    first, second = observed.sightings
    assert ([(a.rule, a.direction) for a in first.alarms], first.reasons) == ([("gate", "in")], [])
    assert reasons(second) == [("gate", "cooldown")]


def test_a_mask_and_a_distant_path_are_told_apart():
    mask = [[0.42, 0], [0.6, 0], [0.6, 1], [0.42, 1]]
    towards = walk((200, 600), (410, 600), velocity=(200.0, 0.0))
    observed = Observed(GATE, masks=[mask]).play(towards, walk((50, 200), (50, 900), key=2))
    assert [[reason.reason for reason in each.reasons] for each in observed.sightings] == [
        ["mask"],
        ["no_rule_near"],
    ]


@pytest.mark.parametrize(
    ("thumbnails", "armed", "pictured"),
    [
        ("armed", True, True),
        ("armed", False, False),
        ("always", False, True),
        ("never", True, False),
    ],
)
def test_a_disarmed_camera_counts_but_takes_no_picture_unless_asked(thumbnails, armed, pictured):
    observed = Observed(GATE, sightings={"thumbnails": thumbnails}).play(walk(*ACROSS), armed=armed)
    [sighting] = observed.sightings
    assert (sighting.thumbnail is not None) == pictured
    assert reasons(sighting) == ([] if armed else [("gate", "disarmed")])
    [count] = (each for each in observed.observations if isinstance(each, Count))
    assert (count.rule, count.label, count.inwards, count.outwards) == ("gate", "person", 1, 0)


def test_a_long_stay_is_stored_meanwhile_and_what_stands_still_seldom():
    observed = Observed(GATE).play(stand(200, 600, 600, still=60.0), nobody(60))
    assert [each.ongoing for each in observed.observations] == [True, False]
    assert observed.sightings[0].end - observed.sightings[0].start == pytest.approx(600, abs=0.2)
    assert len(observed.sightings[0].path) < 100


@given(st.lists(st.tuples(st.floats(0, 2), *[st.floats(-0.2, 1.2)] * 4), min_size=1, max_size=30))
def test_a_path_comes_back_to_within_a_pixel(steps):
    points, time = [], 0.0
    for pause, *box in steps:
        points.append(PathPoint(time := time + pause, *box, 0.5, 0.0, 1, 0))
    paths = decode_paths([encode_path(points)] * 2)
    assert paths.times.tolist() == pytest.approx([each.time for each in points] * 2, abs=0.01)
    assert paths.boxes[0].tolist() == pytest.approx(
        [each.left for each in points] * 2, abs=1 / 1920
    )
