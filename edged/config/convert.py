"""From the YAML tree to the schema's sections, led by the schema's types.

A new field needs no code here. `Meta(extra={"unit": ...})` on its type chooses a notation:
`seconds`, `size`, `aspect`, `hours`, `path` or `source`.
"""

import operator
import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect as types

from edged.config import scalars
from edged.config.document import Node, YamlEntry, YamlList, YamlMapping, YamlScalar
from edged.config.keys import own_entries, unknown_key
from edged.config.models import ClassifierConfig, DetectorConfig, Fallback
from edged.config.outputs import DeadMansSwitch, Mqtt, Notify, Tls, Webhook
from edged.config.problems import ConfigProblem, Keys, shown, suggest
from edged.config.schema import Evidence, Sightings, Web
from edged.config.sources import absolute_path, read_source
from edged.config.variables import as_credential, expand

Schema = TypeVar("Schema", bound=msgspec.Struct)

MAIN_KEYS: dict[type, str] = {
    **dict.fromkeys([DetectorConfig, ClassifierConfig, Fallback], "model"),
    **dict.fromkeys([Notify, DeadMansSwitch], "url"),
}
"""`detector: motion` is short for `detector: {model: motion}`."""
ON_WHEN_NAMED = (Mqtt, Tls, Web)
"""Read as off, a bare `mqtt:` would quietly publish nothing, and a bare `tls:` encrypt nothing."""
WHEN_OFF: dict[type, object] = {
    Webhook: None,
    Sightings: Sightings(store=False),
    DeadMansSwitch: None,
    Evidence: Evidence(history=False, pictures=False),
}
"""What `false` means for the other sections that can be turned off."""

_type_info: Callable[[type], types.Type] = cache(types.type_info)
_DAY_NAMES = {day[:3] for day in scalars.DAYS}
_QUOTE_HINT = "Put it in 'single quotes' if it is meant as text."
_NOT_KEYS = "this must be keys with values, not {}"
_KEYS_HINT = "Write `key: value` on each line, with a space after the colon and no dash in front."

_BOUNDS = {
    "ge": (operator.ge, "at least"),
    "gt": (operator.gt, "above"),
    "le": (operator.le, "at most"),
    "lt": (operator.lt, "below"),
}
LARGEST_INTEGER = 2**53
"""Beyond it, a number that was read as a float is no longer exact."""


class SchemaReader:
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
        except ConfigProblem as problem:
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
        if not isinstance(node, YamlScalar):
            hint = _QUOTE_HINT if isinstance(kind, types.StrType) else None
            raise ConfigProblem(f"this must be a single value, not {_shape(node)}", hint)
        return read_leaf(node, kind, unit, self._folder)

    def _union(self, node: Node, union: types.UnionType, keys: Keys) -> Any:
        options = [option for option in union.types if not isinstance(option, types.NoneType)]
        sections = [option for option in options if isinstance(option, types.StructType)]
        if isinstance(node, YamlScalar):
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
            except ConfigProblem:
                continue
        return self._read(node, fitting[-1], keys)

    def _section(self, node: Node, kind: types.StructType, keys: Keys) -> Any:
        if isinstance(node, YamlScalar) and not node.is_null and kind.cls in MAIN_KEYS:
            if _switch(node) is False and kind.cls in WHEN_OFF:
                return WHEN_OFF[kind.cls]
            if _switch(node) is not None:
                needed = "a URL" if MAIN_KEYS[kind.cls] == "url" else "the name of a model"
                raise ConfigProblem(f"this needs {needed}, not a switch")
            node = YamlMapping(
                node.line, [YamlEntry(YamlScalar(node.line, MAIN_KEYS[kind.cls]), node)]
            )
        fields = {scalars.folded(field.encode_name): field for field in kind.fields}
        if isinstance(node, YamlScalar) and not node.is_null:
            if _switch(node) is False and kind.cls in WHEN_OFF:
                return WHEN_OFF[kind.cls]
            choices = suggest("", (field.encode_name for field in kind.fields))
            raise ConfigProblem(_NOT_KEYS.format(_shape(node)), f"{_KEYS_HINT} {choices}")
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
        if isinstance(node, YamlScalar) and _switch(node) is False:
            node = YamlMapping(node.line, [])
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
        if unit == "size" and isinstance(node, YamlScalar):
            sides = scalars.split_size(expand(node.text))
            node = YamlList(node.line, [YamlScalar(node.line, side) for side in sides])
        if not isinstance(node, YamlList) or len(node.items) != len(kind.item_types):
            is_point = all(map(is_fraction, kind.item_types))
            raise ConfigProblem(
                f"this must be a list of {len(kind.item_types)} values",
                "Write points as [[0.5, 0.1], [0.5, 0.9]]." if is_point else None,
            )
        return tuple(map(self._read, node.items, kind.item_types, [keys] * len(node.items)))

    def _untyped(self, node: Node, keys: Keys) -> Any:
        """The options of users' own stages, for which there is no schema."""
        if isinstance(node, YamlMapping):
            return self._mapping(node, types.DictType(types.StrType(), types.AnyType()), keys)
        if isinstance(node, YamlList):
            return self._list(node, types.ListType(types.AnyType()), keys)
        if node.is_null:
            return None
        return expand(node.text) if node.quoted else scalars.read_untyped(expand(node.text))


def _unwrapped(kind: types.Type) -> tuple[types.Type, str | None]:
    if isinstance(kind, types.Metadata):
        return kind.type, (kind.extra or {}).get("unit")
    return kind, None


def _switch(node: YamlScalar) -> bool | None:
    return scalars.SWITCHES.get(expand(node.text).lower())


def _shape(node: Node) -> str:
    return {YamlScalar: "a single value", YamlList: "a list", YamlMapping: "keys with values"}[
        type(node)
    ]


def _fits(node: Node, kind: types.Type) -> bool:
    kind, _ = _unwrapped(kind)
    if isinstance(kind, types.StructType | types.DictType):
        return isinstance(node, YamlMapping)
    return isinstance(
        node, YamlList if isinstance(kind, types.ListType | types.TupleType) else YamlScalar
    )


def _is_on_when_named(kind: types.Type) -> bool:
    options = kind.types if isinstance(kind, types.UnionType) else ()
    return any(getattr(option, "cls", None) in ON_WHEN_NAMED for option in options)


def _leaves_default(node: Node, field: types.Field) -> bool:
    """A key with nothing after it, as when its lines are commented out, is as good as absent."""
    if field.required or not isinstance(node, YamlScalar):
        return False
    return node.is_null and not (node.is_blank and _is_on_when_named(field.type))


def _entries(
    node: Node, name_of: Callable[[str], str], keys: Keys
) -> Iterator[tuple[str, YamlEntry]]:
    if isinstance(node, YamlMapping):
        return own_entries(node, name_of, keys)
    if isinstance(node, YamlScalar) and node.is_null:
        return iter(())
    raise ConfigProblem(_NOT_KEYS.format(_shape(node)), _KEYS_HINT)


def _built(kind: types.StructType, values: dict[str, Any], keys: Keys) -> msgspec.Struct:
    for field in kind.fields:
        if field.required and field.name not in values:
            raise ConfigProblem(f"`{field.encode_name}` is missing")
    try:
        return kind.cls(**values)
    except ValueError as error:
        # From the section's own __post_init__, whose message may start with the `key` at fault.
        key = re.match(r"`(\w+)`", str(error))
        raise ConfigProblem(str(error), keys=(*keys, key[1]) if key else keys) from None


def _tagged_section(node: Node, sections: list[types.StructType]) -> types.StructType:
    by_tag = {str(section.tag): section for section in sections}
    tag_field = sections[0].tag_field or ""
    entry = dict(_entries(node, scalars.folded, ())).get(tag_field)
    if entry is None or not isinstance(entry.value, YamlScalar) or entry.value.is_null:
        raise ConfigProblem(f"`{tag_field}` is missing", f"Choose from: {', '.join(by_tag)}.")
    try:
        return by_tag[scalars.read_choice(expand(entry.value.text), list(by_tag))]
    except ConfigProblem as problem:
        raise ConfigProblem(f"the {tag_field} {problem.message}", line=entry.key.line) from None


def _as_items(node: Node, kind: types.ListType) -> list[Node]:
    """The items of a list that may be written as its only item, or as `a, b`."""
    item_kind, _ = _unwrapped(kind.item_type)
    items = [node]
    # One polygon where a list of them belongs has a level of brackets too few.
    is_one_list = isinstance(item_kind, types.ListType) and _node_depth(node) == _depth(item_kind)
    if isinstance(node, YamlList) and not is_one_list:
        items = node.items
    elif isinstance(node, YamlScalar) and not node.quoted and _fits(node, item_kind):
        items = [YamlScalar(node.line, part.strip()) for part in node.text.split(",")]
    if isinstance(item_kind, types.LiteralType) and set(item_kind.values) == _DAY_NAMES:
        return [day for item in items for day in _days(item)]
    return items


def _days(node: Node) -> list[Node]:
    if not isinstance(node, YamlScalar):
        return [node]
    spans = expand(node.text).split(",")
    return [YamlScalar(node.line, day) for span in spans for day in scalars.read_days(span)]


def _depth(kind: types.Type) -> int:
    kind, _ = _unwrapped(kind)
    if isinstance(kind, types.ListType):
        return 1 + _depth(kind.item_type)
    return 1 if isinstance(kind, types.TupleType) else 0


def _node_depth(node: Node) -> int:
    return 1 + _node_depth(node.items[0]) if isinstance(node, YamlList) and node.items else 0


# One scalar, read as the type that the schema gives it and held to the schema's bounds.


def read_leaf(node: YamlScalar, kind: types.Type, unit: str | None, folder: Path) -> Any:
    if node.is_null:
        raise ConfigProblem("the value is missing")
    if unit == "source":
        return read_source(node.text, folder)
    text = expand(node.text)
    try:
        value = _parsed(text, kind, unit)
        return as_credential(absolute_path(value, folder)) if unit == "path" else value
    except ConfigProblem as problem:
        if text != node.text:  # A variable may hold a secret, even in the wrong place.
            variable = shown(node.text, "the variable")
            problem.message = problem.message.replace(f"'{text}'", f"the value of {variable}")
        raise


def is_fraction(kind: types.Type) -> bool:
    return isinstance(kind, types.FloatType) and (kind.ge, kind.le) == (0, 1)


def check_length(length: int, kind: Any) -> None:
    what = "characters" if isinstance(kind, types.StrType) else "entries"
    if length < (kind.min_length or 0):
        raise ConfigProblem(
            f"this needs at least {kind.min_length} {what}, and has {length}"
            if length
            else "this cannot be empty"
        )
    if kind.max_length is not None and length > kind.max_length:
        raise ConfigProblem(f"this has {length} {what}, and the limit is {kind.max_length}")


def _parsed(text: str, kind: types.Type, unit: str | None) -> Any:
    match kind:
        case types.StrType():
            check_length(len(text), kind)
            if kind.pattern and not re.search(kind.pattern, text):
                raise ConfigProblem(f"this does not have the form {kind.pattern}")
            return scalars.read_hours(text) if unit == "hours" else text
        case types.BoolType():
            return scalars.read_switch(text)
        case types.IntType() | types.FloatType():
            return _in_range(_number_reader(kind, unit)(text), text, kind)
        case types.LiteralType():
            return scalars.read_choice(text, kind.values)
        case types.DateType():
            return scalars.read_date(text)
    raise TypeError(f"the config has no notation for {kind}")


def _number_reader(kind: types.Type, unit: str | None) -> Callable[[str], float]:
    if isinstance(kind, types.IntType):
        return scalars.read_integer
    if unit == "seconds":
        return scalars.read_seconds
    if unit == "aspect":
        return scalars.read_aspect
    return scalars.read_fraction if is_fraction(kind) else scalars.read_number


def _in_range(number: float, text: str, kind: types.IntType | types.FloatType) -> float:
    bounds = [
        (holds, words, bound)
        for name, (holds, words) in _BOUNDS.items()
        if (bound := getattr(kind, name)) is not None
    ]
    if all(holds(number, bound) for holds, _, bound in bounds):
        if abs(number) > LARGEST_INTEGER:
            raise ConfigProblem(f"{shown(text)} is too large")
        return number
    if is_fraction(kind) and number > 1:
        raise ConfigProblem(
            f"{shown(text)} is not a fraction from 0 to 1",
            "Half is 0.5 or 50%. Places and sizes are fractions of the picture, not pixels: "
            "divide x by its width and y by its height.",
        )
    allowed = " and ".join(f"{words} {bound:.10g}" for _, words, bound in bounds)
    raise ConfigProblem(f"{shown(text)} is out of range: it must be {allowed}")
