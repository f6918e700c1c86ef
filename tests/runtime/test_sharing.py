"""How the dispatcher shares a stage under overload, on a simulated clock."""

from collections import Counter

import pytest

from edged.core.frame import Attention
from edged.core.graph import GraphNode, StageGraph
from edged.core.stage import Need, Port
from edged.runtime.dispatcher import DEADLINE_S, Dispatcher
from edged.runtime.messages import FrameRef, Outcome, Reply
from harness.toy_stages import Announce, Collect, Count, Expendable


class Rester(Announce):
    inputs = {"numbers": Port(Count.output, Need.OPTIONAL)}
    output = Count.output


def started(nodes, priorities, **callbacks):
    dispatcher = Dispatcher(StageGraph(nodes), live=True, **callbacks)
    for replica in dispatcher.replicas:
        replica.mark_up()
    for camera, priority in priorities.items():
        dispatcher.add_camera(camera, 3, priority)
    return dispatcher


def offer(dispatcher, camera, now):
    queue = dispatcher.cameras[camera]
    if queue.free:
        dispatcher.arrive(FrameRef(camera, queue.lend(), 1, now, 0, (2, 2), (2, 2), True), now)


def time_shares(costs, priorities, urgent=()):
    """The share of one saturated stage's time that each camera gets."""
    dispatcher = started([GraphNode("detect", Announce)], priorities)
    now, used = 0.0, Counter()
    while now < 60:
        for camera in costs:
            offer(dispatcher, camera, now)
        ((replica, task),) = dispatcher.assign(now)
        camera = task.ref.camera
        now += costs[camera]
        used[camera] += costs[camera]
        attention = Attention.URGENT if camera in urgent else Attention.ACTIVE
        dispatcher.complete(replica, Reply(Outcome.DONE, costs[camera], attention=attention), now)
    return {camera: seconds / now for camera, seconds in used.items()}


@pytest.mark.slow
def test_a_costly_camera_gets_no_more_time_than_the_others():
    shares = time_shares({"rain": 0.05, "a": 0.005, "b": 0.005}, {"rain": 1, "a": 1, "b": 1})
    assert list(shares.values()) == pytest.approx([1 / 3] * 3, abs=0.01)


@pytest.mark.slow
def test_priority_weights_the_share():
    shares = time_shares({"door": 0.01, "yard": 0.01}, {"door": 3, "yard": 1})
    assert shares["door"] == pytest.approx(0.75, abs=0.01)


def test_a_track_near_a_rule_doubles_the_share():
    shares = time_shares({"a": 0.01, "b": 0.01}, {"a": 1, "b": 1}, urgent={"b"})
    assert shares["b"] == pytest.approx(2 / 3, abs=0.01)


def test_a_quiet_camera_goes_ahead_of_a_backlog():
    dispatcher = started([GraphNode("detect", Announce)], {"rain": 1, "door": 1})
    for _ in range(3):
        offer(dispatcher, "rain", 0)
    ((replica, _),) = dispatcher.assign(0)
    offer(dispatcher, "door", 0.01)
    dispatcher.complete(replica, Reply(Outcome.DONE, 0.05), 0.05)
    ((_, task),) = dispatcher.assign(0.05)
    assert task.ref.camera == "door"


@pytest.mark.parametrize(("reader", "calls"), [(False, [0, 2, 5, 6]), (True, list(range(7)))])
def test_a_stage_rests_until_its_time_or_an_input_but_not_if_another_reads_it(reader, calls):
    nodes = [GraphNode("detect", Count), GraphNode("track", Rester, {"numbers": ("detect",)})]
    nodes += [GraphNode("mine", Announce, {"numbers": ("track",)})] * reader
    dispatcher, seen = started(nodes, {"a": 1}), {}
    for now in range(7):
        offer(dispatcher, "a", now)
        while tasks := list(dispatcher.assign(now)):
            for replica, task in tasks:
                reply = Reply(Outcome.SKIPPED if now not in (2, 6) else Outcome.DONE, 0, b"", 1)
                if replica.name == "track":
                    seen[now] = task.passed
                    reply = Reply(Outcome.DONE, 0, b"", 1, attention=Attention.URGENT, rest=2.5)
                dispatcher.complete(replica, reply, now)
        assert dispatcher.idle
        assert dispatcher.cameras["a"].attention is Attention.URGENT
    assert list(seen) == calls
    assert seen[5] == ([] if reader else [3, 4])


def test_a_stage_that_looks_ahead_is_shown_who_waits_and_what_it_has_done_goes_next():
    dispatcher = started([GraphNode("detect", Announce)], dict.fromkeys("abcd", 1))
    for camera in "abcdd":
        offer(dispatcher, camera, 0)
    seen = []
    for done in ([], ["d"], [], []):
        ((replica, task),) = dispatcher.assign(0)
        seen.append((task.ref.camera, "".join(sorted(each.ref.camera for each in task.waiting))))
        dispatcher.complete(replica, Reply(Outcome.DONE, 0.01, done_ahead=done), 0)
    assert seen == [("a", ""), ("b", "cd"), ("d", ""), ("c", "d")]


CLASSIFYING = [
    GraphNode("detect", Count),
    GraphNode("classify", Expendable, {"numbers": ("detect",)}, replicas=2),
    GraphNode("merge", Collect, {"parts": ("classify",)}),
    GraphNode("track", Announce, {"numbers": ("merge",)}),
]


def after_detection(dispatcher, arrives, starts, items=2):
    """The tasks that follow once a frame has been detected."""
    offer(dispatcher, "a", arrives)
    ((replica, _),) = dispatcher.assign(starts)
    dispatcher.complete(replica, Reply(Outcome.DONE, 0.01, b"", items), starts)
    return dict(dispatcher.assign(starts))


def finish(dispatcher, tasks, now):
    while tasks:
        for replica in tasks:
            dispatcher.complete(replica, Reply(Outcome.DONE, 0.01, b"", 1), now)
        tasks = dict(dispatcher.assign(now))


def test_a_frames_items_are_spread_over_no_more_replicas_than_they_need():
    dispatcher = started(CLASSIFYING, {"a": 1})
    tasks = after_detection(dispatcher, 0, 0, items=5)
    assert [(task.part, task.parts) for task in tasks.values()] == [(0, 2), (1, 2)]
    finish(dispatcher, tasks, 0)
    assert len(after_detection(dispatcher, 1, 1, items=1)) == 1


def test_classification_gives_way_when_frames_queue_but_is_never_starved():
    dispatcher = started(CLASSIFYING, {"a": 1})
    ran = []
    for arrives in (10, 11, 13):
        tasks = after_detection(dispatcher, arrives, starts=arrives + 0.5, items=1)
        ran += [replica.node.name for replica in tasks]
        finish(dispatcher, tasks, arrives + 0.5)
    assert ran == ["classify", "track", "classify"]


def test_a_deadline_releases_the_frame_but_not_its_slot():
    finished = []
    dispatcher = started(CLASSIFYING, {"a": 1}, on_finished=finished.append)
    (frozen,) = after_detection(dispatcher, 0, 0, items=1)
    assert dispatcher.next_deadline() == DEADLINE_S
    dispatcher.expire(DEADLINE_S)
    tasks = dict(dispatcher.assign(DEADLINE_S))
    assert [task.degraded for task in tasks.values()] == [("classify",)]
    finish(dispatcher, tasks, DEADLINE_S)
    assert (len(finished), dispatcher.cameras["a"].slots_free) == (1, 2)
    assert frozen not in after_detection(dispatcher, 1, 1)
    dispatcher.replica_down(frozen, 6)
    assert dispatcher.cameras["a"].slots_free == 2  # the first is back, and the second is in flight
