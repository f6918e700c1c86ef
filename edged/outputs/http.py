"""Requests to a URL in the config. No message holds the URL's path, a header, or the answer."""

import base64
import http.client
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple
from urllib.parse import SplitResult, quote, unquote, urljoin, urlsplit

from edged.config.outputs import HttpSettings, origin_of
from edged.outputs.destination import (
    DeliveryError,
    explain_network,
    trusting,
)

MAX_ANSWER_BYTES = 65536
MAX_REDIRECTS = 3
MAX_RETRY_AFTER = 300
REDIRECTS = (301, 302, 303, 307, 308)
REPEATING_REDIRECTS = (307, 308)
"""The others ask for a GET, which would lose the body."""
CONTENT_REFUSALS = (400, 409, 413, 415, 422)
"""These are about one request. Any other status would meet the next one too."""

_AS_TYPED = "%/?&=:@!$'()*+,;[]"


class _Response(NamedTuple):
    status: int
    location: str
    retry_after: str


class HttpClient:
    """Keeps its connection until `close`. It raises DeliveryError, and uses no proxy."""

    def __init__(self, section: str, settings: HttpSettings, key: str = "url") -> None:
        """`section` is where the config has the settings, and `key` names the URL among them."""
        self._section, self._url_key = section, f"{section}.{key}"
        self._url = urlsplit(getattr(settings, key))
        self._timeout = settings.timeout
        self._tls = trusting(f"{section}.ca", settings.ca) if self._url.scheme == "https" else None
        headers = {"User-Agent": "edged", **_login(self._url), **settings.headers}
        self._headers = {header.title(): value for header, value in headers.items()}
        self._connection: http.client.HTTPConnection | None = None

    def connect(self) -> None:
        """For a caller that must know whether a request can have arrived."""
        try:
            self._connect()
        except (OSError, ValueError) as error:
            self.close()
            raise DeliveryError(_explain(error, self._section)) from None

    def request(self, method: str, body: bytes | None = None, **headers: str) -> None:
        all_headers = self._headers | {
            name.replace("_", "-").title(): headers[name] for name in headers
        }
        url, followed = self._url, REDIRECTS if method == "GET" else REPEATING_REDIRECTS
        for _ in range(MAX_REDIRECTS + 1):
            answer = self._exchange(method, url, body, all_headers)
            if 200 <= answer.status < 300:
                return
            if answer.status not in followed:
                raise self._refusal(answer)
            url = self._within(url, answer.location)
        raise DeliveryError("it redirects in a circle")

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None

    def _exchange(
        self, method: str, url: SplitResult, body: bytes | None, headers: dict[str, str]
    ) -> _Response:
        reused = self._connection is not None
        target = quote(f"{url.path or '/'}{url.query and '?'}{url.query}", safe=_AS_TYPED)
        try:
            connection = self._connection or self._connect()
            with _cut_off(connection.sock, self._timeout):
                connection.request(method, target, body, headers)
                response = connection.getresponse()
                with suppress(OSError, http.client.HTTPException):  # the status has said it all
                    response.read(MAX_ANSWER_BYTES)
        except (OSError, ValueError, http.client.HTTPException) as error:
            self.close()
            if reused and isinstance(error, ConnectionError):  # it had closed the idle connection
                return self._exchange(method, url, body, headers)
            raise DeliveryError(_explain(error, self._section)) from None
        if response.will_close or not response.isclosed():
            response.close()
            self.close()
        told = (response.getheader(name, "") for name in ("Location", "Retry-After"))
        return _Response(response.status, *told)

    def _connect(self) -> http.client.HTTPConnection:
        _, host, port = origin_of(self._url)
        if self._tls is None:
            self._connection = http.client.HTTPConnection(host, port, self._timeout)
        else:
            self._connection = http.client.HTTPSConnection(
                host, port, timeout=self._timeout, context=self._tls
            )
        self._connection.connect()
        return self._connection

    def _within(self, url: SplitResult, location: str) -> SplitResult:
        with suppress(ValueError):
            moved = urlsplit(urljoin(url.geturl(), location))
            if origin_of(moved) == origin_of(url):
                return moved
        raise DeliveryError(
            f"it redirects to another server; put the final address in {self._url_key}"
        )

    def _refusal(self, answer: _Response) -> DeliveryError:
        status = answer.status
        reason = f"it answers {status} {http.client.responses.get(status, '')}".strip()
        if 300 <= status < 400:
            reason += f"; put the final address in {self._url_key}"
        elif status in (401, 403, 404, 405):
            reason += f"; check {self._url_key} and {self._section}.headers"
        wait = float(answer.retry_after) if answer.retry_after.isdecimal() else 0
        refused = status in CONTENT_REFUSALS
        return DeliveryError(reason, refused=refused, retry_after=min(wait, MAX_RETRY_AFTER))


@contextmanager
def _cut_off(stream: socket.socket, seconds: float) -> Iterator[None]:
    """A socket's own timeout starts afresh with every byte that trickles in."""
    expired = threading.Event()

    def cut() -> None:
        expired.set()
        with suppress(OSError):
            socket.socket.shutdown(stream, socket.SHUT_RDWR)  # beneath any TLS

    timer = threading.Timer(seconds, cut)
    timer.daemon = True
    timer.start()
    try:
        yield
    except (OSError, http.client.HTTPException):
        if expired.is_set():
            raise TimeoutError from None
        raise
    finally:
        timer.cancel()


def _login(url: SplitResult) -> dict[str, str]:
    if url.username is None:
        return {}
    login = f"{unquote(url.username)}:{unquote(url.password or '')}"
    return {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}


def _explain(error: Exception, section: str) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        cause = error.verify_message.rstrip(".")
        return f"its certificate is not trusted ({cause}); check {section}.ca and the clock"
    if isinstance(error, ssl.SSLError):
        return "the TLS handshake failed; check that this port speaks HTTPS"
    if isinstance(error, http.client.RemoteDisconnected):
        return "it hung up without an answer"
    if isinstance(error, OSError | UnicodeError):
        return explain_network(error)
    return "its answer is not HTTP"
