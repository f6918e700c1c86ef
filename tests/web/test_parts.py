"""The server on a stand-in for the daemon, which counts what is asked of it; and single parts."""

import asyncio
import itertools
import re
import socket
import struct

import cv2
import msgspec
import numpy as np
import pytest
from aiohttp import WSCloseCode, test_utils
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from edged.config.camera import Camera
from edged.config.schema import Config, Web
from edged.core.picture import Picture
from edged.vision.tracks import Attribute, Still, Track
from edged.web import access, metrics, viewers
from edged.web import access as logins
from edged.web import server as origins
from edged.web.own_secret import own_secret
from edged.web.replies import RefusalError
from edged.web.server import make_app
from harness.needs import ROOT

API = (ROOT / "docs/api.md").read_text()
VAN = {"type": Attribute("van", 0.7)}
TRACKS = [
    Track(1, 7, "car", 0.9, (-8, 18, 32, 36), (0, 0), attributes=VAN),
    Track(2, None, "car", 0.3, (0, 0, 9, 9), (0, 0)),
    Track(3, 8, "car", 0.9, (0, 0, 9, 9), (0, 0), lost=True),
]


class CountingLink:
    def __init__(self, state_dir):
        self.config = Config(cameras={"yard": Camera(source="yard.mp4")}, web=Web())
        self.config_path = None
        self.state_dir = state_dir
        self.own_secret = "own"
        self.calls = []
        self.status = {}
        self.frame_due = asyncio.Event()

    async def ask(self, command):
        self.calls.append(command)
        return self.status

    async def next_still(self, camera):
        self.calls.append("still")
        await self.frame_due.wait()
        still = Still(camera, 1, 0.0, 5.0, (64, 36), TRACKS, {1: [(16, 9)]}, [], [(0, 0, 64, 36)])
        return still, Picture.from_bgr(np.zeros((36, 64, 3), np.uint8))

    async def next_events(self):
        await asyncio.Future()


def with_server(tmp_path, scenario):
    async def run():
        link = CountingLink(tmp_path)
        server, login = test_utils.TestServer(make_app(link)), {"Authorization": "Bearer own"}
        async with test_utils.TestClient(server, headers=login) as client:
            await asyncio.wait_for(scenario(client, link), 60)

    asyncio.run(run())


async def next_frame(viewer):
    while not isinstance(data := (await viewer.receive()).data, bytes):
        pass
    [length] = struct.unpack_from(">I", data)
    return msgspec.json.decode(data[4 : 4 + length]), data[4 + length :]


async def reports(viewer, count):
    """Waits for this many reports of status, and returns the frames that came meanwhile."""
    frames = []
    while count:
        data = (await viewer.receive()).data
        frames += [data] if isinstance(data, bytes) else []
        count -= isinstance(data, str) and data.startswith('{"status"')
    return frames


def test_viewers_share_one_still_and_one_encode_and_get_no_frame_unasked(tmp_path, monkeypatch):
    encodes, encode = [], cv2.imencode
    monkeypatch.setattr(cv2, "imencode", lambda *how: encodes.append(how) or encode(*how))
    monkeypatch.setattr(viewers, "REPORT_INTERVAL_S", 0.05)

    async def scenario(client, link):
        pages = [await client.ws_connect("/api/live") for _ in range(3)]
        for page in pages * 2:
            await page.send_json({"camera": "yard", "width": 300})
        await reports(pages[-1], 4)
        link.frame_due.set()
        frames = [await next_frame(page) for page in pages]
        assert await reports(pages[-1], 6) == []
        assert (link.calls.count("still"), len(encodes)) == (1, 1)
        facts, jpeg = frames[0]
        assert jpeg.startswith(b"\xff\xd8")
        assert facts["tiles"] == [[0, 0, 1, 1]]
        [track] = facts["tracks"]
        assert (track["box"], track["trail"]) == ([0, 0.5, 0.5, 1], [[0.25, 0.25]])
        assert track["attributes"] == {"type": {"label": "van", "score": 0.7}}

    with_server(tmp_path, scenario)


def test_viewers_are_bounded_and_when_the_last_has_left_nothing_runs(tmp_path):
    async def scenario(client, link):
        idle = len(asyncio.all_tasks())
        assert link.calls == []
        pages = [await client.ws_connect("/api/live") for _ in range(viewers.MAX_VIEWERS + 1)]
        assert (await pages[-1].receive()).data == WSCloseCode.TRY_AGAIN_LATER
        link.frame_due.set()
        await pages[0].send_json({"camera": "yard"})
        await next_frame(pages[0])
        for page in pages:
            await page.close()
        while len(asyncio.all_tasks()) > idle:
            await asyncio.sleep(0.01)

    with_server(tmp_path, scenario)


@pytest.mark.slow
def test_a_viewer_that_does_not_read_is_dropped_and_holds_up_nobody(tmp_path, monkeypatch):
    monkeypatch.setattr(viewers, "REPORT_INTERVAL_S", 0.002)
    monkeypatch.setattr(viewers, "MAX_VIEWERS", 2)

    async def scenario(client, link):
        link.status = {"filler": "x" * 50_000}
        stuck, reading = [await client.ws_connect("/api/live") for _ in range(2)]
        await reports(reading, 3 * viewers.MAX_UNSENT)
        newcomer = await client.ws_connect("/api/live")
        assert (await newcomer.receive()).data.startswith('{"site"')
        await stuck.close()

    with_server(tmp_path, scenario)


def test_every_route_and_metric_is_documented(tmp_path):
    routes = make_app(CountingLink(tmp_path)).router.routes()
    served = {
        (route.method, route.resource.canonical) for route in routes if route.method != "HEAD"
    }
    assert served == set(re.findall(r"^\| `([A-Z]+) (/\S*)` \|", API, re.MULTILINE))
    assert set(metrics.HELP) == set(re.findall(r"`edged_(\w+)`", API))


@given(st.text(min_size=1), st.text(min_size=1))
def test_any_name_survives_the_metrics(camera, rule):
    counts = dict.fromkeys(
        ("healthy", "armed", "fps", "delay_ms", "frames_done", "frames_degraded"), 1
    )
    status = {
        "healthy": True,
        "warnings": [],
        "uptime": 1,
        "version": "1",
        "config_hash": "0",
        "stages": [],
        "sides": [],
        "events": {"raised": 0, "dropped": 0},
        "cameras": {
            camera: counts
            | {"state": "online", "dropped": {}, "readings": {"occupancy": {rule: 2}}}
            | {"silenced": [rule]}
        },
    }
    families = {f.name: f for f in text_string_to_metric_families(metrics.exposition(status))}
    [sample] = families["edged_zone_objects"].samples
    assert (sample.labels, sample.value) == ({"camera": camera, "rule": rule}, 2)
    assert [sample.value for sample in families["edged_camera_rules_silenced"].samples] == [1]


@pytest.mark.parametrize(("addresses", "accounts"), [(1, 1), (5000, access.MAX_GUESSERS + 1)])
def test_guesses_are_limited_however_many_addresses_they_come_from(addresses, accounts):
    guesses, allowed, seconds = access.Guesses(), 0, 50
    for step, address in zip(range(100 * seconds), itertools.cycle(map(str, range(addresses)))):
        if not guesses.wait(address, step / 100):
            guesses.count(address, step / 100)
            allowed += 1
    assert allowed > access.FREE_GUESSES
    assert allowed <= accounts * (access.FREE_GUESSES + seconds / access.GUESS_INTERVAL_S)


def test_beyond_loopback_the_box_answers_to_addresses_and_its_own_name():
    def check(host):
        request = test_utils.make_mocked_request("GET", "/", {"Host": host})
        origins.check_host(request, Web(host="0.0.0.0", token="token"))

    for host in ("192.0.2.7:8080", "[2001:db8::7]", socket.gethostname().upper()):
        check(host)
    with pytest.raises(RefusalError, match=r"web\.names"):
        check("other.example")


def test_logins_end_with_age_and_are_bounded(tmp_path, monkeypatch):
    async def run():
        engine = logins.Logins(tmp_path)
        for number in range(logins.MAX_LOGINS + 1):
            engine.begin(str(number))
        assert ("0" in engine, "1" in engine) == (False, True)
        later = logins.time.time() + logins.LOGIN_S
        monkeypatch.setattr(logins.time, "time", lambda: later)
        assert "1" not in engine

    asyncio.run(run())


def test_a_logout_that_the_disk_refuses_is_not_undone_by_a_restart(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(logins, "DISK_TIMEOUT_S", 60)

    async def run():
        engine = logins.Logins(tmp_path)
        engine.begin("a")
        await engine.stored()
        assert "a" in logins.Logins(tmp_path)
        monkeypatch.setattr(logins, "write_whole", refuse)
        engine.end("a")
        await engine.stored()
        assert "a" not in logins.Logins(tmp_path)

    asyncio.run(run())


def test_edged_s_own_secret_needs_no_disk_and_trusts_no_file_that_others_can_read(tmp_path):
    assert len(own_secret(tmp_path / "gone")) == 32
    (tmp_path / "web.secret").write_text("a" * 32)
    (tmp_path / "web.secret").chmod(0o600)
    assert own_secret(tmp_path) == "a" * 32
    (tmp_path / "web.secret").chmod(0o644)
    assert own_secret(tmp_path) != "a" * 32
