import json
import socket
import ssl
import threading
import time
from contextlib import closing, suppress

import pytest
import trustme

from edged.config.outputs import Webhook
from edged.config.secrets import secrets_of
from edged.outputs.destination import DeliveryError
from edged.outputs.webhook import WebhookDestination
from harness.broker import free_port
from harness.daemon import eventually
from harness.publishing import alarms, config_for, ids, picture_of, publishing
from harness.receiver import Receiver


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    for name in ("FIRST_RETRY", "LONGEST_RETRY", "RETRY_REFUSED_AFTER"):
        monkeypatch.setattr(f"edged.outputs.sender.{name}", 0.02)
    monkeypatch.setattr("edged.core.events.LATE_AFTER", 600.0)


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running


def backlog(publish):
    return publish.statistics()["webhook"]["backlog"]


def problem(publish):
    return eventually(lambda: publish.statistics()["problems"])[0]


def post(url, **settings):
    with closing(WebhookDestination("webhook", Webhook(url=url, **settings))) as webhook:
        webhook.send({"id": "1"})


def test_events_arrive_with_no_broker_and_the_headers_of_the_config(state, receiver):
    url = receiver.url.replace("//", "//me:p%40ss@") + "/é x?a=%20b"
    with publishing(state, None, webhook={"url": url, "headers": {"x-key": "k"}}) as publish:
        publish.store(events := alarms(30))
        publish.add_picture(picture_of(events[0]))
        assert receiver.wait_for_events(30) == events
        eventually(lambda: backlog(publish) == 0)
    first = receiver.posts[0]
    assert (len(receiver.posts), first.path) == (30, "/hook/%C3%A9%20x?a=%20b")
    told = [first.headers[name] for name in ("X-Key", "Authorization", "Edged-Event-Id")]
    assert told == ["k", "Basic bWU6cEBzcw==", events[0]["id"]]


def test_order_holds_across_an_outage_a_restart_and_errors(state, monkeypatch):
    port, events = free_port(), alarms(20)
    webhook = {"url": f"http://127.0.0.1:{port}/"}
    with publishing(state, None, webhook=webhook) as publish:
        publish.store(events[:10])
        assert problem(publish).endswith("nothing is listening on that port (10 waiting)")
    monkeypatch.setattr("edged.core.events.LATE_AFTER", 0.0)
    statuses = iter([500, 200, 401, 404, 429, 200, 301, 503])
    with (
        Receiver(lambda _: next(statuses, 204), port) as receiver,
        publishing(state, None, webhook=webhook) as publish,
    ):
        publish.store(events[10:])
        assert receiver.wait_for_events(20) == [{**event, "late": True} for event in events]
        eventually(lambda: not publish.statistics()["problems"])


def test_a_refused_event_is_kept_and_holds_up_no_other(state, receiver):
    refused, others = alarms(3, "porch"), alarms(3)
    receiver.answer = lambda post: 422 if b"porch" in post.body else 200
    with publishing(state, None, webhook={"url": receiver.url}) as publish:
        publish.store(refused + others)
        assert receiver.wait_for_events(3) == others
        assert "refuses events: it answers 422" in problem(publish)
        receiver.answer = lambda post: 422 if refused[0]["id"].encode() in post.body else 200
        assert set(ids(receiver.wait_for_events(2, camera="porch"))) == set(ids(refused[1:]))
        receiver.answer = lambda post: 200
        eventually(lambda: backlog(publish) == 0 and not publish.statistics()["problems"])


def test_refused_events_from_an_earlier_run_take_turns(state, receiver, monkeypatch):
    monkeypatch.setattr("edged.outputs.outbox.READ_AHEAD", 1)
    monkeypatch.setattr("edged.outputs.sender.RETRY_REFUSED_AFTER", 0.0)
    with publishing(state, None, webhook={"url": f"http://127.0.0.1:{free_port()}"}) as publish:
        publish.store(events := alarms(2, "porch") + alarms(1))
        publish.wait_until_safe(events)
    receiver.answer = lambda post: 422 if b"porch" in post.body else 200
    with publishing(state, None, webhook={"url": receiver.url}):
        eventually(lambda: len(receiver.posts) > 8)
        receiver.answer = lambda post: 200
        assert set(ids(receiver.wait_for_events(3))) == set(ids(events))


@pytest.mark.slow
def test_a_hung_webhook_holds_up_no_alarm_and_the_broker_hears_of_its_losses(
    state, broker, subscriber, receiver
):
    release = threading.Event()
    receiver.answer = lambda _: release.wait() and 200
    webhook = {"url": receiver.url, "outbox_mb": 0.1, "timeout": 120}
    with publishing(state, broker.port, webhook=webhook) as publish:
        publish.store(events := alarms(500))
        assert ids(subscriber.wait_for_events(500, type="line")) == ids(events)
        assert subscriber.wait_for_events(reason="outbox_full")[0]["output"] == "webhook"
        assert 0 < backlog(publish) < 500
        release.set()
        eventually(lambda: backlog(publish) == 0)
    lost = sum(fault["dropped"] for fault in receiver.events(reason="outbox_full"))
    arrived = ids(receiver.events(type="line"))
    assert ids(events[lost:]) in (arrived, arrived[1:])  # one may be on its way as it is dropped


def test_a_dead_broker_holds_up_no_webhook_and_pictures_follow_on_request(state, receiver):
    webhook = {"url": receiver.url, "pictures": True}
    with publishing(state, free_port(), webhook=webhook) as publish:
        publish.store(events := alarms(1))
        publish.add_picture(picture := picture_of(events[0]))
        (sent,) = eventually(lambda: receiver.taken("image/jpeg"))
        assert publish.statistics()["backlog"] == 1
    assert json.loads(receiver.posts[0].body) == events[0]
    assert (sent.body, sent.headers["Edged-Event-Id"]) == (picture.jpeg, picture.event_id)


def test_redirects_are_followed_only_within_the_server(receiver):
    receiver.answer = lambda post: (308, {"Location": "hook/"}) if post.path == "/hook" else 200
    post(receiver.url)
    assert [(each.path, each.body) for each in receiver.posts] == [
        ("/hook", b'{"id":"1"}'),
        ("/hook/", b'{"id":"1"}'),
    ]
    with Receiver() as other:
        for location, reason in [(other.url, "another server"), ("/hook", "in a circle")]:
            receiver.answer = lambda _, location=location: (307, {"Location": location})
            with pytest.raises(DeliveryError, match=reason):
                post(receiver.url)
        assert other.posts == []


def test_an_answer_that_trickles_in_is_cut_off():
    def trickle():
        with suppress(OSError), server.accept()[0] as peer:
            while peer.send(b"H"):
                time.sleep(0.01)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=trickle, daemon=True).start()
        with pytest.raises(DeliveryError, match="it does not answer"):
            post(f"http://127.0.0.1:{server.getsockname()[1]}", timeout=0.3)


def test_https_checks_the_certificate(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(ca := str(tmp_path / "ca.pem"))
    with Receiver(tls=context) as receiver:
        with pytest.raises(DeliveryError, match="not trusted"):
            post(receiver.url)
        post(receiver.url, ca=ca)
    assert len(receiver.posts) == 1


def test_no_secret_is_shown(state, receiver, caplog):
    receiver.answer = lambda post: (302, {"Location": post.path})
    url = receiver.url.replace("//", "//me:hunter2-a@") + "/hunter2-b?k=hunter2-c"
    webhook = {"url": url, "headers": {"X-Anything": "hunter2-d"}}
    with publishing(state, None, webhook=webhook) as publish:
        publish.store(alarms(1))
        assert f"127.0.0.1:{receiver.port}: it answers 302" in problem(publish)
        config = config_for(None, webhook=webhook)
        assert "hunter2" not in f"{publish.statistics()} {caplog.text} {config!r}"
    assert len(secrets_of(config)) == 4


@pytest.mark.parametrize(
    "settings",
    [
        {"url": "example.com/hunter2"},
        {"url": "file:///hunter2"},
        {"url": "http://example.com:hunter2/"},
        {"url": "http://[hunter2/"},
        {"url": "http://example.com/hunter2\n"},
        {"headers": {"X-Key": "hunter2\r\nHost: other"}},
        {"headers": {"Bearer hunter2": ""}},
        {"headers": {"Content-Length": "hunter2"}},
    ],
)
def test_a_bad_setting_is_named_without_its_value(settings):
    with pytest.raises(ValueError, match=f"^`{next(iter(settings))}`") as caught:
        Webhook(**{"url": "http://example.com", **settings})
    assert "hunter2" not in str(caught.value)
