"""Keys that are given twice, and keys that the schema does not have."""

from collections.abc import Callable, Iterator
from functools import cache

from msgspec import inspect as types

from edged.config.document import Entries, Entry, Scalar
from edged.config.mistakes import Keys, Mistake, shown, suggest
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
    node: Entries, name_of: Callable[[str], str], keys: Keys
) -> Iterator[tuple[str, Entry]]:
    """A mapping's entries by name, less the merged ones that it overrides."""
    first_lines: dict[str, int] = {}
    for entry in node.entries:
        name = name_of(entry.key.text)
        if name not in first_lines:
            first_lines[name] = entry.key.line
            yield name, entry
        elif not entry.merged:
            raise Mistake(
                f"{shown(entry.key.text, 'this key')} is given twice, "
                f"on lines {first_lines[name]} and {entry.key.line}",
                "Keep one of the two, or join what is under them.",
                keys=keys,
                line=entry.key.line,
            )


def unknown_key(key: Scalar, section: types.StructType, keys: Keys) -> Mistake:
    known = [field.encode_name for field in section.fields]
    name = folded(key.text)
    homes = sorted(_homes().get(name, ()))
    if _USUALLY_MEANT.get(name) in known:
        suggestion = suggest(_USUALLY_MEANT[name], known)
    elif homes and section.tag and all(home.startswith("in rules") for home in homes):
        suggestion = f"This type of rule does not have it: it belongs {' or '.join(homes)}."
    elif homes:
        suggestion = f"Check its indentation: it belongs {' or '.join(homes)}."
    else:
        suggestion = suggest(key.text, known)
    message = f"unknown key {shown(key.text, '')}".strip()
    return Mistake(message, suggestion, keys=keys, line=key.line)


@cache
def _homes() -> dict[str, set[str]]:
    """Where in the schema each key belongs."""
    homes: dict[str, set[str]] = {}
    for keys, section in sections_of(types.type_info(Config)):
        home = f"under {'.'.join(keys)}" if keys else "at the top level"
        for field in section.fields:
            homes.setdefault(folded(field.encode_name), set()).add(
                f"in rules of type {section.tag}" if section.tag else home
            )
    return homes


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
