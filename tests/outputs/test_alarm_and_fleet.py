"""`edged test-alarm` and `edged fleet`"""

import json

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from edged.cli.main import edged
from edged.core.errors import EdgedError
from harness.broker import Broker, Subscriber, free_port
from harness.daemon import eventually, write_config
from harness.publishing import publishing, status_of
from harness.receiver import Receiver


@pytest.fixture(autouse=True)
def leave_logging_alone(monkeypatch):
    monkeypatch.setattr("edged.daemon.logs.start_logging", lambda: None)


@pytest.fixture
def site(tmp_path):
    cameras = {name: {"source": "drive.mp4"} for name in ("drive", "porch")}
    return lambda **outputs: write_config(
        tmp_path, {"node": "garage", "cameras": cameras, **outputs}
    )


def run(*arguments):
    return CliRunner().invoke(edged, list(map(str, arguments)), catch_exceptions=False)


def test_the_test_alarm_reaches_both_and_leaves_the_daemon_alone(tmp_path, site, broker):
    with (
        Subscriber(broker) as heard,
        Receiver() as receiver,
        publishing(tmp_path, broker.port) as publish,
    ):
        publish.report(status_of("drive"))
        heard.wait_for(lambda: heard.on("homeassistant/image/#"))
        config = site(mqtt={"port": broker.port}, webhook={"url": receiver.url, "pictures": True})
        result = run("test-alarm", config)
        (event,) = heard.wait_for_events()
        heard.catch_up()
        assert heard.texts("edged/garage/status") == ["online"]
    assert (result.exit_code, result.output.count("  ok  ")) == (0, 5), result.output
    assert (event["type"], event["test"], event["camera"]) == ("test", True, "drive")
    assert receiver.events() == [event]
    (picture,) = heard.on(f"edged/garage/drive/picture/{event['id']}")
    assert picture.payload == receiver.taken("image/jpeg")[0].body
    assert cv2.imdecode(np.frombuffer(picture.payload, np.uint8), cv2.IMREAD_COLOR).std() > 10


def test_it_says_why_nothing_arrived(site):
    with Receiver(lambda _: 401) as receiver:
        config = site(mqtt={"port": free_port()}, webhook={"url": f"{receiver.url}/hunter2"})
        result = run("test-alarm", config, "--camera", "porch")
    assert result.exit_code == 1
    assert "did not arrive: nothing is listening" in result.output
    assert "did not arrive: it answers 401" in result.output
    assert "hunter2" not in result.output
    assert run("test-alarm", config, "--camera", "attic").exit_code == 2
    with pytest.raises(EdgedError, match="only to the terminal"):
        run("test-alarm", site())


@pytest.mark.parametrize(
    ("rule", "said"),
    [("topic edged/+/+/event", "it refused the picture"), ("topic write #", "no subscriber")],
)
def test_it_says_what_access_rules_stop(tmp_path, site, rule, said, monkeypatch):
    monkeypatch.setattr("edged.outputs.mqtt.destination.ECHO_SECONDS", 0.2)
    (rules := tmp_path / "rules").write_text(f"{rule}\n")
    with Broker(tmp_path, guarded=["allow_anonymous true", f"acl_file {rules}"]) as broker:
        result = run("test-alarm", site(mqtt={"port": broker.guarded_port}))
    assert result.exit_code == 1
    assert said in result.output


@pytest.mark.slow
@pytest.mark.usefixtures("unhurried_stop")
def test_fleet_lists_every_node_and_trusts_none(tmp_path, site, broker):
    sick = {**status_of("a"), "healthy": False, "problems": ["detect died"]}
    with publishing(tmp_path / "c", broker.port, node="c") as stopped:
        stopped.report(status_of("a"))
        eventually(lambda: "edged/c/state" in broker.retained())
    with (
        publishing(tmp_path / "a", broker.port, node="a 50%") as well,
        publishing(tmp_path / "b", broker.port, node="b") as unwell,
        Subscriber(broker, "edged/+/state") as stranger,
    ):
        well.report(status_of("a", "b"))
        unwell.report(sick)
        stranger.wait_for(lambda: len({message.topic for message in stranger.messages}) == 3)
        odd = {"healthy": True, "problems": ["\x1b[2J\n\u202e" * 999], "started": "0001-01-01"}
        for node, status, state in [
            ("d", "offline", '{"healthy": true, "cameras": {"a": true}}'),
            ("e%1B[31m", "online", json.dumps(odd)),
            ("f", "online", "[" * 100_000),
            ("g", b"\xff", b'{"problems": ["\xff"]}'),
        ]:
            stranger.publish(f"edged/{node}/status", status, retain=True)
            stranger.publish(f"edged/{node}/state", state, retain=True)
        table = run("fleet", site(mqtt={"port": broker.port}))
        listed = run("fleet", "--host", "127.0.0.1", "--port", broker.port, "--json")
    nodes = json.loads(listed.output)
    assert [(n["node"], n["health"], n["cameras_healthy"]) for n in nodes] == [
        ("a 50%", "healthy", 2),
        ("b", "unhealthy", 1),
        ("c", "offline", 0),
        ("d", "offline", 0),
        ("e\x1b[31m", "healthy", 0),
        ("f", "unknown", 0),
        ("g", "unknown", 0),
    ]
    assert [n["problems"] for n in nodes[1:4]] == [
        ["detect died"],
        ["edged has stopped"],
        ["its connection to the broker was lost"],
    ]
    assert (table.exit_code, listed.exit_code) == (1, 1)
    lines = table.output.splitlines()
    assert (len(lines), lines[-1]) == (10, "2 healthy, 2 offline, 1 unhealthy, 2 unknown")
    assert all(line.isprintable() for line in lines + listed.output.splitlines())


def test_fleet_names_the_broker_that_it_cannot_reach(site):
    with pytest.raises(EdgedError, match=r"127\.0\.0\.1:\d+: nothing is listening"):
        run("fleet", site(mqtt={"port": free_port()}))
    assert run("fleet").exit_code == run("fleet", "--host", "a", "--prefix", "#").exit_code == 2
