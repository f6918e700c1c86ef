"""Writing YAML: a value on one line, which can stand anywhere and is read back as itself."""

from __future__ import annotations

import json
import re
from typing import Any

import yaml

from edged.config.document import YamlList, YamlMapping, YamlScalar
from edged.config.scalars import folded

_BARE = re.compile(r"[\w/](?:[\w ./&=-]|:(?=[\w/]))*(?<! )")
_BARE_AS_WRITTEN = re.compile(r"(?:[\w.%~]|\$\{\w+\})(?:[\w.%/ -]|:\d|\$\{\w+\})*")
_NOT_ASCII = re.compile("[\x7f-\uffff]")
_KEYS_OF_LISTS = ("labels", "attributes", "hours")
"""Under these keys of a rule, `a, b` is a list. In brackets, it needs brackets of its own."""


def to_yaml(value: Any, *, as_json: bool = False, in_list: bool = False) -> str:
    """Plain values, or a part of a parsed file, whose variables stay as they are."""

    def inner(item: Any, key: Any = None) -> str:
        is_list = isinstance(key, YamlScalar) and folded(key.text) in _KEYS_OF_LISTS
        return to_yaml(item, as_json=as_json, in_list=key is not None and (in_list or is_list))

    match value:
        case YamlMapping(_, entries):
            own = {entry.key.text: entry for entry in reversed(entries)}
            pairs = [(entry.key, entry.value) for entry in entries if own[entry.key.text] is entry]
        case dict():
            pairs = list(value.items())
        case YamlList(_, items) | (list() | tuple() as items):
            return f"[{', '.join(map(inner, items))}]"
        case YamlScalar(line, text, False) if in_list and "," in text:
            return to_yaml([YamlScalar(line, part.strip()) for part in text.split(",")])
        case _:
            return _scalar(value, as_json)
    return f"{{{', '.join(f'{inner(key)}: {inner(item, key)}' for key, item in pairs)}}}"


def _scalar(value: Any, as_json: bool) -> str:
    if isinstance(value, YamlScalar):
        if value.is_null or (not value.quoted and _BARE_AS_WRITTEN.fullmatch(value.text)):
            return value.text or "null"
        value = value.text
    elif isinstance(value, str):
        if not as_json and _BARE.fullmatch(value) and _is_text_to_any_parser(value):
            return value
        value = value.replace("${", "$${")  # typed text never reads a variable
    elif isinstance(value, float) and value.is_integer():
        value = int(value)
    return _NOT_ASCII.sub(_escaped, json.dumps(value, ensure_ascii=False))


def _is_text_to_any_parser(bare: str) -> bool:
    """Not `no`, `007` or `16:9`, which another program would rewrite as a switch or a number."""
    implicit = yaml.SafeLoader.yaml_implicit_resolvers.get(bare[0], ())
    return not any(pattern.match(bare) for _, pattern in implicit)


def _escaped(found: re.Match[str]) -> str:
    return found[0] if found[0].isprintable() else f"\\u{ord(found[0]):04x}"
