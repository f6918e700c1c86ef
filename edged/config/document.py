"""From YAML text to a tree that knows its lines, with aliases and merge keys resolved.

Scalars stay text: only the schema knows whether `no` or `0123` is a name, a switch or a number.
The tree is built from the parser's events, so that limits apply before any work is done.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from edged.config.problems import ConfigProblem, is_safe_to_show
from edged.config.secrets import is_secret_key
from edged.config.text import UNREADABLE

MAX_DEPTH = 32
MAX_VALUES = 250_000
MAX_VALUE_LENGTH = 4096
CHARACTERS_PER_VALUE = 64
"""Long text counts as several values, so that aliases cannot multiply it either."""

_TOO_DEEP = f"the config is nested more than {MAX_DEPTH} levels deep"
_Parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
# Braces would end the value in `{password: ${NAME}}`, so the parser sees stand-ins for them.
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_HIDDEN_VARIABLE = re.compile("\\$\ue000(\\w+)\ue001")

QUOTE_IT = "If it is part of a value, such as a password, put the whole value in 'single quotes'."

_SYNTAX_ADVICE = {
    "mapping values": "Check the indentation of this line, and that the line above has a space "
    "after its colon. A value that holds ': ' needs 'single quotes'.",
    "expected ':'": "Write `key: value`, with a space after the colon.",
    "flow": "Look for a missing comma or closing bracket. Inside brackets, a value that holds any "
    "of , [ ] { } needs 'single quotes'.",
    "escape": "Use 'single quotes' around a value that holds a backslash.",
    "quoted scalar": "Look for a missing closing quote.",
    "block": "Check the indentation: the keys of one section start in the same column. A value "
    "that starts with punctuation needs 'single quotes'.",
}


@dataclass(frozen=True, slots=True)
class YamlScalar:
    line: int
    text: str
    quoted: bool = False

    @property
    def is_blank(self) -> bool:
        return not self.quoted and not self.text

    @property
    def is_null(self) -> bool:
        return not self.quoted and self.text in ("", "~", "null", "Null", "NULL")


@dataclass(frozen=True, slots=True)
class YamlList:
    line: int
    items: list[Node]


@dataclass(frozen=True, slots=True)
class YamlEntry:
    key: YamlScalar
    value: Node
    merged: bool = False
    """It came through `<<`, and gives way to an earlier entry with the same key."""


@dataclass(frozen=True, slots=True)
class YamlMapping:
    line: int
    entries: list[YamlEntry]


Node = YamlScalar | YamlList | YamlMapping


def parse(text: str) -> Node:
    try:
        return _Builder(text).document()
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in (error.problem or "") and error.problem_mark:
            # Some builds of the parser have a limit too, and reach it while they look ahead.
            raise ConfigProblem(_TOO_DEEP, line=error.problem_mark.line + 1) from None
        raise syntax_problem(error, text) from None
    except (yaml.YAMLError, UnicodeError):
        raise ConfigProblem("a value holds a character that is not text") from None


def events(text: str) -> Iterator[Any]:
    """The parser's events. In their values, a variable's braces are stand-ins."""
    found: Iterator[Any] = yaml.parse(_VARIABLE.sub("$\ue000\\1\ue001", text), _Parser)
    return found


def value_of(event: Any) -> str:
    return _HIDDEN_VARIABLE.sub(r"${\1}", event.value)


class _Builder:
    def __init__(self, text: str) -> None:
        self._events = events(text)
        self._lines = text.split("\n")
        self._anchors: dict[str, tuple[Node, int, int]] = {}
        """Each anchor's node, with its count of values and its height."""
        self._values = 0
        self._deepest = 0

    def document(self) -> Node:
        nodes = (
            self._node(event, 0) for event in self._events if isinstance(event, yaml.NodeEvent)
        )
        filled = (node for node in nodes if not (isinstance(node, YamlScalar) and node.is_null))
        first, second = next(filled, None), next(filled, None)
        if first is None:
            raise ConfigProblem("the config is empty", "It needs `cameras`, each with a `source`.")
        if second is not None:
            raise ConfigProblem(
                "a second YAML document starts here", "Remove the `---` above it.", line=second.line
            )
        return first

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), line, depth)
        if event.tag and not re.fullmatch(
            "tag:yaml.org,2002:(str|int|float|bool|map|seq)", event.tag
        ):
            raise ConfigProblem(
                "YAML tags, which start with !, are not supported",
                f"${{NAME}} gives a secret from the environment. {QUOTE_IT}",
                line=line,
            )
        values_before, deepest_before = self._values, self._deepest
        self._deepest = depth
        self._count(1, depth, line)
        node = self._content(event, line, depth)
        if event.anchor:
            self._anchors[event.anchor] = node, self._values - values_before, self._deepest - depth
        self._deepest = max(self._deepest, deepest_before)
        return node

    def _content(self, event: Any, line: int, depth: int) -> Node:
        if isinstance(event, yaml.ScalarEvent):
            return self._scalar(event, line)
        if isinstance(event, yaml.MappingStartEvent):
            return YamlMapping(line, self._entries(depth + 1))
        items: list[Node] = []
        try:
            for child in self._children():
                items.append(self._node(child, depth + 1))
        except ConfigProblem as problem:
            problem.keys = (len(items), *problem.keys)
            raise
        return YamlList(line, items)

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _alias(self, anchor: str, line: int, depth: int) -> Node:
        if anchor not in self._anchors:
            raise ConfigProblem(
                "* starts an alias, but no anchor (&name) of that name ends above it",
                QUOTE_IT,
                line=line,
            )
        node, values, height = self._anchors[anchor]
        self._count(values, depth + height, line)
        return node

    def _scalar(self, event: Any, line: int) -> YamlScalar:
        text = value_of(event)
        if len(text) > MAX_VALUE_LENGTH:
            raise ConfigProblem(f"a value is longer than {MAX_VALUE_LENGTH} characters", line=line)
        if UNREADABLE in text:
            raise ConfigProblem("this line is not in UTF-8", "Save the file as UTF-8.", line=line)
        if event.anchor and not text and not event.style:
            raise ConfigProblem("& starts an anchor, but no value follows it", QUOTE_IT, line=line)
        self._count(len(text) // CHARACTERS_PER_VALUE, 0, line)
        return YamlScalar(line, text, quoted=bool(event.style) or str(event.tag).endswith(":str"))

    def _entries(self, depth: int) -> list[YamlEntry]:
        own: list[YamlEntry] = []
        merged: list[YamlEntry] = []
        for key_event in self._children():
            key = self._node(key_event, depth)
            if not isinstance(key, YamlScalar):
                raise ConfigProblem(
                    "a key must be a word, not a list or mapping", QUOTE_IT, line=key.line
                )
            value_event = next(self._events)
            self._check_whole(key, key_event, value_event)
            value = self._value_of(key, value_event, depth)
            if key.text == "<<" and not key.quoted:
                merged += _merged_entries(value, key.line)
            else:
                own.append(YamlEntry(key, value))
        return own + merged

    def _value_of(self, key: YamlScalar, event: Any, depth: int) -> Node:
        try:
            return self._node(event, depth)
        except ConfigProblem as problem:
            inner = () if is_secret_key(key.text) else problem.keys
            problem.keys = (key.text, *inner) if is_safe_to_show(key.text) else ()
            raise

    def _check_whole(self, key: YamlScalar, key_event: Any, value_event: Any) -> None:
        """Catch a value that YAML's punctuation has cut short, without showing the piece."""
        if not isinstance(value_event, yaml.ScalarEvent) or value_event.value or value_event.style:
            return
        end = key_event.end_mark
        after_key = self._lines[end.line][end.column : end.column + MAX_VALUE_LENGTH].lstrip()
        if not after_key.startswith(":"):
            raise ConfigProblem(
                "inside { }, something is not of the form `key: value`",
                "Put a space after each colon, [ ] around a list, and 'single quotes' around a "
                "value that holds a comma.",
                line=key.line,
            )
        if is_secret_key(key.text) and re.match(r":\s+#\S", after_key):
            raise ConfigProblem("# starts a comment", QUOTE_IT, keys=[key.text], line=key.line)

    def _count(self, values: int, depth: int, line: int) -> None:
        self._values += values
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise ConfigProblem(_TOO_DEEP, line=line)
        if self._values > MAX_VALUES:
            raise ConfigProblem(
                f"with its aliases expanded, the config has more than {MAX_VALUES:,} values",
                line=line,
            )


def _merged_entries(value: Node, line: int) -> Iterator[YamlEntry]:
    for source in value.items if isinstance(value, YamlList) else [value]:
        if not isinstance(source, YamlMapping):
            raise ConfigProblem("<< merges mappings only", "Write `<<: *name`.", line=line)
        yield from (YamlEntry(entry.key, entry.value, merged=True) for entry in source.entries)


def syntax_problem(error: yaml.MarkedYAMLError, text: str) -> ConfigProblem:
    """YAML syntax errors, with advice and without the line itself.

    PyYAML's own message quotes the line, password and all; keep only its fixed words.
    """
    problem = re.sub(r",? but (found|got) .*|(?<=character) ['\"].*['\"]", "", error.problem or "")
    cause = f"{problem} {error.context or ''}".strip()
    advice = next((advice for cue, advice in _SYNTAX_ADVICE.items() if cue in cause), QUOTE_IT)
    began, noticed = error.context_mark, error.problem_mark
    mark = began if began and "scanning" in cause else noticed
    if began and "flow" in cause:
        cause += f" that starts on line {began.line + 1}"
    line = min(mark.line + 1, text.rstrip().count("\n") + 1) if mark else None
    return ConfigProblem(f"this is not valid YAML: {cause}", advice, line=line)
