"""The web process among the others: its port, its health check, and what it costs the rest."""

import os
import signal
import socket
from urllib.parse import quote, urlsplit

import pytest

from edged.config.load import load_config
from edged.config.schema import Web
from edged.core.errors import ConfigError
from edged.core.stage import StageContext
from edged.daemon.control import ask
from edged.web.port import ListeningPort
from harness.cameras import Publisher, RtspServer
from harness.daemon import Daemon, eventually, write_config
from harness.needs import program
from harness.web import Client, bearer, page_url, web_process


def holders_of_the_server(daemon):
    return [
        process.pid
        for process in daemon.processes()
        if any("/aiohttp/" in mapped.path for mapped in process.memory_maps())
    ]


@pytest.mark.slow
def test_the_page_waits_for_its_port_and_a_visitor_and_health_follows_the_cameras(tmp_path, clip):
    squatter = socket.create_server(("127.0.0.1", 0))
    config = {
        "detector": "motion",
        "classifiers": {},
        "web": {"port": squatter.getsockname()[1], "password": "letmein"},
        "cameras": {"yard": {"source": clip, "loop": True}},
    }
    with squatter, Daemon(tmp_path, config) as daemon:
        [warning] = daemon.wait_for(lambda status: status["healthy"] and status["warnings"])[
            "warnings"
        ]
        assert "another program has that port" in warning
        squatter.close()
        client = Client(page_url(daemon))
        assert daemon.wait_healthy()["warnings"] == []

        config["cameras"]["yard"]["masks"] = masks = [[[0, 0], [0.1, 0], [0, 0.1]]]
        write_config(tmp_path, config)
        ask(daemon.state_dir, "reload")
        assert holders_of_the_server(daemon) == []
        eventually(lambda: client.get("/healthz").status == 200)
        assert holders_of_the_server(daemon) == [web_process(daemon.wait_for(bool))["pid"]]
        site = client.get("/api/site", {"Authorization": "Bearer letmein"}).json
        assert site["cameras"][0]["masks"] == masks
        cookie = client.send("POST", "/api/login", {"password": "letmein"}).headers["Set-Cookie"]

        os.kill(daemon.worker("ingest.yard")["pid"], signal.SIGKILL)
        eventually(lambda: client.get("/healthz").status == 503)

        os.kill(web_process(daemon.wait_for(bool))["pid"], signal.SIGKILL)
        eventually(lambda: daemon.log.count("the web page is at") == 2)
        assert client.get("/api/site", {"Cookie": cookie.split(";")[0]}).status == 200
    assert "Traceback" not in daemon.log


@pytest.mark.slow
def test_with_no_config_the_page_is_served_and_offers_yaml(tmp_path, clip):
    with (
        RtspServer(program("mediamtx")) as server,
        Publisher(clip, server.url()),
        Daemon(tmp_path, [server.url()], "--detector", "motion") as daemon,
    ):
        client = Client(page_url(daemon), bearer(daemon))
        assert urlsplit(client.url).hostname == "127.0.0.1"
        eventually(lambda: client.url in daemon.log)
        [camera] = client.get("/api/site").json["cameras"]
        address = f"/api/cameras/{quote(camera['name'])}/rules"
        drawing = client.get(address).json
        drawing["rules"].append({"name": "no", "type": "line", "points": [[0, 0], [1, 1]]})
        assert "without a config file" in client.send("PUT", address, drawing).json["error"]
        copied = tmp_path / "copied.yaml"
        copied.write_text(client.send("POST", f"{address}/yaml", drawing).json["yaml"])
    assert load_config(copied).config.cameras[camera["name"]].rules[0].name == "no"


def test_given_the_choice_each_daemon_finds_a_port_of_its_own():
    with (
        ListeningPort(Web(port=0), StageContext()).open() as first,
        ListeningPort(Web(port=0), StageContext()).open() as second,
    ):
        assert first.getsockname() != second.getsockname()


@pytest.mark.parametrize(
    ("web", "words"),
    [
        ({"host": "0.0.0.0"}, "needs a `password` or a `token`"),
        ({"host": "::"}, "needs a `password` or a `token`"),
        ({"host": "192.0.2.1", "password": " "}, "cannot be empty"),
        ({"host": "box.local", "token": "t"}, "goes under `names`"),
        ({"names": ["https://box.example"]}, "bare host names"),
    ],
)
def test_a_config_that_would_expose_the_page_is_refused(tmp_path, web, words):
    with pytest.raises(ConfigError, match=words):
        load_config(write_config(tmp_path, {"web": web, "cameras": {"a": {"source": "a.mp4"}}}))
