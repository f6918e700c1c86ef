"""The config of messages and actions: a slip must not quietly let no alarm through."""

import pytest

from edged.config.load import load_config
from edged.config.secrets import redact, secrets_of
from edged.core.errors import ConfigError

CAMERAS = """
cameras:
  drive:
    source: a.mp4
    rules:
      - {name: yard, type: object}
      - {name: door, type: object, alarm: false}
"""
URL = "tgram://123456:AAsecret/789"


def load(tmp_path, text):
    (path := tmp_path / "edged.yaml").write_text(text + CAMERAS)
    return load_config(path).config


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("notify: {a: {url: URL, cameras: drvie}}", "Did you mean 'drive'"),
        ("notify: {a: {url: URL, rules: door}}", "no rule named 'door' raises alarms"),
        ("notify: {a: {url: URL, labels: people}}", "Did you mean 'person'"),
        ("notify: {a: {url: URL, types: tampre}}", "Did you mean 'tamper'"),
        ("notify: {a: {url: URL, schedule: {weekly: {hours: sunset-sunrise}}}}", "`location`"),
        ("notify: {a: 123456AAsecret}", "must be an Apprise URL"),
        ("notify: URL", "keys with values"),
        ("actions: {a: {seconds: 5}}", "either `mqtt` or `http`"),
        ("actions: {a: {mqtt: {topic: a/b}}}", "there is no broker"),
        ("mqtt:\nactions: {a: {mqtt: {topic: a/+}}}", "no `+`"),
        ("actions: {a: {http: {start: 'http://a/AAsecret', stop: a}}}", "`stop` must be"),
    ],
)
def test_a_slip_is_named_and_no_secret_is(tmp_path, text, cause):
    with pytest.raises(ConfigError) as refusal:
        load(tmp_path, text.replace("URL", f"'{URL}'"))
    assert cause in str(refusal.value)
    assert "AAsecret" not in str(refusal.value)


def test_it_reads_as_typed_and_keeps_its_secrets(tmp_path):
    config = load(
        tmp_path,
        f"mqtt:\nnotify:\n  a: {URL}\n"
        f"  b: {{url: '{URL}', labels: Person, types: [Line, camera-online]}}\n"
        "actions: {siren: {mqtt: {topic: a/b, start: ON, stop: 0}, entry_delay: 1m}}\n"
        "dead_mans_switch: https://ping.example/AAsecret",
    )
    assert (config.notify["b"].labels, config.notify["b"].types) == (
        ["person"],
        ["line", "camera_offline"],
    )
    assert (config.actions["siren"].mqtt.start, config.actions["siren"].mqtt.stop) == ("ON", "0")
    assert "AAsecret" not in repr(config) + redact(
        f"{URL} {config.dead_mans_switch.url}", secrets_of(config)
    )
