"""Keys that are given twice, and keys that the schema does not have."""

from collections.abc import Callable, Iterator
from itertools import takewhile

from msgspec import inspect as types

from edged.config.document import YamlEntry, YamlMapping, YamlScalar
from edged.config.problems import ConfigProblem, Keys, shown, suggest
from edged.config.scalars import folded
from edged.config.schema import Config

# What other programs call the same thing, which no likeness of spelling would find.
_USUALLY_MEANT = {
    "url": "source",
    "path": "source",
    "user": "username",
    "pass": "password",
    "broker": "host",
    "server": "host",
    "topic": "prefix",
    "objects": "labels",
    "classes": "labels",
    "coordinates": "points",
    "polygon": "points",
    "duration": "seconds",
    "zones": "rules",
    "resolution": "max_size",
    "aspectratio": "aspect",
    "ratio": "aspect",
    "threshold": "min_score",
    "confidence": "min_score",
}


def own_entries(
    node: YamlMapping, name_of: Callable[[str], str], keys: Keys
) -> Iterator[tuple[str, YamlEntry]]:
    """A mapping's entries by name, less the merged ones that it overrides."""
    first_lines: dict[str, int] = {}
    for entry in node.entries:
        name = name_of(entry.key.text)
        if name not in first_lines:
            first_lines[name] = entry.key.line
            yield name, entry
        elif not entry.merged:
            raise ConfigProblem(
                f"{shown(entry.key.text, 'this key')} is given twice, "
                f"on lines {first_lines[name]} and {entry.key.line}",
                "Keep one of the two, or join what is under them.",
                keys=keys,
                line=entry.key.line,
            )


def unknown_key(key: YamlScalar, section: types.StructType, keys: Keys) -> ConfigProblem:
    known = [field.encode_name for field in section.fields]
    name = folded(key.text)
    places, rule_types = _homes(name)
    if _USUALLY_MEANT.get(name) in known:
        suggestion = suggest(_USUALLY_MEANT[name], known)
    elif rule_types and section.tag:
        others = _either(rule_types)
        suggestion = f"This type of rule does not have it: it belongs in rules of type {others}."
    elif places:
        suggestion = f"Check its indentation: it belongs {_nearest(places, keys)}."
    else:
        suggestion = suggest(key.text, known)
    message = f"unknown key {shown(key.text, '')}".strip()
    return ConfigProblem(message, suggestion, keys=keys, line=key.line)


def _homes(name: str) -> tuple[list[tuple[str, ...]], list[str]]:
    """Where in the schema a key belongs, and which types of rule have it."""
    having = [
        (keys, section.tag)
        for keys, section in sections_of(types.type_info(Config))
        if any(folded(field.encode_name) == name for field in section.fields)
    ]
    return sorted({keys for keys, _ in having}), sorted({str(tag) for _, tag in having if tag})


def _nearest(places: list[tuple[str, ...]], keys: Keys) -> str:
    """Those of the places that are the fewest steps out and in from where the key was written."""
    here = [key for key in keys if isinstance(key, str)]

    def steps(place: tuple[str, ...]) -> tuple[int, int]:
        alike = (step in (key, "NAME") for step, key in zip(place, here, strict=False))
        shared = sum(takewhile(bool, alike))
        return len(here) - shared, sum(step != "NAME" for step in place[shared:])

    fewest = min(map(steps, places))
    nearest = [".".join(place) for place in places if steps(place) == fewest]
    return "at the top level" if "" in nearest else f"under {_either(nearest)}"


def _either(words: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def sections_of(
    kind: types.Type, keys: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], types.StructType]]:
    """Every section in a schema, with the keys that lead to it."""
    match kind:
        case types.StructType():
            yield keys, kind
            for field in kind.fields:
                yield from sections_of(field.type, (*keys, field.encode_name))
        case types.UnionType():
            for option in kind.types:
                yield from sections_of(option, keys)
        case types.DictType():
            yield from sections_of(kind.value_type, (*keys, "NAME"))
        case types.ListType():
            yield from sections_of(kind.item_type, keys)
        case types.Metadata():
            yield from sections_of(kind.type, keys)
