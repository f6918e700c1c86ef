"""A client for a daemon's web page, and Debian's Chromium."""

import asyncio
import contextlib
import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from urllib.parse import urlsplit

from edged.daemon.control import ask
from harness.needs import program

PATIENCE_S = 60


def web_process(status):
    return next((side for side in status["sides"] if side["name"] == "web"), None)


def page_url(daemon):
    """Waits until the page is served."""

    def url_in(status):
        return (web := web_process(status)) and web["facts"].get("url")

    return url_in(daemon.wait_for(url_in))


def page_link(daemon):
    """What `edged status` gives: it logs in if the config has no secret."""
    page_url(daemon)
    return ask(daemon.state_dir, "page")


def bearer(daemon):
    """The header for a page whose config has no secret."""
    return {"Authorization": f"Bearer {page_link(daemon).rpartition('=')[2]}"}


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def cookie(self):
        """The header that a browser would send from now on."""
        return {"Cookie": self.headers["Set-Cookie"].split(";")[0]}

    @property
    def json(self):
        return json.loads(self.body)


class Client:
    """It sends exactly the headers that it is given, and uses no proxy."""

    def __init__(self, url, headers=(), source="127.0.0.1"):
        self.url = url
        self._headers = dict(headers)
        self._source = source

    def get(self, path, headers=()):
        return self.send("GET", path, headers=headers)

    def send(self, method, path, body=None, headers=()):
        typed = {} if body is None else {"Content-Type": "application/json"}
        content = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection = http.client.HTTPConnection(
            urlsplit(self.url).netloc, timeout=PATIENCE_S, source_address=(self._source, 0)
        )
        with contextlib.closing(connection):
            connection.request(method, path, content, typed | self._headers | dict(headers))
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())


def live_frame(url, headers, camera):
    """One binary message of the page's WebSocket."""
    import aiohttp

    async def fetch():
        async with (
            aiohttp.ClientSession(headers=headers) as session,
            session.ws_connect(f"{url}/api/live") as socket,
        ):
            await socket.send_json({"camera": camera})
            async for message in socket:
                if message.type is aiohttp.WSMsgType.BINARY:
                    return message.data
        return None

    with ThreadPoolExecutor(1) as thread:  # Playwright may be running a loop on this one
        return thread.submit(asyncio.run, asyncio.wait_for(fetch(), PATIENCE_S)).result()


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    executable = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)
