"""Starting and stopping the real processes."""

import json
import os
import signal
import socket
import stat
import subprocess
import sys

import psutil
import pytest
import zmq

from edged.core.errors import EdgedError
from edged.daemon.control import ask
from harness.daemon import EDGED, edged, eventually, is_gone, write_config
from harness.toy_graph import draw_clip, toy_camera, toy_config

pytestmark = pytest.mark.slow


def test_the_default_graph_has_a_recognisable_process_for_each_stage(start, toy_clip):
    cameras = {"yard": toy_camera(toy_clip), "前门": toy_camera(toy_clip)}
    daemon = start({"cameras": cameras, "detector": "motion"})
    daemon.wait_healthy()
    status = json.loads(edged("status", "--json", "--state-dir", daemon.state_dir).stdout)
    kinds = "ingest ingest gate detect crop classify classify merge track publish"
    assert [stage["kind"] for stage in status["stages"]] == kinds.split()
    for stage in status["stages"]:
        process = psutil.Process(stage["pid"])
        assert " ".join(process.cmdline()).strip() == f"edged: {stage['name']}"
        assert process.ppid() == daemon.process.pid
    assert {"state", "frames_done", "frames_dropped", "slots", "slots_free"} <= set(
        status["cameras"]["前门"]
    )
    assert "ingest.前门" in edged("status", "--state-dir", daemon.state_dir).stdout


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_the_whole_group_stops_it_in_order(start, toy_clip, broker, heard, number):
    daemon = start(toy_config(toy_clip, mqtt={"port": broker.port}))
    daemon.wait_frames()
    processes = daemon.processes()
    os.killpg(daemon.process.pid, number)
    assert daemon.wait() == 0
    assert all(map(is_gone, processes))
    heard.catch_up()
    assert heard.texts("edged/box/status") == ["online", "offline"]
    assert not heard.events(type="fault")
    seen = [event["seen"] for event in heard.events(type="frame")]
    assert sorted(seen) == list(range(1, len(seen) + 1))
    assert "Traceback" not in daemon.log


def test_no_process_outlives_a_killed_supervisor_and_a_new_one_starts(start, toy_clip):
    daemon = start(toy_config(toy_clip))
    daemon.wait_healthy()
    processes = daemon.processes()
    os.kill(daemon.worker("count")["pid"], signal.SIGSTOP)
    daemon.process.kill()
    eventually(lambda: all(map(is_gone, processes)))
    with pytest.raises(EdgedError, match="no daemon is running"):
        ask(daemon.state_dir, "status")
    start(toy_config(toy_clip)).wait_healthy()


def test_with_only_a_file_it_reports_objects_and_ends_with_it(start, tmp_path):
    daemon = start([draw_clip(tmp_path / "yard.avi", frames=80)], "--detector", "motion")
    assert daemon.wait() == 0
    assert "object" in daemon.log


@pytest.mark.parametrize(("content", "cause"), [(b"", "empty"), (b"\1\2" * 999, "not a video")])
def test_an_unreadable_file_gives_one_clear_error(start, tmp_path, content, cause):
    (tmp_path / "bad.mp4").write_bytes(content)
    daemon = start([tmp_path / "bad.mp4"], "--detector", "motion")
    assert daemon.wait() == 1
    assert daemon.log.count(cause) == 1
    assert "Traceback" not in daemon.log


def test_a_corrupt_model_is_refused_with_78(start, tmp_path, toy_clip):
    (tmp_path / "yolox_nano.onnx").write_bytes(b"not a model")
    daemon = start(
        {"cameras": {"a": toy_camera(toy_clip)}, "classifiers": {}}, "--model-dir", tmp_path
    )
    assert daemon.wait() == 78
    assert daemon.log.count("edged: ") == 1
    assert "yolox_nano.onnx" in daemon.log
    assert "Traceback" not in daemon.log


def test_a_second_daemon_on_one_state_directory_is_refused(start, toy_clip):
    daemon = start(toy_config(toy_clip))
    daemon.wait_healthy()
    second = edged("run", daemon.folder / "edged.yaml", "--state-dir", daemon.state_dir)
    assert second.returncode == 1
    assert "already running" in second.stderr
    daemon.wait_frames()


def test_the_control_socket_is_its_owners_and_survives_nonsense(start, toy_clip):
    daemon = start(toy_config(toy_clip))
    daemon.wait_healthy()
    assert stat.S_IMODE((daemon.state_dir / "control.sock").stat().st_mode) == 0o600
    directory = os.open(daemon.state_dir, os.O_PATH)
    path = f"/proc/self/fd/{directory}/control.sock"
    with socket.socket(socket.AF_UNIX) as raw:
        raw.connect(path)
        raw.sendall(bytes(range(256)))
    with zmq.Context() as context, context.socket(zmq.DEALER) as client:
        client.linger, client.rcvtimeo = 0, 60_000
        client.connect(f"ipc://{path}")
        for request in (b"", b"\xff", b"[" * 4000, b'{"command": 1}', b'{"command": "\xff"}'):
            client.send_multipart([b"extra", b"", request])
            assert "error" in json.loads(client.recv_multipart()[-1])
        client.send(b"x" * 100_000)
    os.close(directory)
    assert daemon.wait_frames()["healthy"]


def test_a_password_on_the_command_line_is_shown_nowhere(start):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"rtsp://admin:hunter2@127.0.0.1:{unused.getsockname()[1]}/live"
        daemon = start([url], "--detector", "motion")
        status = daemon.wait_for(
            lambda s: all(c["state"] == "offline" for c in s["cameras"].values())
        )
    lines = [" ".join(process.cmdline()) for process in daemon.processes()]
    assert "hunter2" not in f"{status} {lines} {daemon.log}"


def test_check_prints_the_graph_and_a_bad_config_exits_78(tmp_path, toy_clip):
    checked = edged("check", write_config(tmp_path, {"cameras": {"a": toy_camera(toy_clip)}}))
    assert checked.returncode == 0
    assert "activity from gate" in checked.stdout
    assert "reserved at start" in checked.stdout
    refused = edged("run", write_config(tmp_path, {"cameras": {"a": {"sorce": "x"}}}))
    assert refused.returncode == 78
    assert "source" in refused.stderr
    assert "Traceback" not in refused.stderr


@pytest.mark.parametrize("closed", [">&-", "2>&-"])
def test_it_runs_with_a_closed_stream(tmp_path, toy_clip, closed):
    command = [*EDGED, "run", toy_clip, "--detector", "motion", "--state-dir", tmp_path]
    assert subprocess.run(["sh", "-c", f'"$@" {closed}', "sh", *command]).returncode == 0


def test_a_log_that_nobody_reads_blocks_nothing():
    flood = (
        "import logging; from edged.daemon.logs import start_logging; start_logging()\n"
        "for _ in range(500): logging.error('x' * 5000)"
    )
    with subprocess.Popen([sys.executable, "-c", flood], stderr=subprocess.PIPE) as process:
        assert process.wait(60) == 0
