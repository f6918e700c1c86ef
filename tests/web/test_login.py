"""Getting in and being put out, on real daemons."""

import os
import re
import shutil
import signal
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from edged.config.load import LoadedConfig
from edged.config.schema import Config, Web
from edged.daemon.control import ask
from edged.daemon.plan import without_fixed_changes
from harness.broker import free_port
from harness.daemon import Daemon, edged, eventually, write_config
from harness.web import Client, bearer, page_link, page_url, web_process

pytestmark = pytest.mark.slow

GATE = {"name": "gate", "type": "line", "points": [[0.5, 0.1], [0.5, 0.9]]}


@pytest.fixture
def config(clip):
    return {
        "detector": "motion",
        "classifiers": {},
        "web": {"port": free_port()},
        "cameras": {"yard": {"source": clip, "loop": True, "fps": 5, "rules": [GATE]}},
    }


def follow(client, link):
    answer = client.get(f"/?{urlsplit(link).query}")
    assert (answer.status, answer.headers["Location"]) == (303, "./")
    return answer.cookie


def test_with_no_password_only_the_owner_s_link_gets_in(tmp_path, config):
    with Daemon(tmp_path, config) as daemon:
        client, link = Client(page_url(daemon)), page_link(daemon)
        for path in ("/api/status", "/api/events", "/api/cameras/yard/picture", "/api/live"):
            assert client.get(path).status == 401
        assert client.send("POST", "/api/arming", {"armed": False}).status == 401
        assert client.send("PUT", "/api/cameras/yard/rules", {"rules": []}).status == 401
        for wrong in ["", *"0123456"]:
            assert client.send("POST", "/api/login", {"password": wrong}).status == 401
            assert "Set-Cookie" not in client.get(f"/?login={wrong}").headers
        assert client.get("/metrics?any=thing").status == 200
        eventually(lambda: client.get("/healthz?any=thing").status == 200)

        assert link in daemon.log
        assert link in edged("status", "--state-dir", daemon.state_dir).stdout
        stored = daemon.state_dir / "web.secret"
        assert link.endswith(f"={stored.read_text().strip()}")
        assert stored.stat().st_mode & 0o777 == 0o600
        kept, ended = follow(client, link), follow(client, link)
        assert stored.read_bytes().strip() not in client.get("/api/status", kept).body
        client.send("POST", "/api/logout", headers=ended)
        assert client.get("/api/site", ended).status == 401

    with Daemon(tmp_path, config) as daemon:
        assert page_link(daemon) == link
        assert [client.get("/api/site", each).status for each in (kept, ended)] == [200, 401]

        status = daemon.wait_for(bool)
        shutil.rmtree(daemon.state_dir, ignore_errors=True)
        os.kill(web_process(status)["pid"], signal.SIGKILL)
        eventually(lambda: daemon.log.count(link) == 3)
        assert client.get("/api/site", follow(client, link)).status == 200


def test_a_reload_changes_the_password_and_puts_everyone_out(tmp_path, config, open_page):
    def set_password(password):
        config["web"]["password"] = password
        write_config(tmp_path, config)
        assert ask(daemon.state_dir, "reload", 60)["needs_restart"] == []

    def log_in(password):
        return client.send("POST", "/api/login", {"password": password})

    with Daemon(tmp_path, config) as daemon:
        daemon.wait_healthy()
        client, link, own = Client(page_url(daemon)), page_link(daemon), bearer(daemon)
        page = open_page(link)
        expect(page.locator(".player")).to_have_attribute("data-live", "true")
        assert "login" not in page.url

        set_password("first")
        expect(page.get_by_label("Password")).to_be_visible()
        assert page_link(daemon) == client.url
        assert [client.get(path, own).status for path in ("/api/site", "/metrics")] == [401, 401]
        assert "Set-Cookie" not in client.get("/?login=first").headers
        cookie = log_in("first").cookie

        set_password("second")
        eventually(lambda: client.get("/api/site", cookie).status == 401)
        assert [log_in(each).status for each in ("first", "second")] == [401, 200]
        set_password("first")
        eventually(lambda: log_in("first").status == 200)
        assert client.get("/api/site", cookie).status == 401
        expect(open_page(link).get_by_role("alert")).to_contain_text("out of date")


def test_a_logout_ends_every_tab_and_leaves_nothing_to_look_at(tmp_path, config, tab_of, open_page):
    with Daemon(tmp_path, config) as daemon:
        context = tab_of("desktop").context.browser.new_context()
        context.set_default_timeout(60_000)
        first, watching, viewing = (context.new_page() for _ in range(3))
        first.goto(page_link(daemon))
        for tab in (watching, viewing):
            tab.goto(page_url(daemon))
        expect(watching.locator(".player")).to_have_attribute("data-live", "true")
        viewing.locator(".event:has(img.loaded)").first.click()
        picture = viewing.locator("dialog img").evaluate("image => image.src")
        # Another browser's socket, which no message between tabs can reach.
        [cookie] = context.cookies()
        copy = open_page(page_url(daemon))
        expect(copy.locator(".login")).to_contain_text("run edged status")
        copy.context.add_cookies([cookie])
        copy.reload()
        expect(copy.locator(".player")).to_have_attribute("data-live", "true")

        first.get_by_role("button", name="Log out").click()
        for tab in (first, watching, viewing, copy):
            expect(tab.get_by_label("Password")).to_be_editable()
            expect(tab.locator("dialog, canvas, .event")).to_have_count(0)
        assert first.goto(picture).status == 401

        viewing.get_by_label("Password").fill(page_link(daemon).rpartition("=")[2])
        viewing.keyboard.press("Enter")
        expect(viewing.locator(".player")).to_have_attribute("data-live", "true")
        context.close()


def test_the_link_stays_out_of_the_journal(tmp_path, config):
    (log := tmp_path / "edged.log").touch()
    journal = f"{log.stat().st_dev}:{log.stat().st_ino}"
    with Daemon(tmp_path, config, JOURNAL_STREAM=journal) as daemon:
        eventually(lambda: re.search("page is at .*`edged status`", daemon.log))
        assert page_link(daemon).rpartition("=")[2] not in daemon.log


@pytest.mark.parametrize(
    ("wanted", "password"), [(Web(password="new", port=1), "new"), (Web(), "old"), (None, "old")]
)
def test_a_reload_neither_moves_the_page_nor_leaves_it_open_to_the_network(wanted, password):
    running = Config(cameras={}, web=Web(host="0.0.0.0", password="old"))
    applied, later = without_fixed_changes(running, LoadedConfig(Config(cameras={}, web=wanted)))
    assert (applied.config.web, later) == (Web(host="0.0.0.0", password=password), ["web"])
