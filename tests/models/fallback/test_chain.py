import threading
from contextlib import contextmanager

import numpy as np
import pytest

from edged.core.errors import ModelError
from edged.core.stage import StageContext
from edged.models.backends.session import InferenceError, Placement
from edged.models.fallback import chain as chain_module
from edged.models.fallback.chain import FallbackChain
from edged.models.fallback.choices import Choice
from harness.daemon import eventually
from harness.scenes import frame_of

NPU, CPU, MOTION = "yard.rknn on rknn", "yolox_nano on cpu", "motion"
CHOICES = [
    Choice("/models/yard.rknn", Placement("rknn"), "/models"),
    Choice("yolox_nano", Placement("cpu"), "yolox_nano"),
    Choice("motion", Placement("cpu"), "motion"),
]


class Site(StageContext):
    """A supervisor that takes notes, a clock, and models that fail when they are told to."""

    def __init__(self):
        super().__init__()
        self.now, self.silence = 1000.0, 0
        self.events, self.warnings, self.facts = [], {}, {}
        self.refusing, self.failing, self.slow, self.open, self.loads = set(), {}, {}, [], []

    def keep(self, state):
        self.kept = state

    def announce(self, kind, message, camera=None, **fields):
        self.events.append((kind, fields["running"]))

    def warn(self, subject, message):
        self.warnings[subject] = message

    def show(self, name, value):
        self.facts[name] = value

    @contextmanager
    def patience(self, seconds):
        usual, self.silence = self.silence, seconds
        yield
        self.silence = usual

    def monotonic(self):
        return self.now

    def load(self, choice):
        self.loads.append(name := str(choice))
        if name in self.slow:
            self.slow[name].wait(60)
        if name in self.refusing:
            raise ModelError("It refuses.")
        return Model(name, self)

    def start(self, last_fault="", choices=CHOICES):
        self.last_fault = last_fault
        self.chain = FallbackChain(choices, self.load, self, retry_interval=60)
        return self.call()

    def call(self):
        """Which model did the work."""
        self.frame = frame_of(np.zeros((8, 8, 3), np.uint8))
        return self.chain.call(self.frame, Model.work)


class Model:
    def __init__(self, name, site):
        self.name, self.site = name, site
        site.open.append(name)

    def work(self):
        if self.site.failing.get(self.name):
            self.site.failing[self.name] -= 1
            raise InferenceError("no result")
        return self.name

    self_test = work

    def close(self):
        self.site.open.remove(self.name)


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setattr(chain_module, "time", made := Site())
    return made


def test_a_sound_first_choice_runs_alone_after_its_fallback_has_been_tried(site):
    assert site.start() == NPU
    eventually(lambda: site.call() and CPU in site.warnings)
    assert site.open == [NPU]
    assert site.facts == {"model": "yard.rknn", "backend": "rknn", "fallback": False}
    assert (site.events, site.frame.effects.degraded) == ([], False)
    assert not any(site.warnings.values())


def test_a_fallback_that_could_not_take_over_is_reported_in_good_time(site):
    site.refusing = {CPU}
    site.start()
    eventually(lambda: site.call() == NPU and site.warnings.get(CPU))
    assert site.warnings[CPU] == f"The fallback {CPU} cannot load: It refuses"


def test_a_fall_at_load_gives_every_cause(site):
    site.refusing = {NPU, CPU}
    assert site.start() == MOTION
    assert site.events == [("fault", MOTION)]
    assert site.frame.effects.degraded
    expected = f"Fell back to motion. {NPU}: It refuses. {CPU}: It refuses."
    assert site.warnings["fallback"] == expected


@pytest.mark.parametrize(("count", "message"), [(1, "^It refuses"), (2, f"{NPU}.*{CPU}")])
def test_if_nothing_loads_the_start_is_refused(site, count, message):
    site.refusing = {NPU, CPU}
    with pytest.raises(ModelError, match=message):
        site.start(choices=CHOICES[:count])


def test_one_failed_call_is_repeated_and_two_are_a_fall_that_loses_no_frame(site):
    site.start()
    site.failing = {NPU: 1}
    assert (site.call(), site.frame.effects.counts) == (NPU, {"repeated_calls": 1})
    site.failing = {NPU: 2}
    assert (site.call(), site.events, site.silence) == (CPU, [("fault", CPU)], 0)
    assert NPU not in site.open
    site.failing = {CPU: 1}
    site.chain.self_test()
    assert site.call() == MOTION
    site.failing = {MOTION: 2}
    with pytest.raises(InferenceError, match="no result"):
        site.call()


def test_an_error_that_is_not_the_model_s_fails_only_its_frame(site):
    site.start()
    with pytest.raises(ZeroDivisionError):
        site.chain.call(site.frame, lambda _: 1 / 0)
    assert (site.call(), site.events) == (NPU, [])


def test_the_first_choice_is_tried_ever_less_often_until_it_is_back(site):
    site.refusing = {NPU}
    site.start()
    for wait in 60, 120, 240, 480, 960, 1920, 3600, 3600:
        site.loads.clear()
        site.now += wait - 1
        site.call()
        assert NPU not in site.loads
        site.now += 1
        site.warnings.clear()
        eventually(lambda: site.call() == CPU and NPU in site.loads and "fallback" in site.warnings)
    site.refusing, site.now = set(), site.now + 3600
    eventually(lambda: site.call() == NPU)
    assert site.events == [("fault", CPU), ("recovered", NPU)]
    assert (site.warnings["fallback"], site.frame.effects.degraded) == (None, False)
    assert site.open == [NPU]


@pytest.mark.parametrize(("worked", "wait"), [(10, 120), (4000, 60)])
def test_a_relapse_waits_longer_unless_the_first_choice_had_long_worked(site, worked, wait):
    site.start()
    site.start("stage_hung")
    site.now += 60
    eventually(lambda: site.call() == NPU)
    site.now += worked
    assert site.start("stage_hung") == CPU
    site.loads.clear()
    site.now += wait - 1
    site.call()
    assert NPU not in site.loads
    site.now += 1
    eventually(lambda: site.call() == NPU)


def test_a_slow_load_is_filled_in_for_and_begun_only_once(site, monkeypatch):
    monkeypatch.setattr(chain_module, "DEVICE_SECONDS", 0.01)
    engine = Choice("yolox_nano", Placement("tensorrt"), "yolox_nano")
    site.slow = {str(engine): threading.Event()}
    assert site.start(choices=[engine, *CHOICES[1:]]) == CPU
    assert "still loading" in site.warnings["fallback"]
    site.now += 600
    assert (site.call(), site.silence) == (CPU, 60)
    site.slow[str(engine)].set()
    eventually(lambda: site.call() == str(engine))
    assert (site.loads.count(str(engine)), site.silence) == (1, 0)


def test_a_slow_load_is_waited_for_if_nothing_else_loads(site, monkeypatch):
    monkeypatch.setattr(chain_module, "DEVICE_SECONDS", 0.01)
    site.slow, site.refusing = {NPU: threading.Event()}, {CPU}
    release = site.slow[NPU].set
    threading.Thread(target=lambda: eventually(lambda: CPU in site.loads) and release()).start()
    assert site.start(choices=CHOICES[:2]) == NPU


@pytest.mark.parametrize(
    ("lives", "ends_on"),
    [
        (["stage_hung"], CPU),
        (["stage_died"], NPU),
        (["stage_died", "stage_died"], CPU),
        (["stage_died", 700, "stage_died"], NPU),
        (["stage_failed", "stage_failed"], NPU),
        (["stage_hung", "stage_hung"], CPU),
        (["stage_hung"] * 9, MOTION),
    ],
)
def test_what_lost_workers_say_about_a_choice(site, lives, ends_on):
    site.start()
    for life in lives:
        if isinstance(life, int):
            site.now += life
        else:
            site.start(life)
    assert site.call() == ends_on
    assert len(site.events) == [NPU, CPU, MOTION].index(ends_on)


def test_a_crash_while_a_device_is_tried_again_is_not_blamed_on_what_runs(site):
    site.start()
    site.start("stage_hung")
    site.slow = {NPU: threading.Event()}
    for wait in 60, 120, 240:
        site.now += wait
        site.call()
        assert site.start("stage_died") == CPU
    site.slow[NPU].set()
