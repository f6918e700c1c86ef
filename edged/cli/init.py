"""`edged init`"""

from __future__ import annotations

import hashlib
import os
import shlex
import socket
import ssl
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import click
import msgspec
import setproctitle

from edged.config.outputs import NO_COMMANDS, Mqtt, Notify
from edged.config.problems import ConfigProblem
from edged.config.schema import MAX_CAMERAS
from edged.config.secrets import redact
from edged.config.values import names_for
from edged.config.variables import secrets_folder
from edged.core.errors import EdgedError, SourceError
from edged.core.whole_file import write_whole
from edged.tools import discovery
from edged.tools.discovery import Address, FoundCamera, discover, read_address, read_broker
from edged.tools.first_config import WEB_CERT, WEB_PASSWORD, WEB_PORT, FirstConfig
from edged.tools.service_unit import own_command
from edged.video.connection import LoginError


@click.command("init")
@click.argument("addresses", metavar="[ADDRESS]...", nargs=-1)
@click.option(
    "--notify",
    metavar="URL",
    multiple=True,
    help="Send messages to this Apprise URL, such as ntfys://ntfy.sh/TOPIC. May be repeated.",
)
@click.option("--broker", metavar="[USER[:PASSWORD]@]HOST[:PORT]", help="Send alarms over MQTT.")
@click.option(
    "--lan", is_flag=True, help="Open the web page to the network, with HTTPS and a password."
)
@click.option(
    "--make",
    type=click.Choice(discovery.NAMES, case_sensitive=False),
    metavar="MAKE",
    help=f"Try only this make's paths: {', '.join(discovery.NAMES)}.",
)
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    default="edged.yaml",
    show_default=True,
    help="Where to write the config.",
)
@click.option("--force", is_flag=True, help="Replace the config, and its passwords.")
def command(
    addresses: tuple[str, ...],
    notify: tuple[str, ...],
    broker: str | None,
    lan: bool,
    make: str | None,
    output: Path,
    force: bool,
) -> None:
    """Find the streams of the cameras at these addresses, and write a config.

    An ADDRESS is [NAME=][USER[:PASSWORD]@]HOST[:PORT], or a whole URL. A password that is left
    out is asked for, which keeps it out of the shell's history. With no ADDRESS, add the cameras
    on the web page.

    \b
        edged init drive=admin@192.0.2.10 porch=admin@192.0.2.11 --broker 192.0.2.2
    """
    setproctitle.setproctitle("edged init")  # any user can read a command line
    if not output.name or not output.name.isprintable() or output.suffix == ".secrets":
        raise click.BadParameter("give a file name such as edged.yaml", param_hint="--output")
    cameras = _cameras(addresses)
    mqtt = None if broker is None else _broker(broker)
    destinations = list(map(_destination, notify))
    for path in (output, secrets_folder(output)):
        if os.path.lexists(path) and not force:
            raise EdgedError(f"{path} exists. Choose another --output, or replace it with --force.")
    draft = FirstConfig(_find_all(cameras, make), mqtt, destinations, lan=lan, path=output)
    _write(draft, output)
    if mqtt and not mqtt.takes_commands:
        click.echo(f"broker: {NO_COMMANDS}")
    click.echo(f"\nWrote {output}. Next:\n")
    for line in _next_steps(draft, output, has_outputs=bool(mqtt or notify)):
        click.echo(line)


def _cameras(typed: tuple[str, ...]) -> dict[str, Address]:
    if len(typed) > MAX_CAMERAS:
        raise click.UsageError(f"give at most {MAX_CAMERAS} addresses")
    addresses = []
    for number, text in enumerate(typed, start=1):
        try:
            addresses.append(read_address(text))
        except ConfigProblem as problem:
            raise click.UsageError(f"address {number}: {problem.report(None)}") from None
    usual_names = names_for([address.source for address in addresses])
    cameras: dict[str, Address] = {}
    for address, usual in zip(addresses, usual_names, strict=True):
        name = address.name or usual
        if name.casefold() in map(str.casefold, cameras):
            raise click.UsageError(f"two cameras are named {name}")
        cameras[name] = address
    return cameras


def _broker(typed: str) -> Mqtt:
    try:
        broker = read_broker(typed)
    except ConfigProblem as problem:
        raise click.BadParameter(problem.message, param_hint="--broker") from None
    if broker.username and broker.password is None:
        return msgspec.structs.replace(
            broker, password=_ask_password(broker.username, "the broker")
        )
    return broker


def _destination(typed: str) -> Notify:
    from edged.outputs.notify.destination import url_problem

    try:
        destination = Notify(url=typed.strip())
    except ValueError as error:
        raise click.BadParameter(str(error).replace("`url`", "it"), param_hint="--notify") from None
    if problem := url_problem(destination.url):
        raise click.BadParameter(problem, param_hint="--notify")
    return destination


def _ask_password(username: str, place: str) -> str:
    if not sys.stdin.isatty():
        raise click.UsageError(f"there is no terminal to ask for the password of {place} on")
    return _ask(f"Password of {username} at {place}", "", hidden=True)


def _ask(question: str, default: str, *, hidden: bool = False) -> str:
    try:
        answer: str = click.prompt(question, default, hide_input=hidden, show_default=not hidden)
        answer.encode()
    except UnicodeError:
        raise EdgedError("that is not UTF-8; check the terminal's encoding") from None
    return answer


def _find_all(cameras: dict[str, Address], make: str | None) -> dict[str, FoundCamera]:
    found: dict[str, FoundCamera] = {}
    refusing: set[str] = set()  # a recorder has one account for all its channels
    for name, address in cameras.items():
        try:
            if address.origin in refusing:
                raise SourceError("not tried, since its address has just refused a login")
            found[name] = _find(name, address, make)
        except SourceError as error:
            if isinstance(error, LoginError):
                refusing.add(address.origin)
            click.echo(f"{name}: {redact(str(error))}", err=True)
        else:
            click.echo(f"{name}: {found[name]}")
    if missing := [name for name in cameras if name not in found]:
        advice = " Cameras lock an account after a few refused logins." if refusing else ""
        raise EdgedError(f"nothing was written. Mend or leave out: {', '.join(missing)}.{advice}")
    return found


def _find(name: str, address: Address, make: str | None) -> FoundCamera:
    if address.username and address.password is None:
        address = replace(address, password=_ask_password(address.username, name))
    try:
        return discover(address, make)
    except LoginError:
        if address.username:
            raise
        if not sys.stdin.isatty():
            raise LoginError("it needs a login; give it as USER:PASSWORD@HOST") from None
    username = _ask(f"User name at {name}", "admin")
    return _find(name, replace(address, username=username.strip() or "admin"), make)


def _write(draft: FirstConfig, output: Path) -> None:
    output.parent.mkdir(parents=True, exist_ok=True)
    if draft.secrets:
        folder = secrets_folder(output)
        folder.mkdir(mode=0o700, exist_ok=True)
        for name, secret in draft.secrets.items():
            write_whole(folder / name, f"{secret}\n", 0o600)
    write_whole(output, draft.text(), 0o644)


def _next_steps(draft: FirstConfig, output: Path, *, has_outputs: bool) -> Iterator[str]:
    config, folder = shlex.quote(str(output)), secrets_folder(output).absolute()
    yield f"    edged doctor {config}"
    if has_outputs:
        yield f"    edged test-alarm {config}"
    yield f"    edged run {config}"
    if WEB_PASSWORD in draft.secrets:
        yield f"\nThen draw your rules at https://{socket.gethostname()}:{WEB_PORT}"
        digest = hashlib.sha256(ssl.PEM_cert_to_DER_cert(draft.secrets[WEB_CERT])).digest()
        yield "The browser will warn of its certificate once. Check that the SHA-256 begins with"
        yield f"    {digest[:12].hex(':').upper()}"
        yield f"Its password is in {folder / WEB_PASSWORD}"
    else:
        yield f"\nThen draw your rules at http://127.0.0.1:{WEB_PORT}, by the link that it prints."
    service = ["sudo", *own_command(), "install-service", str(output.absolute())]
    yield "\nTo keep it running as a service:\n"
    yield f"    {shlex.join(service)}"
