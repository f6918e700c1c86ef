"""A real ntfy server and a real SMTP server, on loopback."""

import email
import email.policy
import json
import subprocess
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from aiosmtpd.controller import Controller

from harness.broker import PATIENCE, free_port
from harness.daemon import eventually
from harness.needs import program

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Told:
    title: str
    text: str
    picture: bytes | None


class Inbox:
    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def wait_for(self, count=1):
        eventually(lambda: len(self.messages()) >= count, explain=self.messages)
        return self.messages()


class Ntfy(Inbox):
    """Its messages survive `stop`."""

    TOPIC = "alarms-s3cr3t-t0pic"

    def __init__(self, folder, *, attachments=True):
        self._folder = Path(folder) / f"ntfy-{(port := free_port())}"
        self._folder.mkdir()
        self._base, self._attachments = f"http://127.0.0.1:{port}", attachments
        self.url = f"ntfy://127.0.0.1:{port}/{self.TOPIC}"

    def start(self):
        (config := self._folder / "server.yml").touch()
        command = [program("ntfy"), "serve", "--config", config, "--base-url", self._base]
        command += ["--listen-http", self._base.removeprefix("http://")]
        command += ["--cache-file", self._folder / "cache.db"]
        command += ["--visitor-request-limit-exempt-hosts", "127.0.0.1"]
        if self._attachments:
            command += ["--attachment-cache-dir", self._folder / "files"]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        eventually(self._answers)

    def stop(self):
        self._process.terminate()
        self._process.wait(PATIENCE)

    def messages(self):
        lines = _get(f"{self._base}/{self.TOPIC}/json?poll=1&since=all").splitlines()
        return [
            Told(
                m.get("title", ""),
                m["message"],
                _get(m["attachment"]["url"]) if "attachment" in m else None,
            )
            for m in map(json.loads, lines)
        ]

    def _answers(self):
        try:
            return _get(f"{self._base}/v1/health")
        except OSError:
            return None


class Smtp(Inbox):
    def __init__(self):
        self._port = free_port()
        self.mails = []
        self.url = f"mailto://127.0.0.1:{self._port}?from=edged@example.com&to=owner@example.com"

    def start(self):
        self._server = Controller(self, "127.0.0.1", self._port, ready_timeout=PATIENCE)
        self._server.start()

    def stop(self):
        self._server.stop()

    def messages(self):
        return [
            Told(
                str(mail["Subject"]),
                mail.get_body(["plain"]).get_content(),
                next((p.get_content() for p in mail.walk() if p.get_filename()), None),
            )
            for mail in list(self.mails)
        ]

    async def handle_RCPT(self, _server, _session, envelope, address, _options):  # noqa: N802
        if address.startswith("gone@"):
            return "550 No such mailbox"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _server, _session, envelope):  # noqa: N802
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


def _get(url):
    with _DIRECT.open(url, timeout=PATIENCE) as answer:
        return answer.read()
