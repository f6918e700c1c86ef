"""YAML files other than the config, which are read as forgivingly as it is."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from edged.config.convert import SchemaReader
from edged.config.document import Node, YamlMapping, YamlScalar, parse
from edged.config.problems import ConfigProblem
from edged.config.scalars import folded, read_untyped
from edged.config.text import read_text, readings_of_tabs

Schema = TypeVar("Schema", bound=msgspec.Struct)


def read_small_file(
    path: Path,
    schema: type[Schema],
    noun: str,
    newest: int,
    normalise: Callable[[Schema], Schema] = lambda found: found,
) -> Schema:
    """Raises ConfigError with the line, also where `normalise` raises with the keys."""
    converter = SchemaReader(path.parent)
    try:
        document = parse(readings_of_tabs(read_text(path))[0])
        check_version(document, newest)
        return normalise(converter.convert(document, schema))
    except ConfigProblem as problem:
        problem.line = problem.line or converter.lines.get(problem.keys)
        problem.message = re.sub(r"\bconfig\b", noun, problem.message)
        if re.search("config|[Cc]ameras|it belongs", problem.suggestion or ""):
            problem.suggestion = f"Its keys are {', '.join(schema.__struct_fields__)}."
        raise problem.report(path) from None


def check_version(document: Node, newest: int) -> None:
    """Before anything else, because a newer file's keys would look like typing mistakes."""
    entries = document.entries if isinstance(document, YamlMapping) else []
    for value in (entry.value for entry in entries if folded(entry.key.text) == "version"):
        version = read_untyped(value.text) if isinstance(value, YamlScalar) else ""
        if not isinstance(version, str) and version >= newest + 1:
            raise ConfigProblem(
                f"this file is for a newer edged; this one reads version {newest}",
                "Upgrade edged.",
                keys=["version"],
                line=value.line,
            )
