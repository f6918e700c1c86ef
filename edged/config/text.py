"""From a file's bytes to text that a YAML parser accepts, whichever editor saved it."""

import json
import re
from collections import defaultdict, deque
from pathlib import Path

from edged.config.problems import ConfigProblem

MAX_FILE_BYTES = 1 << 20
UNREADABLE = "\N{REPLACEMENT CHARACTER}"
"""Stands for bytes that are not Unicode. They do no harm in a comment."""
TAB_WIDTHS = (2, 4, 8)

_LINE_END = re.compile("\r+\n?|\n")
_NOT_TEXT = re.compile("[\x00-\x08\x0b\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
_ODD_SPACE = re.compile("[\x0c\x85\xa0\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]")
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff]")
_INDENT = re.compile(r"^[ \t]*(?:-[ \t]+)*", re.MULTILINE)
_QUOTED = re.compile(
    r"""(?<![^\s\[{,])(?:
        (?P<straight> "(?:[^"\\\n]|\\.){0,4096}" | '(?:[^'\n]|''){0,4096}' )
      | [\u201c\u201d\u201e] (?P<double>[^\u201c\u201d\u201e\n]*) [\u201c\u201d]
      | [\u2018\u201a] (?P<single>(?:[^\u2018\u2019\u201a\n]|\u2019(?=\w)){0,4096})
        [\u2018\u2019]
    )(?![^\s\]},:])""",
    re.VERBOSE,
)
_VALUE_START = re.compile(r"(?:^|[:\[{,-])\s*$")
_WIDEST_GAP = 80
"""Characters between a colon and its value's opening quote."""
_CODE_FENCE = re.compile(r"^```\w* *$", re.MULTILINE)
"""Comes along when an example is copied from a Markdown page."""
_ESCAPE = re.compile(r"(\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\.", re.IGNORECASE)
"""JSON escapes an emoji as the pair in the first group, which YAML does not know."""


def read_text(path: Path) -> str:
    return decode(read_bytes(path))


def read_bytes(path: Path) -> bytes:
    """At most one more than `decode` accepts."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigProblem(f"cannot read the config: {error.strerror}") from None


def decode(content: bytes) -> str:
    text = plain_text(content.decode(json.detect_encoding(content), "replace"))
    if len(content) > MAX_FILE_BYTES:
        raise ConfigProblem(
            f"the file is larger than {MAX_FILE_BYTES >> 20} MiB, the limit for a config",
            "Cameras can share their rules through YAML anchors.",
        )
    return text


def plain_text(text: str) -> str:
    """Line for line, with plain line ends, quotes and spaces."""
    text = _LINE_END.sub("\n", text)
    if control := _NOT_TEXT.search(text):
        raise ConfigProblem(
            f"this is not a text file: it holds the control character U+{ord(control[0]):04X}",
            "A config is a YAML file. Save it as plain text, in UTF-8. "
            "A video goes to `edged run` or `edged replay`.",
            line=text.count("\n", 0, control.start()) + 1,
        )
    if is_json(text):
        text = _ESCAPE.sub(
            lambda found: json.loads(f'"{found[0]}"') if found[1] else found[0], text
        )
    return _CODE_FENCE.sub("", "\n".join(map(_plain_typography, text.split("\n"))))


def is_json(text: str) -> bool:
    return re.match(r'\s*\{\s*"', text) is not None


def readings_of_tabs(text: str) -> list[str]:
    """The text with its indenting tabs at each usual width; one reading if it has none."""

    def widened(width: int) -> str:
        return _INDENT.sub(lambda indent: indent[0].expandtabs(width), text)

    return list(dict.fromkeys(map(widened, TAB_WIDTHS)))


def as_typed(edited: str, original: str) -> str:
    """An edit of `plain_text(original)`, with the other lines and the line ends as they were."""
    typed: defaultdict[str, deque[str]] = defaultdict(deque)
    for line, raw in zip(plain_text(original).split("\n"), _LINE_END.split(original), strict=True):
        typed[line].append(raw)
    lines = (typed[line].popleft() if typed[line] else line for line in edited.split("\n"))
    return ("\r\n" if "\r\n" in original else "\n").join(lines)


def _plain_typography(line: str) -> str:
    """Undo what word processors and web pages do to a line, except inside quotes."""
    if line.isascii() and "\t" not in line:
        return line
    pieces, done = [], 0
    for quoted in _QUOTED.finditer(line):
        start = quoted.start()
        if _VALUE_START.search(line, max(0, start - _WIDEST_GAP), start):
            pieces += [_plain_spaces(line[done:start]), quoted["straight"] or _straighten(quoted)]
            done = quoted.end()
    return "".join([*pieces, _plain_spaces(line[done:])])


def _plain_spaces(text: str) -> str:
    return _ODD_SPACE.sub(" ", _INVISIBLE.sub("", text))


def _straighten(quoted: re.Match[str]) -> str:
    content = quoted["double"] or quoted["single"] or ""
    return "'" + content.replace("'", "''") + "'"
