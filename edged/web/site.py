"""What the routes share, and the page's view of the config."""

from __future__ import annotations

import asyncio
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from edged.config.camera import Camera
from edged.config.models import MOTION_LABEL
from edged.config.rules import Rule, rule_types
from edged.config.scalars import system_zone_name
from edged.config.schema import Config, Web
from edged.config.sources import tls_address
from edged.core.errors import EdgedError
from edged.evidence.history import History
from edged.models.classifying.assignments import classifier_answers
from edged.video.pins import Pins
from edged.web.access import Access
from edged.web.frames import LiveFrames, SharedWork
from edged.web.link import DaemonLink
from edged.web.replies import RefusalError

FOLDER = Path(__file__).with_name("static")
_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}

Saved = TypeVar("Saved")

STALE_S = 3.0
STALE_FRAMES = 2.5


class Assets:
    """The page's own files, held in memory so that an upgrade cannot mix two versions."""

    def __init__(self) -> None:
        paths = sorted(path for path in FOLDER.rglob("*") if path.suffix in _TYPES)
        self._files = {path.relative_to(FOLDER).as_posix(): path.read_bytes() for path in paths}
        self._version = hashlib.sha256(b"".join(self._files.values())).hexdigest()[:16]

    def serve(self, request: web.Request, name: str) -> web.Response:
        if name not in self._files:
            raise RefusalError(404, "there is no such file")
        headers = {"Cache-Control": "no-cache", "ETag": f'"{self._version}"'}
        if any(tag.value == self._version for tag in request.if_none_match or ()):
            return web.Response(status=304, headers=headers)
        kind = _TYPES[Path(name).suffix]
        return web.Response(
            body=self._files[name], headers=headers, content_type=kind, charset="utf-8"
        )


class Site:
    def __init__(self, link: DaemonLink) -> None:
        self.link = link
        self.access = Access(link)
        self.assets = Assets()
        self.frames = LiveFrames(link)
        self.history = History(link.state_dir)
        self.rerunning, self.probing, self.testing = asyncio.Lock(), asyncio.Lock(), asyncio.Lock()
        self._saving = asyncio.Lock()
        self._answers = {
            name: classifier_answers(each) for name, each in link.config.classifiers.items()
        }
        self._asking = SharedWork[Any](link.ask)

    @property
    def config(self) -> Web:
        return self.link.config.web or Web()

    async def status(self) -> dict[str, Any]:
        status: dict[str, Any] = await self._asking.result("status")
        return status

    async def save(self, write: Callable[[Path], Saved]) -> tuple[Saved, dict[str, list[str]]]:
        """Change the config file, and reload. Also gives the keys that need a restart."""
        if (path := self.link.config_path) is None:
            raise RefusalError(422, "edged is running without a config file, so it cannot save")
        async with self._saving:
            saved = await asyncio.to_thread(write, path)
            try:
                outcome = await self.link.ask("reload")
            except EdgedError as error:
                raise EdgedError(f"{path} was saved, but is not in force: {error}") from None
        return saved, {"needs_restart": outcome["needs_restart"]}

    def pinned(self, camera: Camera) -> str | None:
        """The certificate that a stored password may be shown to."""
        place = tls_address(camera.source)
        return camera.fingerprint or (
            Pins(self.link.state_dir).fingerprint(str(place)) if place else None
        )

    def camera_name(self, request: web.Request) -> str:
        name = request.match_info["camera"]
        if name not in self.link.config.cameras:
            raise RefusalError(404, "no camera has that name")
        return name

    def describe(self) -> dict[str, Any]:
        """Built key by key, so that no address or login can ever slip in."""
        config = self.link.config
        return {
            "node": config.node,
            "locked": True,
            "timezone": config.timezone or system_zone_name(),
            "history": config.evidence.history,
            "editable": self.link.config_path is not None,
            "location": config.location,
            "page_url": self.config.url,
            "attributes": self._answers,
            "labels": list(dict.fromkeys([*config.tracked_labels, MOTION_LABEL])),
            "rule_types": {name: _describe_type(cls) for name, cls in rule_types().items()},
            "cameras": [_describe(name, config) for name in config.cameras],
        }


SITE = web.AppKey("site", Site)


def _describe_type(cls: type[Rule]) -> dict[str, Any]:
    """The `defaults` of its own keys, and of the `common` ones. None is for one that has none."""
    defaults = {
        field.encode_name: None if field.default is msgspec.NODEFAULT else field.default
        for field in msgspec.structs.fields(cls)
        if field.name != "points"
    }
    common = {key: defaults.pop(key) for key in Rule.__struct_fields__}
    return {
        **msgspec.structs.asdict(cls.display),
        "shape": cls.shape,
        "per_label": cls.per_label,
        "defaults": defaults,
        "common": common,
    }


def _describe(name: str, config: Config) -> dict[str, Any]:
    camera = config.cameras[name]
    return {
        "name": name,
        "rules": camera.rules,
        "masks": camera.masks,
        "privacy": camera.privacy,
        "fps": camera.fps,
        "rotate": camera.rotate,
        "clips": name in config.clip_cameras,
        "has_password": bool(camera.password),
        "sleep": camera.sleep,
        "stale_after": max(STALE_S, STALE_FRAMES / camera.fps),
    }
