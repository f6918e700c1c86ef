"""Publishers and their inputs. Run as a program, this is a publisher that a test can kill."""

import json
import resource
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from edged.config.camera import Camera
from edged.config.outputs import Mqtt, Webhook
from edged.config.schema import Config
from edged.core.events import make_event
from edged.outputs.destination import EventPicture
from edged.outputs.publisher import Publish
from harness.broker import PATIENCE
from harness.needs import ROOT


def alarms(count, camera="drive", **fields):
    fields = {"rule": "gate", "label": "car", "box": [0.41, 0.32, 0.58, 0.55], **fields}
    return [make_event("line", "garage", camera, time.time(), **fields) for _ in range(count)]


def ids(events):
    return [event["id"] for event in events]


def picture_of(event, size=1000):
    return EventPicture(event["camera"], event["id"], event["id"].encode().ljust(size, b"\xff"))


def status_of(*cameras):
    camera = {"state": "online", "healthy": True, "armed": True}
    return {"healthy": True, "uptime": 1, "cameras": dict.fromkeys(cameras, camera)}


def config_for(port, node="garage", cameras=None, webhook=None, **mqtt):
    """`cameras` holds the rules of each."""
    cameras = (cameras or {"drive": []}).items()
    return Config(
        node=node,
        cameras={name: Camera(source="drive.mp4", rules=rules) for name, rules in cameras},
        mqtt=None if port is None else Mqtt(port=port, **mqtt),
        webhook=webhook and Webhook(**webhook),
    )


class WatchedPublish(Publish):
    """Keeps its receipts, as the supervisor does."""

    def __init__(self, config, state_dir, obey):
        super().__init__(config, state_dir, obey, self._note)
        self.raised, self.safe = [], set()
        self._changed = threading.Condition()

    def wait_until_safe(self, events):
        with self._changed:
            assert self._changed.wait_for(lambda: self.safe.issuperset(ids(events)), PATIENCE)

    def _note(self, raised, safe):
        with self._changed:
            self.raised += raised
            self.safe.update(safe)
            self._changed.notify_all()


def new_publish(state_dir, port, obey=lambda command: None, **settings):
    return WatchedPublish(config_for(port, **settings), Path(state_dir), obey)


@contextmanager
def publishing(state_dir, port, **settings):
    publish = new_publish(state_dir, port, **settings)
    publish.setup()
    try:
        yield publish
        publish.self_test()
    finally:
        publish.teardown()


class Publisher:
    """A Publish in a process of its own, killed at the end of the `with` block."""

    def __init__(self, state_dir, port, stdout=subprocess.DEVNULL):
        command = [sys.executable, "-m", __name__, str(state_dir), str(port)]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            command, cwd=ROOT, stdin=pipe, stdout=stdout, stderr=pipe, text=True
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def begin(self, **request):
        print(json.dumps(request), file=self.process.stdin, flush=True)

    def ask(self, **request):
        """`store` events, or set `file_limit` in bytes as if the disk were full; get statistics.

        `offer` is as `store`, but does not wait until the events are safe.
        """
        self.begin(**request)
        for line in self.process.stderr:
            if line.startswith("{"):
                return json.loads(line)
        raise AssertionError("the publisher has died")


def _serve(state_dir, port):
    _, no_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    with publishing(state_dir, int(port)) as publish:
        for request in map(json.loads, sys.stdin):
            if "file_limit" in request:
                limit = no_limit if request["file_limit"] is None else request["file_limit"]
                resource.setrlimit(resource.RLIMIT_FSIZE, (limit, no_limit))
            publish.store(request.get("store", []) + request.get("offer", []))
            publish.wait_until_safe(request.get("store", []))
            sys.stderr.write(json.dumps(publish.statistics()) + "\n")


if __name__ == "__main__":
    _serve(*sys.argv[1:])
