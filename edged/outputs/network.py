"""What outputs on the network share: whom to trust, and failures in an installer's words."""

import socket
import ssl
from pathlib import Path

from edged.errors import ConfigError, describe_error


def trusting(key: str, ca: str | None) -> ssl.SSLContext:
    """Checks the server's certificate and its name. `key` is where the config names `ca`."""
    check_readable(key, ca)
    try:
        context = ssl.create_default_context(cafile=ca)
    except ssl.SSLError:
        raise ConfigError(f"{key}: {ca} is not a PEM certificate") from None
    # Python 3.13 would refuse the many private authorities made by a plain `openssl req`.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def check_readable(key: str, path: str | None) -> None:
    try:
        if path is not None:
            Path(path).open("rb").close()
    except OSError as error:
        raise ConfigError(f"{key}: cannot read {path}: {error.strerror}") from None


def explain_network(error: Exception) -> str:
    if isinstance(error, socket.gaierror | UnicodeError):
        return "its name cannot be looked up"
    if isinstance(error, ConnectionRefusedError):
        return "nothing is listening on that port"
    if isinstance(error, TimeoutError):
        return "it does not answer"
    return describe_error(error, brief=True).lower()
