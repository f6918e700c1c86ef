"""edged, mosquitto and a real Home Assistant together. Run it with `make check-home-assistant`."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from edged.core.events import make_event
from harness.broker import Broker, Subscriber
from harness.daemon import Daemon, edged, eventually, write_config
from harness.needs import ROOT
from harness.publishing import publishing, status_of
from harness.toy_graph import draw_clip, toy_camera

GATE = {"name": "gate", "type": "line", "points": [[0.5, 0], [0.5, 1]]}
PORCH = {"name": "porch", "type": "zone", "points": [[0.3, 0], [0.7, 0], [0.7, 1], [0.3, 1]]}
ODD_NAME = "{{ 1 }} 'é' \"门\" 🚪 %}"


class HomeAssistant:
    """Has the example automation, with only the media folder changed."""

    def __init__(self, folder, broker):
        folder.mkdir(exist_ok=True)
        self.media = folder / "media"
        self.log_path = folder / "log"
        example = (ROOT / "docs/examples/home-assistant-notify.yaml").read_text()
        (folder / "example.yaml").write_text(example.replace('"/media/', f'"{self.media}/'))
        (folder / "configuration.yaml").write_text("automation: [!include example.yaml ]\n")
        command = [os.environ["HOME_ASSISTANT_PYTHON"], Path(__file__).with_name("instance.py")]
        with self.log_path.open("a") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.process = subprocess.Popen([*command, folder], text=True, **pipes)
        with Subscriber(broker, "homeassistant/status") as birth:
            print("Home Assistant", self.ask("start", broker.port))
            birth.wait_for(lambda: "online" in birth.texts("#"))

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        complaints = [] if failure else self.ask("complaints")
        self.process.communicate(timeout=120)
        assert complaints == []

    def ask(self, *request):
        print(json.dumps(request), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, self.log_path.read_text()
        return json.loads(answer)

    def wait_for(self, entity_id, condition):
        """`condition` is a state, or a function of the whole entity."""

        def met():
            entity = self.ask("states").get(entity_id)
            if entity and (
                condition(entity) if callable(condition) else entity["state"] == condition
            ):
                return entity
            return None

        return eventually(met, explain=lambda: f"{self.ask('states')}\n{self.ask('complaints')}")

    def notification(self, event_id):
        def found():
            return [each for each in self.ask("phone") if event_id in each["data"]["tag"]]

        return eventually(found, explain=lambda: self.ask("complaints"))[0]

    def picture_of(self, notification):
        return (
            self.media / notification["data"]["image"].removeprefix("/media/local/")
        ).read_bytes()


@pytest.fixture
def config(tmp_path, broker):
    clip = draw_clip(tmp_path / "square.avi", frames=80)
    drive = toy_camera(clip, rules=[GATE, {**PORCH, "grace": 0.2}])
    odd = toy_camera(clip, rules=[{**GATE, "name": ODD_NAME}, {**PORCH, "name": "items"}])
    cameras = {"drive": drive, ODD_NAME: odd}
    return {
        "node": "garage",
        "mqtt": {"port": broker.port, "commands": True},
        "detector": "motion",
        "cameras": cameras,
    }


@pytest.fixture
def home(tmp_path, broker):
    with HomeAssistant(tmp_path / "home", broker) as running:
        yield running


def counted(entity):
    return entity["state"].isdecimal() and int(entity["state"]) > 0


def test_entities_appear_follow_the_daemon_and_go_with_their_rule(tmp_path, config, home):
    with Daemon(tmp_path, config) as daemon:
        home.wait_for("binary_sensor.garage_health", "off")
        home.wait_for("sensor.drive_gate_in", counted)
        devices = home.ask("devices")
        assert set(devices) == {"garage", "drive", ODD_NAME}
        assert devices["drive"] == [
            "binary_sensor.drive_online",
            "binary_sensor.drive_porch_occupied",
            "binary_sensor.drive_tamper",
            "event.drive_alarm",
            "event.drive_gate",
            "event.drive_porch",
            "image.drive_picture",
            "sensor.drive_arming",
            "sensor.drive_gate_in",
            "sensor.drive_gate_out",
            "sensor.drive_porch_count",
            "switch.drive_armed",
        ]
        crossing = home.wait_for(
            "event.drive_gate", lambda e: e["attributes"]["event_type"] == "in"
        )
        assert (crossing["attributes"]["rule"], crossing["attributes"]["label"]) == (
            "gate",
            "object",
        )
        home.wait_for("event.drive_porch", lambda e: e["attributes"]["event_type"] == "out")
        for state in ("on", "off"):
            home.wait_for("binary_sensor.drive_porch_occupied", state)
        home.wait_for("binary_sensor.drive_tamper", "off")
        for entity_id in devices[ODD_NAME]:
            if entity_id.endswith(("_in", "_items_count")):
                home.wait_for(entity_id, counted)
            elif entity_id.startswith("event."):
                home.wait_for(entity_id, lambda e: e["attributes"].get("camera") == ODD_NAME)

        config["cameras"]["drive"]["rules"] = [GATE]
        write_config(tmp_path, config)
        assert edged("reload", "--state-dir", daemon.state_dir).returncode == 0
        eventually(lambda: not [name for name in home.ask("states") if "drive_porch" in name])
        os.kill(daemon.worker("track")["pid"], signal.SIGKILL)
        home.wait_for("event.garage_fault", lambda e: e["attributes"].get("stage") == "track")
        daemon.process.kill()
        home.wait_for("binary_sensor.garage_online", "off")
        for entity_id in (
            "sensor.drive_gate_in",
            "switch.drive_armed",
            "binary_sensor.drive_tamper",
        ):
            home.wait_for(entity_id, "unavailable")
    del config["cameras"][ODD_NAME]
    with Daemon(tmp_path, config):
        eventually(lambda: set(home.ask("devices")) == {"garage", "drive"})


def test_the_switches_arm_the_daemon(tmp_path, config, home):
    def armed(status):
        return [camera["armed"] for camera in status["cameras"].values()]

    with Daemon(tmp_path, {**config, "exit_delay": 3}) as daemon:
        home.wait_for("switch.garage_armed", "on")
        home.ask("act", "turn_off", "switch.garage_armed")
        daemon.wait_for(lambda status: armed(status) == [False, False])
        home.wait_for("switch.drive_armed", "off")
        home.ask("act", "turn_on", "switch.drive_armed")
        home.wait_for(
            "switch.drive_armed", lambda e: e["state"] == "on" and e["attributes"]["arming"]
        )
        daemon.wait_for(lambda status: armed(status) == [True, False])
        home.wait_for("sensor.garage_arming", "partly armed")
        home.wait_for("switch.garage_armed", "off")


def test_the_example_sends_each_alarms_own_picture(tmp_path, config, broker, home):
    with Subscriber(broker, "edged/garage/drive/#") as heard:
        with Daemon(tmp_path, config):
            home.wait_for("image.drive_picture", lambda entity: entity["attributes"].get("id"))
            heard.catch_up()
            heard.messages.clear()
            for event in heard.wait_for_events(4)[:4]:
                notification = home.notification(event["id"])
                (picture,) = heard.on(f"+/+/+/picture/{event['id']}")
                assert notification["title"] == f"drive: {event['rule']}"
                assert home.picture_of(notification) == picture.payload
            assert edged("test-alarm", tmp_path / "edged.yaml").returncode == 0
        assert edged("test-alarm", tmp_path / "edged.yaml").returncode == 0  # with no daemon
        for event in heard.wait_for_events(2, type="test"):
            (picture,) = heard.on(f"+/+/+/picture/{event['id']}")
            assert home.picture_of(home.notification(event["id"])) == picture.payload
    assert bytes.fromhex(home.ask("image", "image.drive_picture")) == picture.payload


def test_a_restart_of_home_assistant_shows_the_state_and_repeats_no_alarm(tmp_path, config):
    with (
        Broker(tmp_path) as broker,
        Daemon(tmp_path, config | {"mqtt": {**config["mqtt"], "port": broker.port}}),
    ):
        with HomeAssistant(tmp_path / "home", broker) as home:
            eventually(lambda: home.ask("phone"))
            home.ask("act", "turn_off", "switch.garage_armed")
            home.wait_for("switch.drive_armed", "off")
        broker.restart()  # which forgets all that it retained
        with HomeAssistant(tmp_path / "home", broker) as home:
            home.wait_for("switch.drive_armed", "off")
            home.wait_for("binary_sensor.drive_porch_occupied", "on")
            home.wait_for("event.drive_alarm", lambda entity: entity["attributes"].get("id"))
            assert home.ask("phone") == []


def test_tamper_raises_the_sensor_and_an_alarm(tmp_path, broker, home):
    report = status_of("drive")
    with publishing(tmp_path, broker.port) as publish:
        publish.report(report)
        home.wait_for("binary_sensor.drive_tamper", "off")
        home.wait_for("event.drive_alarm", "unknown")
        report["cameras"]["drive"]["readings"] = {"tamper": "covered"}
        publish.report(report)
        home.wait_for("binary_sensor.drive_tamper", "on")
        restored, tampered = (
            make_event("tamper", "garage", "drive", time.time(), state=state, reason="covered")
            for state in ("restored", "tampered")
        )
        publish.store([restored, tampered])
        notification = home.notification(tampered["id"])  # though no picture comes
    assert home.ask("phone") == [notification]
    assert (notification["title"], notification["data"].get("image")) == ("drive: tamper", None)


def test_on_an_open_broker_the_switch_is_a_sensor(tmp_path, config, home):
    config["mqtt"] |= {"commands": None, "pictures": False}
    with Daemon(tmp_path, config):
        home.wait_for("binary_sensor.drive_armed", "on")
        home.wait_for("sensor.drive_gate_in", counted)
        assert not [name for name in home.ask("states") if name.startswith(("switch", "image"))]
