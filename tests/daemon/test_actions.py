"""Actions: when they are on, and that a relay is never left on."""

import os
import signal
import time

import pytest

from edged.config.camera import Camera
from edged.config.outputs import Action, MqttSwitch
from edged.config.schema import Config
from edged.core.events import make_event
from edged.daemon.actions import Actions
from edged.daemon.control import ask
from harness.daemon import edged, eventually, write_config
from harness.receiver import Receiver
from harness.toy_graph import toy_camera

TOPIC = "relay/1/set"


def alarm(rule="yard", age=0, kind="zone", **fields):
    return make_event(kind, "box", "drive", time.time() - age, rule=rule, stream_time=1.0, **fields)


def siren(disarmed=(), **settings):
    action = Action(mqtt=MqttSwitch(topic=TOPIC), **settings)
    config = Config(cameras={"drive": Camera(source="a.mp4")}, actions={"siren": action})
    return Actions(config, lambda _, rule: rule not in disarmed)


def test_a_further_alarm_prolongs_it_and_the_entry_delay_counts_once():
    actions = siren(seconds=30, entry_delay=20)
    for now, period in [(0, (20, 50)), (10, (20, 50)), (40, (20, 70)), (80, (100, 130))]:
        actions.take(alarm(), now)
        assert actions.periods["siren"][:2] == period


def test_disarming_withdraws_only_what_that_rule_called_for():
    disarmed = set()
    actions = siren(disarmed, seconds=30)
    actions.take(alarm("yard"), 0)
    actions.take(alarm("door"), 10)
    disarmed.add("door")
    actions.review(11)
    assert actions.periods["siren"].until == 30
    disarmed.add("yard")
    actions.review(12)
    actions.take(alarm("yard"), 12)
    assert actions.periods == {}


@pytest.mark.parametrize(
    ("event", "settings", "switches"),
    [
        ({"age": 10}, {}, False),
        ({"rule": "door"}, {"rules": ["yard"]}, False),
        ({"kind": "fault"}, {}, False),
        ({"kind": "tamper", "state": "tampered"}, {}, False),
        ({"kind": "tamper", "state": "restored"}, {"types": ["tamper"]}, False),
        ({"kind": "tamper", "state": "tampered"}, {"types": ["tamper"]}, True),
    ],
)
def test_only_a_fresh_alarm_that_it_asks_for_switches_it(event, settings, switches):
    actions = siren(**settings)
    actions.take(alarm(**event), 0)
    assert bool(actions.periods) == switches


@pytest.fixture
def config(tmp_path, toy_clip, broker):
    return {
        "cameras": {"yard": toy_camera(toy_clip)},
        "graph": {"button": {"stage": "harness.alarms:Button", "options": {"folder": tmp_path}}},
        "mqtt": {"port": broker.port},
        "actions": {"siren": {"mqtt": {"topic": TOPIC}, "seconds": 600}},
    }


def press(daemon):
    daemon.wait_healthy()
    (daemon.folder / "yard").touch()


@pytest.mark.slow
def test_a_relay_on_a_broker_is_never_left_on(config, start, heard, broker):
    def wait_for(state):
        heard.wait_for(lambda: heard.texts(TOPIC)[-1:] == [state])

    def switched_on(daemon):
        press(daemon)
        wait_for("ON")

    daemon = start(config)
    switched_on(daemon)
    ask(daemon.state_dir, "arm", armed=False)
    wait_for("OFF")
    assert heard.texts(TOPIC) == ["ON", "OFF"]
    ask(daemon.state_dir, "arm", armed=True)

    switched_on(daemon)
    os.kill(daemon.worker("publish")["pid"], signal.SIGKILL)
    heard.wait_for(lambda: heard.texts(TOPIC)[2:] == ["ON", "OFF", "ON"])  # the will, and its heir
    daemon.process.kill()
    wait_for("OFF")  # with no daemon at all

    daemon.wait()
    switched_on(daemon := start(config))
    broker.stop()
    daemon.process.kill()
    daemon.wait()
    broker.start()
    heard.catch_up()
    before = len(heard.texts(TOPIC))
    daemon = start(config)
    heard.wait_for(lambda: heard.texts(TOPIC)[before:] == ["OFF"])

    switched_on(daemon)
    assert daemon.stop() == 0
    wait_for("OFF")


@pytest.mark.slow
def test_an_alarm_during_an_outage_switches_nothing_afterwards(config, start, heard, broker):
    daemon = start(config)
    daemon.wait_healthy()
    broker.stop()
    press(daemon)
    pressed_at = daemon.wait_for(
        lambda status: "siren cannot be switched" in str(status["warnings"])
    )["uptime"]
    daemon.wait_for(lambda status: status["uptime"] > pressed_at + 6)
    broker.start()
    heard.wait_for_events(type="button", late=True)
    heard.wait_for_events(reason="action_failed")
    daemon.stop()
    heard.catch_up()
    assert heard.texts(TOPIC) == []


@pytest.mark.slow
def test_a_relay_on_http_goes_off_in_time_after_a_crash_and_when_it_is_removed(
    config, start, tmp_path
):
    with Receiver() as relay:

        def wait_for(*paths):
            eventually(
                lambda: [post.path[6:] for post in relay.posts] == list(paths),
                explain=lambda: relay.posts,
            )
            relay.posts.clear()

        http = {"start": f"{relay.url}/on", "stop": f"{relay.url}/off"}
        config["actions"] = {"light": {"http": http, "seconds": 0.5}}
        press(daemon := start(config))
        wait_for("on", "off")
        config["actions"]["light"]["seconds"] = 600
        path = write_config(tmp_path, config)
        ask(daemon.state_dir, "reload", 60)
        press(daemon)
        wait_for("on")
        daemon.process.kill()
        daemon.wait()
        daemon = start(config)
        wait_for("off")
        assert edged("test-alarm", path, "--actions").returncode == 0
        wait_for("on", "off")
        press(daemon)
        wait_for("on")
        write_config(tmp_path, config | {"actions": {}})
        ask(daemon.state_dir, "reload", 60)
        wait_for("off")


def http_action(receiver, relay="a", **settings):
    urls = {key: f"{receiver.url}/{relay}/{key}" for key in ("start", "stop")}
    return {"http": urls, "seconds": 600, **settings}


def switched(receiver):
    return [post.path.removeprefix("/hook/") for post in list(receiver.posts) if post.status == 200]


@pytest.mark.slow
def test_a_relay_goes_off_although_its_action_is_renamed_moved_or_removed(config, start, tmp_path):
    del config["mqtt"]
    with Receiver() as receiver:

        def crash_while_on(daemon):
            count = len(switched(receiver))
            press(daemon)
            eventually(lambda: len(switched(receiver)) > count)
            daemon.process.kill()
            daemon.wait()

        crash_while_on(start(config | {"actions": {"siren": http_action(receiver)}}))
        daemon = start(config | {"actions": {"horn": http_action(receiver)}})
        eventually(lambda: switched(receiver) == ["a/start", "a/stop"])

        press(daemon)
        eventually(lambda: switched(receiver)[2:] == ["a/start"])
        refusals = iter([503, 503])
        receiver.answer = lambda post: next(refusals, 200)
        write_config(tmp_path, config | {"actions": {"horn": http_action(receiver, "b")}})
        ask(daemon.state_dir, "reload")
        eventually(lambda: {"a/stop", "b/start"} == set(switched(receiver)[3:]))

        daemon.process.kill()
        daemon.wait()
        daemon = start(config | {"actions": {}})
        eventually(lambda: "the action horn may still be on" in daemon.log)


@pytest.mark.slow
def test_a_shared_relay_stays_on_for_the_longest_and_a_new_broker_waits(config, start, tmp_path):
    broker, with_broker = config.pop("mqtt"), config["actions"]
    with Receiver() as receiver:
        actions = {"long": http_action(receiver), "short": http_action(receiver, seconds=2)}
        daemon = start(config | {"actions": actions})
        daemon.wait_healthy()
        write_config(tmp_path, config | {"mqtt": broker, "actions": actions | with_broker})
        assert ask(daemon.state_dir, "reload")["needs_restart"] == ["mqtt", "actions"]
        press(daemon)
        eventually(lambda: "the action short is off" in daemon.log)
        assert switched(receiver) == ["a/start", "a/start"]
        assert daemon.stop() == 0
        assert switched(receiver)[2:] == ["a/stop"]
