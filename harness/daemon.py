"""A real `edged` process, for tests and benchmarks."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

from edged.core.errors import EdgedError
from edged.daemon.control import ask
from harness.needs import ROOT

EDGED = [sys.executable, "-m", "edged"]

PATIENCE_S = 90


def environment(**extra):
    return {**os.environ, "PYTHONPATH": str(ROOT), **{k: str(v) for k, v in extra.items()}}


def edged(*arguments, cwd=None, **variables):
    """Run a command to its end."""
    command = [*EDGED, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=280, cwd=cwd, env=environment(**variables)
    )


def write_config(folder, config):
    path = Path(folder) / "edged.yaml"
    path.write_text(json.dumps(config, indent=1, default=str, ensure_ascii=False), "utf-8")
    return path


def eventually(condition, seconds=PATIENCE_S, explain=lambda: ""):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s\n{explain()}"
        time.sleep(0.05)
    return found


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Daemon:
    """`edged run` on a config given as a dict, or on a list of sources."""

    def __init__(self, folder, config, *arguments, program=None, **variables):
        self.folder = Path(folder)
        self.state_dir = self.folder / "state"
        self.log_path = self.folder / "edged.log"
        targets = config if isinstance(config, list) else [write_config(folder, config)]
        command = [*(program or EDGED), "run", *targets, "--state-dir", self.state_dir, *arguments]
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(
                list(map(str, command)),
                stdout=log,
                stderr=log,
                env=environment(**{"RUNTIME_DIRECTORY": folder, **variables}),
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.stop()
        finally:
            self.process.kill()
            self.process.wait()

    @property
    def log(self):
        return self.log_path.read_text()

    def status(self):
        """None if it does not answer."""
        with contextlib.suppress(EdgedError):
            return ask(self.state_dir, "status")
        return None

    def wait_for(self, condition, seconds=PATIENCE_S):
        """The first status that meets the condition."""

        def attempt():
            assert self.process.poll() is None, f"exited with {self.process.returncode}\n{self.log}"
            status = self.status()
            return status if status and condition(status) else None

        return eventually(attempt, seconds, lambda: f"{self.status()}\n{self.log}")

    def wait_healthy(self, seconds=PATIENCE_S):
        return self.wait_for(lambda status: status["healthy"], seconds)

    def wait_frames(self, count=5):
        """Until every camera has finished this many more frames."""
        before = self.wait_for(bool)["cameras"]
        return self.wait_for(
            lambda status: all(
                camera["frames_done"] >= before[name]["frames_done"] + count
                for name, camera in status["cameras"].items()
            )
        )

    def worker(self, name, status=None):
        stages = (status or self.wait_for(bool))["stages"]
        return next(stage for stage in stages if stage["name"] == name)

    def processes(self):
        supervisor = psutil.Process(self.process.pid)
        return [supervisor, *supervisor.children(recursive=True)]

    def wait(self):
        return self.process.wait(PATIENCE_S)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.wait()
