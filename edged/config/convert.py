"""From the YAML tree to the schema's sections, led by the schema's types.

A new field needs no code here. `Meta(extra={"unit": ...})` on its type chooses a notation:
`seconds`, `size`, `aspect`, `hours`, `path` or `source`.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect as types

from edged.config import scalars
from edged.config.document import Entries, Entry, Items, Node, Scalar
from edged.config.evidence import Evidence
from edged.config.keys import own_entries, unknown_key
from edged.config.leaves import check_length, is_fraction, read_leaf
from edged.config.mistakes import Keys, Mistake, suggest
from edged.config.mqtt import Mqtt, Tls
from edged.config.perception import ClassifierConfig, DetectorConfig, Fallback
from edged.config.variables import expand
from edged.config.web import Web
from edged.config.webhook import Webhook

Schema = TypeVar("Schema", bound=msgspec.Struct)

MAIN_KEYS: dict[type, str] = dict.fromkeys([DetectorConfig, ClassifierConfig, Fallback], "model")
"""`detector: motion` is short for `detector: {model: motion}`."""
ON_WHEN_NAMED = (Mqtt, Tls, Web)
"""Read as off, a bare `mqtt:` would quietly publish nothing, and a bare `tls:` encrypt nothing."""
WHEN_OFF: dict[type, object] = {Webhook: None, Evidence: Evidence(history=False, pictures=False)}
"""What `false` means for the other sections that can be turned off."""

_type_info: Callable[[type], types.Type] = cache(types.type_info)
_DAY_NAMES = {day[:3] for day in scalars.DAYS}
_QUOTE_HINT = "Put it in 'single quotes' if it is meant as text."
_NOT_KEYS = "this must be keys with values, not {}"
_KEYS_HINT = "Write `key: value` on each line, with a space after the colon and no dash in front."


class Converter:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.lines: dict[Keys, int] = {}
        """The line of every key and list item that was read."""

    def convert(self, node: Node, schema: type[Schema]) -> Schema:
        section: Schema = self._value(node, _type_info(schema), (), node.line)
        return section

    def _value(self, node: Node, kind: types.Type, keys: Keys, line: int) -> Any:
        self.lines[keys] = line
        try:
            return self._read(node, kind, keys)
        except Mistake as problem:
            problem.keys = problem.keys or keys
            problem.line = problem.line or self.lines.get(problem.keys, line)
            raise

    def _read(self, node: Node, kind: types.Type, keys: Keys) -> Any:
        kind, unit = _unwrapped(kind)
        match kind:
            case types.UnionType():
                return self._union(node, kind, keys)
            case types.StructType():
                return self._section(node, kind, keys)
            case types.DictType():
                return self._mapping(node, kind, keys)
            case types.ListType():
                return self._list(node, kind, keys)
            case types.TupleType():
                return self._tuple(node, kind, unit, keys)
            case types.AnyType():
                return self._untyped(node, keys)
        if not isinstance(node, Scalar):
            hint = _QUOTE_HINT if isinstance(kind, types.StrType) else None
            raise Mistake(f"this must be a single value, not {_shape(node)}", hint)
        return read_leaf(node, kind, unit, self._folder)

    def _union(self, node: Node, union: types.UnionType, keys: Keys) -> Any:
        options = [option for option in union.types if not isinstance(option, types.NoneType)]
        sections = [option for option in options if isinstance(option, types.StructType)]
        if isinstance(node, Scalar):
            if _is_on_when_named(union) and (node.is_blank or _switch(node) is not None):
                is_on = node.is_blank or _switch(node)
                if union.includes_none:
                    return sections[0].cls() if is_on else None
                return is_on
            if union.includes_none and node.is_null:
                return None
        if len(sections) > 1:
            return self._section(node, _tagged_section(node, sections), keys)
        fitting = [option for option in options if _fits(node, option)] or options
        for option in fitting[:-1]:
            try:
                return self._read(node, option, keys)
            except Mistake:
                continue
        return self._read(node, fitting[-1], keys)

    def _section(self, node: Node, kind: types.StructType, keys: Keys) -> Any:
        if isinstance(node, Scalar) and not node.is_null and kind.cls in MAIN_KEYS:
            if _switch(node) is not None:
                raise Mistake("this needs the name of a model, not a switch")
            node = Entries(node.line, [Entry(Scalar(node.line, MAIN_KEYS[kind.cls]), node)])
        fields = {scalars.folded(field.encode_name): field for field in kind.fields}
        if isinstance(node, Scalar) and not node.is_null:
            if _switch(node) is False and kind.cls in WHEN_OFF:
                return WHEN_OFF[kind.cls]
            choices = suggest("", (field.encode_name for field in kind.fields))
            raise Mistake(_NOT_KEYS.format(_shape(node)), f"{_KEYS_HINT} {choices}")
        values = {}
        for name, entry in _entries(node, scalars.folded, keys):
            if field := fields.get(name):
                if not _leaves_default(entry.value, field):
                    inner = (*keys, field.encode_name)
                    values[field.name] = self._value(entry.value, field.type, inner, entry.key.line)
            elif name != kind.tag_field and (keys or not entry.key.text.lower().startswith("x-")):
                raise unknown_key(entry.key, kind, keys)
        return _built(kind, values, keys)

    def _mapping(self, node: Node, kind: types.DictType, keys: Keys) -> dict[str, Any]:
        if isinstance(node, Scalar) and _switch(node) is False:
            node = Entries(node.line, [])
        entries = list(_entries(node, lambda name: expand(name).strip(), keys))
        check_length(len(entries), kind)
        return {
            name: self._value(entry.value, kind.value_type, (*keys, name), entry.key.line)
            for name, entry in entries
        }

    def _list(self, node: Node, kind: types.ListType, keys: Keys) -> list[Any]:
        items = _as_items(node, kind)
        check_length(len(items), kind)
        return [
            self._value(item, kind.item_type, (*keys, index), item.line)
            for index, item in enumerate(items)
        ]

    def _tuple(self, node: Node, kind: types.TupleType, unit: str | None, keys: Keys) -> Any:
        if unit == "size" and isinstance(node, Scalar):
            sides = scalars.split_size(expand(node.text))
            node = Items(node.line, [Scalar(node.line, side) for side in sides])
        if not isinstance(node, Items) or len(node.items) != len(kind.item_types):
            is_point = all(map(is_fraction, kind.item_types))
            raise Mistake(
                f"this must be a list of {len(kind.item_types)} values",
                "Write points as [[0.5, 0.1], [0.5, 0.9]]." if is_point else None,
            )
        return tuple(map(self._read, node.items, kind.item_types, [keys] * len(node.items)))

    def _untyped(self, node: Node, keys: Keys) -> Any:
        """The options of users' own stages, for which there is no schema."""
        if isinstance(node, Entries):
            return self._mapping(node, types.DictType(types.StrType(), types.AnyType()), keys)
        if isinstance(node, Items):
            return self._list(node, types.ListType(types.AnyType()), keys)
        if node.is_null:
            return None
        return expand(node.text) if node.quoted else scalars.read_untyped(expand(node.text))


def _unwrapped(kind: types.Type) -> tuple[types.Type, str | None]:
    if isinstance(kind, types.Metadata):
        return kind.type, (kind.extra or {}).get("unit")
    return kind, None


def _switch(node: Scalar) -> bool | None:
    return scalars.SWITCHES.get(expand(node.text).lower())


def _shape(node: Node) -> str:
    return {Scalar: "a single value", Items: "a list", Entries: "keys with values"}[type(node)]


def _fits(node: Node, kind: types.Type) -> bool:
    kind, _ = _unwrapped(kind)
    if isinstance(kind, types.StructType | types.DictType):
        return isinstance(node, Entries)
    return isinstance(node, Items if isinstance(kind, types.ListType | types.TupleType) else Scalar)


def _is_on_when_named(kind: types.Type) -> bool:
    options = kind.types if isinstance(kind, types.UnionType) else ()
    return any(getattr(option, "cls", None) in ON_WHEN_NAMED for option in options)


def _leaves_default(node: Node, field: types.Field) -> bool:
    """A key with nothing after it, as when its lines are commented out, is as good as absent."""
    if field.required or not isinstance(node, Scalar):
        return False
    return node.is_null and not (node.is_blank and _is_on_when_named(field.type))


def _entries(node: Node, name_of: Callable[[str], str], keys: Keys) -> Iterator[tuple[str, Entry]]:
    if isinstance(node, Entries):
        return own_entries(node, name_of, keys)
    if isinstance(node, Scalar) and node.is_null:
        return iter(())
    raise Mistake(_NOT_KEYS.format(_shape(node)), _KEYS_HINT)


def _built(kind: types.StructType, values: dict[str, Any], keys: Keys) -> msgspec.Struct:
    for field in kind.fields:
        if field.required and field.name not in values:
            raise Mistake(f"`{field.encode_name}` is missing")
    try:
        return kind.cls(**values)
    except ValueError as error:
        # From the section's own __post_init__, whose message may start with the `key` at fault.
        key = re.match(r"`(\w+)`", str(error))
        raise Mistake(str(error), keys=(*keys, key[1]) if key else keys) from None


def _tagged_section(node: Node, sections: list[types.StructType]) -> types.StructType:
    by_tag = {str(section.tag): section for section in sections}
    tag_field = sections[0].tag_field or ""
    entry = dict(_entries(node, scalars.folded, ())).get(tag_field)
    if entry is None or not isinstance(entry.value, Scalar) or entry.value.is_null:
        raise Mistake(f"`{tag_field}` is missing", f"Choose from: {', '.join(by_tag)}.")
    try:
        return by_tag[scalars.read_choice(expand(entry.value.text), list(by_tag))]
    except Mistake as problem:
        raise Mistake(f"the {tag_field} {problem.message}", line=entry.key.line) from None


def _as_items(node: Node, kind: types.ListType) -> list[Node]:
    """The items of a list that may be written as its only item, or as `a, b`."""
    item_kind, _ = _unwrapped(kind.item_type)
    items = [node]
    # One polygon where a list of them belongs has a level of brackets too few.
    is_one_list = isinstance(item_kind, types.ListType) and _node_depth(node) == _depth(item_kind)
    if isinstance(node, Items) and not is_one_list:
        items = node.items
    elif isinstance(node, Scalar) and not node.quoted and _fits(node, item_kind):
        items = [Scalar(node.line, part.strip()) for part in node.text.split(",")]
    if isinstance(item_kind, types.LiteralType) and set(item_kind.values) == _DAY_NAMES:
        return [day for item in items for day in _days(item)]
    return items


def _days(node: Node) -> list[Node]:
    if not isinstance(node, Scalar):
        return [node]
    spans = expand(node.text).split(",")
    return [Scalar(node.line, day) for span in spans for day in scalars.read_days(span)]


def _depth(kind: types.Type) -> int:
    kind, _ = _unwrapped(kind)
    if isinstance(kind, types.ListType):
        return 1 + _depth(kind.item_type)
    return 1 if isinstance(kind, types.TupleType) else 0


def _node_depth(node: Node) -> int:
    return 1 + _node_depth(node.items[0]) if isinstance(node, Items) and node.items else 0
