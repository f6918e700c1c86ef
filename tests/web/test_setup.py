"""A site is set up from nothing, on a phone, with a real camera and a real ntfy server."""

import re
import ssl
import stat
import urllib.request

import pytest
from playwright.sync_api import expect

from edged.config.load import load_config
from harness.broker import free_port
from harness.cameras import Publisher, RtspServer
from harness.daemon import Daemon, edged
from harness.inboxes import Ntfy
from harness.needs import program
from harness.receiver import Receiver
from harness.web import Client, bearer, page_link, page_url

pytestmark = pytest.mark.slow

USER, PASSWORD = "admin", "p@ss ${HOME} #1"
EMPTY = """# mine
detector: motion
classifiers: {{}}
incidents: {{quiet: 1}}
web: {{port: {port}}}
cameras:
"""


@pytest.fixture(scope="module")
def camera(clip):
    with (
        RtspServer(program("mediamtx"), login=(USER, PASSWORD)) as server,
        Publisher(clip, server.url()),
    ):
        yield server.url()


@pytest.fixture
def daemon(tmp_path):
    (config := tmp_path / "edged.yaml").write_text(EMPTY.format(port=free_port()))
    with Daemon(tmp_path, [config]) as running:
        yield running


def test_a_camera_and_a_destination_are_added_changed_and_removed(
    daemon, camera, open_page, tmp_path
):
    config = tmp_path / "edged.yaml"
    page = open_page(page_link(daemon), "phone")
    expect(page.get_by_role("heading", name="Add your first camera")).to_be_visible()
    typed = {"Name": "Tür <b>", "Address": camera, "User name": USER, "Password": "wrong"}
    for label, text in typed.items():
        page.get_by_label(label, exact=True).fill(text)
    page.get_by_role("button", name="Connect").click()
    expect(page.locator(".complaint")).to_have_text("Wrong username or password")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Connect").click()
    expect(page.locator(".preview canvas")).to_have_js_property("width", 640)
    assert load_config(config).config.cameras == {}
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".badge")).to_have_text("live")
    assert load_config(config).config.cameras["Tür <b>"].password == PASSWORD

    page.get_by_role("link", name="Settings").click()
    page.get_by_role("button", name="Change Tür").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Frames a second").fill("4")
    dialog.get_by_role("button", name="Save").click()
    expect(dialog).to_have_count(0)
    changed = load_config(config).config.cameras["Tür <b>"]
    assert (changed.fps, changed.password) == (4, PASSWORD)

    page.get_by_label("Latitude").fill("52,5")
    page.get_by_label("Longitude").fill("-1.9")
    page.get_by_label("This page's address").fill(page_url(daemon))
    with page.expect_response("**/api/settings"):
        page.get_by_role("button", name="Save").click()
    assert load_config(config).config.location.latitude == 52.5

    with Ntfy(tmp_path) as ntfy:
        page.get_by_role("button", name="Add a destination").click()
        dialog.get_by_label("Name").fill("phone")
        dialog.get_by_label("URL").fill(ntfy.url)
        dialog.get_by_role("button", name="Save").click()
        page.get_by_role("button", name="Test phone").click()
        expect(page.get_by_text("Last worked")).to_be_visible()
        assert ntfy.wait_for()[0].picture
    page.get_by_role("button", name="Test phone").click()
    expect(page.locator(".toast[data-tone=bad]")).to_contain_text("nothing is listening")
    page.get_by_role("link", name="System").click()
    expect(page.locator(".troubles")).to_contain_text(
        re.compile(r"Alarms are not reaching .*; \d+ (is|are) saved and will be sent")
    )

    client = Client(page_url(daemon), bearer(daemon))
    answers = [client.get(f"/api/{path}").body.decode() for path in ("site", "status", "notify")]
    shown = "".join([*answers, config.read_text(), daemon.log])
    assert PASSWORD not in shown
    assert Ntfy.TOPIC not in shown
    secrets = tmp_path / "edged.web-secrets"
    assert stat.S_IMODE(secrets.stat().st_mode) == 0o600

    page.get_by_role("link", name="Settings").click()
    for name in ("phone", "Tür"):
        page.once("dialog", lambda question: question.accept())
        page.get_by_role("button", name=f"Remove {name}").click()
        expect(page.get_by_role("button", name=f"Remove {name}")).to_have_count(0)
    expect(page.get_by_role("heading", name="Add your first camera")).to_be_visible()
    assert config.read_text().startswith("# mine\n")
    assert "p@ss" not in secrets.read_text()


def test_the_page_takes_nothing_but_network_cameras_and_keeps_passwords_at_home(
    daemon, camera, tmp_path
):
    config, client = tmp_path / "edged.yaml", Client(page_url(daemon), bearer(daemon))
    login = {"username": USER, "password": PASSWORD}
    assert client.send("PUT", "/api/cameras/yard", {"source": camera, **login}).status == 200
    before = config.read_text()
    sources = (
        "/dev/video0",
        "yard.mp4",
        "file:///yard.mp4",
        "${HOME}",
        f"{camera}/${{HOME}}",
        "concat:a|b",
    )
    refused = [
        *(("PUT", "cameras/new", {"source": source}) for source in sources),
        *(("POST", "cameras/new/probe", {"source": source}) for source in sources[::2]),
        ("PUT", "cameras/new", {"source": camera, "decoder": {"command": ["true"]}}),
        ("PUT", "cameras/new", {"source": camera, "username": "${HOME}"}),
        ("PUT", "cameras/YARD", {"source": camera}),
        ("PUT", "cameras/yard", {"clip_source": "/yard.mp4"}),
        ("PUT", "notify/phone", {"url": "${HOME}"}),
        ("PUT", "notify/phone", {"url": "syslog://"}),
        ("PATCH", "settings", {"timezone": "Mars/Olympus"}),
    ]
    for method, path, body in refused:
        assert client.send(method, f"/api/{path}", body).status in (400, 422), (path, body)
    with Receiver() as stranger:
        for method, path in (("PUT", ""), ("POST", "/probe")):
            answer = client.send(method, f"/api/cameras/yard{path}", {"source": stranger.url})
            assert "typed again" in answer.json["error"]
        assert client.send("PUT", "/api/cameras/yard", {"clip_source": stranger.url}).status == 422
    assert config.read_text() == before
    assert client.send("POST", "/api/cameras/yard/probe", {}).json["picture"]


def test_init_lan_makes_a_certificate_and_plain_http_is_sent_on_to_it(tmp_path):
    assert "https://" in edged("init", "--lan", cwd=tmp_path).stdout
    config, port = tmp_path / "edged.yaml", free_port()
    text = config.read_text().replace("0.0.0.0", "127.0.0.1").replace("port: 8080", f"port: {port}")
    config.write_text(f"{text}detector: motion\nclassifiers: {{}}\n")
    settings = load_config(config).config.web
    with Daemon(tmp_path, [config]) as daemon:
        assert page_url(daemon) == f"https://127.0.0.1:{port}"
        trusting = urllib.request.HTTPSHandler(
            context=ssl.create_default_context(cafile=settings.tls.cert)
        )
        browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), trusting)
        login = urllib.request.Request(
            f"{page_url(daemon)}/api/login",
            f'{{"password": "{settings.password}"}}'.encode(),
            {"Content-Type": "application/json"},
        )
        with browser.open(login) as answer:
            assert "Secure" in answer.headers["Set-Cookie"]
        plain = Client(f"http://127.0.0.1:{port}", {"Authorization": f"Bearer {settings.password}"})
        assert plain.get("/").headers["Location"] == f"{page_url(daemon)}/"
        assert plain.get("/api/site").status == 403
    config.write_text(config.read_text().replace("web-key.pem", "web-cert.pem"))
    assert "web.tls" in edged("check", config).stderr
