"""The process that holds Apprise, which is too large to keep. It answers a line with a line.

Apprise's own words are never passed on, since they may quote the URL.
"""

import logging
import os
import re
import sys
from typing import Any

import msgspec

from edged.core import linux

NICENESS = 10
CONNECT_SECONDS, READ_SECONDS = 10.0, 30.0  # after Apprise's own 4 s, a slow service gets copies


class SendRequest(msgspec.Struct):
    url: str
    title: str = ""
    body: str = ""
    """Without one, the URL is only checked."""
    level: str = "info"
    picture: bytes | None = None


class SendResult(msgspec.Struct):
    problem: str = ""
    took_picture: bool = False
    picture_problem: str = ""
    """Empty also for a service that has no pictures at all."""
    missed: str = ""
    """Why some of its recipients did not get it, while others did."""


class _Cause(logging.Handler):
    """Apprise reports a failure only in its log, while it is handling the exception."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.text = ""
        self.answered = True

    def emit(self, record: logging.LogRecord) -> None:
        error = sys.exc_info()[1]
        status = re.search(r"error=(\d{3})", record.getMessage())
        if self.text:
            return
        if code := getattr(error, "smtp_code", None) or (status and status[1]):
            advice = "; check the login" if str(code) in ("401", "403", "530", "535") else ""
            self.text = f"it answers with error {code}{advice}"
        elif isinstance(error, OSError):
            self.text, self.answered = _network_cause(error), False


def _network_cause(error: BaseException | None) -> str:
    causes = {
        "gaierror": "its name cannot be looked up",
        "ConnectionRefusedError": "nothing is listening on that port",
        "TimeoutError": "it does not answer",
        "SSLCertVerificationError": "its certificate is not trusted; check this machine's clock",
        "SSLError": "the TLS handshake failed; check that this port speaks TLS",
        "SMTPRecipientsRefused": "it refuses the recipients",
        "SMTPNotSupportedError": "it does not offer the encryption or login that the URL asks for",
    }
    found = "the connection failed"
    while error:
        found, error = causes.get(type(error).__name__, found), error.__context__
    return found


def _answer(request: SendRequest) -> SendResult:
    import apprise
    from apprise.attachment.memory import AttachMemory

    # No icon, for which the phone would turn to Apprise's own site.
    names: Any = {"app_id": "edged", "app_desc": "edged", "app_url": ""}
    asset = apprise.AppriseAsset(image_url_mask="", image_url_logo="", image_path_mask="", **names)
    apprise.URLBase.socket_connect_timeout = CONNECT_SECONDS
    apprise.URLBase.socket_read_timeout = READ_SECONDS
    service: Any = apprise.Apprise.instantiate(request.url, asset)
    if not service:
        return SendResult(
            "Apprise cannot use its URL; check the scheme and the parts that it needs"
        )
    if not request.body:
        return SendResult()
    if service.overflow_mode == apprise.OverflowMode.UPSTREAM:  # which would refuse it for ever
        service.overflow_mode = apprise.OverflowMode.TRUNCATE
    delivered: list[object] = []
    service.mark_delivered = lambda key, **_: delivered.append(key)

    def send(jpeg: bytes | None) -> _Cause | None:
        cause, logger = _Cause(), logging.getLogger("apprise")
        logger.handlers = [cause]
        attachment = jpeg and AttachMemory(jpeg, "alarm.jpg", "image/jpeg")  # type: ignore[no-untyped-call]
        sent = apprise.Apprise(service, asset).notify(
            request.body, request.title, request.level, body_format="text", attach=attachment
        )
        cause.text = cause.text or "it did not take the message"
        return None if sent else cause

    picture = request.picture if service.attachment_support else None
    if (cause := send(picture)) is None:
        return SendResult(took_picture=bool(picture))
    reached = any(not isinstance(key, tuple) for key in delivered)  # those are attachments
    if not reached and picture and cause.answered and send(None) is None:
        return SendResult(picture_problem=cause.text)
    # Sending it again would flood those who have it.
    return SendResult(missed=cause.text) if reached else SendResult(cause.text)


def main() -> None:
    linux.die_with(int(sys.argv[1]))
    os.nice(NICENESS)
    os.environ.update(no_proxy="*", NETRC=os.devnull)  # only what the URL names
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    for line in sys.stdin.buffer:
        answers.write(
            msgspec.json.encode(_answer(msgspec.json.decode(line, type=SendRequest))) + b"\n"
        )
        answers.flush()


if __name__ == "__main__":
    main()
