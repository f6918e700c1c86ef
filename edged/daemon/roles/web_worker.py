"""The web process. Until its first visitor it only holds the port, and loads no server."""

from __future__ import annotations

import logging
import os
import select

from edged.config.secrets import secrets_of
from edged.daemon import logs
from edged.daemon.process.messages import BEAT_INTERVAL_S, Configure
from edged.daemon.process.session import WorkerSession
from edged.daemon.roles.web import WebSetup
from edged.web.own_secret import login_link
from edged.web.port import ListeningPort

log = logging.getLogger(__name__)

NICENESS = 5  # alarms come first


def run(session: WorkerSession, setup: WebSetup) -> None:
    os.nice(NICENESS)
    assert setup.config.web
    port = ListeningPort(setup.config.web, session.context)  # a reload does not move it
    session.ready()
    while (listening := port.open()) is None:
        _follow(session, setup, BEAT_INTERVAL_S)
    log.info("the web page is at %s", _address_to_show(port.url, setup))
    visitors, supervisor = listening.fileno(), session.fileno()
    while visitors not in select.select([visitors, supervisor], [], [], BEAT_INTERVAL_S)[0]:
        _follow(session, setup, 0)
    # Or aiohttp would load every certificate authority, for a client that is never used.
    usual = dict(os.environ)
    os.environ["SSL_CERT_FILE"] = os.devnull
    from edged.daemon.roles.web_link import serve_page

    del os.environ["SSL_CERT_FILE"]
    os.environ.update(usual)  # the processes that probe cameras and send tests need them

    serve_page(session, setup, listening)


def _address_to_show(url: str, setup: WebSetup) -> str:
    if setup.config.web and setup.config.web.logins:
        return url
    if logs.others_can_read():
        return f"{url} (`edged status` gives a link that logs in)"
    return login_link(url, setup.own_secret)


def _follow(session: WorkerSession, setup: WebSetup, seconds: float) -> None:
    while (message := session.next_message(seconds)) is not None:
        if isinstance(message, Configure):
            logs.hide(secrets_of(message.config))
            setup.config = message.config
