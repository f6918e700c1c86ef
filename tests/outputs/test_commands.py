import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.config.outputs import Mqtt, Tls
from edged.outputs.destination import ArmRequest
from edged.outputs.mqtt.commands import COMPLAINTS_PER_MINUTE, read_command
from harness.daemon import eventually
from harness.publishing import alarms, publishing, status_of

NODE, DRIVE = "edged/garage/armed/set", "edged/garage/drive/armed/set"


@pytest.mark.parametrize(
    ("payload", "armed", "delay"),
    [
        (b"ON", True, None),
        (b"\xef\xbb\xbf off\r\n", False, None),
        (b'"Disarm"', False, None),
        (b"true", True, None),
        (b"AUTO", None, None),
        (b'{"armed": true, "exit_delay": 30}', True, 30),
        (b'{"armed": null}', None, None),
    ],
)
def test_spellings(payload, armed, delay):
    assert read_command("a", payload) == ArmRequest("a", armed, delay)


@pytest.mark.parametrize(
    "payload",
    [
        b"{}",
        b"null",
        b"toggle",
        b'{"armed": "maybe"}',
        b'{"armed": true, "exit_delay": -1}',
        b'{"armed": true, "exit_delay": 1e999}',
        b'{"armed": false, "camera": "drive"}',
        b"[" * 1000,
        b"OFF" + b" " * 2000,
    ],
)
def test_what_is_no_command(payload):
    with pytest.raises(ValueError, match=r"no command|bytes"):
        read_command(None, payload)


@given(st.binary(min_size=7))
def test_noise_is_refused_in_printable_words(payload):
    with pytest.raises(ValueError, match="no command") as caught:
        read_command(None, b"\x1b" + payload[:900] + b"x")
    assert str(caught.value).isprintable()


def wait_online(subscriber, times=1):
    subscriber.wait_for(lambda: subscriber.texts("edged/garage/status").count("online") >= times)


@pytest.mark.parametrize(
    ("settings", "taken"),
    [
        ({}, False),
        ({"tls": True}, False),
        ({"tls": Tls(ca="ca.pem")}, False),
        ({"username": "edged"}, False),
        ({"username": "edged", "password": "hunter2"}, True),
        ({"tls": Tls(cert="garage.pem")}, True),
        ({"commands": True}, True),
        ({"username": "edged", "password": "hunter2", "commands": False}, False),
    ],
)
def test_commands_need_a_secret_or_the_configs_word(settings, taken):
    assert Mqtt(**settings).takes_commands is taken


def test_on_an_open_broker_nobody_can_disarm_and_the_old_switches_go(state, broker, subscriber):
    def switches():
        return broker.retained("homeassistant/switch/#")

    with publishing(state, broker.port, commands=True) as publish:
        publish.report(status_of("drive"))
        eventually(switches)
    obeyed = []
    with publishing(state, broker.port, obey=obeyed.append) as publish:
        publish.report(status_of("drive"))
        eventually(lambda: not switches())
        subscriber.publish(NODE, "OFF")
        # The publisher answers this, so it would have heard the command before.
        announced = len(subscriber.on("homeassistant/image/#"))
        subscriber.publish("homeassistant/status", "online")
        subscriber.wait_for(lambda: len(subscriber.on("homeassistant/image/#")) > announced)
        assert "shield-home" in str(broker.retained("homeassistant/binary_sensor/#"))
    assert not obeyed


@pytest.mark.slow
def test_only_live_sound_commands_are_obeyed_also_after_a_reconnection(
    state, broker, subscriber, caplog
):
    obeyed = []
    subscriber.publish(NODE, "OFF", retain=True)
    with publishing(state, broker.port, obey=obeyed.append, commands=True) as publish:
        wait_online(subscriber)
        subscriber.publish(NODE, "OFF", retain=True)
        subscriber.publish("edged/garage/shed/armed/set", "OFF")
        for _ in range(20):
            subscriber.publish(NODE, b"\xff\x00")
        subscriber.publish(DRIVE, "ON")
        assert eventually(lambda: obeyed) == [ArmRequest("drive", True, None)]
        assert publish.statistics()["dropped"] == {"commands": 23}
        assert caplog.text.count("ignored the command") == COMPLAINTS_PER_MINUTE
        assert (caplog.text.count("is retained"), caplog.text.count("no such camera")) == (2, 1)
        broker.restart()
        wait_online(subscriber, 2)
        subscriber.publish(DRIVE, "OFF")
        assert eventually(lambda: obeyed[1:]) == [ArmRequest("drive", False, None)]


@pytest.mark.slow
def test_a_flood_stops_no_alarm_and_its_last_word_counts(state, broker, subscriber):
    obeyed, release = [], threading.Event()

    def obey(command):
        obeyed.append(command)
        release.wait()

    with publishing(state, broker.port, obey=obey, commands=True) as publish:
        wait_online(subscriber)
        subscriber.publish(NODE, "AUTO")
        eventually(lambda: obeyed)
        for topic in [NODE, DRIVE] * 10:
            subscriber.publish(topic, "ON")
        subscriber.publish(NODE, "OFF")
        subscriber.publish(NODE, "the end")
        eventually(lambda: publish.statistics()["dropped"])
        publish.store(alarms(1))
        subscriber.wait_for_events()
        release.set()
        eventually(lambda: len(obeyed) == 3)
    assert obeyed[1:] == [ArmRequest("drive", True, None), ArmRequest(None, False, None)]
