"""A model of the processes around the dispatcher, any of which can be killed between any two steps.

The model keeps its own account of who can touch each slot and what each slot holds.
"""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from edged.core.graph import GraphNode, StageGraph
from edged.runtime.dispatcher import Dispatcher
from edged.runtime.messages import FrameRef, Outcome, Reply
from harness.toy_stages import Announce, Collect, Count, Expendable, Square

CAMERAS = ("a", "b")
SLOTS = 3
choice = st.integers(0, 1000)


def diamond(hard_stop):
    return StageGraph(
        [
            GraphNode("count", Count, replicas=2, hard_stop=hard_stop),
            GraphNode("left", Expendable, {"numbers": ("count",)}, replicas=2),
            GraphNode("right", Square, {"numbers": ("count",)}, hard_stop=hard_stop),
            GraphNode("join", Collect, {"parts": ("left", "right")}),
            GraphNode("announce", Announce, {"numbers": ("join",), "earlier": ("announce",)}),
        ]
    )


def pick(options, index):
    options = list(options)
    return options[index % len(options)]


class Processes(RuleBasedStateMachine):
    @initialize(live=st.booleans(), hard_stop=st.booleans())
    def start(self, live, hard_stop):
        self.now = 0.0
        self.dispatcher = Dispatcher(diamond(hard_stop), live=live, on_finished=self.finish)
        self.writable = {camera: [] for camera in CAMERAS}  # the slots that each ingest holds
        self.content = {}  # (camera, slot) -> frame number
        self.admitted = dict.fromkeys(CAMERAS, 0)
        self.finished = dict.fromkeys(CAMERAS, 0)
        self.tasks = {}  # replica -> the task that its process can still be reading
        self.last_given = {}
        self.killed = []  # and not yet reaped
        for camera in CAMERAS:
            self.dispatcher.add_camera(camera, SLOTS)
        for replica in self.dispatcher.replicas:
            replica.mark_up()

    def finish(self, job):
        camera = job.ref.camera
        self.finished[camera] += 1
        assert job.ref.number == self.finished[camera], "each frame ends once, and in order"

    def hand_out(self):
        for replica, task in self.dispatcher.assign(self.now):
            assert replica.up
            assert replica not in self.tasks
            key = replica, task.ref.camera
            assert task.ref.number > self.last_given.get(key, 0), "in order, and never twice"
            self.last_given[key] = task.ref.number
            self.tasks[replica] = task
        for camera, queue in self.dispatcher.cameras.items():
            while queue.free:
                self.writable[camera].append(queue.lend())

    @rule()
    def supervisor_turns(self):
        self.hand_out()

    @rule(camera=st.sampled_from(CAMERAS))
    def frame_arrives(self, camera):
        self.hand_out()
        if self.writable[camera]:
            slot = self.writable[camera].pop()
            self.admitted[camera] += 1
            self.content[camera, slot] = number = self.admitted[camera]
            ref = FrameRef(camera, slot, number, self.now, 0, (2, 2), (2, 2), True)
            self.dispatcher.arrive(ref, self.now)
            self.hand_out()

    @precondition(lambda self: self.tasks)
    @rule(index=choice, outcome=st.sampled_from([Outcome.DONE] * 4 + list(Outcome)), turn=choice)
    def worker_answers(self, index, outcome, turn):
        self.answer(pick(self.tasks, index), outcome, items=index % 4)
        if turn % 4:
            self.hand_out()

    def answer(self, replica, outcome, items):
        ref = self.tasks.pop(replica).ref
        assert self.content[ref.camera, ref.slot] == ref.number, "the frame was torn"
        value = b"x" if outcome is Outcome.DONE else None
        self.dispatcher.complete(replica, Reply(outcome, 0.01, value, items), self.now)

    @rule(index=choice)
    def worker_is_killed(self, index):
        replica = pick(self.dispatcher.replicas, index)
        if replica.up and replica not in self.killed:
            self.killed.append(replica)

    @precondition(lambda self: self.killed)
    @rule()
    def worker_is_reaped(self):
        replica = self.killed.pop(0)
        self.tasks.pop(replica, None)
        self.dispatcher.replica_down(replica, self.now)

    @precondition(lambda self: not all(replica.up for replica in self.dispatcher.replicas))
    @rule(index=choice)
    def worker_returns(self, index):
        pick((s for s in self.dispatcher.replicas if not s.up), index).mark_up()

    @rule(camera=st.sampled_from(CAMERAS))
    def ingest_is_killed_and_reaped(self, camera):
        self.writable[camera].clear()
        self.dispatcher.cameras[camera].recall()

    @rule(seconds=st.sampled_from([0.01, 0.2, 5.0]))
    def time_passes(self, seconds):
        self.now += seconds
        self.dispatcher.expire(self.now)

    @invariant()
    def no_slot_is_writable_while_it_can_be_read(self):
        for task in self.tasks.values():
            queue = self.dispatcher.cameras[task.ref.camera]
            assert task.ref.slot not in self.writable[queue.name] + queue.free

    @invariant()
    def every_slot_is_in_exactly_one_place(self):
        for camera, queue in self.dispatcher.cameras.items():
            in_use = {job.ref.slot for job in queue.jobs}
            in_use |= {t.ref.slot for t in self.tasks.values() if t.ref.camera == camera}
            assert sorted([*in_use, *queue.free, *self.writable[camera]]) == list(range(SLOTS))

    def teardown(self):
        """Without any restart or deadline, every frame still ends and every slot comes back."""
        if not hasattr(self, "dispatcher"):
            return
        while self.killed:
            self.worker_is_reaped()
        self.hand_out()
        while self.tasks:
            self.answer(next(iter(self.tasks)), Outcome.DONE, items=2)
            self.hand_out()
        assert self.finished == self.admitted
        assert [queue.slots_free for queue in self.dispatcher.cameras.values()] == [SLOTS, SLOTS]


TestProcesses = Processes.TestCase
TestProcesses.settings = settings(max_examples=150, stateful_step_count=120)
