import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.video.cameras import Backlog
from edged.video.clock import CameraClock, FileClock
from edged.video.feed import Cadence


def selected(fps, times):
    cadence = Cadence(fps)
    return [number for number, time in enumerate(times, 1) if cadence.select(number, time)]


@given(
    rate=st.sampled_from([5, 10, 12.5, 25, 30000 / 1001, 30, 60]),
    every=st.integers(1, 6),
    jitter=st.floats(0, 0.15),
    drift=st.floats(-0.002, 0.002),
    seed=st.integers(0, 99),
)
def test_a_dividing_fps_selects_every_nth_frame(rate, every, jitter, drift, seed):
    noise = random.Random(seed)
    times = [
        round((i * (1 + drift) + noise.uniform(-jitter, jitter)) / rate, 3) for i in range(900)
    ]
    assert selected(rate / every, times) == list(range(1, 901, every))


@pytest.mark.parametrize(("rate", "fps"), [(25, 10), (12.5, 10), (30, 7), (8, 10), (25, 0.1)])
def test_any_other_fps_is_kept_on_average(rate, fps):
    count = len(selected(fps, [i / rate for i in range(round(100 * rate))]))
    assert count == pytest.approx(100 * min(rate, fps), abs=1)


def test_an_outage_is_not_made_up_for():
    times = [i / 25 for i in range(50)] + [60 + i / 25 for i in range(25)]
    assert [n for n in selected(5, times) if n > 50] == [51, 56, 61, 66, 71]


def test_a_file_keeps_uneven_times_and_bridges_jumps():
    clock = FileClock(0.0, 0.1, reorders=False)
    stamps = [50.0, 50.7, 50.8, 3650.9, 3651.2, 1.0, 1.0, None, 2.0]
    times = [clock.time_of(stamp) for stamp in stamps]
    assert times == pytest.approx([0, 0.7, 0.8, 0.9, 1.2, 1.3, 1.4, 1.5, 1.6])


@pytest.mark.parametrize("interval", [0.04, 1.0])
def test_b_frames_are_not_jumps(interval):
    file, camera = FileClock(0.0, interval, reorders=True), CameraClock()
    stamps = [interval * place for place in (0, 4, 2, 1, 3, 8, 6, 5, 7)]
    arrivals = itertools.accumulate(stamps, max)
    assert [file.time_of(stamp) for stamp in stamps] == pytest.approx(stamps)
    times = [camera.time_of(*pair, reorders=True) for pair in zip(stamps, arrivals, strict=True)]
    assert times == pytest.approx(stamps)


def test_honest_stamps_are_kept_through_network_jitter():
    clock, noise = CameraClock(), random.Random(0)
    times = [clock.time_of(77 + i / 25, i / 25 + min(i, noise.uniform(0, 0.5))) for i in range(500)]
    assert times == pytest.approx([i / 25 for i in range(500)])


@pytest.mark.parametrize("delivered", [1, 3, 10, 50])
@pytest.mark.parametrize(
    "stamp",
    [
        lambda i, now: i / 25,
        lambda i, now: None,
        lambda i, now: 5.0,
        lambda i, now: now + 3600 * (now > 7),
        lambda i, now: now - 3600 * (now > 7),
        lambda i, now: now - 1.5 * (now > 7),
    ],
    ids=["claims 25 fps", "missing", "stuck", "jumps ahead", "jumps back", "steps back"],
)
def test_ten_seconds_take_ten_seconds(delivered, stamp):
    clock = CameraClock()
    times = [clock.time_of(stamp(i, i / delivered), i / delivered) for i in range(13 * delivered)]
    assert times == sorted(set(times))
    assert times[12 * delivered] - times[2 * delivered] == pytest.approx(10, abs=0.11)


def test_frames_buffered_while_connecting_are_not_a_burst():
    clock = CameraClock()
    assert len(selected(10, [clock.time_of(i / 25, i / 1000) for i in range(50)])) <= 2


def test_slow_decoding_is_a_backlog_until_it_is_read_away():
    backlog, now, stale = Backlog(), 0.0, []
    for index in range(160):
        now += 0.001 if backlog.stale else 0.06
        backlog.observe(index / 25, now, waited=0.0)
        stale.append(backlog.stale)
    assert stale.index(True) == pytest.approx(100, abs=1)
    assert sum(stale) == pytest.approx(52, abs=1)
    assert not stale[-1]


def test_a_camera_with_slow_stamps_is_no_backlog():
    backlog = Backlog()
    for index in range(500):
        backlog.observe(index / 25, index / 5, waited=0.1)
        assert not backlog.stale
