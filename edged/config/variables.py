"""`${NAME}` in a value: from the environment, systemd's credentials, or the config's secrets."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Literal

import msgspec

from edged.config.problems import ConfigProblem
from edged.core.whole_file import write_whole

MAX_VARIABLE_LENGTH = 65536
MAX_PAGE_SECRETS_BYTES = 4 << 20
PAGE_PREFIX = "TYPED_"
"""Of the variables that the web page makes."""
PLANTED = "is a link that one account has made to another's file"

_REFERENCE = re.compile(r"(?P<escape>\$\$\{)|\$\{(?:(?P<name>[A-Za-z_][\w.-]*)\})?", re.ASCII)
_AS_ITS_OWNER = "Use sudo. For the service, run `edged install-service` again and restart it."
_config: ContextVar[Path | None] = ContextVar("config", default=None)
_borrowing = ContextVar("borrowing", default=False)


def secrets_folder(config: Path) -> Path:
    """Beside a config, with a file for each variable."""
    return config.with_name(f"{config.stem}.secrets")


class _PageSecrets(msgspec.Struct):
    version: Literal[1]
    secrets: dict[str, str] = {}


def page_secrets_file(config: Path) -> Path:
    """What was typed on the web page. The service may not write in the secrets folder."""
    return config.with_name(f"{config.stem}.web-secrets")


def read_page_secrets(config: Path) -> dict[str, str]:
    path = page_secrets_file(config)
    try:
        if os.geteuid() == 0 and is_planted(path):
            raise ConfigProblem(f"{path} {PLANTED}")
        with path.open("rb") as file:
            return msgspec.json.decode(file.read(MAX_PAGE_SECRETS_BYTES), type=_PageSecrets).secrets
    except FileNotFoundError:
        return {}
    except OSError as error:
        advice = _AS_ITS_OWNER if isinstance(error, PermissionError) else None
        raise ConfigProblem(f"{path} cannot be read: {error.strerror}", advice) from None
    except (msgspec.DecodeError, UnicodeError):
        raise ConfigProblem(f"{path} is damaged, or from a newer edged") from None


def write_page_secrets(config: Path, secrets: dict[str, str]) -> None:
    """Raises OSError."""
    write_whole(page_secrets_file(config), msgspec.json.encode(_PageSecrets(1, secrets)), 0o600)


def as_credential(path: str) -> str:
    """The service cannot read the secrets folder, but systemd gives it a copy of each file."""
    config, folder = _config.get(), os.environ.get("CREDENTIALS_DIRECTORY")
    if config and folder and Path(path).parent == secrets_folder(config.absolute()):
        copy = Path(folder, Path(path).name)
        return str(copy) if copy.exists() else path
    return path


def is_planted(secret: Path) -> bool:
    """The service may write beside its config, and so lead root to a file that it cannot read."""
    way = (secret.parent, secret)
    makers = {part.lstat().st_uid for part in way} - {0, secret.stat().st_uid}
    return bool(makers) and any(part.is_symlink() for part in way)


@contextmanager
def secrets_beside(config: Path) -> Iterator[None]:
    """Meanwhile, `expand` also looks in this config's secrets folder."""
    token = _config.set(config)
    try:
        yield
    finally:
        _config.reset(token)


@contextmanager
def borrowed_secrets() -> Iterator[None]:
    """Meanwhile, a copy of a config may use the secrets of any config in its folder."""
    token = _borrowing.set(True)
    try:
        yield
    finally:
        _borrowing.reset(token)


def expand(text: str, typed: Callable[[str], str] = str) -> str:
    """Replace each variable by its value, as it is. The text around them goes through `typed`."""
    pieces, done = [], 0
    for reference in _REFERENCE.finditer(text):
        pieces += [typed(text[done : reference.start()]), _replacement(reference)]
        done = reference.end()
    return "".join([*pieces, typed(text[done:])])


def _replacement(reference: re.Match[str]) -> str:
    if reference["escape"]:
        return "${"
    name = reference["name"]
    if not name:
        raise ConfigProblem(
            "${ starts a variable, but no NAME} follows it",
            "Write ${NAME} for a variable, or $${ for the characters ${ themselves.",
        )
    value = os.environ[name] if name in os.environ else _from_a_file(name)
    if len(value) > MAX_VARIABLE_LENGTH or re.search("[\0\ud800-\udfff\ufffd]", value):
        raise ConfigProblem(
            f"${{{name}}} is not UTF-8 text of at most {MAX_VARIABLE_LENGTH} characters"
        )
    return value


def _from_a_file(name: str) -> str:
    config = _config.get()
    owners = [config] if config else []
    if config and _borrowing.get():
        owners += sorted(config.parent.glob("*.*secrets"))
    if name.startswith(PAGE_PREFIX):
        for typed in filter(None, (read_page_secrets(owner).get(name) for owner in owners)):
            return typed
    secrets = config and secrets_folder(config)
    folders = [os.environ.get("CREDENTIALS_DIRECTORY"), *map(secrets_folder, owners)]
    for folder in filter(None, folders):
        path = Path(folder, name)
        try:
            if os.geteuid() == 0 and is_planted(path):
                raise ConfigProblem(f"${{{name}}} is not read: {path} {PLANTED}")
            with path.open("rb") as file:
                content = file.read(8 * MAX_VARIABLE_LENGTH)  # too long in any encoding
            return content.decode(json.detect_encoding(content), "replace").rstrip("\r\n")
        except FileNotFoundError:
            continue
        except OSError as error:
            closed = isinstance(error, PermissionError)
            raise ConfigProblem(
                f"${{{name}}} cannot be read from {path}: {error.strerror}",
                _AS_ITS_OWNER if closed else None,
            ) from None
    if config and name.startswith(PAGE_PREFIX):
        raise ConfigProblem(
            f"${{{name}}} was typed on the web page, but is not in {page_secrets_file(config)}",
            "Copy that file along with the config, or type the secret here instead.",
        )
    beside = f", write it in {secrets / name}" if secrets else ""
    raise ConfigProblem(
        f"${{{name}}} is not set",
        f"Set {name} in the environment{beside}, "
        "or give the service a systemd credential of that name.",
    )
