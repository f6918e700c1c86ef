"""`edged install-service`"""

from __future__ import annotations

import grp
import os
import pwd
import re
import shlex
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

import edged
from edged.config.document import YamlMapping, YamlScalar, parse
from edged.config.problems import ConfigProblem
from edged.config.scalars import SWITCHES, folded
from edged.config.text import read_text, readings_of_tabs
from edged.config.variables import PLANTED, is_planted, secrets_folder
from edged.core.errors import EdgedError
from edged.core.whole_file import write_whole
from edged.tools.service_unit import (
    DEFAULT_CONFIG,
    DEVICE_GROUPS,
    Service,
    is_unedited,
    own_command,
    render,
)

UNIT_FOLDER = Path("/etc/systemd/system")
UNIT_NAME = "edged.service"
PRIVATE_FOLDERS = ("/tmp", "/var/tmp")
VARIABLE_NAME = r"[A-Za-z_][A-Za-z0-9_.-]{0,254}"


def _parse_credentials(
    _context: click.Context, _option: click.Option, pairs: tuple[str, ...]
) -> dict[str, str]:
    credentials: dict[str, str] = {}
    for pair in pairs:
        name, _, file = pair.partition("=")
        # What was typed is not repeated: by mistake, it may be the secret itself.
        if not re.fullmatch(VARIABLE_NAME, name) or not file:
            raise click.BadParameter("write NAME=FILE, where the config says ${NAME}")
        if name in credentials:
            raise click.BadParameter(f"{name} is given twice")
        if not os.path.isfile(file):  # noqa: PTH113  (Path.is_file raises in a closed folder)
            raise click.BadParameter(f"what follows {name}= must be a file that holds the secret")
        credentials[name] = str(Path(file).resolve())
    return credentials


@click.command("install-service")
@click.argument("config", default=DEFAULT_CONFIG, type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--credential",
    "credentials",
    metavar="NAME=FILE",
    multiple=True,
    callback=_parse_credentials,
    help="Give the config's ${NAME} from a file that only root need read. May be repeated.",
)
@click.option("--user", help="Run as this account.  [default: one that systemd makes up]")
@click.option(
    "--output",
    type=click.Path(allow_dash=True, path_type=Path),
    default=UNIT_FOLDER / UNIT_NAME,
    show_default=True,
    help="Where to write the unit; - prints it.",
)
@click.option(
    "--editable/--read-only",
    default=None,
    help="Whether the web page may save to the config.  [default: if `web` is on]",
)
@click.option("--force", is_flag=True, help="Replace a unit that has been edited.")
def command(
    config: Path,
    credentials: dict[str, str],
    user: str | None,
    output: Path,
    editable: bool | None,
    force: bool,
) -> None:
    """Write a systemd unit that runs this install on CONFIG (default /etc/edged/edged.yaml)."""
    config = config.absolute()
    credentials = _secrets_beside(config) | credentials
    needed = [Path(sys.executable), Path(edged.__file__), config]
    existing_groups = {group.gr_name for group in grp.getgrall()}
    service = Service(
        program=(sys.executable, "-m", "edged"),
        config=str(config),
        user=_known_user(user) if user else _user_who_can_read(needed),
        groups=tuple(group for group in DEVICE_GROUPS if group in existing_groups),
        credentials=credentials,
        editable=_is_editable(config, editable),
    )
    unit = render(service)
    for warning in _warnings(config, needed, credentials):
        click.echo(f"Warning: {warning}", err=True)
    if service.editable and not (service.has_own_folder or service.user):
        click.echo(
            f"Warning: the web page will not be able to save in {config.parent}; "
            f"move the config to {DEFAULT_CONFIG}, or name its owner with --user.",
            err=True,
        )
    if str(output) == "-":
        click.echo(unit, nl=False)
        return
    output = (output / UNIT_NAME if output.is_dir() else output).absolute()
    replaced = output.exists()
    _write(output, unit, force)
    click.echo(f"Wrote {output}. Next:\n")
    for step in _next_steps(output, replaced):
        click.echo(f"    sudo {shlex.join(step)}")


def _secrets_beside(config: Path) -> dict[str, str]:
    """The service cannot read that folder, so systemd hands it each file."""
    folder = secrets_folder(config)
    try:
        files = sorted(path for path in folder.iterdir() if path.is_file())
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise EdgedError(f"cannot read {folder}: {error.strerror}; use sudo") from None
    for file in filter(is_planted, files):
        raise EdgedError(f"{file} {PLANTED}; remove it")
    return {file.name: str(file) for file in files if re.fullmatch(VARIABLE_NAME, file.name)}


def _has_web_page(config: Path) -> bool:
    """By its text, because the variables that loading needs may be the service's alone."""
    try:
        document = parse(readings_of_tabs(read_text(config))[0])
    except ConfigProblem:
        return False
    entries = document.entries if isinstance(document, YamlMapping) else []
    web = next((entry.value for entry in entries if folded(entry.key.text) == "web"), None)
    if isinstance(web, YamlScalar):
        return web.is_blank or SWITCHES.get(web.text.lower(), False)
    return web is not None


def _is_editable(config: Path, asked: bool | None) -> bool:
    if not (_has_web_page(config) if asked is None else asked):
        return False
    install = (Path(sys.prefix), Path(edged.__file__))
    if not any(part.resolve().is_relative_to(config.parent.resolve()) for part in install):
        return True
    danger = f"{config.parent} also holds edged itself, which root runs"
    advice = f"move the config to {DEFAULT_CONFIG}"
    if asked:
        raise EdgedError(f"the service must not write there: {danger}; {advice}")
    click.echo(f"Warning: the web page will not be able to save: {danger}; {advice}.", err=True)
    return False


def _known_user(name: str) -> str:
    try:
        return pwd.getpwnam(name).pw_name
    except KeyError:
        raise click.BadParameter(f"there is no user {name}", param_hint="--user") from None


def _user_who_can_read(paths: Iterable[Path]) -> str | None:
    """None if anyone can. A home folder is often closed to others, and then its owner must run."""
    closed = {part.stat().st_uid: part for path in paths for part in _closed_parts(path)}
    if not closed:
        return None
    if len(closed) > 1:
        raise EdgedError(
            f"no one account can read both {' and '.join(map(str, closed.values()))}. "
            "Open one of them to others, or choose an account with --user."
        )
    ((uid, part),) = closed.items()
    try:
        name = pwd.getpwuid(uid).pw_name
    except KeyError:
        raise EdgedError(f"{part} is closed to others, and its owner has no account") from None
    click.echo(f"The service will run as {name}, since others cannot read {part}.", err=True)
    return name


def _closed_parts(path: Path) -> Iterator[Path]:
    for way in (path, path.resolve()):
        for part in (way, *way.parents):
            access = stat.S_IXOTH if part.is_dir() else stat.S_IROTH
            if part.exists() and not part.stat().st_mode & access:
                yield part


def _warnings(config: Path, needed: list[Path], credentials: dict[str, str]) -> Iterator[str]:
    for path in needed:
        if any(path.resolve().is_relative_to(folder) for folder in PRIVATE_FOLDERS):
            yield f"the service has a /tmp of its own, and will not see {path}."
    if not config.is_file():
        yield f"{config} does not exist yet."
        return
    try:
        text = re.sub(r"(?m)^\s*#.*", "", read_text(config))
    except ConfigProblem as problem:
        yield str(problem.report(config))
        return
    used = set(re.findall(rf"(?<!\$)\$\{{({VARIABLE_NAME})\}}", text))
    for name in sorted(used - credentials.keys() - {"CREDENTIALS_DIRECTORY"}):
        yield f"the config uses ${{{name}}}, which the service lacks; add --credential {name}=FILE."


def _write(output: Path, unit: str, force: bool) -> None:
    if output.exists():
        if not output.is_file():
            raise EdgedError(f"{output} is not a plain file; is the service masked?")
        if not force and not is_unedited(output.read_text("utf-8", errors="replace")):
            raise EdgedError(
                f"{output} has been edited, so it is left alone. Move your changes to "
                "`systemctl edit edged`, and then replace it with --force."
            )
    try:
        write_whole(output, unit, 0o644)
    except OSError as error:
        advice = "; use sudo, or --output" if isinstance(error, PermissionError) else ""
        raise EdgedError(f"cannot write {output}: {error.strerror}{advice}") from None


def _next_steps(output: Path, replaced: bool) -> Iterator[list[str]]:
    name = output.name if output.parent == UNIT_FOLDER else UNIT_NAME
    if output.parent != UNIT_FOLDER:
        yield ["cp", str(output), str(UNIT_FOLDER / name)]
    yield ["systemctl", "daemon-reload"]
    yield ["systemctl", "enable", "--now", name]
    if replaced:
        yield ["systemctl", "restart", name]
    yield [*own_command(), "status"]
    yield ["journalctl", "--unit", name, "--follow"]
