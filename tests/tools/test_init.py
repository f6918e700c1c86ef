import os
import pty
import re
import select
import socket
import stat
import subprocess
import sys
from contextlib import ExitStack, suppress
from io import FileIO
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from edged.cli import init
from edged.config.camera import Camera
from edged.config.load import load_config
from edged.config.problems import ConfigProblem
from edged.core.errors import SourceError
from edged.tools import discovery
from edged.tools.camera_probe import StreamInfo, look
from edged.tools.discovery import (
    MAKES,
    Address,
    FoundCamera,
    Stream,
    discover,
    read_address,
    read_broker,
)
from edged.tools.first_config import FirstConfig
from harness.broker import free_port
from harness.cameras import Publisher, RtspServer, encode_clip
from harness.daemon import edged
from harness.ingest import numbered_images
from harness.needs import program
from harness.squeezed import squeezed_disc

PASSWORD = "p@ss/#?%41 ${x}'\"ü"
MAIN, SUB = (320, 192), (160, 96)


def publishing(server, sizes):
    stack = ExitStack()
    for path, size in sizes.items():
        clip = encode_clip(numbered_images(25, size), rate=25, keyframe_interval=2)
        stack.enter_context(Publisher(clip, server.url(path.lstrip("/"))))
    return stack


@pytest.fixture
def server():
    with RtspServer(program("mediamtx"), login=("admin", PASSWORD)) as running:
        yield running


def at(server, path=""):
    return f"admin:{PASSWORD}@127.0.0.1:{server.port}{path}"


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (" 192.0.2.1 ", (None, "rtsp://192.0.2.1", None, None)),
        ("camera.example:8554", (None, "rtsp://camera.example:8554", None, None)),
        ("2001:db8::1", (None, "rtsp://[2001:db8::1]", None, None)),
        ("back yard=admin@192.0.2.1", ("back yard", "rtsp://192.0.2.1", "admin", None)),
        ("admin:@192.0.2.1", (None, "rtsp://192.0.2.1", "admin", "")),
        ("admin:a=b:c@d/%41@192.0.2.1/x", (None, "rtsp://192.0.2.1/x", "admin", "a=b:c@d/%41")),
        ("admin:http://x@192.0.2.1", (None, "rtsp://192.0.2.1", "admin", "http://x")),
        ("RTSP://admin:a%40b@192.0.2.1/x?y=1", (None, "rtsp://192.0.2.1/x?y=1", "admin", "a@b")),
        ("usb=/dev/video0", ("usb", "/dev/video0", None, None)),
    ],
)
def test_addresses(typed, expected):
    assert read_address(typed) == Address(*expected)


@pytest.mark.parametrize(
    "typed",
    ["", "u:hunter2", "u:hunter2@", "a b", "h:99999", "ftp://h", "=h", "u:a\nb@h", "a/b=u:p@h"],
)
def test_a_bad_address_is_refused_without_being_repeated(typed):
    with pytest.raises(ConfigProblem) as refusal:
        read_address(typed)
    assert "hunter2" not in str(refusal.value.report(None))


def test_brokers():
    broker = read_broker("mqtts://home:p@:ss@Broker.example:8884")
    assert (broker.host, broker.port, broker.tls) == ("broker.example", 8884, True)
    assert (broker.username, broker.password) == ("home", "p@:ss")
    for typed in ("", "host:port", "host:0", "http://host", "host/topic", "a b", "u:\udcff@host"):
        with pytest.raises(ConfigProblem):
            read_broker(typed)


TEXT = st.text(
    st.characters(categories=["L", "N", "P", "S"]) | st.just(" "), min_size=1, max_size=12
)
TRICKY = st.sampled_from(["null", "~", "no", "007", "1e3", "${HOME}", "$${", "a: b", " a ", "<<"])


@given(username=TEXT | TRICKY, password=TEXT | TRICKY)
def test_any_login_comes_back_from_the_config(tmp_path_factory, username, password):
    folder = tmp_path_factory.mktemp("draft")
    url = "rtsp://192.0.2.1/user=admin&password=hunter2&stream=1.sdp"
    found = FoundCamera(
        Address(None, url, username, password), Stream(url, StreamInfo("h264", SUB))
    )
    cameras = {"007": found, "Tür": found, "T r": found}
    draft = FirstConfig(cameras, None, lan=True, path=Path("edged.yaml"))
    (folder / "edged.secrets").mkdir()
    for name, secret in draft.secrets.items():
        (folder / "edged.secrets" / name).write_text(f"{secret}\n")
    (folder / "edged.yaml").write_text(text := draft.text())
    cameras = load_config(folder / "edged.yaml").config.cameras
    assert list(cameras) == ["007", "Tür", "T r"]
    assert {(c.source, c.username, c.password) for c in cameras.values()} == {
        (url, username, password)
    }
    assert "hunter2" not in text


@pytest.mark.parametrize(
    ("stored", "told", "reserved"),
    [
        ((640, 720), "H.264 640x720, shown as 1280x720", (1280, 720)),
        ((960, 1080), "H.264 960x1080, shown as 1920x1080", (1920, 1080)),
        ((704, 576), "H.264 704x576", (704, 576)),
        ((2688, 1520), "H.264 2688x1520", (1920, 1080)),
    ],
)
def test_memory_is_reserved_for_the_true_shape(tmp_path, stored, told, reserved):
    source = str(squeezed_disc(tmp_path / "a.mp4", stored, 1))
    info = look(Camera(source=source), 5)
    assert str(info) == told
    found = FoundCamera(Address(None, source, None, None), Stream(source, info))
    path = tmp_path / "edged.yaml"
    path.write_text(FirstConfig({"yard": found}, None, lan=False, path=path).text())
    assert load_config(path).config.cameras["yard"].max_size == reserved


@pytest.mark.slow
@pytest.mark.parametrize("make", [m for m in MAKES if "?" not in m.sub], ids=lambda m: m.main)
def test_the_paths_of_each_make(server, make):
    main, sub = make.paths()
    with publishing(server, {main: MAIN, sub: SUB}):
        found = discover(read_address(at(server)))
    assert (found.make, found.source.info.size, found.main.info.size) == (make.name, SUB, MAIN)
    assert (found.source.url, found.main.url) == (server.url(sub[1:]), server.url(main[1:]))


@pytest.mark.parametrize(
    ("main", "sub"),
    [
        ("/cam/realmonitor?channel=1&subtype=0", "/cam/realmonitor?channel=1&subtype=1"),
        ("/axis-media/media.amp", "/axis-media/media.amp?resolution=640x360"),
    ],
)
def test_streams_that_differ_only_in_the_query(server, main, sub, monkeypatch):
    """mediamtx ignores a query, so the sub-stream's is turned into a path on the way."""
    camera = Address.camera
    monkeypatch.setattr(Address, "camera", lambda self, p: camera(self, "/s" if p == sub else p))
    with publishing(server, {main.partition("?")[0]: MAIN, "s": SUB}):
        found = discover(read_address(at(server)))
    assert (found.source.url, found.main.url) == (server.url("s"), server.url(main[1:]))


@pytest.mark.parametrize("given", ["1201", "1202"])
def test_a_recorders_channel_gets_its_other_stream(server, given):
    with publishing(server, {"Streaming/Channels/1201": MAIN, "Streaming/Channels/1202": SUB}):
        found = discover(read_address(at(server, f"/Streaming/Channels/{given}")))
    assert (found.source.url[-4:], found.main.url[-4:]) == ("1202", "1201")


def test_a_lone_stream_an_unknown_path_and_none(server):
    with publishing(server, {"stream1": MAIN, "odd": SUB}):
        lone = discover(read_address(at(server)))
        assert (lone.source.url, lone.main) == (server.url("stream1"), None)
        assert discover(read_address(at(server, "/odd"))).source.info.size == SUB
        with pytest.raises(SourceError, match="no video at any path"):
            discover(read_address(at(server)), "Dahua")


@pytest.mark.slow
def test_a_silent_port_costs_two_waits_and_not_one_for_each_path(monkeypatch):
    looks, look = [], discovery.look
    monkeypatch.setattr(
        discovery, "look", lambda c, s: looks.append(c) or look(replace(c, timeout=0.5), s)
    )
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(SourceError, match="timed out"),
    ):
        discover(read_address(f"127.0.0.1:{silent.getsockname()[1]}"))
    assert len(looks) == 1


@pytest.mark.slow
def test_the_config_is_accepted_holds_no_password_and_is_not_overwritten(server, tmp_path):
    arguments = "init", f"drive={at(server)}", "--lan", "--broker", "home:hunter2@127.0.0.1:1884"
    with publishing(server, {"Streaming/Channels/101": MAIN, "Streaming/Channels/102": SUB}):
        done = edged(*arguments, cwd=tmp_path)
        text = (tmp_path / "edged.yaml").read_text()
        again = edged(*arguments, cwd=tmp_path)
        assert (again.returncode, "--force" in again.stderr) == (1, True)
        assert edged(*arguments, "--force", cwd=tmp_path).returncode == 0
    assert done.returncode == 0, done.stderr
    assert not re.search("p@ss|hunter2", text + done.stdout + done.stderr)
    assert re.search(r" source: \S+/102 .*\n +clip_source: \S+/101 ", text)
    folder = tmp_path / "edged.secrets"
    assert (folder / "DRIVE_PASSWORD").read_text() == f"{PASSWORD}\n"
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}
    checked = edged("check", tmp_path / "edged.yaml")
    assert checked.returncode == 0, checked.stderr
    unit = edged("install-service", tmp_path / "edged.yaml", "--output", "-").stdout
    assert re.findall("(?m)^LoadCredential=(.*)", unit) == [
        f"{name}:{folder}/{name}"
        for name in (
            "DRIVE_PASSWORD",
            "MQTT_PASSWORD",
            "WEB_PASSWORD",
            "web-cert.pem",
            "web-key.pem",
        )
    ]


def test_an_open_broker_gets_no_commands_and_the_way_to_allow_them(tmp_path, toy_clip):
    done = edged("init", toy_clip, "--broker", "127.0.0.1", cwd=tmp_path)
    assert "arming over MQTT is off" in done.stdout
    path = tmp_path / "edged.yaml"
    assert not load_config(path).config.mqtt.takes_commands
    path.write_text(path.read_text().replace("# commands:", "commands:"))
    assert load_config(path).config.mqtt.takes_commands


@pytest.mark.parametrize("output", ["", "edged.secrets", "a\nb.yaml"])
def test_an_output_that_cannot_be_a_config_is_refused_first(output):
    done = CliRunner().invoke(init.command, ["/missing.mp4", "--output", output])
    assert (done.exit_code, "--output" in done.output) == (2, True)


def typed_at_a_terminal(folder, address, *answers):
    ours, theirs = pty.openpty()
    command = ["setsid", "--ctty", "--wait", sys.executable, "-m", "edged", "init", address]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    shown, waiting = b"", list(answers)
    with subprocess.Popen(command, cwd=folder, **streams) as process, FileIO(ours, "r+") as tty:
        os.close(theirs)
        with suppress(OSError):  # the terminal has been closed
            while select.select([tty], [], [], 60)[0]:
                shown += tty.read(4096)
                if waiting and re.search(rb"(Password|User name) .*: $", shown):
                    tty.write(waiting.pop(0) + b"\n")
    return process.returncode, shown.decode(errors="replace")


@pytest.mark.slow
def test_a_login_is_asked_for_and_the_password_is_not_shown(server, tmp_path):
    address = f"drive=127.0.0.1:{server.port}/stream1"
    with publishing(server, {"stream1": SUB}):
        code, shown = typed_at_a_terminal(tmp_path, address, b"", b"caf\xe9")
        assert (code, "not UTF-8" in shown) == (1, True)
        code, shown = typed_at_a_terminal(tmp_path, address, b"", PASSWORD.encode())
    assert (code, "p@ss" in shown) == (0, False)
    assert load_config(tmp_path / "edged.yaml").config.cameras["drive"].password == PASSWORD


@pytest.mark.slow
def test_a_refused_login_is_tried_once_and_nothing_is_written(server, tmp_path):
    wrong = f"admin:hunter2@127.0.0.1:{server.port}"
    done = edged("init", wrong, f"{wrong}/stream1", f"dead=127.0.0.1:{free_port()}", cwd=tmp_path)
    assert done.returncode == 1
    assert re.search(
        "wrong username or password\n.*not tried.*\ndead: .*nothing is list", done.stderr
    )
    assert "hunter2" not in done.stderr
    assert server.log.count("closed: authentication failed") == 1
    assert not list(tmp_path.iterdir())
