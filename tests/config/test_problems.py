"""Every refusal gives the file, the line, the key and the cause."""

import pytest

from edged.config.load import load_config
from edged.config.models import DetectorConfig
from edged.core.errors import ConfigError

CAMERA = "cameras:\n  drive:\n    source: a.mp4\n"
RULE = CAMERA + "    rules:\n      - name: gate\n"
OBJECT = RULE + "        type: object\n"
SQUARE = "[[0, 0], [1, 0], [1, 1], [0, 1]]"


def test_the_whole_message(refusal):
    assert refusal(CAMERA + "    fsp: 5") == (
        "edged.yaml:4: cameras.drive: unknown key 'fsp'\n  Did you mean 'fps'?"
    )


@pytest.mark.parametrize(
    ("last_line", "cause"),
    [
        ("fps: 5", "it belongs under cameras.NAME"),
        ("cameras: {}", "'cameras' is given twice, on lines 1 and 4"),
        ("  drive: {source: b.mp4}", "'drive' is given twice, on lines 2 and 4"),
        ("    SOURCE: b.mp4", "given twice"),
        ("  yard: {fps: 1}", "cameras.yard: `source` is missing"),
        ("  yard: {url: a.mp4}", "Did you mean 'source'?"),
        ("    fps: .nan", "cameras.drive.fps: '.nan' is not a number"),
        ("    fps: inf", "not a number"),
        ("    fps: 1e999", "not a number"),
        ("    fps: 1,000", "not a number"),
        ("    fps: 0", "at least 0.1 and at most 120"),
        ("    fps: [5]", "must be a single value"),
        ("    slots: 2.5", "not a whole number"),
        ("    rotate: 45", "not one of: 0, 90, 180, 270"),
        ("    tamper: maybe", "neither true nor false"),
        ("    timeout: 5 parsecs", "not a duration"),
        ("    max_size: 1080p", "1920x1080"),
        ("    max_size: 99999x1080", "at most 8192"),
        ("    masks: [[[0, 0], [0.5, 0.5], [1, 1]]]", "masks[0]: the polygon has no area"),
        ("    password: p", "no `username`"),
        ("timezone: Berlin", "Did you mean 'Europe/Berlin'?"),
        ("timezone: ../../etc/passwd", "not a time zone"),
        ("version: 2\nnew_key: 1", "for a newer edged"),
        ("detector: yolox_nan", "Did you mean 'yolox_nano'?"),
        ("mqtt: broker.local", "outbox_mb"),
        ("detector: false", "name of a model"),
        ("classifiers: {hat: hat.onnx}", "needs `labels`"),
        ("mqtt: {host: 'broker:1883'}", "mqtt.host"),
        ("mqtt: {prefix: a/#}", "mqtt.prefix"),
        ("mqtt: {host: !secret host}", "${NAME}"),
        ("mqtt: *broker", "no anchor"),
        ("mqtt: {port:1883}", "space after each colon"),
        ("node: a: b", "not valid YAML"),
        ("node: 'a", "closing quote"),
        ("   fps: 5", "indentation"),
        ("node: a/b", "node: a name cannot hold '/'"),
        ("classifiers: {a+b: resnet18}", "cannot hold '+'"),
        ("graph: {../a: {}}", "cannot hold '/'"),
        ("subgraphs: {s: {nodes: {a#b: {}}}}", "cannot hold '#'"),
        ("  ..: {source: a.mp4}", "cannot start with a dot"),
        ('  "a\\nb": {source: a.mp4}', "cannot hold '\\n'"),
        ("  '': {source: a.mp4}", "cannot be empty"),
        ("  status: {source: a.mp4}", "MQTT topic of that name"),
        (f"  {'门' * 43}: {{source: a.mp4}}", "at most 128 bytes"),
    ],
)
def test_a_mistake_on_line_four(refusal, last_line, cause):
    message = refusal(CAMERA + last_line)
    assert message.startswith("edged.yaml:4: ")
    assert cause in message


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("type: lien", "not one of: line, zone, loiter"),
        ("points: []", "`type` is missing"),
        ("type: line", "`points` is missing"),
        ("type: line, points: [[320, 40], [320, 400]]", "not pixels"),
        ("type: line, points: [0.5, 0.1, 0.5, 0.9]", "Write points as"),
        ("type: line, points: [[0.5, 0.1]]", "at least 2"),
        ("type: line, points: [[0.5, 0.1], [0.5, 0.1]]", "no length"),
        ("type: zone, points: [[0.5, 0.1], [0.5, 0.1], [0.5, 0.1]]", "no area"),
        ("type: zone, points: [[0, 0], [1, 0], [0, 1], [1, 1]]", "edges from points 2 and 4 meet"),
        (f"type: zone, points: {SQUARE}, limit: 2", "belongs in rules of type occupancy"),
        (f"type: loiter, points: {SQUARE}, seconds: {{car: 1, Car: 2}}", "given twice"),
        (f"type: loiter, points: {SQUARE}, seconds: -1", "at least 0"),
        (f"type: loiter, points: {SQUARE}, seconds: {{car: 1}}, labels: [car, bus]", "'bus' is in"),
        ("type: object, schedule: off", "must be keys with values"),
        ("type: object, schedule: 22:00-06:00", "Choose from: weekly, exceptions"),
        ("type: object, labels: [car, person], attributes: {type: van}", "'person' never gets"),
        ("type: object, schedule: {weekly: {hours: 9-5}}", "afternoon"),
        ("type: object, min_height: 0.6, max_height: 0.5", "min_height: 0.6 is above max_height"),
        ("type: object, attributes: {typ: van}", "Did you mean 'type'?"),
        ("type: object, attributes: {type: []}", "cannot be empty"),
        ("type: object, schedule: {timezone: CEST}", "not a time zone"),
        ("type: object, schedule: {weekly: {days: fryday}}", "Did you mean 'friday'?"),
        ("type: object, schedule: {weekly: {hours: 9-5pm}}", "not a span of hours"),
        ("type: object, schedule: {weekly: {hours: 22:00-25:00}}", "not a span of hours"),
        ("type: object, schedule: {exceptions: {date: 01/02/2030}}", "not a date"),
        ("type: object, schedule: {exceptions: {date: 2030-02-30}}", "not a date"),
    ],
)
def test_a_mistake_in_a_rule(refusal, rule, cause):
    message = refusal(f"{CAMERA}    rules:\n      - {{name: gate, {rule}}}")
    assert message.startswith("edged.yaml:5: cameras.drive.rules[0]")
    assert cause in message


def test_two_rules_of_one_name(refusal):
    message = refusal(OBJECT + "      - {name: gate, type: object}")
    assert message.startswith("edged.yaml:7: cameras.drive.rules[1].name: this camera already has")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("# nothing\n", "the config is empty"),
        ("node: a\n", "`cameras` is missing"),
        ("- a\n", "not a list"),
        (CAMERA + "---\n" + CAMERA, "second YAML document"),
        (b"\x00\x00\x00\x18ftypmp42", "not a text file"),
    ],
)
def test_files_that_are_no_config(refusal, content, cause):
    assert cause in refusal(content)


def test_a_path_that_cannot_be_read(tmp_path):
    for path in (tmp_path, tmp_path / "absent.yaml"):
        with pytest.raises(ConfigError, match=f"{path}: cannot read the config"):
            load_config(path)


def test_tabs_whose_width_changes_the_meaning(refusal):
    text = "graph:\n  own:\n    options:\n      a:\n\t    b: 1\n" + CAMERA
    assert "two ways" in refusal(text)


def doubling(first, template):
    steps = (f"x-{n}: &a{n} {template.format(f'*a{n - 1}')}\n" for n in range(1, 100))
    return f"x-0: &a0 {first}\n{''.join(steps)}{CAMERA}"


PAST_LIMITS = {
    "larger than 1 MiB": "#" * (1 << 20) + "\n" + CAMERA,
    "32 levels": "x-deep: " + "[" * 200_000,
    "more than 32 levels": doubling("a", "[{}]"),
    "250,000 values": doubling("a", "[{0}, {0}]"),
    "more than 250,000 values": doubling("{a: b}", "{{<<: [{0}, {0}, {0}]}}"),
    "no anchor": "x-self: &self [*self]",
    "4096 characters": "node: " + "a" * 4097,
    "257 entries": "cameras:\n" + "".join(f"  c{n}: {{source: a.mp4}}\n" for n in range(257)),
    "limit is 256": RULE + "        type: line\n        points: [" + "[0, 0], " * 257 + "]",
}


@pytest.mark.parametrize("cause", PAST_LIMITS)
def test_limits(refusal, cause):
    assert cause in refusal(PAST_LIMITS[cause])


@pytest.mark.slow
def test_the_most_cameras_can_share_twenty_rules(load):
    rules = "".join(f"  - {{name: r{n}, type: zone, points: {SQUARE}}}\n" for n in range(20))
    cameras = "".join(f"  c{n}: {{source: a.mp4, rules: *rules}}\n" for n in range(256))
    config = load(f"x-rules: &rules\n{rules}cameras:\n{cameras}").config
    assert sum(len(camera.rules) for camera in config.cameras.values()) == 256 * 20


def test_a_later_error_points_at_the_nearest_key_in_the_file(load):
    loaded = load(CAMERA + "graph:\n  gate: {}\n  own:\n    stage: a").replace(node="other")
    error = loaded.error(["graph", "own", "inputs", "x"], "no such node", "Add it.")
    assert str(error) == f"{loaded.path}:6: graph.own.inputs.x: no such node\n  Add it."
    assert loaded.config.node == "other"


@pytest.mark.parametrize(
    "text",
    [
        OBJECT + "        labels: [car, Persn]",
        RULE + f"        type: loiter\n        seconds: {{persn: 5}}\n        points: {SQUARE}",
        OBJECT + "detector: {labels: persn}",
        OBJECT + "classifiers: {type: {labels: persn}}",
    ],
)
def test_a_label_that_the_model_lacks(load, text):
    loaded = load(text)
    loaded.check_labels(None)
    with pytest.raises(ConfigError, match=r"yaml:7: .* no label 'persn'\n  Did you mean 'person'"):
        loaded.check_labels(["Person", "car"])


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("detector: {labels: [person, object]}", "only a rule can ask for it"),
        ("        labels: pickup", "is an attribute"),
    ],
)
def test_a_label_that_belongs_elsewhere(load, text, advice):
    with pytest.raises(ConfigError, match=advice):
        load(OBJECT + text).check_labels(["person"])


def test_a_rule_may_ask_for_what_has_no_name(load):
    loaded = load(OBJECT + "        labels: [person, object]")
    loaded.check_labels(["person"])
    assert "object" not in loaded.config.tracked_labels


def test_a_polygon_may_be_concave_and_overshoot_its_first_corner(load):
    corners = "[[0.2, 0.2], [0.8, 0.2], [0.5, 0.5], [0.8, 0.8], [0.2, 0.8], [0.205, 0.195]]"
    loaded = load(RULE + f"        type: zone\n        points: {corners}")
    assert [len(camera.rules[0].points) for camera in loaded.config.cameras.values()] == [6]


def test_default_labels_that_a_users_model_lacks_are_no_mistake(load):
    loaded = load(OBJECT + "        labels: helmet\ndetector: site.onnx")
    loaded.check_labels(["helmet"])
    assert "helmet" in loaded.config.tracked_labels


def test_an_answer_that_the_classifier_never_gives(load):
    loaded = load(OBJECT + "        attributes: {Type: [PICKUP, vann]}")
    loaded.check_attributes({"type": ["Pickup", "vann"]})
    with pytest.raises(ConfigError, match=r"yaml:7: .*type\[1\]: .*\n  Did you mean 'van'"):
        loaded.check_attributes({"type": ["Pickup", "van"]})


def test_a_users_model_that_would_track_nothing(load):
    with pytest.raises(ConfigError, match=r"yaml:4: detector.labels: .*\n  Choose from: helmet"):
        load(CAMERA + "detector: site.onnx").check_labels(["helmet"])


def test_a_detector_from_the_command_line_is_checked_too(load):
    loaded = load(CAMERA)
    assert loaded.replace(detector=DetectorConfig(model="Motion")).config.detector.model == "motion"
    with pytest.raises(ConfigError, match=r"^detector.model: .*\n  Did you mean 'motion'"):
        loaded.replace(detector=DetectorConfig(model="motoin"))
