"""Cameras, destinations and the site's settings, as the web page may change them.

Whoever has the page's login must not gain the box by it. So nothing here can name a file, a device,
a command or a variable, and no stored password goes to another host.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import unquote, urlsplit

import msgspec
from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import asdict, replace

from edged.config.camera import Camera, Side
from edged.config.document import YamlMapping, YamlScalar
from edged.config.edit import LISTS, drawing_of, require_still_named, turned, write_drawing
from edged.config.outputs import Notify
from edged.config.problems import ConfigProblem, Keys
from edged.config.rules import Location
from edged.config.saving import Check, ConfigFile
from edged.config.schema import ANY_PORT, Config
from edged.config.secrets import redact
from edged.config.sources import SCHEMES, read_source, split_login
from edged.config.values import check_camera_name, check_name
from edged.config.yaml_editor import Block, YamlEditor

Typed = Annotated[str, Meta(max_length=2048)]
Names = Annotated[list[Typed], Meta(max_length=256)]

SERVICES = (
    *("ntfy", "tgram", "pover", "mailto", "gotify", "signal", "matrix", "discord", "slack", "bark"),
    *("pbul", "twilio", "whatsapp", "hassio", "mmost", "rocket", "apprise", "json", "form"),
)
"""Also with an `s`, for TLS. Some others of Apprise's act on this machine itself."""
_NAMES_A_FILE = re.compile("template|pgp|file|cert|path|store", re.IGNORECASE)
_OF_THE_OLD_HOST = "fingerprint", "ca", "clip_source", "clip_username", "clip_password"


class CameraChange(msgspec.Struct, forbid_unknown_fields=True):
    """What is left out stays as it is. An empty `password` is none."""

    source: Typed | None = None
    username: Typed | None = None
    password: Typed | None = None
    clip_source: Typed | None = None
    fingerprint: Typed | None = None
    max_size: tuple[Side, Side] | None = None
    fps: float | None = None
    rotate: Literal[0, 90, 180, 270] | None = None
    clips: bool | None = None


class NotifyChange(msgspec.Struct, forbid_unknown_fields=True):
    url: Typed | None = None
    cameras: Names | None = None
    labels: Names | None = None
    pictures: bool | None = None


class SettingsChange(msgspec.Struct, forbid_unknown_fields=True):
    location: Location | UnsetType | None = UNSET
    timezone: Typed | UnsetType | None = UNSET
    page_url: Typed | UnsetType | None = UNSET


def network_source(typed: str) -> tuple[str, str | None, str | None]:
    """The URL without its login, the user name and the password. Raises ConfigProblem."""
    typed = typed.strip()
    if typed.lower().partition("://")[0] not in SCHEMES or "://" not in typed:
        raise ConfigProblem(
            "the page takes only network cameras, such as rtsp://192.0.2.10/stream1"
        )
    _refuse_variables(typed)
    return split_login(read_source(typed, Path("/"), variables=False))


def login_for(
    old: Camera | None, source: str, username: str | None, password: str | None
) -> tuple[str | None, str | None]:
    """What was typed, or else the stored login if the host is the same. Raises ConfigProblem."""
    _refuse_variables(username or "")
    if not all(text.isprintable() for text in (username or "", password or "")):
        raise ConfigProblem("a login cannot hold a line break or another control character")
    if old and password is None and old.password:
        if not is_same_host(old.source, source):
            raise ConfigProblem("the address has changed, so the password must be typed again")
        password = old.password
    return (old.username if old and username is None else username) or None, password or None


def is_same_host(one: str, other: str) -> bool:
    return "://" in one and urlsplit(one.lower())[:2] == urlsplit(other.lower())[:2]


def save_camera(file: ConfigFile, name: str, change: CameraChange, check: Check) -> None:
    """Raises ConfigProblem for what was typed."""
    old = file.config.cameras.get(name)
    if old is None:
        check_camera_name(name)
        _check_new_name(name, file.config.cameras)
    given = {key: value for key, value in asdict(change).items() if value is not None}
    values = given | (
        _connection(old, change)
        if given.keys() & {"source", "username", "password", "clip_source"} or not old
        else {}
    )
    upright = turned(old, change.rotate) if old and change.rotate is not None else old

    def edit(editor: YamlEditor) -> None:
        written = {}
        for key, value in values.items():
            present = editor.written(("cameras", name, key))
            text = present.text if isinstance(present, YamlScalar) else ""
            if not (old and text and value == getattr(old, key) and not _holds_login(key, text)):
                written[key] = _as_written(file, key, value, text)
        _set_entry(editor, "cameras", name, written)
        if old and upright:
            before = drawing_of(old)
            in_place = {key: range(len(getattr(before, key))) for key in LISTS}
            write_drawing(editor, name, before, drawing_of(upright), in_place)
        if file.config.web is None:  # or the page would be gone after the next start
            editor.set(("web",), {"port": ANY_PORT})

    def is_as_meant(after: Config) -> bool:
        new = after.cameras[name]
        others = _without(after.cameras, name) == _without(file.config.cameras, name)
        own = all(
            getattr(new, key) == values[key] for key in values.keys() & {"source", "password"}
        )
        return (
            own
            and (upright is None or drawing_of(new) == drawing_of(upright))
            and others
            and replace(after, cameras=file.config.cameras, web=file.config.web) == file.config
        )

    file.change(edit, is_as_meant, check)


def save_destination(file: ConfigFile, name: str, change: NotifyChange, check: Check) -> None:
    old = file.config.notify.get(name)
    if old is None:
        check_name(name)
        _check_new_name(name, file.config.notify)
    values = {key: value for key, value in asdict(change).items() if value is not None}
    if change.url is not None or old is None:
        values["url"] = file.secret(service_url(change.url or ""))
    values = {key: None if value == [] else value for key, value in values.items()}

    def edit(editor: YamlEditor) -> None:
        if old and not isinstance(short := editor.written(("notify", name)), YamlMapping):
            editor.set(("notify", name), Block(url=short))
        _set_entry(editor, "notify", name, values)

    def is_as_meant(after: Config) -> bool:
        others = _without(after.notify, name) == _without(file.config.notify, name)
        return (
            name in after.notify
            and others
            and replace(after, notify=file.config.notify) == file.config
        )

    file.change(edit, is_as_meant, check)


def service_url(typed: str) -> str:
    url = typed.strip()
    _refuse_variables(url)
    try:
        service = Notify(url=url).service
    except ValueError:
        raise ConfigProblem("that is not an Apprise URL, such as ntfys://ntfy.sh/TOPIC") from None
    if service not in SERVICES and service.removesuffix("s") not in SERVICES:
        raise ConfigProblem(f"the page takes {', '.join(SERVICES)}; add other services in the file")
    if any(map(_NAMES_A_FILE.search, re.findall(r"[?&;]([^=?&;]*)=", unquote(url)))):
        raise ConfigProblem("a URL whose options name a file can be added only in the config file")
    return url


def remove_entry(
    file: ConfigFile, section: Literal["cameras", "notify"], name: str, check: Check
) -> None:
    wanted = replace(file.config, **{section: _without(getattr(file.config, section), name)})
    require_still_named(wanted)

    def edit(editor: YamlEditor) -> None:
        if getattr(wanted, section):
            editor.remove((section, name), with_comment=True)
        else:
            editor.set((section,), {})

    file.change(edit, lambda after: after == wanted, check)


def save_settings(file: ConfigFile, change: SettingsChange, check: Check) -> None:
    old = file.config
    places: dict[Keys, Any] = {
        ("location",): change.location
        if change.location is UNSET
        else msgspec.to_builtins(change.location),
        ("timezone",): change.timezone,
        ("web", "url"): change.page_url,
    }

    def edit(editor: YamlEditor) -> None:
        if change.page_url and not isinstance(editor.written(("web",)), YamlMapping):
            editor.set(("web",), Block(port=old.web.port if old.web else ANY_PORT))
        for keys, value in places.items():
            if value is not UNSET:
                _set_or_remove(editor, keys, value or None)

    def is_as_meant(after: Config) -> bool:
        same_page = not (old.web and after.web) or replace(after.web, url=old.web.url) == old.web
        return (
            same_page
            and replace(after, location=old.location, timezone=old.timezone, web=old.web) == old
        )

    file.change(edit, is_as_meant, check)


def _connection(old: Camera | None, change: CameraChange) -> dict[str, Any]:
    """The keys that say where a camera is and how to log in, with None for those that must go."""
    source, username, password = network_source(
        old.source if old and change.source is None else change.source or ""
    )
    typed = (username or change.username), (change.password if password is None else password)
    values: dict[str, Any] = {"source": source}
    values["username"], values["password"] = login_for(old, source, *typed)
    if old and not is_same_host(old.source, source):
        values |= dict.fromkeys(_OF_THE_OLD_HOST) | {"fingerprint": change.fingerprint}
    elif old and old.clip_source and _shares_login(old):
        values |= {"clip_source": old.clip_source, "clip_username": None, "clip_password": None}
    if change.clip_source is not None:
        clip_source = network_source(change.clip_source)[0] if change.clip_source else None
        if clip_source and not is_same_host(source, clip_source):
            raise ConfigProblem("on the page, `clip_source` must have the address of `source`")
        values |= {"clip_source": clip_source, "clip_username": None, "clip_password": None}
    return values


def _shares_login(camera: Camera) -> bool:
    same_login = (camera.clip_username, camera.clip_password) == (camera.username, camera.password)
    return same_login and is_same_host(camera.source, camera.clip_source or "")


def _holds_login(key: str, text: str) -> bool:
    return key.endswith("source") and "@" in text


def _as_written(file: ConfigFile, key: str, value: Any, before: str) -> Any:
    """Some cameras take their password in the path. So may have a variable there, `before`."""
    is_url = value and key.endswith("source")
    is_secret = is_url and (redact(value) != value or "${" in before.rpartition("@")[2])
    return file.secret(value) if is_secret or (value and key == "password") else value


def _set_entry(editor: YamlEditor, section: str, name: str, values: dict[str, Any]) -> None:
    entries = editor.written((section,))
    fresh = Block({key: value for key, value in values.items() if value is not None})
    if not (isinstance(entries, YamlMapping) and entries.entries):
        editor.set((section,), Block({name: fresh}))
    elif editor.written((section, name)) is None:
        editor.set((section, name), fresh)
    else:
        for key, value in values.items():
            _set_or_remove(editor, (section, name, key), value)


def _set_or_remove(editor: YamlEditor, keys: Keys, value: Any) -> None:
    if value is not None:
        editor.set(keys, value)
    elif editor.written(keys) is not None:
        editor.remove(keys)


def _check_new_name(name: str, taken: dict[str, Any]) -> None:
    _refuse_variables(name)
    if name != name.strip():
        raise ConfigProblem("a name cannot begin or end with a space")
    if alike := [other for other in taken if other.casefold() == name.casefold()]:
        raise ConfigProblem(f"there is already one named {alike[0]}")


def _refuse_variables(text: str) -> None:
    if "${" in text:
        raise ConfigProblem("${ can be used only in the config file, and in a password's own field")


def _without(entries: dict[str, Any], name: str) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if key != name}
