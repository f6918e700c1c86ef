"""`${NAME}` in a value: from the environment, systemd's credentials, or the config's secrets."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from edged.config.problems import ConfigProblem

MAX_VARIABLE_LENGTH = 65536
PLANTED = "is a link that one account has made to another's file"

_REFERENCE = re.compile(r"(?P<escape>\$\$\{)|\$\{(?:(?P<name>[A-Za-z_][\w.-]*)\})?", re.ASCII)
_AS_ITS_OWNER = "Use sudo. For the service, run `edged install-service` again and restart it."
_secrets: ContextVar[Path | None] = ContextVar("secrets", default=None)


def secrets_folder(config: Path) -> Path:
    """Beside a config, with a file for each variable."""
    return config.with_name(f"{config.stem}.secrets")


def is_planted(secret: Path) -> bool:
    """The service may write beside its config, and so lead root to a file that it cannot read."""
    way = (secret.parent, secret)
    makers = {part.lstat().st_uid for part in way} - {0, secret.stat().st_uid}
    return bool(makers) and any(part.is_symlink() for part in way)


@contextmanager
def secrets_beside(config: Path) -> Iterator[None]:
    """Meanwhile, `expand` also looks in this config's secrets folder."""
    token = _secrets.set(secrets_folder(config))
    try:
        yield
    finally:
        _secrets.reset(token)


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
    folders: list[str | Path | None] = [os.environ.get("CREDENTIALS_DIRECTORY"), _secrets.get()]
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
    beside = f", write it in {secrets / name}" if (secrets := _secrets.get()) else ""
    raise ConfigProblem(
        f"${{{name}}} is not set",
        f"Set {name} in the environment{beside}, "
        "or give the service a systemd credential of that name.",
    )
