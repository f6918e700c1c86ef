"""Saving one camera's rules and masks into the config file, as a careful person would."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec.structs import replace

from edged.config.camera import Camera
from edged.config.document import YamlList
from edged.config.load import LoadedConfig, load_bytes, load_config, load_text
from edged.config.problems import ConfigProblem, Keys
from edged.config.schema import Config
from edged.config.text import MAX_FILE_BYTES, as_typed, plain_text, read_bytes, readings_of_tabs
from edged.config.variables import secrets_beside
from edged.config.yaml_editor import YamlEditor
from edged.config.yaml_writer import to_yaml
from edged.core.errors import ConfigError, EdgedError
from edged.core.whole_file import open_whole


class ChangedMeanwhileError(EdgedError):
    """The file is no longer the one that the drawing was read from."""


class CameraEdit(msgspec.Struct, forbid_unknown_fields=True):
    rules: list[dict[str, Any]]
    """With the keys of the config. Those that have their default may be left out."""
    masks: list[Any]
    revision: str = ""


def drawing_of(camera: Camera) -> CameraEdit:
    masks = [[list(point) for point in mask] for mask in camera.masks]
    return CameraEdit([_without_defaults(rule) for rule in camera.rules], masks)


def read_drawing(path: Path, camera: str) -> CameraEdit:
    revision, loaded = _read(path, camera)
    return replace(drawing_of(loaded.config.cameras[camera]), revision=revision)


def drawing_as_yaml(drawing: CameraEdit) -> str:
    """To copy into a config, for a daemon that has no file."""
    drawing = drawing_of(_as_camera(drawing, None))
    editor = YamlEditor("rules: []\n")
    editor.set(("rules",), drawing.rules)
    if drawing.masks:
        editor.set(("masks",), drawing.masks)
    return editor.text


def with_drawing(config: Config, camera: str, drawing: CameraEdit) -> Config:
    """In memory only."""
    drawn = _as_camera(drawing, config)
    changed = replace(config.cameras[camera], rules=drawn.rules, masks=drawn.masks)
    return replace(config, cameras=config.cameras | {camera: changed})


def save_drawing(
    path: Path, camera: str, drawing: CameraEdit, check: Callable[[LoadedConfig], object]
) -> CameraEdit:
    """`check` sees the new config before it is written, and raises to refuse it."""
    revision, before = _read(path, camera)
    _check_unchanged(path, drawing.revision, revision)
    wanted = drawing_of(_as_camera(drawing, before.config))
    old = before.config.cameras[camera]
    drawn = drawing_of(old)

    def change(editor: YamlEditor) -> None:
        _edit_list(editor, ("cameras", camera, "rules"), drawn.rules, wanted.rules)
        _edit_list(editor, ("cameras", camera, "masks"), drawn.masks, wanted.masks)

    def is_as_meant(after: Config) -> bool:
        new = after.cameras[camera]
        undone = after.cameras | {camera: replace(new, rules=old.rules, masks=old.masks)}
        is_rest_kept = replace(after, cameras=undone) == before.config
        return is_rest_kept and _unordered(drawing_of(new)) == _unordered(wanted)

    content, after = _edited(path, change, is_as_meant)
    check(after)
    _check_unchanged(path, revision, _revision(path))
    _replace_file(path, content)
    return read_drawing(path, camera)


def _read(path: Path, camera: str) -> tuple[str, LoadedConfig]:
    revision, loaded = _revision(path), load_config(path)
    if camera not in loaded.config.cameras:
        raise ChangedMeanwhileError(f"{path} no longer has this camera")
    return revision, loaded


def _check_unchanged(path: Path, then: str, now: str) -> None:
    if then != now:
        raise ChangedMeanwhileError(f"{path} has changed since it was read; start again from it")


def _as_camera(drawing: CameraEdit, within: Config | None) -> Camera:
    """The drawing in its one clean form, by way of a config that holds little else."""
    camera = {"source": "file", "rules": drawing.rules, "masks": drawing.masks}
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


def _edited(
    path: Path, change: Callable[[YamlEditor], None], is_as_meant: Callable[[Config], bool]
) -> tuple[bytes, LoadedConfig]:
    """The new bytes are read back, so a YAML that defeats the edit is refused and never spoilt."""
    # A camera's name may be a variable.
    with secrets_beside(path), contextlib.suppress(ConfigProblem, yaml.YAMLError, UnicodeError):
        content = read_bytes(path)
        encoding = json.detect_encoding(content)
        original = content.decode(encoding, "surrogateescape")  # comments may hold any bytes
        *others, last = readings_of_tabs(plain_text(original))
        editor = YamlEditor(next((each for each in others if _loads(each, path)), last))
        change(editor)
        content = as_typed(editor.text, original).encode(encoding, "surrogateescape")
        if len(content) > MAX_FILE_BYTES:
            limit = f"{MAX_FILE_BYTES >> 20} MiB, a config's limit"
            raise ConfigError(f"{path} would grow past {limit}")
        if is_as_meant((after := load_bytes(content, path)).config):
            return content, after
    raise ConfigError(
        f"this change cannot be made safely in the way that {path} is written; "
        "copy the drawing into it as YAML"
    )


def _unordered(drawing: CameraEdit) -> tuple[dict[str, Any], list[Any]]:
    return {rule["name"]: rule for rule in drawing.rules}, sorted(drawing.masks)


def _edit_list(editor: YamlEditor, keys: Keys, old: list[Any], new: list[Any]) -> None:
    """Items keep their place in the file, whatever their order in `new`."""
    successors, added = _pair_up(old, new)
    if not added and successors == dict(enumerate(old)):
        return
    if not successors:
        if old:
            editor.set(keys, [])  # their comments go with them
        editor.set(keys, new)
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


def _pair_up(old: list[Any], new: list[Any]) -> tuple[dict[int, Any], list[Any]]:
    """What has become of each old item that stays, by its index, and the items that are new."""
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


def _without_defaults(section: msgspec.Struct) -> dict[str, Any]:
    values = msgspec.json.decode(msgspec.json.encode(section))
    shown = {key: values[key] for key in ("name", "type") if key in values}
    for field in msgspec.structs.fields(section):
        value, factory = getattr(section, field.name), field.default_factory
        if value != (field.default if factory is msgspec.NODEFAULT else factory()):
            nested = isinstance(value, msgspec.Struct)
            shown[field.name] = _without_defaults(value) if nested else values[field.name]
    return shown


def _loads(text: str, path: Path) -> bool:
    with contextlib.suppress(ConfigProblem):
        return bool(load_bytes(text.encode(errors="replace"), path))
    return False


def _revision(path: Path) -> str:
    """Of the file's identity, not of its content, which may hold a password."""
    try:
        status = path.stat()
    except OSError:
        return ""  # loading it says why
    identity = f"{status.st_ino} {status.st_mtime_ns} {status.st_size}"
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


def _replace_file(path: Path, content: bytes) -> None:
    target = path.resolve()
    try:
        old = target.stat()
        target.open("r+b").close()  # a file that was made read-only is not to be replaced
        with open_whole(target, old.st_mode & 0o777) as file:
            file.write(content)
            with contextlib.suppress(OSError):  # only root may give a file away
                os.fchown(file.fileno(), -1, old.st_gid)
                os.fchown(file.fileno(), old.st_uid, -1)
    except OSError as error:
        raise EdgedError(
            f"cannot write {path}: {error.strerror}. The daemon needs to own the file and to write "
            "in its folder; for the service, run `edged install-service --editable` and restart it."
        ) from None
