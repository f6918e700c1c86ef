"""The real daemon, model and broker, on fake accelerators that break and are mended."""

import pytest

from harness import footage
from harness.fakes import Device
from harness.needs import data
from harness.networks import npu_yolox
from harness.scenes import street, with_person

pytestmark = pytest.mark.slow

LINE = {"type": "line", "points": [[0.5, 0], [0.5, 1]], "labels": ["person"]}
NPU, CPU = "yard.rknn on rknn", "yolox_nano on cpu"


class Site:
    """Someone walks to and fro across two lines, of which one also takes blobs."""

    def __init__(self, start, broker, heard, folder):
        self._start, self._broker, self.heard = start, broker, heard
        self.device = Device(folder / "device").install()

    def start(self, package, detector, variables=None, **stage):
        steps = [*range(290, 480, 12), *range(480, 290, -12)]
        clip = footage.video("to-and-fro", lambda: (with_person(street(), x) for x in steps))
        rules = [{"name": "strict", **LINE}, {"name": "lenient", "on_motion": True, **LINE}]
        config = {
            "mqtt": {"port": self._broker.port},
            "model_dir": data("models"),
            "cameras": {"yard": {"source": clip, "loop": True, "rules": rules}},
            "detector": {"retry_interval": 1, **detector},
            "classifiers": {},
            "stages": {"detect": stage},
        }
        self.daemon = self._start(config, **self.device.variables(package), **variables or {})
        return self.daemon

    def awaits(self, **fields):
        """The next such event."""
        return self.heard.wait_for_events(len(self.heard.events(**fields)) + 1, 90, **fields)[-1]

    def has_heard(self, **fields):
        return self.heard.wait_for_events(1, 90, **fields)[-1]


@pytest.fixture
def site(start, broker, heard, tmp_path):
    return Site(start, broker, heard, tmp_path)


def test_alarms_go_on_while_the_npu_refuses_to_start_gives_nothing_and_stalls(site, tmp_path):
    site.device.behave(start="refuse")
    detector = {"model": npu_yolox(tmp_path), "fallback": ["yolox_nano", "motion"]}
    daemon = site.start("npu", detector, frame_timeout=3)
    fault = site.has_heard(type="fault", reason="fell_back", stage="detect", running=CPU)
    assert "returned -1" in fault["message"]
    site.awaits(rule="strict", degraded=["detect"])
    status = daemon.wait_healthy()
    assert fault["message"] in status["warnings"]
    assert daemon.worker("detect", status)["facts"]["backend"] == "cpu"

    site.device.behave()
    site.has_heard(type="recovered", running=NPU)
    site.awaits(rule="strict", degraded=[])
    daemon.wait_for(lambda status: not status["warnings"])

    site.device.behave(call="none")
    site.heard.wait_for(lambda: "no result" in str(site.heard.events(reason="fell_back")), 90)
    site.device.behave()
    site.heard.wait_for_events(2, 90, type="recovered", running=NPU)

    site.device.behave(call="stall", every=10)
    site.has_heard(reason="stage_hung")
    site.heard.wait_for(lambda: "it stalled" in str(site.heard.events(reason="fell_back")), 90)
    site.awaits(rule="strict", degraded=["detect"])


def test_replicas_try_a_core_each_and_on_motion_only_a_rule_that_opts_in_fires(site, tmp_path):
    site.device.behave(call="none")
    site.start("npu", {"model": npu_yolox(tmp_path), "fallback": ["motion"]}, replicas=3)
    site.has_heard(reason="fell_back", running="motion")
    site.heard.wait_for_events(2, 90, rule="lenient", label="object", degraded=["detect"])
    assert not site.heard.events(rule="strict")
    site.daemon.wait_healthy()
    assert {start["core_mask"] for start in site.device.records("start")} == {1, 2, 4}


def test_a_gpu_that_falls_quietly_or_fails_later_is_reported(site):
    site.device.behave(version=0, cuda="quiet")
    site.start("gpu", {})
    assert "would have used CPU" in site.has_heard(reason="fell_back", running=CPU)["message"]
    site.device.behave(version=0)
    site.has_heard(type="recovered", running="yolox_nano on cuda")
    site.device.behave(version=0, call="raise")
    site.heard.wait_for_events(2, 90, reason="fell_back", running=CPU)
    site.awaits(rule="strict", degraded=["detect"])


def test_a_long_engine_build_is_not_taken_for_a_hang(site, tmp_path):
    site.device.behave(build="stall")
    no_engines = {"CACHE_DIRECTORY": tmp_path / "cache"}
    daemon = site.start("gpu", {"backend": "tensorrt"}, no_engines, frame_timeout=3)
    began = daemon.wait_for(lambda _: site.device.records("build"))["uptime"]
    status = daemon.wait_for(lambda status: status["uptime"] > began + 5)
    assert "detect has been loading its model" in str(status["problems"])
    site.device.behave()
    site.awaits(rule="strict", degraded=[])
    assert len(site.device.records("build")) == 1
