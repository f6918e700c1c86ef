"""A camera's source: a file, a device, or a URL whose password may be typed raw or encoded."""

import ipaddress
import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from edged.config.problems import ConfigProblem, shown, suggest
from edged.config.variables import expand

SCHEMES = ("rtsp", "rtsps", "http", "https", "rtmp", "rtmps")
TLS_PORTS = {"rtsps": 322, "https": 443, "rtmps": 443}

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+]{0,15})://(.*)", re.DOTALL)
_ADDRESS = re.compile(r"(?P<host>[\w.-]+|\[[\w:.%]+\])(?::(?P<port>0*\d{1,5}))?(?=[/?]|$)")
_ESCAPE = re.compile("%[0-9A-Fa-f]{2}")
_USE_KEYS = "Take the login out of the URL, and give it as the camera's `username` and `password`"


class TlsAddress(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def tls_address(source: str) -> TlsAddress | None:
    """Where a source's certificate belongs; None if it has none."""
    if (usual_port := TLS_PORTS.get(source.partition("://")[0])) is None:
        return None
    url = urlsplit(source)
    return TlsAddress(url.hostname, url.port or usual_port) if url.hostname else None


def read_fingerprint(typed: str) -> str:
    """With or without the colons that browsers and openssl show. Raises ValueError."""
    digits = re.sub("[: ]", "", typed).lower()
    if not re.fullmatch("[0-9a-f]{64}", digits):
        raise ValueError("a fingerprint is the certificate's SHA-256: 64 hexadecimal digits")
    return digits


def absolute_path(text: str, folder: Path) -> str:
    if file_url := re.fullmatch("file://(?:localhost(?=/))?(.*)", text, re.IGNORECASE):
        text = unquote(file_url[1])
    if re.search("[\0-\x1f]", text):
        raise ConfigProblem("a path cannot hold a line break or another control character")
    if re.match(r"[A-Za-z]:\\", text):
        raise ConfigProblem("this is a Windows path", "Give the file's path on this machine.")
    path = folder / os.path.expanduser(text)  # noqa: PTH111  (Path's raises for an unknown ~user)
    # A link keeps its name: /dev/v4l/by-id/... outlives the /dev/videoN that it points to.
    return str(path.parent.resolve() / path.name if ".." in path.parts else path)


def read_source(written: str, folder: Path, *, variables: bool = True) -> str:
    """An absolute path, or a URL with its login, if any, in the standard percent-encoding."""
    written = written.strip()
    url = _URL.fullmatch(written)
    if variables and not (url and "@" in written):
        # The variables may hold the whole URL, so its structure shows only once they are in.
        return read_source(expand(written), folder, variables=False)
    if not url or url[1].lower() == "file":
        return _file(expand(written) if variables else written, folder)
    scheme, rest = url[1].lower(), url[2]
    if scheme not in SCHEMES:
        raise ConfigProblem(
            f"{shown(scheme)} is not a kind of URL for video", suggest(scheme, SCHEMES)
        )
    # While the URL is taken apart, a variable stands for a host, a port or part of a login alike.
    outline = re.sub(r"\$\{[\w.-]+\}", lambda name: "0" * len(name[0]), rest)
    start = _address_start(outline if variables else rest)
    address = expand(rest[start:]) if variables else rest[start:]
    _check_address(address)
    login = _encoded_login(rest[: start - 1], variables) if start else ""
    return f"{scheme}://{login}{address}"


def split_login(source: str) -> tuple[str, str | None, str | None]:
    """What `read_source` gave, as the source alone, the user name and the password."""
    url = re.fullmatch(r"(\w+://)([^:/?@]*)(?::([^/?@]*))?@(.*)", source)
    if not url:
        return source, None, None
    return url[1] + url[4], unquote(url[2]) or None, None if url[3] is None else unquote(url[3])


def _file(text: str, folder: Path) -> str:
    if not text:
        raise ConfigProblem(
            "the source is empty", "Give a URL, a device such as /dev/video0, or a file."
        )
    mistyped = rf"({'|'.join(SCHEMES)})(:|;?//)|(?!file://).*://|[^/]*:.*@|\d+(\.\d+){{3}}([:/]|$)"
    if re.match(mistyped, text, re.IGNORECASE):
        raise ConfigProblem(
            "this looks like a URL, but does not start like one",
            "Write it as rtsp://HOST/PATH. If it is a file, start it with ./",
        )
    return absolute_path(text, folder)


def _address_start(rest: str) -> int:
    """Where the host starts: after the one @ that can end the login, or at 0 if there is none."""
    username = rest.partition(":")[0]
    after_logins = [sign.end() for sign in re.finditer("@", rest)]
    starts = [0, *(start for start in after_logins if not re.search("[/?]", username[:start]))]
    hosts = {start: found["host"] for start in starts if (found := _ADDRESS.match(rest, start))}
    if len(hosts) <= 1:
        return next(iter(hosts), starts[-1])
    # No password holds `@192.0.2.1/`, but a parameter in the path can.
    numeric = [start for start, host in hosts.items() if _is_ip_address(host)]
    if len(numeric) == 1 and "=" not in rest[min(hosts) : numeric[0]]:
        return numeric[0]
    raise ConfigProblem(
        "the URL can be read in two ways: an @ may belong to the login or to the path",
        f"{_USE_KEYS}. Write an @ in the path as %40.",
    )


def _is_ip_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return False
    return True


def _check_address(text: str) -> None:
    address = _ADDRESS.match(text)
    if not address or not 0 < int(address["port"] or 1) < 65536:
        raise ConfigProblem(
            "the URL has no valid host and port",
            "Write it as rtsp://USER:PASSWORD@HOST:PORT/PATH, and in 'single quotes' if the "
            "password holds a space or a comma.",
        )
    if not text.isprintable() or " " in text:
        raise ConfigProblem(
            "the URL holds a space or a line break",
            "Write a space as %20. If the next line is a key, check its indentation and colon.",
        )


def _encoded_login(written: str, variables: bool) -> str:
    parts = [
        expand(part, _decoded) if variables else _decoded(part) for part in written.split(":", 1)
    ]
    if len(parts) == 1 and "%" not in written:
        parts = parts[0].split(":", 1)  # One variable can hold USER:PASSWORD.
    return ":".join(quote(part, safe="", errors="replace") for part in parts) + "@"


def _decoded(typed: str) -> str:
    """Decode what an encoder could have written, keep what it could not, and guess at nothing."""
    try:
        decoded = unquote(typed, errors="strict")
    except UnicodeDecodeError:
        return typed
    if decoded == typed or not decoded.isprintable():
        return typed
    needless_escape = any(
        re.match(r"[A-Za-z0-9]", unquote(code)) for code in _ESCAPE.findall(typed)
    )
    if needless_escape or re.search("[@/?#%]", _ESCAPE.sub("", typed)):
        raise ConfigProblem(
            "a % in the URL's login may be itself, or the start of a percent-encoded character",
            f"{_USE_KEYS}, which are used as written; or write each % of it as %25.",
        )
    return decoded
