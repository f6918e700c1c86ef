"""The config of the web page."""

import ipaddress
import re
from typing import Annotated

from msgspec import Meta

from edged.config.values import Live, Section

DEFAULT_PORT = 8080
ANY_PORT = 0


class Web(Section, frozen=True, kw_only=True):
    host: str = "127.0.0.1"
    """The address to listen on; `0.0.0.0` is every one."""
    port: Annotated[int, Meta(ge=0, le=65535)] = DEFAULT_PORT
    """0 takes the first free port from 8080 on."""
    password: Live[str | None] = None
    token: Live[str | None] = None
    names: Live[Annotated[list[str], Meta(max_length=64)]] = []
    """Further host names by which the page is reached."""

    def __post_init__(self) -> None:
        # Neither is quoted: typed as a URL, it may hold a password.
        try:
            ipaddress.ip_address(self.address)
        except ValueError:
            raise ValueError(
                "`host` must be one of this machine's addresses, or 0.0.0.0 for all of them; "
                "a name goes under `names`, and `port` is a key of its own"
            ) from None
        if not all(re.fullmatch(r"[\w.-]{1,253}", name, re.ASCII) for name in self.names):
            raise ValueError("`names` must be bare host names, such as cameras.example")
        if any(secret is not None and not secret.strip() for secret in (self.password, self.token)):
            raise ValueError("`password` and `token` cannot be empty")
        if not (self.is_loopback or self.logins):
            raise ValueError(
                "on this `host` other machines can reach the page, "
                "so it needs a `password` or a `token`"
            )

    @property
    def logins(self) -> list[str]:
        """The secrets that open the page. With none, edged makes its own."""
        return [secret for secret in (self.password, self.token) if secret]

    @property
    def address(self) -> str:
        host = self.host.strip(" []").lower()
        return "127.0.0.1" if host == "localhost" else host

    @property
    def is_loopback(self) -> bool:
        return ipaddress.ip_address(self.address).is_loopback
