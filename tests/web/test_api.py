"""The JSON API and its guards, on one real daemon."""

import json
import re
import socket
from urllib.parse import quote, urlsplit

import cv2
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from edged.web.metrics import HELP
from edged.web.server import MAX_CONNECTIONS
from harness.broker import free_port
from harness.daemon import Daemon, eventually
from harness.needs import ROOT
from harness.web import Client, page_url

CAMERA = '前门 "{a}" 100%2F?'
ADDRESS = f"/api/cameras/{quote(CAMERA)}"
SECRETS = {"token": "t0ken-of-ours", "password": "p4ss of ours", "camera": "c4mera-secret"}
GATE = {"name": "gate", "type": "line", "points": [[0.5, 0.1], [0.5, 0.9]]}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, clip):
    camera = {"source": clip, "loop": True, "rules": [GATE], "username": "admin"}
    config = {
        "detector": "motion",
        "classifiers": {},
        "evidence": {"clips": True, "before": 1, "after": 0.5},
        "web": {
            "port": free_port(),
            "names": ["Proxy.example"],
            "token": SECRETS["token"],
            "password": SECRETS["password"],
        },
        "cameras": {CAMERA: camera | {"password": SECRETS["camera"]}},
    }
    with Daemon(tmp_path_factory.mktemp("api"), config) as running:
        running.wait_healthy()
        yield running


@pytest.fixture(scope="module")
def stranger(daemon):
    return Client(page_url(daemon))


@pytest.fixture(scope="module")
def client(stranger):
    return Client(stranger.url, {"Authorization": f"Bearer {SECRETS['token']}"})


def documented_routes():
    return set(re.findall(r"^\| `([A-Z]+) (/\S*)` \|", (ROOT / "docs/api.md").read_text(), re.M))


@pytest.mark.slow
def test_only_the_page_the_login_and_health_are_open_and_nothing_shows_a_secret(stranger, client):
    is_open = set()
    for method, path in documented_routes():
        filled = path.replace("{camera}", quote(CAMERA)).replace("{file}", "icon.svg")
        if stranger.send(method, filled).status != 401:
            is_open.add(path)
        body = client.send(method, filled + "-that-is-not" * (method == "DELETE")).body
        assert not any(secret.encode() in body for secret in SECRETS.values())
    assert is_open == {"/", "/static/{file}", "/api/login", "/api/logout", "/healthz"}


def test_a_login_earns_a_cookie_that_cannot_be_altered(stranger):
    answer = stranger.send("POST", "/api/login", {"password": SECRETS["password"]})
    cookie, *flags = answer.headers["Set-Cookie"].split("; ")
    assert {"HttpOnly", "SameSite=Strict"} <= set(flags)
    assert stranger.get("/api/site", {"Cookie": cookie}).status == 200
    for altered in (cookie.replace("=", "=9"), cookie[:-1], cookie.split("=")[0] + "=é"):
        assert stranger.get("/api/site", {"Cookie": altered}).status == 401


def test_guessing_is_slowed_for_the_guesser_alone(client):
    guesser = Client(client.url, source="127.0.0.2")
    guesses = [guesser.get("/api/site", {"Authorization": f"Bearer {n}"}) for n in range(8)]
    assert [guess.status for guess in guesses[:5]] == [401] * 5
    assert guesses[-1].status == 429
    assert int(guesses[-1].headers["Retry-After"]) > 0
    assert client.get("/api/site").status == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000"}, 200),
        ({"Host": "[::1]:9000"}, 200),
        ({"Host": "proxy.EXAMPLE.", "Origin": "https://proxy.example."}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Host": "192.0.2.1"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_foreign_hosts_and_other_sites_are_refused(client, headers, status):
    assert client.get("/api/status", headers).status == status
    assert client.send("POST", "/api/arming", {"armed": None}, headers).status == status
    handshake = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    handshake["Sec-WebSocket-Key"] = "A" * 22 + "=="
    assert client.get("/api/live", handshake | headers).status == (101 if status == 200 else 403)


def test_a_link_from_another_site_opens_the_page_under_its_policy(stranger):
    page = stranger.get("/", {"Sec-Fetch-Site": "cross-site"})
    assert page.status == 200
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert "unsafe" not in page.headers["Content-Security-Policy"]
    assert stranger.get("/", {"If-None-Match": page.headers["ETag"]}).status == 304


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "words"),
    [
        ("GET", "/static/../server.py", None, 404, "no such file"),
        ("GET", "/api/cameras/nope/picture", None, 404, "no camera"),
        ("GET", f"{ADDRESS}/picture?width=wide", None, 400, "`width`"),
        ("GET", "/api/events?limit=0", None, 400, "`limit`"),
        ("GET", "/api/events?since=nan", None, 400, "`since`"),
        ("GET", "/api/events/counts?direction=in", None, 400, "unknown parameter `direction`"),
        ("GET", "/api/events?cameras=a", None, 400, "takes `camera`, `rule`"),
        ("GET", "/api/events?since=1&since=2", None, 400, "only once"),
        ("POST", "/api/arming?camera=a", {"armed": False}, 400, "takes none"),
        ("GET", "/api/nope?a=1", None, 404, "not found"),
        ("GET", "/api/events/nope/clip", None, 404, "no such event"),
        ("DELETE", "/api/status", None, 405, "not allowed"),
        ("POST", "/api/arming", None, 415, "Content-Type"),
        ("POST", "/api/arming", b"{", 400, "cannot be used"),
        ("POST", "/api/arming", {"armed": "yes"}, 400, "armed"),
        ("POST", "/api/arming", {"armed": True, "camera": "nope"}, 422, "no camera"),
        ("POST", "/api/arming", {"armed": True, "delay": -1}, 422, "exit delay"),
        ("POST", "/api/login", b" " * (1 << 20) + b"{}", 413, "1 MiB"),
        ("PUT", f"{ADDRESS}/rules", {"rules": [], "masks": [], "revision": "old"}, 409, "changed"),
        ("POST", f"{ADDRESS}/rules/yaml", {"rules": [GATE, GATE], "masks": []}, 422, "gate"),
        (
            "POST",
            f"{ADDRESS}/rules/yaml",
            b'{"rules": [], "masks": ' + b"[" * 900 + b"]" * 900 + b"}",
            422,
            "nest",
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_refused_in_words(client, method, path, body, status, words):
    answer = client.send(method, path, body)
    assert answer.status == status
    assert words in answer.json["error"]


def test_a_name_that_looks_like_a_variable_stays_text(client):
    drawing = client.get(f"{ADDRESS}/rules").json
    drawing["rules"].append(GATE | {"name": "${HOME}", "direction": "out"})
    assert client.send("PUT", f"{ADDRESS}/rules", drawing).status == 200
    [camera] = client.get("/api/site").json["cameras"]
    assert [rule["name"] for rule in camera["rules"]] == ["gate", "${HOME}"]


def test_idle_connections_lock_nobody_out(client):
    address = urlsplit(client.url)
    idle = []
    try:
        for _ in range(MAX_CONNECTIONS + 5):
            idle.append(socket.create_connection((address.hostname, address.port), 60))
            if len(idle) % 50 == 0:
                client.get("/healthz")
        assert client.get("/api/site").status == 200
        assert idle[0].recv(1) == b""
    finally:
        for connection in idle:
            connection.close()


def test_a_live_picture_comes_in_the_next_width_up(client):
    for width, shape in ((100, (270, 480, 3)), (4000, (360, 640, 3))):
        jpeg = client.get(f"{ADDRESS}/picture?width={width}").body
        assert cv2.imdecode(np.frombuffer(jpeg, np.uint8), 1).shape == shape


@pytest.mark.slow
def test_an_alarm_has_its_picture_its_count_and_a_clip_in_ranges(client):
    def with_clip():
        listed = client.get(f"/api/events?rule=gate&camera={quote(CAMERA)}").json["events"]
        return next((entry for entry in listed if entry["clip"]), None)

    entry = eventually(with_clip)
    assert client.get(f"/api/events/{entry['event']['id']}").json == entry
    assert client.get(f"/{entry['picture']}").headers["Content-Type"] == "image/jpeg"
    whole, part = (client.get(f"/{entry['clip']}", h) for h in ({}, {"Range": "bytes=4-99"}))
    assert (part.status, part.headers["Content-Type"]) == (206, "video/mp4")
    assert part.body == whole.body[4:100]
    assert client.get("/api/events/counts?rule=gate").json["hours"][0]["count"] >= 1
    assert client.get("/api/events?rule=gate&until=2020-01-01T00:00Z").json["events"] == []
    assert "gate" in client.get("/api/events/choices").json["rule"]


def test_prometheus_reads_the_metrics(client):
    def samples():
        families = text_string_to_metric_families(client.get("/metrics").body.decode())
        return [sample for family in families for sample in family.samples]

    def crossings():
        return [s for s in samples() if s.name == "edged_line_crossings_total" and s.value]

    assert eventually(crossings)[0].labels == {"camera": CAMERA, "rule": "gate", "direction": "in"}
    assert {s.name for s in samples()} == {f"edged_{name}" for name in HELP} - {
        "edged_zone_objects"
    }
    series = [(s.name, json.dumps(s.labels)) for s in samples()]
    assert len(series) == len(set(series))
