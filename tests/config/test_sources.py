import string
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.config.load import config_for_sources
from edged.core.errors import ConfigError


def login(url):
    [camera] = config_for_sources([url]).config.cameras.values()
    return camera.source, camera.username, camera.password


@pytest.mark.parametrize("address", ["192.0.2.1:554/a?b=c", "camera.example/a", "nvr", "[::1]/a"])
@pytest.mark.parametrize(
    "password",
    ["p@ss", "a:b", "a/b", "a#b", "a?b", "100%", "50%ab", "%zz", "@:/#?%", "a b", "1234"],
)
def test_a_password_raw_or_encoded(address, password):
    for typed in (password, quote(password, safe="")):
        assert login(f"rtsp://admin:{typed}@{address}") == (f"rtsp://{address}", "admin", password)


@given(st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1))
def test_any_encoded_password(password):
    assert login(f"rtsp://u:{quote(password, safe='')}@nvr/a") == ("rtsp://nvr/a", "u", password)


@given(st.text("@:/#?a1.=" + string.punctuation.replace("%", "").replace("$", ""), min_size=1))
def test_a_raw_password_is_read_rightly_or_refused_with_advice(password):
    try:
        result = login(f"rtsp://u:{password}@nvr/a")
    except ConfigError as error:
        result = "`username` and `password`" in str(error)
    assert result in (True, ("rtsp://nvr/a", "u", password))


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("rtsp://u:p@ss/word@192.0.2.1/a", ("rtsp://192.0.2.1/a", "u", "p@ss/word")),
        ("rtsp://u:p@192.0.2.1/a?to=x@y.example", ("rtsp://192.0.2.1/a?to=x@y.example", "u", "p")),
        ("http://nvr/a?to=x@y.example", ("http://nvr/a?to=x@y.example", None, None)),
        ("rtsp://me@y.example:p@nvr/a", ("rtsp://nvr/a", "me@y.example", "p")),
        ("rtsp://admin@nvr/a", ("rtsp://nvr/a", "admin", None)),
        ("rtsp://admin:@nvr/a", ("rtsp://nvr/a", "admin", "")),
    ],
)
def test_which_at_sign_ends_the_login(url, expected):
    assert login(url) == expected


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("rtsp://u:hunter@two/x@nvr/a", "two ways"),
        ("rtsp://u:hunter@nvr/a?via=x@192.0.2.1", "two ways"),
        ("rtsp://u:hunter%55@nvr/a", "%25"),
        ("rtsp://u:hunter@%40@nvr/a", "%25"),
        ("rtps://u:hunter@nvr/a", "Did you mean"),
        ("concat://u:hunter@nvr/a", "not a kind of URL for video"),
        ("rtsp:/u:hunter@nvr/a", "looks like a URL"),
        ("u:hunter@nvr/a", "looks like a URL"),
        ("192.0.2.1:554/a", "looks like a URL"),
        ("rtsp://u:hunter", "no valid host"),
        ("rtsp://u:hunter@nvr:99999/a", "no valid host"),
        ("rtsp://u:hunter@nvr/a b", "%20"),
        (" ", "empty"),
    ],
)
def test_sources_that_are_refused(url, cause):
    with pytest.raises(ConfigError, match=cause) as error:
        login(url)
    assert "hunter" not in str(error.value)


def test_a_variable_in_a_login_is_never_decoded_or_split(load, monkeypatch):
    for name, value in {"PW": "a%40@b/c#${X}", "HOST": "nvr", "PORT": "8554"}.items():
        monkeypatch.setenv(name, value)
    camera = load("cameras: {a: {source: rtsp://u:${PW}@${HOST}:${PORT}/a}}").config.cameras["a"]
    assert (camera.source, camera.password) == ("rtsp://nvr:8554/a", "a%40@b/c#${X}")


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("${IT}", "rtsp://u:p%40@nvr/a"),
        ("rtsp://${IT}/a", "u:p@@nvr"),
        ("rtsp://${IT}@nvr/a", "u:p@"),
    ],
)
def test_a_variable_can_hold_more_of_the_url(load, monkeypatch, source, value):
    monkeypatch.setenv("IT", value)
    camera = load(f"cameras: {{a: {{source: {source}}}}}").config.cameras["a"]
    assert (camera.source, camera.username, camera.password) == ("rtsp://nvr/a", "u", "p@")


def test_a_login_split_between_the_url_and_the_keys(load, refusal):
    camera = load("cameras: {a: {source: rtsp://u@nvr/a, password: p}}").config.cameras["a"]
    assert (camera.username, camera.password) == ("u", "p")
    assert "different password" in refusal("cameras: {a: {source: rtsp://u:q@nvr, password: p}}")


def test_paths_are_relative_to_the_config(load, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/installer")
    config = load("""
        model_dir: ../models
        detector: own.onnx
        mqtt: {tls: {ca: ./ca.pem}}
        cameras:
          a: {source: clips/a@2x 50%.mp4}
          b: {source: ~/b.mp4}
          c: {source: file:///clips/c%201.mp4}
          d: {source: /dev/video0}
    """).config
    assert [camera.source for camera in config.cameras.values()] == [
        f"{tmp_path}/clips/a@2x 50%.mp4",
        "/home/installer/b.mp4",
        "/clips/c 1.mp4",
        "/dev/video0",
    ]
    assert config.model_dir == f"{tmp_path.parent}/models"
    assert config.detector.model == f"{tmp_path}/own.onnx"
    assert config.mqtt.tls.ca == f"{tmp_path}/ca.pem"


def test_sources_on_the_command_line_get_distinct_names_with_no_secret():
    urls = ["rtsp://u:hunter@nvr/token1", "rtsp://nvr/b?password=hunter"]
    loaded = config_for_sources([*urls, "a/drive #1.mp4", "/dev/video0", "status.mp4", "+.mp4"])
    assert list(loaded.config.cameras) == [
        "nvr",
        "nvr-2",
        "drive-1",
        "video0",
        "status-2",
        "camera",
    ]
    assert loaded.config.cameras["status-2"].source == str(Path.cwd() / "status.mp4")
    assert str(loaded.error(["detector"], "bad")) == "detector: bad"
