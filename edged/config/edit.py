"""What the page's editor draws: one camera's rules, masks and privacy zones."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from edged.config.camera import Camera
from edged.config.document import YamlList
from edged.config.load import load_text
from edged.config.outputs import EventFilter
from edged.config.problems import ConfigProblem, Keys
from edged.config.rules import Rule
from edged.config.saving import ChangedMeanwhileError, Check, ConfigFile
from edged.config.schema import Config
from edged.config.text import MAX_FILE_BYTES
from edged.config.values import Point
from edged.config.yaml_editor import YamlEditor
from edged.config.yaml_writer import to_yaml
from edged.core.errors import ConfigError

LISTS = "rules", "masks", "privacy"


class CameraEdit(msgspec.Struct, forbid_unknown_fields=True):
    rules: list[dict[str, Any]]
    """With the keys of the config. Those that have their default may be left out."""
    masks: list[Any]
    revision: str = ""
    privacy: list[Any] | None = None
    """Left out, the zones stay as they are."""
    origins: dict[str, list[int | None]] = {}
    """By list: the index that each item had when it was read, or None for a new one."""


def drawing_of(camera: Camera) -> CameraEdit:
    masks, privacy = (
        [[list(point) for point in each] for each in polygons]
        for polygons in (camera.masks, camera.privacy)
    )
    return CameraEdit([without_defaults(rule) for rule in camera.rules], masks, privacy=privacy)


def read_drawing(path: Path, camera: str) -> CameraEdit:
    return _drawing_in(ConfigFile(path), camera)


def drawing_as_yaml(drawing: CameraEdit) -> str:
    """To copy into a config, for a daemon that has no file."""
    drawing = drawing_of(_as_camera(drawing, None))
    editor = YamlEditor("rules: []\n")
    editor.set(("rules",), drawing.rules)
    for key in LISTS[1:]:
        if polygons := getattr(drawing, key):
            editor.set((key,), polygons)
    return editor.text


def with_drawing(config: Config, camera: str, drawing: CameraEdit) -> Config:
    """In memory only."""
    old, drawn = config.cameras[camera], _as_camera(drawing, config)
    privacy = old.privacy if drawing.privacy is None else drawn.privacy
    changed = replace(old, rules=drawn.rules, masks=drawn.masks, privacy=privacy)
    return replace(config, cameras=config.cameras | {camera: changed})


def save_drawing(path: Path, camera: str, drawing: CameraEdit, check: Check) -> CameraEdit:
    drawn = _drawing_in(file := ConfigFile(path), camera)
    if drawing.revision != drawn.revision:
        raise ChangedMeanwhileError(
            f"this camera's drawing in {path} has changed since it was read"
        )
    changed = with_drawing(file.config, camera, drawing)
    require_still_named(changed)
    wanted = drawing_of(changed.cameras[camera])

    def change(editor: YamlEditor) -> None:
        write_drawing(editor, camera, drawn, wanted, drawing.origins)

    def is_as_meant(after: Config) -> bool:
        is_rest_kept = with_drawing(after, camera, drawn) == with_drawing(
            file.config, camera, drawn
        )
        return is_rest_kept and _unordered(drawing_of(after.cameras[camera])) == _unordered(wanted)

    file.change(change, is_as_meant, check)
    return read_drawing(path, camera)


def write_drawing(
    editor: YamlEditor,
    camera: str,
    old: CameraEdit,
    new: CameraEdit,
    origins: Mapping[str, Sequence[int | None]],
) -> None:
    for key in LISTS:
        before, after = getattr(old, key), getattr(new, key)
        _edit_list(
            editor, ("cameras", camera, key), before, *_pair_up(before, after, origins.get(key))
        )


def turned(camera: Camera, rotate: Literal[0, 90, 180, 270]) -> Camera:
    """With this `rotate`, and everything that is drawn on it still on its place in the scene."""
    quarters = (rotate - camera.rotate) // 90 % 4

    def turn(points: Sequence[Point]) -> list[Point]:
        for _ in range(quarters):
            points = [(round(1 - y, 6), x) for x, y in points]
        return list(points)

    def turn_rule(rule: Rule) -> Rule:
        changes: dict[str, Any] = {"points": turn(rule.outline)} if rule.shape else {}
        if quarters % 2:
            changes |= {"min_width": rule.min_height, "max_width": rule.max_height}
            changes |= {"min_height": rule.min_width, "max_height": rule.max_width}
        return replace(rule, **changes)

    masks, privacy = ([turn(each) for each in areas] for areas in (camera.masks, camera.privacy))
    rules = [turn_rule(rule) for rule in camera.rules]
    return replace(camera, rotate=rotate, rules=rules, masks=masks, privacy=privacy)


def require_still_named(config: Config) -> None:
    """Refuses a change that takes away a camera or rule which a destination or an action names."""
    cameras = config.cameras
    rules = {rule.name for camera in cameras.values() for rule in camera.rules if rule.alarm}
    rules |= {"object" for camera in cameras.values() if not camera.rules}
    users: dict[str, EventFilter] = {f"destination {n}": each for n, each in config.notify.items()}
    users |= {f"action {name}": each for name, each in config.actions.items()}
    for user, chosen in users.items():
        if gone := [name for name in chosen.cameras if name not in cameras]:
            raise ConfigError(f"the {user} uses the camera {gone[0]}; change that first")
        if config.graph is None and (gone := [name for name in chosen.rules if name not in rules]):
            raise ConfigError(
                f"the {user} needs alarms from the rule {gone[0]}; change that in the config first"
            )


def _drawing_in(file: ConfigFile, camera: str) -> CameraEdit:
    """Its revision depends on the drawing alone, so no other change to the file conflicts."""
    if camera not in file.config.cameras:
        raise ChangedMeanwhileError(f"{file.path} no longer has this camera")
    drawing = drawing_of(file.config.cameras[camera])
    return replace(drawing, revision=hashlib.sha256(msgspec.json.encode(drawing)).hexdigest()[:16])


def _as_camera(drawing: CameraEdit, within: Config | None) -> Camera:
    """The drawing in its one clean form, by way of a config that holds little else."""
    camera = {
        "source": "file",
        "rules": drawing.rules,
        "masks": drawing.masks,
        "privacy": drawing.privacy,
    }
    config: dict[str, Any] = {"cameras": {"camera": camera}}
    if within:
        config["classifiers"] = msgspec.to_builtins(within.classifiers)
        config["location"] = msgspec.to_builtins(within.location)
    try:
        text = to_yaml(config, as_json=True)
        if len(text) > MAX_FILE_BYTES:
            raise ConfigProblem("the drawing is too large")
        return load_text(text, Path("drawing")).config.cameras["camera"]
    except RecursionError:
        raise ConfigError("the drawing is nested too deeply") from None
    except ConfigProblem as problem:
        problem.keys, problem.line = problem.keys[2:], None
        raise problem.report(None) from None


def _unordered(drawing: CameraEdit) -> object:
    rules = {rule["name"]: rule for rule in drawing.rules}
    return rules, sorted(drawing.masks), sorted(drawing.privacy or [])


def _edit_list(
    editor: YamlEditor, keys: Keys, old: list[Any], successors: dict[int, Any], added: list[Any]
) -> None:
    """Items that stay keep their place in the file."""
    if not added and successors == dict(enumerate(old)):
        return
    if not successors:
        if old:
            editor.set(keys, [])  # their comments go with them
        editor.set(keys, added)
        return
    written = editor.written(keys)
    if not isinstance(written, YamlList) or len(written.items) != len(old):
        editor.set(keys, [written])  # its only item stood for the list
    for item in added:
        editor.append(keys, item)
    for index in reversed(range(len(old))):
        if index not in successors:
            editor.remove((*keys, index))
        elif successors[index] != old[index]:
            _edit_item(editor, (*keys, index), old[index], successors[index])


def _pair_up(
    old: list[Any], new: list[Any], origins: Sequence[int | None] | None
) -> tuple[dict[int, Any], list[Any]]:
    """What has become of each old item that stays, by its index, and the items that are new."""
    if origins is not None:
        known = [index for index in origins if index is not None]
        if len(origins) != len(new) or len(known) != len(set(known) & set(range(len(old)))):
            raise ConfigError("`origins` must give each item a different old index, or null")
        pairs = list(zip(origins, new, strict=True))
        return {i: item for i, item in pairs if i is not None}, [
            item for i, item in pairs if i is None
        ]
    added = list(new)
    successors: dict[int, Any] = {}
    likenesses: list[Callable[[Any], Any]] = [lambda item: item, _part("name"), _part("points")]
    for likeness in likenesses:
        for index, item in enumerate(old):
            alike = [other for other in added if likeness(other) == likeness(item)]
            if alike and index not in successors:
                successors[index] = added.pop(added.index(alike[0]))
    for index, (item, other) in enumerate(zip(old, new, strict=False)):  # renamed and also moved
        if index not in successors and other in added and item["type"] == other["type"]:
            successors[index] = added.pop(added.index(other))
    return successors, added


def _part(key: str) -> Callable[[Any], Any]:
    """A mask has no name, so any new one takes the place of one that has gone."""
    return lambda item: item.get(key) if isinstance(item, dict) else None


def _edit_item(editor: YamlEditor, keys: Keys, old: Any, new: Any) -> None:
    if not isinstance(new, dict):
        editor.set(keys, new)
        return
    for key, value in new.items():
        if old.get(key) != value:
            editor.set((*keys, key), value)
    for key in old.keys() - new.keys():
        editor.remove((*keys, key))


def without_defaults(section: msgspec.Struct) -> dict[str, Any]:
    values = msgspec.json.decode(msgspec.json.encode(section))
    shown = {key: values[key] for key in ("name", "type") if key in values}
    for field in msgspec.structs.fields(section):
        value, factory = getattr(section, field.name), field.default_factory
        if value != (field.default if factory is msgspec.NODEFAULT else factory()):
            nested = isinstance(value, msgspec.Struct)
            shown[field.name] = without_defaults(value) if nested else values[field.name]
    return shown
