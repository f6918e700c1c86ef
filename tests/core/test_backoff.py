from edged.core.backoff import Backoff, doubling


def test_waits_grow_to_the_longest_and_stay_there():
    backoff = Backoff(doubling(0.25, 3.0))
    assert [backoff.next_wait() for _ in range(4)] == [0.25, 0.5, 1, 2]
    assert not backoff.at_longest
    assert (backoff.next_wait(), backoff.at_longest, backoff.next_wait()) == (3, True, 3)
    backoff.reset()
    assert backoff.next_wait() == 0.25


def test_steady_work_begins_the_waits_again():
    backoff = Backoff(doubling(1, 4), steady=60)
    assert [backoff.next_wait(worked) for worked in (0, 59, 0, 60, 0)] == [1, 2, 4, 1, 2]
