"""Events and pictures as HTTP POSTs. No message holds the URL's path, a header, or the answer."""

import base64
import http.client
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple
from urllib.parse import SplitResult, quote, unquote, urljoin, urlsplit

from edged.config.outputs import Webhook, origin_of
from edged.core.events import Event, encode
from edged.outputs.destination import (
    DeliveryError,
    Destination,
    EventPicture,
    explain_network,
    trusting,
)

MAX_ANSWER_BYTES = 65536
MAX_REDIRECTS = 3
MAX_RETRY_AFTER = 300
REPEATING_REDIRECTS = (307, 308)
"""The others ask for a GET, which would lose the event."""
CONTENT_REFUSALS = (400, 409, 413, 415, 422)
"""These are about one request. Any other status would meet the next one too."""

_AS_TYPED = "%/?&=:@!$'()*+,;[]"


class _Response(NamedTuple):
    status: int
    location: str
    retry_after: str


class WebhookDestination(Destination[Webhook]):
    """Keeps its connection until `close`."""

    def __init__(self, name: str, settings: Webhook) -> None:
        super().__init__(name, settings)
        self._url = urlsplit(settings.url)
        self._timeout = settings.timeout
        self._tls = trusting("webhook.ca", settings.ca) if self._url.scheme == "https" else None
        headers = {"User-Agent": "edged", **_login(self._url), **settings.headers}
        self._headers = {header.title(): value for header, value in headers.items()}
        self._connection: http.client.HTTPConnection | None = None

    @property
    def title(self) -> str:
        return f"the webhook at {self.settings.address}"

    def send(self, event: Event) -> None:
        self._post(encode(event), "application/json", event["id"])

    def send_picture(self, picture: EventPicture) -> None:
        self._post(picture.jpeg, "image/jpeg", picture.event_id)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None

    def _post(self, body: bytes, content_type: str, event_id: str) -> None:
        headers = {**self._headers, "Content-Type": content_type, "Edged-Event-Id": quote(event_id)}
        url = self._url
        for _ in range(MAX_REDIRECTS + 1):
            answer = self._exchange(url, body, headers)
            if 200 <= answer.status < 300:
                return
            if answer.status not in REPEATING_REDIRECTS:
                raise _refusal(answer)
            url = _within(url, answer.location)
        raise DeliveryError("it redirects in a circle")

    def _exchange(self, url: SplitResult, body: bytes, headers: dict[str, str]) -> _Response:
        reused = self._connection is not None
        target = quote(f"{url.path or '/'}{url.query and '?'}{url.query}", safe=_AS_TYPED)
        try:
            connection = self._connection or self._connect()
            with _cut_off(connection.sock, self._timeout):
                connection.request("POST", target, body, headers)
                response = connection.getresponse()
                with suppress(OSError, http.client.HTTPException):  # the status has said it all
                    response.read(MAX_ANSWER_BYTES)
        except (OSError, ValueError, http.client.HTTPException) as error:
            self.close()
            if reused and isinstance(error, ConnectionError):  # it had closed the idle connection
                return self._exchange(url, body, headers)
            raise DeliveryError(_explain(error)) from None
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


def _within(url: SplitResult, location: str) -> SplitResult:
    with suppress(ValueError):
        moved = urlsplit(urljoin(url.geturl(), location))
        if origin_of(moved) == origin_of(url):
            return moved
    raise DeliveryError("it redirects to another server; put the final address in webhook.url")


def _refusal(answer: _Response) -> DeliveryError:
    reason = f"it answers {answer.status} {http.client.responses.get(answer.status, '')}".strip()
    if 300 <= answer.status < 400:
        reason += "; put the final address in webhook.url"
    elif answer.status in (401, 403, 404, 405):
        reason += "; check webhook.url and webhook.headers"
    wait = float(answer.retry_after) if answer.retry_after.isdecimal() else 0
    refused = answer.status in CONTENT_REFUSALS
    return DeliveryError(reason, refused=refused, retry_after=min(wait, MAX_RETRY_AFTER))


def _explain(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        cause = error.verify_message.rstrip(".")
        return f"its certificate is not trusted ({cause}); check webhook.ca and the clock"
    if isinstance(error, ssl.SSLError):
        return "the TLS handshake failed; check that this port speaks HTTPS"
    if isinstance(error, http.client.RemoteDisconnected):
        return "it hung up without an answer"
    if isinstance(error, OSError | UnicodeError):
        return explain_network(error)
    return "its answer is not HTTP"
