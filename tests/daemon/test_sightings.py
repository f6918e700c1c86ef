"""Sightings, counts, marks and backups of a running daemon, by its commands and its API."""

import csv
import json
import zipfile

import cv2
import pytest

from edged.evidence.counts_file import CountStore
from edged.evidence.history import EVERYTHING, History
from harness import footage
from harness.broker import free_port
from harness.daemon import Daemon, edged, eventually, write_config
from harness.needs import data
from harness.web import Client, bearer, page_url

pytestmark = pytest.mark.slow

GATE = {"name": "=gate", "type": "line", "points": [[0.56, 0.2], [0.56, 0.98]]}
LAMP = {"name": "lamp", "type": "line", "points": [[0.7, 0.2], [0.7, 0.98]], "alarm": False}


def config_of(*rules):
    clip = footage.video("pets-100", lambda: footage.pictures(footage.PETS, 0, 100))
    return {
        "cameras": {"yard": {"source": clip, "loop": True, "rules": list(rules), "clips": True}},
        "classifiers": {},
        "model_dir": data("models"),
        "evidence": {"keep_free_mb": 0, "before": 1, "after": 1},
        "web": {"port": free_port()},
    }


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("memory"), config_of(GATE, LAMP)) as running:
        yield running


@pytest.fixture(scope="module")
def client(daemon):
    return Client(page_url(daemon), bearer(daemon))


@pytest.fixture(scope="module")
def alarmed(client):
    """A sighting that has ended, and that has an alarm."""

    def found():
        sightings = client.get("/api/sightings?camera=yard").json["sightings"]
        return next((each for each in sightings if each["alarms"] and not each["ongoing"]), None)

    return eventually(found, 120)


def command(daemon, *arguments):
    done = edged(*arguments, "--state-dir", daemon.state_dir, RUNTIME_DIRECTORY=daemon.folder)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_timeline_counts_and_what_if_tell_one_story(daemon, client, alarmed, tmp_path):
    assert client.get(f"/{alarmed['thumbnail']}").body.startswith(b"\xff\xd8")
    listed = command(daemon, "sightings", "--at", alarmed["start"])
    for words in ("alarm from =gate", "lamp: the rule only counts", "edged was not running"):
        assert words in listed
    states = [each["state"] for each in client.get("/api/cameras/yard/coverage").json["coverage"]]
    assert states[0] == "down"
    assert {"watched", "overloaded"} & set(states)

    for text in (
        command(daemon, "counts", "--format", "csv"),
        client.get("/api/counts?format=csv").body.decode("utf-8-sig"),
    ):
        busy = (row for row in csv.DictReader(text.splitlines()) if row["label"] == "person")
        assert {row["rule"] for row in busy} == {"'=gate", "lamp"}
    assert "lamp" not in {entry.event.get("rule") for entry in History(daemon.state_dir).newest()}

    same = client.send("POST", "/api/cameras/yard/what-if", {"rules": [GATE], "masks": []}).json
    assert same["kept"] > same["lost"] + same["added"]
    fussy = write_config(tmp_path, config_of(GATE | {"labels": ["car"]}, LAMP | {"alarm": True}))
    rules = json.loads(command(daemon, "what-if", fussy, "--format", "json"))["cameras"]["yard"][
        "rules"
    ]
    assert (rules["=gate"]["kept"], rules["=gate"]["lost"] > 0, rules["lamp"]["added"] > 0) == (
        0,
        True,
        True,
    )


def test_an_alarm_is_marked_backed_up_deleted_and_restored(daemon, client, alarmed, tmp_path):
    address = f"/api/events/{alarmed['alarms'][0]}"
    eventually(lambda: client.get(address).json["clip"])
    command(daemon, "mark", alarmed["alarms"][0][:8], "--false", "--keep")
    marked = client.get(address).json
    assert (marked["verdict"], marked["kept"]) == ("false", True)
    assert client.get("/api/storage").json["history"]["kept"] == 1
    assert client.send("PATCH", address, {"verdict": "wrong"}).status == 400
    command(daemon, "export-crops", tmp_path / "crops")
    [crop] = (tmp_path / "crops/false").iterdir()
    assert cv2.imread(str(crop)) is not None

    command(daemon, "backup", backup := tmp_path / "backup.zip")
    assert not [name for name in zipfile.ZipFile(backup).namelist() if "secret" in name]
    assert client.send("DELETE", address).status == 200
    assert client.get(address).status == client.get(f"/{alarmed['thumbnail']}").status == 404

    assert "Added 1 event" in command(daemon, "restore", backup)
    restored = client.get(address).json
    assert (restored["event"], restored["verdict"]) == (marked["event"], "false")
    for part in (restored["picture"], restored["clip"], alarmed["thumbnail"]):
        assert client.get(f"/{part}").status == 200

    (fresh := tmp_path / "fresh").mkdir()
    totals = set()
    for _ in range(2):
        assert edged("restore", backup, "--state-dir", fresh).returncode == 0
        totals.add(
            sum(count.inwards + count.outwards for count in CountStore(fresh).counts(EVERYTHING))
        )
    assert len(totals) == 1
    assert totals != {0}
    backup.write_bytes(backup.read_bytes()[:-100])
    assert "damaged" in edged("restore", backup, "--state-dir", fresh).stderr


def test_the_version_and_the_configs_hash_are_given(daemon, client):
    status = daemon.wait_for(bool)
    labels = f'version="{status["version"]}",config_hash="{status["config_hash"]}"'
    assert f"edged_info{{{labels}}} 1" in client.get("/metrics").body.decode()
