"""The config of the webhook. Its URL and its headers are secrets, so no message quotes them."""

import re
from typing import Annotated
from urllib.parse import SplitResult, urlsplit

from msgspec import Meta

from edged.config.mqtt import Text, is_host
from edged.config.output import OutputSettings
from edged.config.values import FilePath

PORTS = {"http": 80, "https": 443}
OWN_HEADERS = ("content-length", "content-type", "transfer-encoding", "edged-event-id")
SHORTEST_SECRET = 8
"""Characters. Masking anything shorter wherever it occurs would garble the log."""


class Webhook(OutputSettings, frozen=True, kw_only=True):
    url: Text
    headers: Annotated[dict[str, Text], Meta(max_length=32)] = {}
    ca: FilePath | None = None
    """The authority that signed the server's certificate; by default, the system's."""
    timeout: Annotated[float, Meta(ge=0.1, le=120, extra={"unit": "seconds"})] = 10.0

    def __post_init__(self) -> None:
        if not _is_web_address(self.url):
            raise ValueError("`url` must be an address such as https://example.com/hook")
        for name, value in self.headers.items():
            if not re.fullmatch(r"[\w.-]+", name, re.ASCII) or not re.fullmatch("[ -~]*", value):
                raise ValueError("`headers` must be `Name: value` pairs of one line, in ASCII")
            if name.lower() in OWN_HEADERS:
                raise ValueError(f"`headers` cannot hold {name}, which edged sets")

    def __repr__(self) -> str:
        return f"Webhook(at {self.address})"

    @property
    def address(self) -> str:
        """All of the URL that may be shown."""
        _, host, port = origin_of(urlsplit(self.url))
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    @property
    def secrets(self) -> list[str]:
        url = urlsplit(self.url)
        parts = (url.password or "", url.path, url.query, *self.headers.values())
        return [part for part in parts if len(part) >= SHORTEST_SECRET]


def origin_of(url: SplitResult) -> tuple[str, str, int]:
    """Raises ValueError for a bad port."""
    return url.scheme, url.hostname or "", url.port or PORTS.get(url.scheme, 0)


def _is_web_address(text: str) -> bool:
    try:
        url = urlsplit(text)
        scheme, host, _ = origin_of(url)
    except ValueError:
        return False
    return scheme in PORTS and is_host(host) and url.port != 0 and text.isprintable()
