import json
import os
import signal
import time
from types import SimpleNamespace

import pytest

from edged.core.units import MB
from edged.tools.doctor import hardware
from edged.tools.doctor.checkup import run_checks
from edged.tools.doctor.machine import Check, Machine, ok
from harness.broker import free_port
from harness.cameras import Publisher, RtspServer, encode_clip
from harness.daemon import edged, write_config
from harness.ingest import numbered_images
from harness.models import dead_network
from harness.needs import data, program

# A text is a file's content, and a number the mode of a device node in the group `video`.
RK3588 = {
    "proc/device-tree/model": "Radxa ROCK 5B\0",
    "proc/device-tree/compatible": "radxa,rock-5b\0rockchip,rk3588\0",
    "sys/class/drm/renderD128/device/uevent": "DRIVER=rockchip-drm\n",
    "sys/class/drm/renderD129/device/uevent": "DRIVER=RKNPU\nOF_NAME=npu\n",
    "sys/kernel/debug/rknpu/version": "RKNPU driver: v0.9.8\n",
    "usr/lib/librknnrt.so": "\x7fELF\0GLIBC_2.17\0librknnrt version: 2.3.2 (429f97ae6b@2025)\0",
    "dev/dri/renderD128": 0o600,
    "dev/dri/renderD129": 0o660,
    "dev/mpp_service": 0o660,
    "dev/rga": 0o660,
    "dev/dma_heap/system": 0o666,
}
JETSON = {
    "proc/device-tree/compatible": "nvidia,p3768-0000+p3767-0005\0nvidia,tegra234\0",
    "etc/nv_tegra_release": "# R36 (release), REVISION: 4.3, GCID: 38968081, BOARD: generic\n",
    "dev/nvmap": 0o660,
    "dev/nvgpu/igpu0/ctrl": 0o660,
    "dev/nvgpu/igpu0/dbg": 0o600,
}
PACKAGES = {"rknn-toolkit-lite2": "2.3.2", "onnxruntime-gpu": "1.23.0"}


@pytest.fixture
def troubles(tmp_path, monkeypatch):
    """What is not in order on a board made of these files."""

    def troubles(files, packages=PACKAGES, in_video=True):
        monkeypatch.setattr(hardware, "installed", packages.get)
        video = tmp_path.stat().st_gid
        for name, content in {"etc/group": f"video:x:{video}:\n", **files}.items():
            if content is not None:
                (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                path.write_text(str(content))
                path.chmod(content if isinstance(content, int) else 0o644)
        machine = Machine(tmp_path, user=1000, groups=(video,) if in_video else ())
        decoders = ["rkmpp"] if "dev/rga" in files else []
        findings = [
            *hardware.check_board(machine),
            *hardware.check_decoder_nodes(machine, decoders),
        ]
        findings += hardware.check_heat(machine)
        assert len(findings) > 2
        assert all(finding.mend for finding in findings if finding.verdict != "ok")
        return "\n".join(" | ".join(finding) for finding in findings if finding.verdict != "ok")

    return troubles


@pytest.mark.parametrize("board", [RK3588, JETSON])
def test_a_sound_board(troubles, board):
    assert troubles(board) == ""


@pytest.mark.parametrize(
    ("board", "change", "expected"),
    [
        (RK3588, {"usr/lib/librknnrt.so": None}, "failure | there is no /usr/lib/librknnrt.so"),
        (RK3588, {"usr/lib/librknnrt.so": "librknnrt version: 1.5.2 "}, "failure | 1.5.2 refuses"),
        (
            RK3588,
            {"usr/lib/librknnrt.so": "librknnrt version: 2.0.0b0"},
            "warning | 2.0.0 is older",
        ),
        (RK3588, {"usr/lib/librknnrt.so": "<!DOCTYPE html>"}, "failure | it states no version"),
        (RK3588, {"sys/kernel/debug/rknpu/version": "RKNPU driver: v0.8.2"}, "0.8.2 is older"),
        (RK3588, {"sys/class/drm/renderD129/device/uevent": None}, "mainline will not do"),
        (RK3588, {"dev/dri/renderD129": 0o600}, "NPU | failure | the service cannot open"),
        (RK3588, {"dev/rga": 0o600}, 'KERNEL=="rga", GROUP="video"'),
        (RK3588, {"dev/dma_heap/system": 0o444}, 'SUBSYSTEM=="dma_heap"'),
        (RK3588, {"dev/mpp_service": None}, "failure | there is no /dev/mpp_service"),
        (RK3588, {"sys/class/thermal/thermal_zone2/temp": "91000\n"}, "warning | 91 C"),
        (JETSON, {"etc/nv_tegra_release": "# R35 (release), REVISION: 4.1"}, "35.4.1 is too old"),
        (
            JETSON,
            {"etc/group": "video:x:54321:\n"},
            "the service cannot open /dev/nvgpu/igpu0/ctrl",
        ),
        (JETSON, {"dev/nvmap": None, "dev/nvgpu/igpu0/ctrl": None}, "no device nodes"),
    ],
)
def test_one_fault_gives_one_finding(troubles, board, change, expected):
    found = troubles(board | change)
    assert expected in found
    assert found.count(" | ") == 3


def test_a_user_outside_the_group(troubles):
    assert "sudo usermod -aG video $USER" in troubles(JETSON, in_video=False)


def test_the_cpu_build_on_a_jetson(troubles):
    assert "for the CPU only" in troubles(JETSON, {"onnxruntime": "1.23.2"})


def test_an_npu_that_nobody_means_to_use_is_no_failure(troubles):
    found = troubles(RK3588 | {"usr/lib/librknnrt.so": None}, packages={})
    assert "the NPU is idle" in found
    assert "failure" not in found


def test_memory_disk_and_clock(tmp_path, monkeypatch):
    budget = SimpleNamespace(total=500 * MB)
    verdicts = [
        hardware.check_memory(n * MB, budget, running=False).verdict for n in (400, 550, 700)
    ]
    assert verdicts == ["failure", "warning", "ok"]
    assert hardware.check_memory(400 * MB, budget, running=True).verdict == "ok"
    (tmp_path / "file").touch()
    assert hardware.check_disk(tmp_path / "file/state").verdict == "failure"
    monkeypatch.setattr(hardware, "MIN_DISK", 1 << 60)
    assert "Free some space" in hardware.check_disk(tmp_path / "new/state").mend
    monkeypatch.setattr(hardware, "EARLIEST_YEAR", 9999)
    assert hardware.check_clock().verdict == "failure"


@pytest.mark.slow
def test_a_check_that_hangs_crashes_or_raises_does_not_stop_the_rest():
    checks = [
        Check("hangs", 0.2, lambda: time.sleep(600)),
        Check("crashes", 60, lambda: os.kill(os.getpid(), signal.SIGKILL)),
        Check("raises", 60, lambda: 1 / 0),
        *(Check("fine", 60, lambda n=n: [ok("fine", str(n))]) for n in range(8)),
    ]
    hung, crashed, raised, *rest = (finding.detail for finding in run_checks(checks))
    assert ("did not end" in hung, "crashed" in crashed, "by zero" in raised) == (True,) * 3
    assert rest == list("01234567")


def doctor(folder, config, *options):
    done = edged("doctor", write_config(folder, config), "--json", "--state-dir", folder, *options)
    assert "hunter" not in done.stdout + done.stderr
    return done.returncode, json.loads(done.stdout)["findings"]


def verdicts(findings, *subjects):
    return [[f["verdict"] for f in findings if f["subject"] == subject] for subject in subjects]


@pytest.fixture
def camera():
    clip = encode_clip(numbered_images(75), rate=25, keyframe_interval=5)
    with (
        RtspServer(program("mediamtx"), login=("admin", "hunter1")) as server,
        Publisher(clip, server.url()),
    ):
        yield {"source": server.url(), "username": "admin", "password": "hunter1"}


@pytest.mark.slow
def test_a_sound_installation(tmp_path, camera, broker):
    program("ffmpeg")
    config = {"cameras": {"a": camera | {"decoder": "ffmpeg"}}, "mqtt": {"port": broker.port}}
    code, findings = doctor(tmp_path, config | {"classifiers": {}}, "--model-dir", data("models"))
    subjects = "backend cpu", "detector", "camera a", "camera a decoder", "broker"
    assert (code, verdicts(findings, *subjects)) == (0, [["ok"]] * 5)


@pytest.mark.slow
def test_the_report_has_versions_timings_and_decoders_and_no_secret(tmp_path):
    program("ffmpeg")
    source = f"rtsp://admin:hunter3@127.0.0.1:{free_port()}/x?token=hunter4"
    config = write_config(tmp_path, {"cameras": {"a": {"source": source}}, "classifiers": {}})
    options = "--report", "--state-dir", tmp_path, "--model-dir", data("models")
    assert edged("doctor", config, *options, cwd=tmp_path).returncode == 1
    text = (tmp_path / "edged-report.json").read_text()
    report = json.loads(text)
    assert "hunter" not in text
    assert {"edged", "av", "numpy"} <= report["packages"].keys()
    assert verdicts(report["findings"], "board", "camera a") == [["ok"], ["failure"]]
    subjects = "timing of yolox_nano on cpu", "ffmpeg decoder", "rkmpp decoder"
    assert verdicts(report["trials"], *subjects) == [["ok"], ["ok"], []]


@pytest.mark.slow
def test_a_broken_installation(tmp_path, camera):
    wrong = camera | {"password": "hunter2"}
    cameras = {
        "undecoded": camera | {"decoder": "no-ffmpeg {input} {output}"},
        "wrong": wrong | {"clip_source": f"{camera['source']}-main"},
        "dead": {"source": f"rtsp://admin:hunter3@127.0.0.1:{free_port()}/x?token=hunter4"},
        "file": {"source": "missing.mp4"},
    }
    (tmp_path / "yolox_nano.onnx").write_text("<html>")
    mqtt = {"port": free_port(), "username": "home", "password": "hunter5"}
    config = {
        "cameras": cameras,
        "mqtt": mqtt,
        "classifiers": {},
        "detector": {"fallback": ["motion"]},
    }
    code, findings = doctor(tmp_path, config, "--model-dir", tmp_path)
    failures = {
        f["subject"]: f["detail"] for f in findings if f["verdict"] == "failure" and f["mend"]
    }
    assert code == 1
    assert verdicts(findings, "detector", "camera undecoded") == [["failure", "ok"], ["ok"]]
    assert "no-ffmpeg is not installed" in failures["camera undecoded decoder"]
    assert "wrong username or password" in failures["camera wrong"]
    assert "not tried" in failures["camera wrong clips"]
    assert "connection refused" in failures["camera dead"]
    assert "no such file" in failures["camera file"]
    assert "nothing is listening" in failures["broker"]


@pytest.mark.slow
def test_a_url_in_place_of_the_config_is_not_repeated(tmp_path):
    done = edged("doctor", "rtsp://admin:hunter2@127.0.0.1/x", "--state-dir", tmp_path)
    assert (done.returncode, "edged init" in done.stdout) == (78, True)
    assert "hunter2" not in done.stdout + done.stderr


@pytest.mark.slow
def test_a_bad_config_leaves_the_board_to_check(tmp_path):
    code, findings = doctor(tmp_path, {"cameras": {"a": {"source": "a.mp4", "decoder": "rkmp"}}})
    assert (code, findings[0]["mend"]) == (78, "Did you mean 'rkmpp'?")
    assert verdicts(findings, "config", "board") == [["failure"], ["ok"]]


@pytest.mark.slow
@pytest.mark.parametrize("with_config", [True, False])
def test_a_box_that_cannot_get_its_detector_fails(tmp_path, toy_clip, with_config):
    config = [write_config(tmp_path, {"cameras": {"a": {"source": toy_clip}}})] * with_config
    with dead_network(silent=False) as network:
        options = "--json", "--state-dir", tmp_path
        done = edged("doctor", *config, *options, CACHE_DIRECTORY=tmp_path / "cache", **network)
    findings = json.loads(done.stdout)["findings"]
    assert (done.returncode, verdicts(findings, "detector")) == (1, [["failure"]])
