"""The listening socket. It needs no server library, so it can wait for a visitor cheaply."""

from __future__ import annotations

import contextlib
import errno
import functools
import logging
import os
import socket
import ssl
from pathlib import Path

from edged.config.schema import ANY_PORT, DEFAULT_PORT, Web, WebTls
from edged.core.errors import ConfigError
from edged.core.stage import StageContext
from edged.outputs.destination import load_identity

log = logging.getLogger(__name__)

SPARE_PORTS = 20

_CAUSES: dict[int | None, str] = {
    errno.EADDRINUSE: "another program has that port; stop it, or change `web.port`",
    errno.EADDRNOTAVAIL: "this machine has no such address; check `web.host`",
    errno.EACCES: "only root may take a port below 1024; change `web.port`",
}


class TlsFiles:
    """The page's certificate. One that is renewed on the disk is taken up at the next visit."""

    def __init__(self, settings: WebTls) -> None:
        """Raises ConfigError."""
        self._settings = settings
        self._changed, self._context = self._last_change(), self._load()

    def context(self) -> ssl.SSLContext:
        if (changed := self._last_change()) != self._changed:
            with contextlib.suppress(ConfigError):  # only one of the two may have been replaced yet
                self._changed, self._context = changed, self._load()
        return self._context

    def _last_change(self) -> list[float]:
        with contextlib.suppress(OSError):
            return [
                Path(path).stat().st_mtime
                for path in (self._settings.cert, self._settings.key)
                if path
            ]
        return []

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        load_identity(context, "web.tls", self._settings.cert, self._settings.key)
        return context


class ListeningPort:
    def __init__(self, config: Web, context: StageContext) -> None:
        self.url = ""
        self._config = config
        self._context = context
        self._problem: str | None = None

    def open(self) -> socket.socket | None:
        """None if it cannot be had just now. The log and status say why, once."""
        host, wanted = self._config.address, self._config.port
        try:
            if self._config.tls:
                TlsFiles(self._config.tls)
            listening = _bind(host, wanted, int(self._context.kept or DEFAULT_PORT))
        except (OSError, ConfigError) as error:
            number = getattr(error, "errno", None)
            cause = _CAUSES.get(number) or (os.strerror(number) if number else str(error))
            problem = f"the web page cannot listen on {host}, port {wanted}: {cause}"
            if problem != self._problem:
                self._problem = problem
                log.warning("%s", problem)
                self._context.warn("port", problem)
            return None
        port = listening.getsockname()[1]
        self.url = _url("https" if self._config.tls else "http", host, port)
        self._context.warn("port", None)
        self._context.keep(str(port).encode())
        self._context.show("url", self.url)
        return listening


def _bind(host: str, port: int, last_port: int) -> socket.socket:
    """Given the choice, it takes the port of the process before it, which open pages will try."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    both_families = host == "::" and socket.has_dualstack_ipv6()
    bind = functools.partial(socket.create_server, family=family, dualstack_ipv6=both_families)
    if port == ANY_PORT:
        for usual in (last_port, *range(DEFAULT_PORT, DEFAULT_PORT + SPARE_PORTS)):
            with contextlib.suppress(OSError):
                return bind((host, usual))
    return bind((host, port))


def _url(scheme: str, host: str, port: int) -> str:
    if host in ("0.0.0.0", "::"):
        host = socket.gethostname()
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"
