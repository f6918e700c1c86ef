"""No login goes to a certificate that was not accepted."""

import contextlib
import hashlib
import json
import re
import shlex
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import pytest
import trustme

from edged.video.pins import Pins
from harness.cameras import Publisher, RtspServer, encode_clip
from harness.daemon import Daemon, edged, eventually, write_config
from harness.ingest import Viewer, numbered_images
from harness.needs import program

pytestmark = pytest.mark.slow

LOGIN = {"username": "admin", "password": "hunter2"}


class Certificate:
    def __init__(self, folder, authority=None, name="127.0.0.1"):
        issued = (authority or trustme.CA()).issue_cert(name)
        der = ssl.PEM_cert_to_DER_cert(issued.cert_chain_pems[0].bytes().decode())
        self.fingerprint = hashlib.sha256(der).hexdigest()
        self.path = folder / f"{self.fingerprint[:8]}.pem"
        issued.private_key_and_cert_chain_pem.write_to_path(self.path)
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(self.path)


class WebCamera(ThreadingHTTPServer):
    """Shows the `certificates` in turn, one for each connection, and then stays with the last."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Mjpeg)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.url = f"https://{self.address}/video"
        self.certificates, self.logins, self.hosts = [], [], set()

    def finish_request(self, request, address):
        shown = self.certificates.pop(0) if self.certificates[1:] else self.certificates[0]
        with contextlib.suppress(OSError), shown.context.wrap_socket(request, True) as secured:
            secured.shown = shown
            super().finish_request(secured, address)


class Mjpeg(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.hosts.update(self.headers.get_all("Host"))
        if not self.headers["Authorization"]:
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.end_headers()
            return
        self.server.logins.append(self.request.shown)
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        for image in numbered_images(60):
            jpeg = cv2.imencode(".jpg", image)[1].tobytes()
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
            self.wfile.write(head.encode() + jpeg + b"\r\n")
            time.sleep(0.05)

    def log_message(self, *_):
        pass


@pytest.fixture
def camera():
    with WebCamera() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def visit(camera, tmp_path):
    """How a fresh process fares with these certificates: `online`, or why not."""

    def attempt(*certificates, pins=None, **settings):
        camera.certificates = list(certificates)
        pins = pins or Pins(tmp_path / "state")
        with Viewer(camera.url, pins=pins, timeout=30, **LOGIN, **settings) as viewer:
            link = next(i for i in viewer if getattr(i, "state", "") in ("online", "offline"))
        return link.detail or link.state

    return attempt


@pytest.fixture(autouse=True)
def patient_with_the_disk(monkeypatch):
    monkeypatch.setattr("edged.video.pins.SAVE_SECONDS", 60.0)


def accept(message):
    command = shlex.split(re.search("edged trust .*", message)[0])
    assert edged(*command[1:]).returncode == 0


def test_the_first_is_pinned_and_a_change_gets_no_login_until_it_is_accepted(
    camera, visit, tmp_path
):
    first, second = Certificate(tmp_path, name="some.other.name"), Certificate(tmp_path)
    assert visit(first) == visit(first) == "online"
    refusal = visit(second)
    assert "has changed" in refusal
    assert camera.logins == [first, first]
    accept(refusal)
    assert visit(second) == "online"
    assert "has changed" in visit(first)
    assert camera.hosts == {camera.address}


def test_the_connection_that_carries_the_login_is_itself_verified(camera, visit, tmp_path):
    own, other = Certificate(tmp_path), Certificate(tmp_path)
    # The first connection only learns that a login is wanted.
    assert "has changed" in visit(own, other, fingerprint=own.fingerprint)
    assert not camera.logins


@pytest.mark.parametrize("by", ["ca", "system"])
def test_an_authority_vouches_for_renewals_and_for_nobody_else(
    camera, visit, tmp_path, monkeypatch, by
):
    (authority := trustme.CA()).cert_pem.write_to_path(ca := str(tmp_path / "ca.pem"))
    settings = {"ca": ca} if by == "ca" else {}
    if by == "system":
        monkeypatch.setenv("SSL_CERT_FILE", ca)
    issued = [Certificate(tmp_path, authority) for _ in range(2)]
    assert [visit(each, **settings) for each in issued] == ["online"] * 2
    for other in (Certificate(tmp_path), Certificate(tmp_path, authority, "another.example")):
        assert "has changed" in visit(other, **settings)
    assert camera.logins == issued


def test_a_damaged_pin_lets_nobody_in(camera, visit, tmp_path):
    own = Certificate(tmp_path)
    assert visit(own) == "online"
    (pin,) = (tmp_path / "state").iterdir()
    pin.write_bytes(b"\0" * 80)
    refusal = visit(own)
    assert "cannot be read" in refusal
    accept(refusal)
    assert visit(own) == "online"


def test_with_no_disk_a_pin_outlives_its_process(visit, tmp_path):
    (folder := tmp_path / "not a folder").touch()
    kept = []
    assert visit(Certificate(tmp_path), pins=Pins(folder, keep=kept.append)) == "online"
    assert "has changed" in visit(Certificate(tmp_path), pins=Pins(folder, kept[-1]))


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["192.0.2.1", "ab" * 32], "write it as"),
        (["rtsps://192.0.2.1:322/live", "ab" * 32], "write it as"),
        (["192.0.2.1:322", "ab" * 20], "64 hexadecimal digits"),
    ],
)
def test_trust_refuses_what_could_never_match(tmp_path, arguments, complaint):
    assert complaint in edged("trust", *arguments, "--state-dir", tmp_path).stderr
    assert not list(tmp_path.iterdir())


def test_from_init_to_a_replaced_rtsps_camera(tmp_path):
    first, second = Certificate(tmp_path), Certificate(tmp_path)
    clip = encode_clip(numbered_images(60))
    login = tuple(LOGIN.values())
    with (
        RtspServer(program("mediamtx"), login=login, digest=True, certificate=first.path) as server,
        Publisher(clip, server.url()),
    ):
        url = f"rtsps://127.0.0.1:{server.tls_port}/camera"
        done = edged("init", url.replace("//", "//admin:hunter2@"), "-o", tmp_path / "first.yaml")
        assert first.fingerprint in (tmp_path / "first.yaml").read_text(), done.stderr

        yard = {"source": url, "clip_source": url, "max_size": [160, 96], **LOGIN}
        config = {"detector": "motion", "cameras": {"yard": yard}}
        with Daemon(tmp_path, config) as daemon:

            def both_streams_flow(status):
                clips = any(side["facts"].get("online") for side in status["sides"])
                return status["healthy"] and clips

            def history():
                listed = edged("events", "--state-dir", daemon.state_dir, "--format", "jsonl")
                events = map(json.loads, listed.stdout.splitlines())
                ours = (event for event in events if event.get("reason") == "certificate_changed")
                return sorted((event["type"], event["stage"]) for event in ours)

            daemon.wait_for(both_streams_flow)
            server.stop()
            server.certificate = second.path
            server.start()
            status = daemon.wait_for(lambda status: "has changed" in str(status["problems"]))
            doctor = edged(
                "doctor", write_config(tmp_path, config), "--state-dir", daemon.state_dir
            )
            assert doctor.stdout.count(f"edged trust 127.0.0.1:{server.tls_port} ") == 2
            faults = [("fault", "ingest.yard"), ("fault", "record.yard")]
            eventually(lambda: history() == faults, explain=history)
            assert "is reading" not in server.log
            accept(status["cameras"]["yard"]["detail"])
            daemon.wait_for(both_streams_flow)
            eventually(lambda: len(history()) == 4, explain=history)
