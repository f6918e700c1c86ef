"""Saving a drawing changes what it must in the file, and nothing else."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from edged.config.edit import (
    CameraEdit,
    ChangedMeanwhileError,
    drawing_as_yaml,
    drawing_of,
    read_drawing,
    save_drawing,
)
from edged.config.load import load_config
from edged.core.errors import ConfigError

SQUARE = [[0.1, 0.1], [0.4, 0.1], [0.4, 0.4], [0.1, 0.4]]
NEW_LINE = {"name": "new", "type": "line", "points": [[0.2, 0.1], [0.2, 0.9]]}

BLOCKS = """\
# The site
mqtt: {host: broker.example, username: me, password: ${SECRET}}
cameras:
  front:   # by the road
    source: rtsp://admin:${SECRET}@192.0.2.1/a
    rules:
      # Cars too
      - name: gate
        type: line
        points:   # drawn in May
          - [0.5, 0.1]  # top
          - [0.5, 0.9]
        cooldown: ${QUIET}  # or it nags
        Labels: person, car
      - {name: porch, type: loiter, seconds: 20s,
         points: [[10%, 0.5], [0.4, 0.5], [0.4, 1.0]]}   # the step
    fps: 5
  # The back
  back:
    source: rtsp://192.0.2.2/a
"""
SHARED_FROM_THE_TOP = """\
x-camera: &camera
  rules:  # for all
  - {name: gate, type: line, points: [[0.5, 0.1], [0.5, 0.9]], cooldown: ${QUIET}}
  - {name: seen, type: object, labels: [person]}
cameras:
  front:
    <<: *camera
    source: rtsp://192.0.2.1/a
  back: {<<: *camera, source: rtsp://192.0.2.2/a}  # the same
"""
SHARED_FROM_A_CAMERA = """\
cameras:
  front: &front  # the model
    source: rtsp://192.0.2.1/a
    masks: [[0, 0], [0.2, 0], [0, 0.2]]
    rules: &rules
    - &gate
      cooldown: ${QUIET}
      name: gate
      type: line
      points: &fence [[0.5, 0.1], [0.5, 0.9]]
    - {<<: *gate, name: twin}
  back: *front
  side:
    source: rtsp://192.0.2.3/a
    rules: *rules
  shed:
    source: rtsp://192.0.2.4/a
    rules: [*gate, {name: other, type: line, points: *fence}]"""
ODD = """\
x-rules: &rules
- {name: seen, type: object}
- name: gate
  type: object
  labels: person, car
  cooldown: >-
    ${QUIET}

cameras:
  front: {source: a.mp4, rules: *rules}
  back:
    source: b.mp4
    rules: [ &seen {name: seen, type: object, cooldown: &quiet 5}  # none yet, really
           , {<<: *seen, name: twin} ]
    timeout: *quiet
  side:
    source: c.mp4
    rules:
      name: |-
        alone

      type: object
      cooldown: ${QUIET}
"""
BARE = "cameras:\n\tfront:\n\t\tsource: a.mp4\n\t\trules:  # none yet\n\tback: {source: b.mp4}\n"
JSON = json.dumps(
    {
        "cameras": {
            "front": {"source": "a.mp4", "rules": [NEW_LINE | {"cooldown": 5}]},
            "back": {"source": "b.mp4"},
        }
    },
    indent=1,
)


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    monkeypatch.setenv("QUIET", "77")


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "edged.yaml"
    path.write_text(BLOCKS)
    return path


def edit(path, change, camera="front", check=lambda loaded: None):
    drawing = read_drawing(path, camera)
    change(drawing)
    return save_drawing(path, camera, drawing, check)


def test_a_new_rule_is_one_more_line(path):
    edit(path, lambda drawing: drawing.rules.append(NEW_LINE))
    added = "      - {name: new, type: line, points: [[0.2, 0.1], [0.2, 0.9]]}\n"
    assert path.read_text() == BLOCKS.replace("    fps: 5\n", f"{added}    fps: 5\n")


def test_moving_a_line_keeps_its_comments_and_its_other_keys(path):
    edit(path, lambda drawing: drawing.rules[0].update(points=NEW_LINE["points"]))
    old = (
        "        points:   # drawn in May\n          - [0.5, 0.1]  # top\n          - [0.5, 0.9]\n"
    )
    new = "        # drawn in May\n        # top\n        points: [[0.2, 0.1], [0.2, 0.9]]\n"
    assert path.read_text() == BLOCKS.replace(old, new)


def test_a_renamed_rule_stays_where_it_is(path):
    edit(path, lambda drawing: drawing.rules[1].update(name="step"))
    assert path.read_text() == BLOCKS.replace("name: porch", "name: step")


def test_a_rule_that_is_renamed_and_moved_keeps_its_comments_and_variables(path):
    edit(path, lambda drawing: drawing.rules[0].update(NEW_LINE))
    assert "      # Cars too\n      - name: new\n" in path.read_text()
    assert "cooldown: ${QUIET}  # or it nags" in path.read_text()


COMMENTED = [
    "cameras:\n  front:\n    source: a.mp4\n    rules:  # mine\n",
    "      # One,\n      # at length\n      - name: a\n        type: object\n",
    "      # Two\n      - {name: b, type: object}  # short\n",
    "  # The back\n  back: {source: b.mp4}\n",
]


@pytest.mark.parametrize("index", [0, 1])
def test_a_deleted_rule_takes_the_comment_above_it_along(path, index):
    path.write_text("".join(COMMENTED))
    edit(path, lambda drawing: drawing.rules.pop(index))
    assert path.read_text() == "".join(COMMENTED).replace(COMMENTED[1 + index], "")


def test_so_does_the_only_rule(path):
    path.write_text("".join(COMMENTED).replace(COMMENTED[2], ""))
    edit(path, lambda drawing: drawing.rules.pop())
    head = "cameras:\n  front:\n    source: a.mp4\n    # mine\n    rules: []\n"
    assert path.read_text() == head + COMMENTED[3]


def test_a_camera_that_shares_its_rules_gets_its_own_with_their_variables(path):
    path.write_text(SHARED_FROM_THE_TOP)
    edit(path, lambda drawing: drawing.rules.append(NEW_LINE))
    assert path.read_text().count("${QUIET}") == 2
    assert [len(camera.rules) for camera in load_config(path).config.cameras.values()] == [3, 2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "others"),
    [
        ("c0: &shared\n    source: a.mp4\n    rules:", "{<<: *shared, source: b.mp4}"),
        ("c0:\n    source: a.mp4\n    rules: &shared", "{source: b.mp4, rules: *shared}"),
    ],
)
def test_the_others_go_on_sharing_what_the_edited_camera_lent_them(path, first, others):
    lines = "".join(f"  c{number}: {others}\n" for number in range(2, 100))
    rules = "".join(f"    - {{name: {n}, type: object, cooldown: ${{QUIET}}}}\n" for n in "ab")
    path.write_text(f"cameras:\n  {first}\n{rules}  c1: {others}\n{lines}")
    edit(path, lambda drawing: drawing.rules.pop(), "c0")
    assert path.read_text().endswith(lines)
    assert path.read_text().count("${QUIET}") == 3
    cameras = load_config(path).config.cameras.values()
    assert [len(camera.rules) for camera in cameras] == [1, *[2] * 99]


def test_a_rule_that_stood_for_its_list_keeps_its_variables(path):
    path.write_text(ODD)
    edit(path, lambda drawing: drawing.rules.append(NEW_LINE), "side")
    assert path.read_text().count("${QUIET}") == 2


def test_a_form_that_defeats_the_edit_is_refused_and_left_alone(path):
    text = "cameras:\n  ? front\n  : ? source\n    : a.mp4\n"
    path.write_text(text)
    with pytest.raises(ConfigError, match="cannot be made safely"):
        edit(path, lambda drawing: drawing.masks.append(SQUARE))
    assert path.read_text() == text


@pytest.mark.parametrize("name", ["${SECRET} <b>: 'no'", "\U0001f468\u200d\U0001f527", "a\xa0b"])
def test_typed_text_stays_text(path, name):
    saved = edit(path, lambda drawing: drawing.rules[0].update(name=name))
    assert saved.rules[0]["name"] == name


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1251"])
def test_the_encoding_and_line_ends_stay(path, encoding):
    edited = "porch, type: loiter, seconds: 20s,  # Крыльцо"
    text = BLOCKS.replace("The site", "Дом").replace("The back", "Сад")
    text = text.replace("porch, type: loiter, seconds: 20s,", edited)
    text = text.replace("\n", "\r\n")
    path.write_bytes(text.encode(encoding))
    edit(path, lambda drawing: drawing.rules[1].update(name="step"))
    assert path.read_bytes() == text.replace("name: porch", "name: step").encode(encoding)


def test_a_file_that_cannot_be_written_back_whole_is_left_alone(path):
    content = f"{BLOCKS}# cut short".encode("utf-16")[:-1]
    path.write_bytes(content)
    with pytest.raises(ConfigError, match="cannot be made safely"):
        edit(path, lambda drawing: drawing.masks.append(SQUARE))
    assert path.read_bytes() == content


def test_json_stays_json(path):
    path.write_text(JSON)
    edit(path, lambda drawing: drawing.rules.append(NEW_LINE), "back")
    assert json.loads(path.read_text())["cameras"]["back"]["rules"] == [NEW_LINE]
    edit(path, lambda drawing: drawing.rules[0].pop("cooldown"))
    assert json.loads(path.read_text())["cameras"]["front"]["rules"] == [NEW_LINE]


def test_a_link_and_the_mode_stay(path):
    link = path.with_name("link.yaml")
    link.symlink_to(path)
    path.chmod(0o640)
    edit(link, lambda drawing: drawing.masks.append(SQUARE))
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640
    assert sorted(file.name for file in path.parent.iterdir()) == ["edged.yaml", "link.yaml"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"points": [[0.5, 0.5], [0.5, 0.5]]}, "no length"),
        ({"name": "porch"}, "already has a rule"),
        ({"colour": "red"}, "unknown key"),
        ({"name": "a/b"}, "name"),
        ({"name": "a\x7f"}, "name"),
    ],
)
def test_a_bad_drawing_is_refused_and_nothing_is_written(path, change, message):
    with pytest.raises(ConfigError, match=message):
        edit(path, lambda drawing: drawing.rules[0].update(change))
    assert path.read_text() == BLOCKS


def test_the_callers_check_can_refuse(path):
    with pytest.raises(ConfigError, match="no label"):
        edit(path, lambda d: d.rules.pop(), check=lambda loaded: loaded.check_labels(["cat"]))
    assert path.read_text() == BLOCKS


def test_a_drawing_that_changed_meanwhile_is_left_alone(path):
    by_hand = BLOCKS.replace("seconds: 20s", "seconds: 30s")
    with pytest.raises(ChangedMeanwhileError):
        edit(path, lambda _: path.write_text(by_hand))
    assert path.read_text() == by_hand
    with pytest.raises(ChangedMeanwhileError):
        edit(path, lambda d: d.rules.pop(), check=lambda _: path.write_text(BLOCKS))
    assert path.read_text() == BLOCKS


def test_a_change_elsewhere_in_the_file_is_no_conflict_and_stays(path):
    def both(drawing):
        path.write_text(BLOCKS.replace("fps: 5", "fps: 6") + "# mine\n")
        drawing.rules.pop()

    edit(path, both)
    front = load_config(path).config.cameras["front"]
    assert ([rule.name for rule in front.rules], front.fps) == (["gate"], 6)
    assert path.read_text().endswith("# mine\n")


def test_a_rule_that_is_renamed_and_moved_while_another_goes_keeps_what_was_written(path):
    def rework(drawing):
        drawing.rules[:] = [drawing.rules[0] | {"name": "door", "points": [[0.6, 0.1], [0.5, 0.9]]}]
        drawing.origins = {"rules": [0]}

    edit(path, rework)
    for kept in ("# Cars too", "name: door", "# drawn in May", "${QUIET}  # or it nags"):
        assert kept in path.read_text()
    assert "the step" not in path.read_text()


def test_without_a_file_the_drawing_is_yaml_to_copy():
    assert drawing_as_yaml(CameraEdit([NEW_LINE], [])) == (
        "rules:\n  - {name: new, type: line, points: [[0.2, 0.1], [0.2, 0.9]]}\n"
    )


def apply(drawing, action, number, step):
    rules, masks = drawing.rules, drawing.masks
    shifted = [[x + (step + 1) / 16, y] for x, y in SQUARE]
    rule = rules[number % len(rules)] if rules else {}
    if action == "add":
        rules.append({"name": f"zone {step}", "type": "zone", "points": shifted})
    elif action == "mask":
        masks[number : number + 1] = [shifted]
    elif action == "unmask":
        del masks[:1]
    elif action == "delete" and rule:
        rules.remove(rule)
    elif action == "move" and "points" in rule:
        rule["points"] = shifted
    elif action == "reset":
        rule.pop("cooldown", None)
    elif action == "set":
        rule.update(name=f"yes: {step}", labels=["dog"])


ACTIONS = st.sampled_from(["add", "mask", "unmask", "delete", "move", "reset", "set"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "text", [BLOCKS, SHARED_FROM_THE_TOP, SHARED_FROM_A_CAMERA, ODD, BARE, JSON], ids=range(6)
)
@settings(max_examples=20, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(steps=st.lists(st.tuples(ACTIONS, st.integers(0, 2), st.integers(0, 3), st.booleans())))
def test_any_edits_reach_their_camera_and_no_other(path, text, steps):
    path.write_text(text)
    names = list(load_config(path).config.cameras)
    wanted = {name: read_drawing(path, name) for name in names}
    for step, (action, number, camera, save_now) in enumerate(steps[:6]):
        name = names[camera % len(names) * save_now]
        wanted[name].revision = read_drawing(path, name).revision
        apply(wanted[name], action, number, step)
        save_drawing(path, name, wanted[name], lambda loaded: None)
        cameras = load_config(path).config.cameras
        for other, expected in wanted.items():
            found = drawing_of(cameras[other])
            assert sorted(found.masks) == sorted(expected.masks)
            assert {r["name"]: r for r in found.rules} == {r["name"]: r for r in expected.rules}
    assert "hunter2" not in path.read_text()
    for comment in ("# The site", "# The back", "# by the road", "# none yet", "# the same"):
        assert (comment in path.read_text()) == (comment in text)
