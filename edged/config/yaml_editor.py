"""Changing one value in a YAML text, and leaving every other character as it is."""

from __future__ import annotations

import itertools
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import yaml

from edged.config.document import Node, YamlList, YamlMapping, events, parse, value_of
from edged.config.problems import Keys
from edged.config.scalars import folded
from edged.config.text import is_json
from edged.config.variables import expand
from edged.config.yaml_writer import to_yaml

_NEXT_COMMA = re.compile(r"(?:\s|#.*\n)*(, *)")


class Block(dict[str, Any]):
    """A mapping that is written with a line for each key, where the text is in blocks."""


@dataclass
class TextSpan:
    """Where a value of a YAML text starts and ends. An alias is left as it is written."""

    start: int
    end: int
    text: str | None = None
    """A scalar's."""
    anchor: str | None = None
    alias: str | None = None
    first_alias: TextSpan | None = None
    """Of its anchor."""
    is_mapping: bool = False
    in_brackets: bool = False
    children: list[TextSpan] = field(default_factory=list)
    """A list's items, or a mapping's keys and values in turn."""

    @property
    def entries(self) -> list[tuple[TextSpan, TextSpan]]:
        """The first and last part of each: a key and its value, or an item twice."""
        if self.is_mapping:
            return list(zip(self.children[::2], self.children[1::2], strict=True))
        return [(item, item) for item in self.children]

    def walk(self, *keys: str | int) -> Iterator[tuple[tuple[str | int, ...], TextSpan]]:
        yield keys, self
        for index, (key, value) in enumerate(self.entries):
            yield from value.walk(*keys, (key.text or "") if self.is_mapping else index)

    def comments(self, text: str, start: int) -> list[str]:
        """Those from `start` to its end. A # inside a value is not one."""
        between = list(text[start : self.end])
        for _, span in self.walk():
            for leaf in span.children or [span]:
                if leaf.text is not None:
                    between[leaf.start - start : leaf.end - start] = " " * (leaf.end - leaf.start)
        return re.findall("#.*", "".join(between))


def locate(text: str) -> TextSpan:
    """The text must be one that `document.parse` accepts."""
    line_starts = [0, *itertools.accumulate(len(line) + 1 for line in text.split("\n"))]
    stream = events(text)
    anchored: dict[str | None, TextSpan] = {}

    def at(mark: Any) -> int:
        return min(int(line_starts[mark.line] + mark.column), len(text))

    def read(event: Any) -> TextSpan:
        span = TextSpan(at(event.start_mark), at(event.end_mark))
        if isinstance(event, yaml.AliasEvent):
            span.alias, source = event.anchor, anchored[event.anchor]
            source.first_alias = source.first_alias or span
            return span
        span.anchor = event.anchor
        anchored[span.anchor] = span
        if isinstance(event, yaml.ScalarEvent):
            span.text = value_of(event)
            if event.style in ("|", ">"):  # it takes the blank lines after it along
                span.end = span.start + len(text[span.start : span.end].rstrip())
            return span
        span.is_mapping = isinstance(event, yaml.MappingStartEvent)
        span.in_brackets = bool(event.flow_style)
        while not isinstance(event := next(stream), yaml.CollectionEndEvent):
            span.children.append(read(event))
        # A block's own end lies after the comments that follow it.
        span.end = at(event.end_mark) if span.in_brackets else span.children[-1].end
        return span

    return read(next(event for event in stream if isinstance(event, yaml.MappingStartEvent)))


class YamlEditor:
    """A change reaches its own place only: what is shared by an anchor is first set apart."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._is_json = is_json(text)

    def set(self, keys: Keys, value: Any) -> None:
        parent, entry = self._own_entry(keys)
        if entry is None:
            self._add(parent, str(keys[-1]), value)
        else:
            self._replace(parent, *entry, value)

    def append(self, keys: Keys, value: Any) -> None:
        self._add(self._own(keys), None, value)

    def remove(self, keys: Keys, *, with_comment: bool = False) -> None:
        """The comment above a list's item always goes with it."""
        parent, entry = self._own_entry(keys)
        if entry is not None:
            self._cut(parent, *entry, with_comment=with_comment)
        if isinstance(keys[-1], str) and self.written(keys) is not None:
            self.set(keys, None)  # it is merged in as well, and null is the default

    def written(self, keys: Keys) -> Node | None:
        node: Node | None = self._document
        for key in keys:
            if isinstance(node, YamlList) and isinstance(key, int):
                node = node.items[key]
            elif isinstance(node, YamlMapping) and key == "<<":
                node = YamlMapping(node.line, [entry for entry in node.entries if entry.merged])
            elif isinstance(node, YamlMapping):
                names = [entry.key.text for entry in node.entries]
                index = _find(names, str(key))
                node = None if index is None else node.entries[index].value
            else:
                return None
        return node

    @property
    def _parsable(self) -> str:
        """With a ? for each of a comment's bytes that are not Unicode."""
        return self.text.encode(errors="replace").decode()

    @cached_property
    def _document(self) -> Node:
        return parse(self._parsable)

    @cached_property
    def _root(self) -> TextSpan:
        return locate(self._parsable)

    def _own(self, keys: Keys) -> TextSpan:
        """The collection at `keys`, once it stands there in the text itself, and nowhere else."""
        parent = self._root
        for depth, key in enumerate(keys, start=1):
            if (entry := _entry(parent, key)) is None:
                self._add(parent, str(key), self.written(keys[:depth]))
            elif (span := entry[1]).alias:
                if isinstance(node := self.written(keys[:depth]), YamlMapping):
                    self._splice(span.start, span.end, f"{{<<: *{span.alias}}}")
                else:
                    self._replace(parent, *entry, node)
            elif span.first_alias is None:
                parent = span
                continue
            elif span.is_mapping and parent.is_mapping:
                self._merge_into_itself(span)
            else:
                self._move_anchor(span, span.first_alias, self.written(keys[:depth]))
            return self._own(keys)
        return parent

    def _own_entry(self, keys: Keys) -> tuple[TextSpan, tuple[TextSpan, TextSpan] | None]:
        """The parent of `keys` and its entry, once no alias depends on that."""
        parent = self._own(keys[:-1])
        entry = _entry(parent, keys[-1])
        for inner, span in entry[1].walk(*keys) if entry else ():
            if span.first_alias is not None:
                self._move_anchor(span, span.first_alias, self.written(inner))
                return self._own_entry(keys)
        return parent, entry

    def _move_anchor(self, span: TextSpan, alias: TextSpan, node: Node | None) -> None:
        """The first alias becomes a copy and takes the anchor, so the others stay as they are."""
        self._splice(alias.start, alias.end, f"&{span.anchor} {self._flow(node)}")
        self._remove_anchor(span)

    def _merge_into_itself(self, span: TextSpan) -> None:
        """`&a {…}` becomes `{<<: &a {…}}`: others keep sharing it, and keys beside it are own."""
        if span.in_brackets:
            self._splice(span.start, span.end, f"{{<<: {self.text[span.start : span.end]}}}")
            return
        start, end = self._line_start(span.children[0].start), self._line_end(span.end)
        block = textwrap.indent(self.text[start:end], "  ")
        self._splice(start, end, f"{self._indent(span)}<<: &{span.anchor}\n{block}")
        self._remove_anchor(span)

    def _remove_anchor(self, span: TextSpan) -> None:
        anchor = f"&{span.anchor}"
        start = self.text.index(anchor, span.start)
        end = start + len(anchor)
        if self.text[start - 1] == " ":
            start -= 1
        self._splice(start, end, "")

    def _replace(self, parent: TextSpan, key: TextSpan, old: TextSpan, value: Any) -> None:
        if not parent.is_mapping:
            start, written = old.start, self._flow(value)
        else:
            start = self.text.index(":", key.end) + 1
            written = self._after_colon(parent, value)
        comments = old.comments(self.text, start)
        if value == [] and not old.in_brackets:  # only the key's own comment has a subject left
            on_key_line = self.text[start : self._line_end(start)]
            comments = [comment for comment in comments[:1] if on_key_line.endswith(comment)]
        end = old.end
        if "\n" in written:  # a comment after the old value stays on the key's line
            end = self._line_end(old.end)
            written = self.text[old.end : end] + written
        self._splice(start, end, written)
        line = self._line_start(key.start)
        indent = " " * (len(self.text[line:]) - len(self.text[line:].lstrip(" ")))
        self._splice(line, line, "".join(f"{indent}{comment}\n" for comment in comments))

    def _add(self, parent: TextSpan, key: str | None, value: Any) -> None:
        entry = self._flow(value)
        if key is not None:
            entry = f"{self._flow(key)}:{self._after_colon(parent, value)}"
        if not parent.in_brackets:
            end = self._line_end(parent.end)
            dash = "" if parent.is_mapping else "- "
            self._splice(end, end, f"\n{self._indent(parent)}{dash}{entry}")
        elif parent.children:
            self._splice(parent.children[-1].end, parent.children[-1].end, f", {entry}")
        else:
            self._splice(parent.end - 1, parent.end - 1, entry)

    def _cut(
        self, parent: TextSpan, first: TextSpan, last: TextSpan, *, with_comment: bool
    ) -> None:
        text = self.text
        if parent.in_brackets:
            self._cut_from_brackets(parent, first.start, last.end)
            return
        start = first.start if parent.is_mapping else self._dash(parent, first)
        end = self._line_end(last.end)
        if text[self._line_start(start) : start].strip():  # it follows a list's dash
            self._splice(start, len(text) - len(text[end:].lstrip()), "")
            return
        line = self._line_start(start)
        comment = f"{text[line:start]}#"  # one that is further in belongs to the item before
        has_own_comment = with_comment or not parent.is_mapping
        while has_own_comment and text.startswith(comment, self._line_start(line - 1)):
            line = self._line_start(line - 1)
        self._splice(line - 1, end, "")

    def _cut_from_brackets(self, parent: TextSpan, start: int, end: int) -> None:
        """With the comma after it or, failing that, the one before: JSON allows no spare one."""
        earlier = [other.end for other in parent.children if other.end <= start]
        if after := _NEXT_COMMA.match(self.text, end):
            self._splice(*after.span(1), "")
        line = self._line_start(start)
        is_alone = not (self.text[line:start] + self.text[end : self._line_end(end)]).strip()
        self._splice(line - 1 if is_alone else start, end, "")
        if not after and earlier and (before := _NEXT_COMMA.match(self.text, earlier[-1])):
            self._splice(*before.span(1), "")

    def _after_colon(self, parent: TextSpan, value: Any) -> str:
        """Rules and masks get a line each, where the text is in blocks."""
        if isinstance(value, Block) and not parent.in_brackets:
            return self._block(value, f"{self._indent(parent)}  ")
        items = value.items if isinstance(value, YamlList) else value
        if parent.in_brackets or not isinstance(items, list) or not items or _depth(items) < 3:
            return f" {self._flow(value)}"
        return "".join(f"\n{self._indent(parent)}  - {self._flow(item)}" for item in items)

    def _block(self, mapping: Block, indent: str) -> str:
        return "".join(
            f"\n{indent}{self._flow(key)}:"
            + (
                self._block(value, f"{indent}  ")
                if isinstance(value, Block)
                else f" {self._flow(value)}"
            )
            for key, value in mapping.items()
        )

    def _flow(self, value: Any) -> str:
        return to_yaml(value, as_json=self._is_json)

    def _dash(self, parent: TextSpan, item: TextSpan) -> int:
        earlier = [other.end for other in parent.children if other.end <= item.start]
        start = max(earlier, default=self._line_start(parent.start))
        dashes = re.compile(r"^[ :]*(-)\s", re.MULTILINE).finditer(self.text, start, item.start + 1)
        return next(dashes).start(1)

    def _indent(self, block: TextSpan) -> str:
        first = block.children[0]
        start = first.start if block.is_mapping else self._dash(block, first)
        return " " * (start - self._line_start(start))

    def _line_start(self, position: int) -> int:
        return self.text.rfind("\n", 0, position) + 1

    def _line_end(self, position: int) -> int:
        return f"{self.text}\n".index("\n", position)

    def _splice(self, start: int, end: int, text: str) -> None:
        self.text = self.text[:start] + text + self.text[end:]
        for outdated in ("_document", "_root"):
            vars(self).pop(outdated, None)


def _entry(parent: TextSpan, key: str | int) -> tuple[TextSpan, TextSpan] | None:
    entries = parent.entries
    index = key if isinstance(key, int) else _find([name.text or "" for name, _ in entries], key)
    return None if index is None else entries[index]


def _find(names: list[str], key: str) -> int | None:
    """A camera's name is as written; the schema's keys come in any case."""
    for spelling in (lambda name: expand(name).strip(), folded):
        if key in (spelt := list(map(spelling, names))):
            return spelt.index(key)
    return None


def _depth(value: Any) -> int:
    """A mapping counts as deep."""
    items = value.items if isinstance(value, YamlList) else value
    if isinstance(items, list | tuple):
        return 1 + _depth(items[0]) if items else 1
    return 2 if isinstance(value, dict | YamlMapping) else 0
