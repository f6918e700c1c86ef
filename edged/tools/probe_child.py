"""Probes a camera for the web page, in a process of its own that can be ended at any time."""

import sys
from contextlib import closing
from urllib.parse import urlsplit

import cv2
import msgspec
import numpy as np
from msgspec.structs import replace

from edged.config.camera import Camera
from edged.config.edit import turned
from edged.config.secrets import redact
from edged.core import linux
from edged.core.errors import SourceError
from edged.core.picture import Picture, picture_bytes
from edged.core.source import Capture, LinkState
from edged.tools.discovery import Address, discover
from edged.tools.first_config import size_to_reserve
from edged.video.ingest import Ingest
from edged.web.probe import ProbeRequest, ProbeResult

PICTURE_SIZE = 800, 800


def probe(request: ProbeRequest) -> ProbeResult:
    found = discover(
        Address(None, request.source, request.username, request.password, request.fingerprint)
    )
    address, urls = found.address, [found.source.url, found.main.url if found.main else ""]
    camera = replace(
        address.camera(""), source=urls[0], max_size=PICTURE_SIZE, rotate=request.rotate
    )
    for known in request.private:
        hosts = (known.source, known.clip_source or known.source)
        if known == request.own or {*map(_stream, hosts)} & {*map(_stream, filter(None, urls))}:
            zones = turned(known, request.rotate).privacy
            camera = replace(camera, privacy=[*camera.privacy, *zones])
    return ProbeResult(
        source=urls[0],
        clip_source=urls[1],
        fingerprint=address.fingerprint,
        max_size=size_to_reserve(found.source.info),
        description=str(found),
        picture=_picture(camera) if found.source.info.size else None,
    )


def _stream(url: str) -> tuple[str, str]:
    """Without its query, which may differ for one and the same picture."""
    return urlsplit(url.lower())[1:3]


def _picture(camera: Camera) -> bytes | None:
    with closing(Ingest(camera, live=True).read()) as items:
        for item in items:
            if isinstance(item, Capture) and item.fill:
                picture = Picture.over(np.empty(picture_bytes(*item.size), np.uint8), *item.size)
                item.fill(picture)
                return cv2.imencode(".jpg", picture.bgr())[1].tobytes()
            if isinstance(item, LinkState) and item.state == "offline":
                break
    return None


def main() -> None:
    linux.die_with(int(sys.argv[1]))
    request = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=ProbeRequest)
    try:
        result = probe(request)
    except SourceError as error:
        result = ProbeResult(problem=redact(str(error), [request.password or ""]))
    sys.stdout.buffer.write(msgspec.msgpack.encode(result))


if __name__ == "__main__":
    main()
