"""Credentials, TLS, and brokers that refuse things."""

import logging
import socket
import socketserver
import subprocess
import threading
from contextlib import contextmanager, suppress

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from edged.config.outputs import Mqtt, Tls
from edged.core.errors import ConfigError
from harness.broker import Broker, Subscriber
from harness.daemon import eventually
from harness.needs import program
from harness.publishing import alarms, ids, new_publish, publishing

pytestmark = pytest.mark.usefixtures("no_grace")


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("keys"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca")
    trustme.CA().cert_pem.write_to_path(folder / "other-ca")
    for name, identity in (("server", "127.0.0.1"), ("client", "garage")):
        issued = authority.issue_cert(identity)
        issued.cert_chain_pems[0].write_to_path(folder / f"{name}.crt")
        issued.private_key_pem.write_to_path(folder / f"{name}.key")
    locked = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"passphrase"),
    )
    (folder / "locked.key").write_bytes(locked)
    passwords = [program("mosquitto_passwd"), "-c", "-b", folder / "passwords", "edged", "hunter2"]
    subprocess.run(passwords, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def strict(keys):
    listener = [
        f"cafile {keys}/ca",
        f"certfile {keys}/server.crt",
        f"keyfile {keys}/server.key",
        "require_certificate true",
        f"password_file {keys}/passwords",
    ]
    with Broker(keys, guarded=listener) as broker:
        yield broker


def tls(keys, **files):
    files = {"ca": "ca", "cert": "client.crt", "key": "client.key", **files}
    return Tls(**{key: name and str(keys / name) for key, name in files.items()})


def problem(publish):
    return eventually(lambda: publish.statistics()["problems"])[0]


def test_a_login_over_tls_with_a_client_certificate(state, keys, strict):
    login = {"username": "edged", "password": "hunter2", "client_id": "box-7", "tls": tls(keys)}
    with (
        Subscriber(strict) as subscriber,
        publishing(state, strict.guarded_port, **login) as publish,
    ):
        publish.store(events := alarms(100))
        assert ids(subscriber.wait_for_events(100)) == ids(events)
    assert " as box-7 " in strict.log.read_text()


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda keys: {"password": "hunter3"}, "refused the login"),
        (lambda keys: {"tls": tls(keys, ca="other-ca")}, "certificate is not trusted"),
        (lambda keys: {"tls": True}, "certificate is not trusted"),
        (lambda keys: {"host": "localhost"}, "not valid for 'localhost'"),
        (lambda keys: {"tls": tls(keys, cert=None, key=None)}, "client certificate"),
        (lambda keys: {"tls": False}, "TLS"),
    ],
)
def test_a_refusal_is_logged_once_in_plain_words(state, keys, strict, caplog, mistake, advice):
    caplog.set_level(logging.DEBUG)
    login = {"username": "edged", "password": "hunter2", "tls": tls(keys), **mistake(keys)}
    with publishing(state, strict.guarded_port, **login) as publish:
        assert advice in problem(publish)
        publish.store(alarms(1))
        assert publish.statistics()["backlog"] == 1
    # The stop has tried twice more.
    assert len([record for record in caplog.records if record.levelno >= logging.WARNING]) == 1
    assert "hunter" not in caplog.text


def test_tls_to_a_plain_port_says_so(state, keys, strict):
    with publishing(state, strict.port, tls=tls(keys)) as publish:
        assert "this port speaks TLS" in problem(publish)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"ca": "absent"}, "mqtt.tls.ca: cannot read .*absent: No such file"),
        ({"ca": "passwords"}, "mqtt.tls.ca: .* is not a PEM certificate"),
        ({"key": "server.key"}, "the key that belongs to it"),
        ({"key": "locked.key"}, "has a passphrase"),
    ],
)
def test_unusable_tls_files_are_a_config_error(state, keys, strict, files, message):
    publish = new_publish(state, strict.guarded_port, tls=tls(keys, **files))
    with pytest.raises(ConfigError, match=message):
        publish.setup()
    publish.teardown()


@pytest.mark.parametrize(
    "settings",
    [
        {"host": "mqtt://me:hunter2@broker"},
        {"host": "broker:1883"},
        {"host": ""},
        {"password": "hunter2"},
        {"prefix": "edged/#"},
        {"prefix": "edged/"},
        {"prefix": "$SYS"},
    ],
)
def test_a_bad_setting_is_named_without_its_value(settings):
    with pytest.raises(ValueError, match=f"^`{next(iter(settings))}`") as caught:
        Mqtt(**settings)
    assert "hunter2" not in str(caught.value)


def test_the_port_follows_tls():
    ports = [Mqtt(host="::1", tls=secure).broker_port for secure in (False, True, Tls())]
    assert ports == [1883, 8883, 8883]


def test_an_event_that_access_rules_refuse_is_kept_until_they_allow_it(
    tmp_path, state, monkeypatch
):
    monkeypatch.setattr("edged.outputs.mqtt.sender.RETRY_REFUSED_AFTER", 0.1)
    rules = tmp_path / "rules"
    rules.write_text("topic edged/garage/porch/#\n")
    with (
        Broker(
            tmp_path, persistent=True, guarded=["allow_anonymous true", f"acl_file {rules}"]
        ) as broker,
        Subscriber(broker) as subscriber,
        publishing(state, broker.guarded_port) as publish,
    ):
        refused, allowed = alarms(30), alarms(1, "porch")
        publish.store(refused + allowed)
        assert "edged/garage/drive/event: not authorized" in problem(publish)
        assert ids(subscriber.wait_for_events()) == ids(allowed)
        rules.write_text("topic #\n")
        broker.reload()
        assert set(ids(subscriber.wait_for_events(30, camera="drive"))) == set(ids(refused))
        eventually(lambda: not publish.statistics()["problems"])


def test_an_event_too_large_for_the_broker_holds_up_no_other(tmp_path, state):
    with (
        Broker(tmp_path, settings=["max_packet_size 1000"]) as broker,
        Subscriber(broker) as subscriber,
        publishing(state, broker.port) as publish,
    ):
        publish.store(alarms(1, note="x" * 1000) + (small := alarms(1)))
        assert ids(subscriber.wait_for_events()) == ids(small)
        assert "packet too large" in problem(publish)


def test_two_nodes_of_one_name_are_told_so(tmp_path, broker, caplog, monkeypatch):
    monkeypatch.setattr("edged.outputs.mqtt.link.LONGEST_RETRY", 0.05)
    with publishing(tmp_path / "a", broker.port), publishing(tmp_path / "b", broker.port):
        eventually(lambda: "the same node name" in caplog.text)


@contextmanager
def serving(handle):
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), lambda peer, *_: handle(peer))
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    with server:
        yield server.server_address[1]
        server.shutdown()


def pump(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)


@pytest.mark.parametrize("answer_to_mqtt_5", [b"\x20\x02\x00\x01", b""])
def test_a_broker_without_mqtt_5_gets_3_1_1(state, broker, subscriber, answer_to_mqtt_5):
    def old_broker(peer):
        hello = peer.recv(65536)
        if b"MQTT\x05" in hello:
            peer.sendall(answer_to_mqtt_5)
            return
        with socket.create_connection(("127.0.0.1", broker.port)) as upstream:
            upstream.sendall(hello)
            threading.Thread(target=pump, args=(upstream, peer), daemon=True).start()
            pump(peer, upstream)

    with serving(old_broker) as port, publishing(state, port) as publish:
        publish.store(events := alarms(2))
        assert ids(subscriber.wait_for_events(2)) == ids(events)


def test_a_web_server_on_the_port_is_reported(state):
    def web_server(peer):
        peer.recv(65536)
        peer.sendall(b"HTTP/1.1 400 Bad Request\r\n" * 20)

    with serving(web_server) as port, publishing(state, port) as publish:
        assert "MQTT" in problem(publish).partition(f"{port}: ")[2]
