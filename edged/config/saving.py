"""Changing the config file for the web page, as a careful person would."""

from __future__ import annotations

import contextlib
import json
import os
import re
import secrets
from collections.abc import Callable, Iterator
from pathlib import Path

import yaml

from edged.config.document import YamlScalar
from edged.config.load import LoadedConfig, load_bytes, load_config
from edged.config.problems import ConfigProblem
from edged.config.schema import Config
from edged.config.text import MAX_FILE_BYTES, as_typed, plain_text, read_bytes, readings_of_tabs
from edged.config.variables import (
    PAGE_PREFIX,
    read_page_secrets,
    secrets_beside,
    write_page_secrets,
)
from edged.config.yaml_editor import YamlEditor
from edged.core.errors import ConfigError, EdgedError
from edged.core.whole_file import open_whole

Check = Callable[[LoadedConfig], object]
"""Sees the new config before it is written, and raises to refuse it."""


class ChangedMeanwhileError(EdgedError):
    """What was to be changed is no longer as it was read."""


class ConfigFile:
    """One reading of the file, and one change to it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._identity = _identity(path)
        self.config = load_config(path).config
        self._new_secrets: dict[str, str] = {}

    def secret(self, value: str) -> YamlScalar:
        """The variable to write in its place."""
        name = f"{PAGE_PREFIX}{secrets.token_hex(4).upper()}"
        self._new_secrets[name] = value
        return YamlScalar(0, f"${{{name}}}", quoted=True)

    def change(
        self,
        edit: Callable[[YamlEditor], None],
        is_as_meant: Callable[[Config], bool],
        check: Check,
    ) -> None:
        def edit_and_keep(editor: YamlEditor) -> None:
            edit(editor)
            if self._new_secrets:
                self._keep_secrets(read_page_secrets(self.path) | self._new_secrets)

        try:
            content, after = _edited(self.path, edit_and_keep, is_as_meant)
            check(after)
            if _identity(self.path) != self._identity:
                raise ChangedMeanwhileError(f"{self.path} has changed just now; try again")
            _replace_file(self.path, content)
        except ConfigProblem as problem:
            raise problem.report(None) from None
        finally:
            with contextlib.suppress(ConfigProblem, EdgedError):
                self._drop_unused_secrets()

    def _drop_unused_secrets(self) -> None:
        content, stored = read_bytes(self.path), read_page_secrets(self.path)
        named = set(re.findall(r"\w+", content.decode(json.detect_encoding(content), "replace")))
        if stored.keys() - named:
            self._keep_secrets({name: stored[name] for name in stored.keys() & named})

    def _keep_secrets(self, all_of_them: dict[str, str]) -> None:
        with _writing(self.path):
            write_page_secrets(self.path, all_of_them)


def _edited(
    path: Path, change: Callable[[YamlEditor], None], is_as_meant: Callable[[Config], bool]
) -> tuple[bytes, LoadedConfig]:
    """The new bytes are read back, so a YAML that defeats the edit is refused and never spoilt."""
    try:
        content = _edited_bytes(path, change)
        if is_as_meant((after := load_bytes(content, path)).config):
            return content, after
    except ConfigProblem as problem:
        if problem.keys:  # such as an action that names a rule that is gone
            raise
    except (yaml.YAMLError, UnicodeError):
        pass
    raise ConfigError(
        f"this change cannot be made safely in the way that {path} is written; make it in the file"
    )


def _edited_bytes(path: Path, change: Callable[[YamlEditor], None]) -> bytes:
    content = read_bytes(path)
    encoding = json.detect_encoding(content)
    original = content.decode(encoding, "surrogateescape")  # comments may hold any bytes
    *others, last = readings_of_tabs(plain_text(original))
    with secrets_beside(path):  # a camera's name may be a variable
        editor = YamlEditor(next((each for each in others if _loads(each, path)), last))
        change(editor)
    content = as_typed(editor.text, original).encode(encoding, "surrogateescape")
    if len(content) > MAX_FILE_BYTES:
        raise ConfigError(f"{path} would grow past {MAX_FILE_BYTES >> 20} MiB, a config's limit")
    return content


def _loads(text: str, path: Path) -> bool:
    with contextlib.suppress(ConfigProblem):
        return bool(load_bytes(text.encode(errors="replace"), path))
    return False


def _identity(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()  # loading it says why
    return status.st_ino, status.st_mtime_ns, status.st_size


def _replace_file(path: Path, content: bytes) -> None:
    target = path.resolve()
    with _writing(path):
        old = target.stat()
        target.open("r+b").close()  # a file that was made read-only is not to be replaced
        with open_whole(target, old.st_mode & 0o777) as file:
            file.write(content)
            with contextlib.suppress(OSError):  # only root may give a file away
                os.fchown(file.fileno(), -1, old.st_gid)
                os.fchown(file.fileno(), old.st_uid, -1)


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise EdgedError(
            f"cannot write {path}: {error.strerror}. The daemon needs to own the file and to write "
            "in its folder; for the service, run `edged install-service --editable` and restart it."
        ) from None
