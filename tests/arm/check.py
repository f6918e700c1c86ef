"""`make test-arm`: the real aarch64 wheels under QEMU, on the processor of an RK3588."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from edged.config.models import ClassifierConfig
from edged.models.classifying.imagenet import imagenet_vocabularies
from harness.broker import Subscriber
from harness.cameras import encode_clip
from harness.crops import sort_coco
from harness.daemon import EDGED, Daemon, environment, write_config
from harness.models import resnet18_file
from harness.needs import ROOT, data, program
from harness.networks import npu_yolox

pytestmark = pytest.mark.timeout(1800)

LIBRARIES = Path("/usr/aarch64-linux-gnu/lib")
CORE = """processor\t: {}
Features\t: fp asimd aes pmull sha1 sha2 crc32 atomics fphp asimdhp asimdrdm lrcpc asimddp
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x4
CPU part\t: 0xd0b
CPU revision\t: 0

"""
# QEMU 7.2 does not pass on the call that adopts orphans, so it is made first: it outlasts an exec.
ADOPTING = """
import os, sys
from edged.core import linux
linux.adopt_orphans()
os.execv(sys.argv[1], sys.argv[1:])
"""
MAIN = """
from edged.cli.main import main
from edged.core import linux
linux.adopt_orphans = lambda: None
main()
"""
CLASSIFY = """
import sys, numpy
from edged.models.backends.session import Placement
from edged.models.classifying.scorer import load_backbone
scorer = load_backbone(None, Placement("cpu"))
assert b"QuantizeLinear" in scorer.model.source.read_bytes()
numpy.save(sys.argv[2], [scorer.run(crop).logits for crop in numpy.load(sys.argv[1])])
"""
SLOW = {"frame_timeout": 300}


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """A program that is ARM's Python, to its child processes too."""
    prefix, board = Path(os.environ["ARM_PREFIX"]), tmp_path_factory.mktemp("board")
    assert LIBRARIES.exists(), "install libc6-arm64-cross and libstdc++6-arm64-cross"
    (board / "lib").symlink_to(LIBRARIES)
    (board / "proc/device-tree").mkdir(parents=True)
    (board / "proc/device-tree/compatible").write_text("maker,board\0rockchip,rk3588\0")
    (board / "proc/cpuinfo").write_text("".join(map(CORE.format, range(os.cpu_count()))))
    launcher = prefix / "bin/python-in-qemu"
    qemu = program("qemu-aarch64-static"), "-cpu", "cortex-a76", "-L", board, "-0", launcher
    command = shlex.join(map(str, [*qemu, prefix / "bin/python3"]))
    launcher.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    launcher.chmod(0o755)
    return launcher


@pytest.fixture(scope="module")
def config():
    """Three seconds of a motorway."""
    clip = encode_clip(data("data/clips/motorway.mp4"), rate=30, frames=90)
    line = {"name": "near", "type": "line", "points": [[0, 0.8], [1, 0.8]]}
    resnet18_file()
    return {
        "model_dir": data("models"),
        "cameras": {"road": {"source": clip, "rules": [line]}},
        "stages": {"detect": SLOW, "classify": SLOW | {"replicas": 1}},
    }


def edged_on(python):
    return [sys.executable, "-c", ADOPTING, python, "-c", MAIN]


def run(*command):
    done = subprocess.run(list(map(str, command)), env=environment(), cwd=ROOT, check=False)
    assert done.returncode == 0


def test_the_ring_and_the_backends(python):
    tests = "tests/runtime/test_transport.py", "tests/models/backends/test_conformance.py"
    run(python, "-m", "pytest", "-q", *tests, "-k", "not fake and not opencl")


def test_a_replay_raises_the_alarms_that_it_does_on_x86(python, config, tmp_path):
    runs = []
    for edged in EDGED, edged_on(python):
        events = tmp_path / f"{len(runs)}.jsonl"
        run(*edged, "replay", write_config(tmp_path, config), "--events", events)
        raised = map(json.loads, events.read_text().splitlines())
        runs.append(sorted(raised, key=lambda event: event["track_id"]))
        assert len(runs[-1]) == 2
    for theirs, ours in zip(*runs, strict=True):
        for field in "type", "label", "direction", "track_id":
            assert ours.get(field) == theirs.get(field)
        assert ours["stream_time"] == pytest.approx(theirs["stream_time"], abs=0.25)  # one look
        assert ours["score"] == pytest.approx(theirs["score"], abs=0.05)
    assert len({run[0]["attributes"]["type"]["label"] for run in runs}) == 1


def test_the_int8_classifier_answers_as_it_does_on_x86(python, tmp_path):
    files = sorted(sort_coco(tmp_path, ["car", "bus", "truck", "cat", "dog"]).glob("*/*.png"))
    labels, crops = [file.parent.name for file in files], [cv2.imread(str(file)) for file in files]
    np.save(tmp_path / "crops.npy", crops)
    logits, answers = [], []
    for interpreter in sys.executable, python:
        run(interpreter, "-c", CLASSIFY, tmp_path / "crops.npy", tmp_path / "logits.npy")
        logits.append(np.load(tmp_path / "logits.npy"))
        best = (imagenet_vocabularies()[a].best(b) for a, b in zip(labels, logits[-1], strict=True))
        answers.append(
            [name if score >= ClassifierConfig().min_score else None for name, score in best]
        )
    same = sum(a == b for a, b in zip(*answers, strict=True))
    print(f"{same} of {len(crops)} agree; logits differ by {np.ptp(logits, 0).max():.3f} at most")
    assert any(answers[0])
    assert same >= 0.97 * len(crops)


def test_the_daemon_falls_back_when_the_real_rknn_runtime_finds_no_npu(
    python, config, broker, tmp_path
):
    detector = {"model": npu_yolox(tmp_path), "fallback": ["yolox_nano"]}
    camera = config["cameras"]["road"] | {"loop": True, "rules": []}
    live = {"detector": detector, "cameras": {"road": camera}, "mqtt": {"port": broker.port}}
    with (
        Subscriber(broker) as heard,
        Daemon(tmp_path, config | live, program=edged_on(python)) as daemon,
    ):
        daemon.wait_healthy(300)
        [fault] = heard.wait_for_events(1, 60, reason="fell_back", stage="detect")
        assert "The NPU does not start" in fault["message"]
        assert fault["running"] == "yolox_nano on cpu"
        daemon.wait_for(lambda status: status["cameras"]["road"]["frames_done"] > 20, 300)
        assert not any(worker["restarts"] for worker in daemon.wait_for(bool)["stages"])
    assert daemon.process.returncode == 0
