"""A new output is one module and one row: both are added here to a copy of the package."""

import json
import shutil

import pytest

from edged.daemon.control import ask
from harness.broker import free_port
from harness.daemon import Daemon, edged, eventually, write_config
from harness.needs import ROOT
from harness.toy_graph import draw_clip, toy_camera
from harness.web import Client, bearer, page_url

pytestmark = pytest.mark.slow

MODULE = """
from pathlib import Path

from edged.outputs.destination import DeliveryError, Destination
from edged.core.events import encode
from edged.core.whole_file import write_whole


class FolderDestination(Destination):
    def send(self, event):
        self._write(f"{event['id']}.json", encode(event))

    def send_picture(self, picture):
        self._write(f"{picture.event_id}.jpg", picture.jpeg)

    def _write(self, name, content):
        try:
            write_whole(Path(self.settings.path, name), content)
        except OSError as error:
            raise DeliveryError(error.strerror) from None
"""
ROW = """
class Folder(Section, frozen=True, kw_only=True):
    path: FilePath
    pictures: bool = False
    outbox_mb: float = 1.0

class Config(Section, frozen=True, kw_only=True):
    folders: Annotated[dict[str, Folder], Output("edged.outputs.folder.FolderDestination")] = {}
"""
ODD_NAME = "../far *"


@pytest.fixture
def config(tmp_path, monkeypatch):
    """Of two destinations. The folder of the one with the odd name is missing."""
    package = shutil.copytree(ROOT / "edged", tmp_path / "source" / "edged")
    (package / "outputs" / "folder.py").write_text(MODULE)
    schema = package / "config" / "schema.py"
    schema.write_text(
        schema.read_text().replace("class Config(Section, frozen=True, kw_only=True):\n", ROW)
    )
    monkeypatch.chdir(package.parent)  # where `python -m` looks first
    (tmp_path / "near").mkdir()
    return {
        "detector": "motion",
        "classifiers": {},
        "web": {"port": free_port()},
        "cameras": {"yard": toy_camera(draw_clip(tmp_path / "yard.avi", frames=80))},
        "folders": {"near": {"path": "near", "pictures": True}, ODD_NAME: {"path": "far"}},
    }


def test_each_destination_gets_the_alarms_and_holds_up_no_other(tmp_path, config):
    near, far = tmp_path / "near", tmp_path / "far"
    with Daemon(tmp_path, config) as daemon:
        picture = eventually(lambda: next(near.glob("*.jpg"), None), explain=lambda: daemon.log)
        alarm = picture.with_suffix(".json")
        assert json.loads(alarm.read_text())["type"] == "object"
        problem = f"events do not reach the output folders.{ODD_NAME}: No such file"
        daemon.wait_for(lambda status: problem in str(status["warnings"]))

        far.mkdir()
        eventually((far / alarm.name).exists)
        eventually(lambda: daemon.worker("publish")["statistics"]["folders.near"]["delivered"])
        assert not list(far.glob("*.jpg"))
        client = Client(page_url(daemon), bearer(daemon))
        eventually(lambda: b'_events{output="folders.near"}' in client.get("/metrics").body)

        write_config(tmp_path, {**config, "folders": {}})
        assert ask(daemon.state_dir, "reload", 60)["needs_restart"] == ["folders"]
    outboxes = {path.name for path in daemon.state_dir.glob("folders*.sqlite")}
    assert outboxes == {"folders.near.sqlite", "folders...%2Ffar%20%2A.sqlite"}


def test_the_test_alarm_tries_each_destination(tmp_path, config):
    done = edged("test-alarm", write_config(tmp_path, config))
    _, near, far = done.stdout.split("\n\n")
    assert near.startswith("The output folders.near")
    assert "it took the picture" in near
    assert "the alarm did not arrive: No such file" in far
    assert done.returncode == 1
    assert sorted(path.suffix for path in (tmp_path / "near").iterdir()) == [".jpg", ".json"]
