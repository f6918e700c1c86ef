import traceback

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from edged.config.secrets import redact, secrets_of
from edged.core.errors import ConfigError

WITH_SECRETS = """\
mqtt: {username: edged, password: hunter1, port: 1883}
cameras:
  a:
    source: rtsp://admin:hunter2@nvr/a
    fps: 5
  b:
    source: http://nvr/b?token=hunter3&channel=1
    username: admin
    password: hunter4
    rules:
      - {name: gate, type: line, points: [[0.5, 0.1], [0.5, 0.9]], labels: [car]}
graph:
  own: {options: {api_key: hunter5}}
"""


@pytest.mark.parametrize(
    ("text", "secrets", "expected"),
    [
        ("401: 'rtsp://admin:p@ss/w#@nvr:554/a'", [], "401: 'rtsp://admin:***@nvr:554/a'"),
        ("rtsp://a:b@one and rtsp://c:d@two", [], "rtsp://a:***@one and rtsp://c:***@two"),
        (
            "'http://nvr/?user=u&pwd=p&x=1&Token=t'",
            [],
            "'http://nvr/?user=u&pwd=***&x=1&Token=***'",
        ),
        ("rtsp://nvr/user=u_password=p_channel=1", [], "rtsp://nvr/user=u_password=***"),
        ("a b/c, a%20b%2Fc, a+b%2fc", ["a b/c"], "***, ***, ***"),
        ("rtsp://u:a b@nvr", ["a b"], "rtsp://u:***@nvr"),
        ("?password=other", ["pass"], "?password=***"),
        ("abc12def", ["abc12d", "c12def"], "***"),
        ("192.168.1.12, no video for 120 s, or 12 s", ["12"], None),
        ("camera drive: wrong password for admin", ["camera", "admin", "password"], None),
        ("rtsp://u:12@10.0.0.12:554/12", ["12"], "rtsp://u:***@10.0.0.12:554/12"),
        ("Password: 12. ('u', '12'), Bearer 12", ["12"], "Password: ***. ('u', '***'), Bearer ***"),
        (
            "refused hunter2, xKqzPw, 123456",
            ["hunter2", "xKqzPw", "123456"],
            "refused ***, ***, ***",
        ),
        ("rtsp://nvr:554/a?monkey=1 failed", [""], "rtsp://nvr:554/a?monkey=1 failed"),
    ],
)
def test_redact(text, secrets, expected):
    assert redact(text, secrets) == (expected or text)


def test_a_config_lists_its_secrets_and_shows_none(load):
    loaded = load(WITH_SECRETS)
    assert secrets_of(loaded.config) == [f"hunter{n}" for n in range(1, 6)]
    assert "hunter" not in f"{loaded} {loaded.config!r} {loaded.config.mqtt}"
    assert "http://nvr/b" in repr(loaded)


@pytest.mark.parametrize(
    "line",
    [
        "password: *hunter",
        "password: &hunter",
        "password: !hunter",
        "password: #hunter",
        "password: @hunter",
        "password: %hunter",
        "password: [hunter]",
        "password: {hunter}",
        "password: {hunter: [*a]}",
        "password: a: hunter",
        "password: 'hunter",
        'password: "hunter\\q"',
        "password: ${hunter",
        "password:hunter",
        "password hunter",
        "pasword: hunter",
        "port: 1883\n    password:hunter",
        "port: ${SECRET}",
        "heartbeat: ${SECRET}",
        "host: mqtt://u:hunter@broker",
        "tls: {ca: a,hunter}",
    ],
)
def test_no_mistake_shows_the_password(load, monkeypatch, line):
    monkeypatch.setenv("SECRET", "hunter")
    with pytest.raises(ConfigError, match=r"edged\.yaml:\d") as error:
        load(f"cameras: {{a: {{source: a.mp4}}}}\nmqtt:\n  username: u\n  {line}")
    assert "hunter" not in "".join(traceback.format_exception(error.type, error.value, None))


SLIPS = st.tuples(
    st.integers(0, len(WITH_SECRETS)),
    st.integers(0, 2),
    st.sampled_from(["", "\n", "\t", "  ", "- ", ": ", "${", "\u201c", *" :,[]{}'\"#&*!|>%@?\\"]),
)


@pytest.mark.slow
@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(SLIPS)
def test_a_slip_of_the_finger_gives_no_traceback_and_shows_no_password(load, slip):
    position, deleted, inserted = slip
    try:
        load(WITH_SECRETS[:position] + inserted + WITH_SECRETS[position + deleted :])
    except ConfigError as error:
        message = str(error)
    else:
        return
    assert "edged.yaml" in message
    assert "hunter" not in message


def password(load, typed):
    text = f"cameras: {{a: {{source: a.mp4, username: u, password: {typed}}}}}"
    return load(text).config.cameras["a"].password


def test_variables_come_from_the_environment_then_credentials_then_the_secrets_folder(
    load, tmp_path, monkeypatch
):
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    (tmp_path / "edged.secrets").mkdir()
    (tmp_path / "edged.secrets/PW").write_text("beside\n")
    assert password(load, "${PW}") == "beside"
    (tmp_path / "PW").write_bytes(b" from file\r\n")
    assert password(load, "${PW}") == " from file"
    monkeypatch.setenv("PW", "a, b: '#${PW}")
    assert password(load, "${PW}") == "a, b: '#${PW}"


def test_dollars_that_are_no_variable(load):
    assert password(load, "a$b$$c$${PW}") == "a$b$$c${PW}"


def test_an_unset_variable_is_an_error_except_in_a_comment(load, refusal):
    text = "cameras:\n  a:\n    source: a.mp4\n    # fps: ${UNSET_FPS}"
    assert load(text).config.cameras["a"].fps == 10
    assert "edged.yaml:4: cameras.a.fps: ${UNSET_FPS} is not set" in refusal(text.replace("# ", ""))
