"""Harmless ways of writing a config give the same result as the clean one."""

import codecs
import json
import re
from datetime import date

import pytest
import yaml

from edged.config import document
from edged.config.outputs import Mqtt

CLEAN = """\
# The garage
node: garage
on_failure: hard_stop
cameras:
  drive:
    source: "rtsp://camera.example/main"
    fps: 12.5
    max_size: [1280, 720]
    tamper: false
    rules:
      - name: 'porch, left'
        type: loiter
        seconds: 90
        anchor: centre
        labels: [person]
        points: [[0.1, 0.5], [0.4, 0.5], [0.4, 1.0]]
"""


def with_tabs(width):
    def tabbed(indent):
        tabs, spaces = divmod(len(indent[0]), width)
        return "\t" * tabs + " " * spaces

    return re.sub("(?m)^ +", tabbed, CLEAN)


def curly(text):
    return re.sub("'(.*)'", "\u2018\\1\u2019", re.sub('"(.*)"', "\u201c\\1\u201d", text))


SAVED = {
    "UTF-8 with a mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 big-endian": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-le"),
    "UTF-32": CLEAN.encode("utf-32"),
    "GBK in a comment": CLEAN.replace("The garage", "车库").encode("gbk"),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "tabs for two spaces": with_tabs(2).encode(),
    "tabs for four spaces": with_tabs(4).encode(),
    "tabs for eight spaces": with_tabs(8).encode(),
    "tabs after colons": CLEAN.replace(": ", ":\t").encode(),
    "non-breaking spaces": CLEAN.replace("  ", "\xa0\xa0").replace(": ", ":\xa0").encode(),
    "smart quotes": curly(CLEAN).encode(),
    "Windows-1252 in a comment": CLEAN.replace("12.5", "12.5  # Küche").encode("cp1252"),
    "a code fence": f"```yaml\n{CLEAN}```\n".encode(),
    "document markers": f"---\n{CLEAN}...\n---\n".encode(),
}


@pytest.mark.parametrize("how", SAVED)
def test_however_the_file_was_saved(load, how):
    assert load(SAVED[how]).config == load(CLEAN).config


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("on_failure: hard_stop", "On-Failure: Hard-Stop"),
        ("max_size", "maxSize"),
        ("type: loiter", "TYPE: Loiter"),
        ("rtsp:", "RTSP:"),
        ("centre", "center"),
        ("12.5", '"12.5"'),
        ("12.5", "12,5"),
        ("12.5", "\uff11\uff12.\uff15"),
        ("90", "90s"),
        ("90", "1.5 min"),
        ("90", "1m30s"),
        ("[1280, 720]", "1280x720"),
        ("[1280, 720]", "1280 \u00d7 720"),
        ("false", "Off"),
        ("[person]", "Person"),
        ("[person]", "person, PERSON"),
        ("[0.1, 0.5]", "[10%, .5]"),
        ("      - name", "        name"),
        ("node:", "version: 1\nstages:\nnode:"),
    ],
)
def test_however_a_value_is_written(load, clean, typed):
    assert clean in CLEAN
    assert load(CLEAN.replace(clean, typed)).config == load(CLEAN).config


def test_pyyaml_without_its_c_parser(load, monkeypatch):
    expected = load(CLEAN).config
    monkeypatch.setattr(document, "_Parser", yaml.SafeLoader)
    assert load(with_tabs(4)).config == expected


@pytest.mark.parametrize(
    "name", ["no", "1", "007", "null", "1.10", "前门", "Front door", "👩\u200d🚒"]
)
def test_a_name_stays_as_written(load, name):
    assert list(load(f"cameras:\n  {name}:\n    source: a.mp4").config.cameras) == [name]


@pytest.mark.parametrize(
    ("typed", "encoding"),
    [("Küche", "cp1252"), ("\u201ca\u201d", "cp1252"), ("前门", "gbk"), ("Вход", "cp1251")],
)
@pytest.mark.parametrize("place", ["  {}: {{source: a.mp4}}", "  a: {{source: {}}}"])
def test_other_encodings_are_refused_with_the_line(refusal, typed, encoding, place):
    message = refusal(f"# {typed}\ncameras:\n{place.format(typed)}".encode(encoding))
    assert message.startswith("edged.yaml:3:")
    assert "Save the file as UTF-8" in message


def test_a_secrets_file_is_read_like_the_config(load, refusal, tmp_path):
    text = "cameras:\n  a: {source: a.mp4, username: u,\n      password: ${PW}}"
    (secret := tmp_path / "edged.secrets" / "PW").parent.mkdir()
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        secret.write_bytes("Küche\r\n".encode(encoding))
        assert load(text).config.cameras["a"].password == "Küche"
    secret.write_bytes("Küche".encode("cp1252"))
    assert refusal(text).startswith("edged.yaml:3: cameras.a.password: ${PW} is not UTF-8")


@pytest.mark.parametrize(
    ("typed", "password"),
    [
        ("0123", "0123"),
        ("1e3", "1e3"),
        ("yes", "yes"),
        ("a%40b", "a%40b"),
        ("'a\xa0\t\u201cb\u201d #c'", "a\xa0\t\u201cb\u201d #c"),
        ("it\u2019s", "it\u2019s"),
    ],
)
def test_a_password_stays_as_written(load, typed, password):
    text = f"cameras:\n  a:\n    source: a.mp4\n    username: u\n    password: {typed}"
    assert load(text).config.cameras["a"].password == password


def schedule(load, text):
    rule = f"{{name: r, type: object, schedule: {text}}}"
    return (
        load(f"cameras: {{a: {{source: a.mp4, rules: {rule}}}}}")
        .config.cameras["a"]
        .rules[0]
        .schedule
    )


@pytest.mark.parametrize(
    ("typed", "days"),
    [
        ("mon-fri", "mon tue wed thu fri"),
        ("Weekdays", "mon tue wed thu fri"),
        ("weekend", "sat sun"),
        ("Friday to Monday", "fri sat sun mon"),
        ("[Tues, thu\u2013fri]", "tue thu fri"),
        ("'mon, wed'", "mon wed"),
    ],
)
def test_days(load, typed, days):
    assert schedule(load, f"{{weekly: {{days: {typed}}}}}").weekly[0].days == days.split()


@pytest.mark.parametrize("typed", ["22:00-6:00", "22 - 6", "10pm to 6 AM", "22.00\u201306.00"])
def test_hours(load, typed):
    assert schedule(load, f"{{weekly: {{hours: {typed}}}}}").weekly[0].hours == "22:00-06:00"


def test_dates_and_time_zones(load):
    read = schedule(load, "{timezone: america/new york, exceptions: {date: 2030/1/2}}")
    assert (read.timezone, read.exceptions[0].date) == ("America/New_York", date(2030, 1, 2))


def test_one_mask_needs_no_list_around_it(load):
    camera = load("cameras: {a: {source: a.mp4, masks: [[0, 0], [1, 0], [1, 1]]}}").config.cameras
    assert camera["a"].masks == [[(0, 0), (1, 0), (1, 1)]]


def test_own_keys_win_over_merged_ones_and_earlier_merges_over_later(load):
    camera = load("""
        x-slow: &slow {fps: 1, slots: 4}
        x-other: &other {slots: 5, priority: 2, source: b.mp4}
        cameras:
          a:
            FPS: 7
            <<: [*slow, *other]
    """).config.cameras["a"]
    assert (camera.fps, camera.slots, camera.priority) == (7, 4, 2)


@pytest.mark.parametrize(
    ("text", "read", "expected"),
    [
        ("detector: Motion", lambda config: config.detector.model, "motion"),
        ("detector: YOLOX-Nano", lambda config: config.detector.model, "yolox_nano"),
        ("classifiers: {}", lambda config: config.classifiers, {}),
        ("classifiers: false", lambda config: config.classifiers, {}),
        ("classifiers: {kind: resnet18}", lambda config: list(config.classifiers), ["kind"]),
        ("mqtt:", lambda config: config.mqtt, Mqtt()),
        ("mqtt: true", lambda config: config.mqtt, Mqtt()),
        ("mqtt: false", lambda config: config.mqtt, None),
        ("webhook: false", lambda config: config.webhook, None),
        (
            "evidence: off",
            lambda config: config.evidence.history or config.evidence.pictures,
            False,
        ),
        ("mqtt: null", lambda config: config.mqtt, None),
        ("mqtt:\n  tls:", lambda config: bool(config.mqtt.tls), True),
        ("mqtt: {tls: no}", lambda config: config.mqtt.tls, False),
        ("graph:\n  gate:", lambda config: list(config.graph), ["gate"]),
    ],
)
def test_short_forms(load, text, read, expected):
    assert read(load(f"cameras: {{a: {{source: a.mp4}}}}\n{text}").config) == expected


def test_json_may_escape_an_emoji(load):
    camera = {"source": "a.mp4", "username": "me", "password": "\\ud83d\\ude00"}
    cameras = load(json.dumps({"cameras": {"\N{HOUSE BUILDING}": camera}})).config.cameras
    assert cameras["\N{HOUSE BUILDING}"].password == camera["password"]


def test_options_of_a_users_stage_are_typed_only_where_that_is_certain(load):
    config = load("""
        cameras: {a: {source: a.mp4}}
        graph: {own: {options: {a: 3, b: 0.5, c: true, d: no, e: 0123, f: "3", g: [1, {h: ~}]}}}
    """).config
    expected = {
        "a": 3,
        "b": 0.5,
        "c": True,
        "d": "no",
        "e": "0123",
        "f": "3",
        "g": [1, {"h": None}],
    }
    assert config.graph["own"].options == expected


@pytest.mark.parametrize(
    ("typed", "meant"), [("no", False), ("True", True), ("any", "any"), ('"Any"', "any")]
)
def test_moving_is_a_switch_or_any(load, typed, meant):
    rule = f"{{name: o, type: object, moving: {typed}}}"
    text = f"cameras: {{a: {{source: 'rtsp://c/', rules: [{rule}]}}}}"
    assert load(text).config.cameras["a"].rules[0].moving == meant
