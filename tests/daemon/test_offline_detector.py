from edged.config.camera import Camera
from edged.core.backoff import Backoff
from edged.daemon.health import OfflineDetector
from edged.daemon.process.handle import RESTART_WAITS_S, STABLE_S

CAMERA = Camera(source="rtsp://127.0.0.1/x")


def events_of(*phases):
    """Each phase is a link state and its seconds. Frames arrive while the link is online."""
    presence, events, now, seen_at = OfflineDetector(0.0), [], 0, None
    for link, seconds in phases:
        for _ in range(seconds):
            now += 1
            seen_at = now if link == "online" else seen_at
            if change := presence.update(CAMERA, link, seen_at, now):
                events.append((now, change))
    return events


def test_a_short_cut_is_not_reported():
    assert events_of(("online", 10), ("offline", 7), ("online", 30)) == []


def test_a_long_cut_is_reported_once_and_so_is_the_return():
    assert events_of(("online", 10), ("offline", 100), ("online", 30)) == [
        (19, "camera_offline"),
        (113, "camera_online"),
    ]


def test_a_camera_that_flaps_stays_offline():
    assert events_of(*[("offline", 10), ("online", 1)] * 9) == [(9, "camera_offline")]


def test_waiting_for_a_keyframe_is_not_offline_unless_none_ever_comes():
    assert events_of(("waiting", 60), ("online", 10)) == []
    assert [kind for _, kind in events_of(("waiting", 600))] == ["camera_offline"]


def test_restarts_slow_down_until_the_at_longests_and_a_stable_run_closes_it():
    backoff = Backoff(RESTART_WAITS_S, steady=STABLE_S)
    delays = [backoff.next_wait(worked=0.1) for _ in range(10)]
    assert delays == sorted(delays)
    assert (backoff.at_longest, delays[-1]) == (True, 30)
    assert (backoff.next_wait(worked=60), backoff.at_longest) == (delays[0], False)
