"""Who may look: the secrets, the cookie that a login earns, and slowed guessing."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import hmac
import logging
import math
import os
import secrets
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
from aiohttp import web

from edged.core.whole_file import write_whole
from edged.web.link import DaemonLink
from edged.web.own_secret import read_private
from edged.web.replies import RefusalError

log = logging.getLogger(__name__)

LOGINS_FILE = "web-logins.json"
VERSION = 1
LOGIN_S = 30 * 86400
MAX_LOGINS = 256
DISK_TIMEOUT_S = 2.0

FREE_GUESSES = 5
GUESS_INTERVAL_S = 10.0
MAX_GUESSERS = 64

Admission = Callable[[], bool]
"""Whether the login that a request came with is still good."""
ADMISSION = web.RequestKey[Admission]("admission")


class _StoredLogins(msgspec.Struct):
    version: int
    expiries: dict[str, float]
    """By a digest of the cookie, which cannot be made from it. The oldest comes first."""


class Logins:
    """The logins that are in force. The web process alone writes their file.

    Memory decides. The file lets logins outlast a restart, and holds none that has ended.
    """

    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / LOGINS_FILE
        self._expiries = _read(self._path)
        self._writer = ThreadPoolExecutor(1)
        self._waiting: asyncio.Future[None] | None = None

    def __contains__(self, digest: str) -> bool:
        return time.time() < self._expiries.get(digest, 0)

    def begin(self, digest: str) -> None:
        others = [(each, expiry) for each, expiry in self._expiries.items() if each in self]
        self._change(dict([*others[1 - MAX_LOGINS :], (digest, time.time() + LOGIN_S)]))

    def end(self, digest: str) -> None:
        self._change({each: expiry for each, expiry in self._expiries.items() if each != digest})

    def end_all(self) -> None:
        self._change({})

    async def stored(self) -> None:
        """Returns when the disk has the last change, or has kept it waiting too long."""
        if self._waiting:
            await asyncio.wait([self._waiting], timeout=DISK_TIMEOUT_S)

    def _change(self, expiries: dict[str, float]) -> None:
        if expiries == self._expiries:
            return
        self._expiries = expiries
        if self._waiting:
            self._waiting.cancel()  # unless it has begun; so at most one waits for a stalled disk
        self._waiting = asyncio.wrap_future(self._writer.submit(self._write, expiries))

    def _write(self, expiries: dict[str, float]) -> None:
        try:
            write_whole(self._path, msgspec.json.encode(_StoredLogins(VERSION, expiries)), 0o600)
        except OSError as error:
            log.warning("logins will not outlast a restart: %s: %s", self._path, error.strerror)
            with contextlib.suppress(OSError):
                self._path.unlink()  # which a full disk still allows


def _read(path: Path) -> dict[str, float]:
    if not os.access(path.parent, os.W_OK):
        return {}  # a logout could not have been written down
    with contextlib.suppress(ValueError, msgspec.DecodeError):
        stored = msgspec.json.decode(read_private(path), type=_StoredLogins)
        if stored.version == VERSION:
            return stored.expiries
    return {}


class Access:
    def __init__(self, link: DaemonLink) -> None:
        self._link = link
        self._guesses = Guesses()
        self._logins = Logins(link.state_dir)
        self._known = self._secrets

    @property
    def has_password(self) -> bool:
        """Whether the config gives a secret. If so, edged's own opens nothing."""
        return bool(self._configured)

    def check(self, request: web.Request) -> Admission:
        self._follow_config()
        cookie = self._cookie(request)
        if self._is_logged_in(cookie):
            return lambda: self._is_logged_in(cookie)
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            how = "log in" if self.has_password else "open the link that `edged status` gives"
            raise _unauthorised(f"{how}, or send `Authorization: Bearer TOKEN`")
        self._try(request, token.strip())
        return lambda: self._is_right(token.strip())

    async def log_in(self, request: web.Request, secret: str, response: web.Response) -> None:
        self._follow_config()
        self._try(request, secret)
        cookie = secrets.token_urlsafe()
        self._logins.end(self._digest(self._cookie(request)))  # the browser is about to forget it
        self._logins.begin(self._digest(cookie))
        response.set_cookie(
            self._cookie_name(request),
            cookie,
            max_age=LOGIN_S,
            httponly=True,
            samesite="Strict",
            secure=request.secure or request.headers.get("Origin", "").startswith("https:"),
        )
        await self._logins.stored()

    async def log_out(self, request: web.Request, response: web.Response) -> None:
        self._logins.end(self._digest(self._cookie(request)))
        response.del_cookie(self._cookie_name(request))
        await self._logins.stored()

    @property
    def _configured(self) -> list[str]:
        return self._link.config.web.logins if self._link.config.web else []

    @property
    def _secrets(self) -> list[bytes]:
        """A reload may change them."""
        return [_bytes(secret) for secret in self._configured or [self._link.own_secret] if secret]

    def _follow_config(self) -> None:
        """So that going back to an earlier password brings none of its logins back."""
        if self._known != self._secrets:
            self._known = self._secrets
            self._logins.end_all()

    def _try(self, request: web.Request, secret: str) -> None:
        guesser, now = request.remote or "", time.monotonic()
        # Nobody can guess edged's own secret, and a delay would let one user lock out another.
        if self.has_password and (wait := math.ceil(self._guesses.wait(guesser, now))):
            message = f"too many wrong passwords: try again in {wait} s"
            raise RefusalError(429, message, {"Retry-After": str(wait)})
        if not self._is_right(secret):
            if self.has_password:
                self._guesses.count(guesser, now)
            raise _unauthorised("the password or token is wrong")

    def _is_right(self, secret: str) -> bool:
        # Digests are compared, so that the time taken tells nothing, not even a length.
        given, *right = (hashlib.sha256(each).digest() for each in (_bytes(secret), *self._secrets))
        return sum(hmac.compare_digest(given, each) for each in right) > 0

    def _is_logged_in(self, cookie: str) -> bool:
        return self._digest(cookie) in self._logins

    def _digest(self, cookie: str) -> str:
        """It depends on the secrets, so a change made while edged was stopped ends logins too."""
        return hmac.digest(b"\0".join(self._secrets), _bytes(cookie), "sha256").hex()

    def _cookie(self, request: web.Request) -> str:
        return request.cookies.get(self._cookie_name(request), "")

    def _cookie_name(self, request: web.Request) -> str:
        """Browsers share cookies between ports and tunnels, where another daemon may be."""
        port = request.get_extra_info("sockname", ("", 0))[1]
        place = f"{socket.gethostname()} {self._link.config.node} {port}"
        return f"edged-{hashlib.sha256(_bytes(place)).hexdigest()[:8]}"


class Guesses:
    """Each address has a few wrong guesses at once, and earns them back slowly."""

    def __init__(self) -> None:
        self._forgiven_at: dict[str, float] = {}

    def wait(self, address: str, now: float) -> float:
        """Seconds until this address may try again."""
        debt = self._forgiven_at.get(self._account(address, now), now) - now
        return max(0.0, debt - (FREE_GUESSES - 1) * GUESS_INTERVAL_S)

    def count(self, address: str, now: float) -> None:
        account = self._account(address, now)
        self._forgiven_at[account] = self._forgiven_at.get(account, now) + GUESS_INTERVAL_S

    def _account(self, address: str, now: float) -> str:
        """Past the limit newcomers share one, so more addresses buy no more guesses."""
        owing = self._forgiven_at = {who: at for who, at in self._forgiven_at.items() if at > now}
        return address if address in owing or len(owing) < MAX_GUESSERS else "others"


def _unauthorised(message: str) -> RefusalError:
    return RefusalError(401, message, {"WWW-Authenticate": "Bearer"})


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
