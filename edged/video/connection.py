"""Opening a camera, and saying in plain words why that failed.

FFmpeg's errors quote the URL with its password, so their text never leaves this module. Its
log does too; PyAV discards that unless it is switched on, which edged never does.
"""

from __future__ import annotations

import contextlib
import errno
import ipaddress
import os
import re
import socket
import ssl
import time
from collections.abc import Iterator
from functools import partial
from urllib.parse import quote, urlsplit

import av
from av.container import InputContainer
from msgspec.structs import replace

from edged.config.camera import Camera
from edged.config.sources import tls_address
from edged.core.errors import SourceError
from edged.video.files import ANY_METADATA
from edged.video.fitting import DECODER_LIMITS
from edged.video.pins import Pins
from edged.video.tls import Tunnel, dial

NAME_LOOKUP_SECONDS = 30.0  # the resolver cannot be interrupted, and may try three servers twice
MAX_LINE_BYTES = 4096
KNOWS_SHA_DIGESTS = (63,)  # libavformat, from av 19
PROBE_MICROSECONDS = 1_000_000  # at most; it ends once every stream is known
UDP_BUFFER_BYTES = 2_000_000  # a keyframe arrives as one burst; the kernel may grant less

# No `tls`: that is the tunnel's work, and FFmpeg must not be redirected past it.
PROTOCOLS = {
    "rtsp": "tcp,udp,rtp",
    "rtsps": "tcp",
    "http": "http,tcp",
    "https": "http,tcp",
    "rtmp": "rtmp,tcp",
    "rtmps": "rtmp,tcp",
}
# No playlists: they name other addresses, and deliver seconds of video at a time.
STREAM_FORMATS = "mpjpeg,mjpeg,jpeg_pipe,mpegts,flv,live_flv,mov,matroska,asf,h264,hevc"

REASONS = {
    errno.ECONNREFUSED: "connection refused; check the address and the port",
    errno.ECONNRESET: "the camera closed the connection",
    errno.EPIPE: "the camera closed the connection",
    errno.EHOSTUNREACH: "the camera's address cannot be reached",
    errno.ENETUNREACH: "the camera's network cannot be reached",
    errno.EPROTONOSUPPORT: "the camera does not offer this transport; try `transport: auto`",
    errno.ENOENT: "there is no such device",
    errno.ENODEV: "the device is unplugged, or is not a camera",
    errno.EACCES: "permission denied; a device needs the group `video`",
    errno.EBUSY: "another program is using the device",
}


class LoginError(SourceError):
    """Worth telling apart, because cameras lock an account after a few of these."""


class DigestError(SourceError):
    """No login was sent, so none was refused."""


class NoAnswerError(SourceError):
    pass


def open_seconds(camera: Camera, patience: float = 1.0) -> float:
    """The longest that `connect` can take: handshakes and a probe, each with the timeout."""
    host = urlsplit(camera.source).hostname
    steps = 6 if tls_address(camera.source) else 3
    return (
        steps * patience * camera.timeout
        + 1
        + (NAME_LOOKUP_SECONDS if host and _is_name(host) else 0)
    )


@contextlib.contextmanager
def connect(
    camera: Camera, pins: Pins, *, udp: bool, patience: float = 1.0
) -> Iterator[InputContainer]:
    """The camera has `patience` times its `timeout` to answer."""
    waiting = replace(camera, timeout=patience * camera.timeout)
    os.environ.pop("http_proxy", None)  # FFmpeg would take the camera's login to that proxy
    with contextlib.ExitStack() as opened:
        url, tunnel = camera.source, None
        if tls_address(url):
            tunnel = opened.enter_context(contextlib.closing(_tunnel(camera, pins)))
            url = _through(tunnel.port, url)
        started = time.monotonic()
        try:
            container = opened.enter_context(
                _open(camera, url, _options(camera, udp=udp), waiting.timeout)
            )
        except av.FFmpegError as error:
            if tunnel and tunnel.failure:
                raise explain_dialling(tunnel.failure, camera) from None
            if time.monotonic() - started >= waiting.timeout:  # whatever FFmpeg calls it
                raise explain_dialling(TimeoutError(), waiting) from None
            if isinstance(error, av.HTTPUnauthorizedError) and camera.username:
                _require_known_digest(camera, url)
            raise explain(error, camera) from None
        yield container


def explain_dialling(error: Exception, camera: Camera) -> SourceError:
    if isinstance(error, SourceError):
        return error
    if isinstance(error, TimeoutError):
        return NoAnswerError(f"timed out: no answer within {camera.timeout:g} s")
    if isinstance(error, socket.gaierror | UnicodeError):
        return SourceError(f"the name {urlsplit(camera.source).hostname} cannot be resolved")
    if isinstance(error, ssl.SSLError):
        reason = (error.reason or "the camera hung up").replace("_", " ").lower()
        return SourceError(f"the TLS handshake failed ({reason}); check that this port speaks TLS")
    return SourceError(REASONS.get(getattr(error, "errno", 0), f"the connection failed: {error}"))


def _tunnel(camera: Camera, pins: Pins) -> Tunnel:
    try:
        return Tunnel(partial(dial, camera, pins))
    except (OSError, UnicodeError) as error:
        raise explain_dialling(error, camera) from None


def _through(port: int, source: str) -> str:
    """The source's URL without TLS, at a tunnel's end."""
    url = urlsplit(source)
    path = source.removeprefix(f"{url.scheme}://{url.netloc}")
    return f"{url.scheme.removesuffix('s')}://127.0.0.1:{port}{path}"


def _open(camera: Camera, url: str, options: dict[str, str], seconds: float) -> InputContainer:
    open_with = partial(
        av.open,
        _with_login(camera, url),
        "r",
        format=_forced_format(camera.source),
        options=DECODER_LIMITS,
        timeout=(seconds, camera.timeout),
        **ANY_METADATA,
    )
    if camera.source.startswith("rtsp"):
        # Unwanted audio costs a wake-up per packet. But a server may refuse to play video alone,
        # or have none.
        with contextlib.suppress(av.HTTPServerError, av.HTTPOtherClientError):
            return open_with(container_options=options | {"allowed_media_types": "video"})
    return open_with(container_options=options)


def _forced_format(source: str) -> str | None:
    if "://" not in source:
        return "v4l2"
    # FFmpeg would take it for a file, and a %40d in its name or login for a series' counter.
    return "jpeg_pipe" if re.fullmatch(r"(?i)http.*\.jpe?g", source) else None


def _require_known_digest(camera: Camera, url: str) -> None:
    """FFmpeg answers only the last challenge, and sends no login if it lacks that algorithm."""
    import http.client  # which weighs a megabyte

    parts = urlsplit(url)
    if parts.scheme == "rtsp":
        request, port = f"DESCRIBE {url} RTSP/1.0\r\nCSeq: 1", parts.port or 554
    else:
        path = url.partition(parts.netloc)[2] or "/"
        request, port = (
            f"GET {path} HTTP/1.0\r\nHost: {urlsplit(camera.source).netloc}",
            parts.port or 80,
        )
    try:
        with socket.create_connection((parts.hostname or "", port), camera.timeout) as link:
            link.sendall(f"{request}\r\n\r\n".encode())
            with link.makefile("rb") as answer:
                answer.readline(MAX_LINE_BYTES)
                challenges = http.client.parse_headers(answer).get_all("WWW-Authenticate") or []
    except (OSError, http.client.HTTPException):
        return
    digests = [text for text in challenges if text.lower().startswith("digest")]
    named = re.search(r'algorithm="?(SHA[\w-]{1,20})', "".join(digests[-1:]), re.IGNORECASE)
    if named and av.library_versions["libavformat"] < KNOWS_SHA_DIGESTS:
        raise DigestError(
            f"the camera asks for a {named[1]} digest, which this FFmpeg cannot give; in the "
            "camera's security settings, set the digest algorithm to MD5 alone"
        )


def explain(error: av.FFmpegError, camera: Camera) -> SourceError:
    if isinstance(error, av.HTTPUnauthorizedError):
        wrong = "wrong username or password"
        return LoginError(wrong if camera.username else "the camera needs a username and password")
    if isinstance(error, av.HTTPForbiddenError):
        return LoginError("the camera forbids access; the account may be locked or lack rights")
    if isinstance(error, av.HTTPNotFoundError):
        return SourceError("no such path on the camera; check what follows the address")
    if isinstance(error, av.HTTPBadRequestError):
        return SourceError("the camera rejects the request; check what follows the address")
    if isinstance(error, av.EOFError):
        return SourceError("the camera closed the connection")
    if isinstance(error, av.InvalidDataError) or error.errno == errno.EINVAL:
        return SourceError("the answer is not a video stream that edged reads")
    if error.errno == errno.EIO and (host := _unknown_host(camera)):
        return SourceError(f"the name {host} cannot be resolved")
    if error.errno == errno.EIO and camera.source.startswith("http"):
        return SourceError("the answer broke off, or was a redirect, which is not followed")
    return SourceError(REASONS.get(error.errno or 0, f"the connection failed: {error.strerror}"))


def _options(camera: Camera, *, udp: bool) -> dict[str, str]:
    url = urlsplit(camera.source)
    scheme = url.scheme
    # Probing for the frame rate would only delay the first frame: the clock does not believe it.
    options = {"fpsprobesize": "0", "analyzeduration": str(PROBE_MICROSECONDS), "fflags": "-genpts"}
    if not scheme:
        width, height = camera.max_size  # the driver picks the nearest size that it has
        return options | {"video_size": f"{width}x{height}"}
    options["protocol_whitelist"] = PROTOCOLS[scheme]
    if scheme.startswith("http"):
        options["max_redirects"] = "0"
    if scheme == "https":  # a server with several names must hear its own, not the tunnel's
        options["headers"] = f"Host: {url.netloc}\r\n"
    if scheme == "rtmps":
        application = "/".join(url.path.split("/")[1:-1][:2]) or url.path[1:]
        options["rtmp_tcurl"] = f"rtmps://{url.netloc}/{application}"
    if not scheme.startswith("rtsp"):
        return options | {"format_whitelist": STREAM_FORMATS}
    either = "udp" if udp else "tcp+udp"
    transport = either if camera.transport == "auto" else camera.transport
    return options | {
        "rtsp_transport": "tcp" if scheme == "rtsps" else transport,
        "rtsp_flags": "prefer_tcp",
        "buffer_size": str(UDP_BUFFER_BYTES),
        "probesize": "32",  # the least; the camera's description already names the codec
    }


def _with_login(camera: Camera, url: str) -> str:
    if camera.username is None:
        return url
    # FFmpeg keeps 127 characters of an RTSP login, so escape no more than is needed.
    user, password = (quote(t or "", "!$&'()*,;=") for t in (camera.username, camera.password))
    return url.replace("://", f"://{user}:{password}@", 1)


def _is_name(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return True
    return False


def _unknown_host(camera: Camera) -> str | None:
    """FFmpeg reports a failed name lookup only as an input/output error."""
    host = urlsplit(camera.source).hostname
    try:
        if host:
            socket.getaddrinfo(host, None)
    except (OSError, UnicodeError):
        return host
    return None
