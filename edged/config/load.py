"""Loading a config: text, YAML tree, typed sections, one clean form, and checks, in that order."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from edged.config import checks
from edged.config.camera import Camera
from edged.config.convert import SchemaReader
from edged.config.document import Node, YamlMapping, parse
from edged.config.normalise import normalise, normalise_detector
from edged.config.problems import ConfigProblem, Keys
from edged.config.scalars import folded
from edged.config.schema import CONFIG_VERSION, MAX_CAMERAS, Config
from edged.config.secrets import redact
from edged.config.small_file import check_version
from edged.config.sources import read_source, split_login
from edged.config.text import decode, read_bytes, readings_of_tabs
from edged.config.values import names_for
from edged.config.variables import secrets_beside
from edged.core.errors import ConfigError

_INDENT_WITH_SPACES = "The file is indented with tabs, whose width is unknown: use spaces."


@dataclass(frozen=True)
class LoadedConfig:
    """A config that remembers where its values were written, for the checks that come later."""

    config: Config
    path: Path | None = None
    lines: Mapping[Keys, int] = field(default_factory=dict, repr=False, compare=False)

    def error(
        self, keys: Sequence[str | int], message: str, suggestion: str | None = None
    ) -> ConfigError:
        """An error at `keys`, or at the nearest key above them that is in the file."""
        problem = ConfigProblem(message, suggestion and redact(suggestion), keys=keys)
        return _located(problem, self.lines).report(self.path)

    def require_cameras(self) -> None:
        if not self.config.cameras:
            raise self.error(["cameras"], "there are no cameras")

    def check_labels(self, known: Sequence[str] | None) -> None:
        """Refuse a label that the detector lacks. None is the motion detector, which takes any."""
        if known is not None:
            with self._reporting():
                checks.check_labels(self.config, known)

    def check_attributes(self, known: Mapping[str, Sequence[str]]) -> None:
        """Refuse a rule that waits for an answer that its classifier never gives."""
        with self._reporting():
            checks.check_attributes(self.config, known)

    def replace(self, **fields: Any) -> "LoadedConfig":
        """A copy with top-level fields overridden, as by the command line."""
        if "detector" in fields:
            try:
                fields["detector"] = normalise_detector(fields["detector"], Path.cwd())
            except ConfigProblem as problem:
                raise problem.report(None) from None
        return LoadedConfig(msgspec.structs.replace(self.config, **fields), self.path, self.lines)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except ConfigProblem as problem:
            raise _located(problem, self.lines).report(self.path) from None


def load_config(path: Path) -> LoadedConfig:
    if re.match(r"[A-Za-z]{2,}:/", str(path)):  # not repeated, since it may hold a password
        raise ConfigError("this takes a config file, not a URL\n  `edged init URL` writes one.")
    try:
        return load_bytes(read_bytes(path), path)
    except ConfigProblem as problem:
        raise problem.report(path) from None


def config_for_sources(sources: Sequence[str]) -> LoadedConfig:
    """The config of `edged run SOURCE...`: one camera for each source, and every default."""
    if not 1 <= len(sources) <= MAX_CAMERAS:
        raise ConfigError(f"give from 1 to {MAX_CAMERAS} sources, not {len(sources)}")
    cameras = []
    for number, written in enumerate(sources, start=1):
        try:
            source, username, password = split_login(read_source(written, Path.cwd()))
        except ConfigProblem as problem:
            problem.keys = (f"source {number}",)
            raise problem.report(None) from None
        cameras.append(Camera(source=source, username=username, password=password))
    names = names_for([camera.source for camera in cameras])
    return LoadedConfig(Config(cameras=dict(zip(names, cameras, strict=True))))


def load_bytes(content: bytes, path: Path) -> LoadedConfig:
    """Load the file at each width that its tabs may have. All that make sense must agree."""
    loaded, problems = [], []
    for text in readings_of_tabs(decode(content)):
        try:
            loaded.append(load_text(text, path))
        except ConfigProblem as problem:
            problems.append(problem)
    if not loaded:
        # The reading that got past the syntax, and furthest, is the likeliest to be the one meant.
        raise max(problems, key=lambda problem: (bool(problem.keys), problem.line or 0))
    if any(other != loaded[0] for other in loaded):
        raise ConfigProblem("the indentation can be read in two ways", _INDENT_WITH_SPACES)
    return loaded[0]


def load_text(text: str, path: Path) -> LoadedConfig:
    folder = path.absolute().parent
    document = parse(text)
    check_version(document, CONFIG_VERSION)
    converter = SchemaReader(folder)
    try:
        with secrets_beside(path):
            config = normalise(converter.convert(document, Config), folder)
        if not (config.web or _has_key(document, "cameras")):
            raise ConfigProblem("`cameras` is missing")
        checks.check(config)
    except ConfigProblem as problem:
        raise _located(problem, converter.lines) from None
    return LoadedConfig(config, path, converter.lines)


def _has_key(document: Node, key: str) -> bool:
    entries = document.entries if isinstance(document, YamlMapping) else []
    return any(folded(entry.key.text) == key for entry in entries)


def _located(problem: ConfigProblem, lines: Mapping[Keys, int]) -> ConfigProblem:
    keys = problem.keys
    nearest_first = (keys[:length] for length in range(len(keys), 0, -1))
    problem.line = problem.line or next((lines[key] for key in nearest_first if key in lines), None)
    return problem
