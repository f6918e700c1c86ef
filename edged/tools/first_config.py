"""The text of a first config, and the secrets that it refers to."""

from __future__ import annotations

import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from edged.config.camera import AUTO, SOFTWARE, Camera
from edged.config.outputs import Mqtt, Notify
from edged.config.secrets import redact
from edged.config.variables import secrets_folder
from edged.config.yaml_writer import to_yaml
from edged.tools.camera_probe import StreamInfo
from edged.tools.certificate import self_signed
from edged.tools.discovery import FoundCamera
from edged.video.hardware.commands import chosen

WEB_PORT = 8080
WEB_PASSWORD = "WEB_PASSWORD"
WEB_CERT, WEB_KEY = "web-cert.pem", "web-key.pem"
HARDWARE_PIXELS = 1280 * 720  # below this, a child process costs about what it saves
SMALLEST_SIDE = 32


def size_to_reserve(info: StreamInfo) -> tuple[int, int] | None:
    """The stream's, if that saves memory."""
    size, usual = info.reshaped or info.size, Camera(source="").max_size
    saves = size and min(size) >= SMALLEST_SIDE and size[0] * size[1] < usual[0] * usual[1]
    return size if saves else None


class FirstConfig:
    def __init__(
        self,
        cameras: Mapping[str, FoundCamera],
        broker: Mqtt | None,
        notify: Sequence[Notify] = (),
        *,
        lan: bool,
        path: Path,
    ) -> None:
        self._path = path
        self.secrets: dict[str, str] = {}
        """By the name of the variable, which is also that of its file."""
        self._lines = [
            *self._web(path, lan),
            "",
            *self._notify(notify),
            "",
            *self._broker(broker),
            "",
            "cameras:" if cameras else "cameras:  # add them on the web page",
        ]
        for name, found in cameras.items():
            self._lines += self._camera(name, found)

    def text(self) -> str:
        head = ["# Written by `edged init`. Every key is explained in edged's docs/config.md."]
        if self.secrets:
            folder = secrets_folder(self._path).name
            head.append(f"# Each variable below is a file in {folder}, which only you can read.")
        return "\n".join([*head, "", *self._lines, ""])

    def _web(self, path: Path, lan: bool) -> Iterator[str]:
        yield "web:  # live pictures, past alarms, and an editor for lines and zones"
        yield f"  port: {WEB_PORT}"
        if lan:
            yield "  host: 0.0.0.0"
            yield f"  password: {self._secret(WEB_PASSWORD, secrets.token_urlsafe(12))}"
            self.secrets[WEB_CERT], self.secrets[WEB_KEY] = self_signed()
            folder = secrets_folder(path).name
            files = {"cert": f"{folder}/{WEB_CERT}", "key": f"{folder}/{WEB_KEY}"}
            yield f"  tls: {to_yaml(files)}"
            yield "  # For links in messages, give the address by which a phone reaches it:"
            yield f"  # url: https://192.0.2.5:{WEB_PORT}"
        else:
            yield "  # To reach it from other machines, add `host: 0.0.0.0` and a `password`."

    def _notify(self, destinations: Sequence[Notify]) -> Iterator[str]:
        if not destinations:
            yield "# For messages on your phone:"
            yield "# notify: {phone: {url: ntfys://ntfy.sh/A-TOPIC-THAT-NOBODY-CAN-GUESS}}"
            return
        yield "notify:"
        for number, destination in enumerate(destinations, start=1):
            yield f"  {'phone' if number == 1 else f'{destination.service}-{number}'}:"
            yield f"    url: {self._secret('NOTIFY_URL', destination.url)}"

    def _broker(self, broker: Mqtt | None) -> Iterator[str]:
        if not broker:
            yield "# For alarms over MQTT, and in Home Assistant:"
            yield "# mqtt: {host: broker.example}"
            return
        yield "mqtt:"
        yield f"  host: {to_yaml(broker.host)}"
        if broker.port:
            yield f"  port: {broker.port}"
        if broker.tls:
            yield "  tls: true"
        yield from self._login("  ", "MQTT", broker.username, broker.password)
        if not broker.takes_commands:
            yield "  # With no login, anyone on this broker could disarm. To allow that anyway,"
            yield "  # and get Home Assistant's Armed switches:"
            yield "  # commands: true"

    def _camera(self, name: str, found: FoundCamera) -> Iterator[str]:
        address, info = found.address, found.source.info
        stem = re.sub(r"^(?=\d|$)", "CAMERA_", re.sub(r"[^A-Z0-9]+", "_", name.upper()).strip("_"))
        stem = stem.removesuffix("_")
        yield f"  {to_yaml(name)}:"
        yield f"    source: {self._url(stem, found.source.url)}  # {info}"
        if found.main:
            yield f"    clip_source: {self._url(stem, found.main.url)}  # {found.main.info}"
        yield from self._login("    ", stem, address.username, address.password)
        if address.fingerprint:
            yield f'    fingerprint: "{address.fingerprint}"  # of its certificate'
        if size := size_to_reserve(info):
            yield f"    max_size: {size[0]}x{size[1]}  # memory is reserved by this"
        if info.pixels >= HARDWARE_PIXELS and chosen(AUTO) != SOFTWARE:
            yield f"    decoder: {AUTO}  # the board's video decoder"
        yield "    rules: []  # draw them on the web page; until then, each object is reported"

    def _login(
        self, indent: str, stem: str, username: str | None, password: str | None
    ) -> Iterator[str]:
        if username:
            yield f"{indent}username: {to_yaml(username)}"
        if username and password:
            yield f"{indent}password: {self._secret(f'{stem}_PASSWORD', password)}"

    def _url(self, stem: str, url: str) -> str:
        """Some cameras take their password in the path."""
        return to_yaml(url) if redact(url) == url else self._secret(f"{stem}_URL", url)

    def _secret(self, wish: str, value: str) -> str:
        name, number = wish, 1
        while name in self.secrets:
            number += 1
            name = f"{wish}_{number}"
        self.secrets[name] = value
        return f"${{{name}}}"
