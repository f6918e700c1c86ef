"""From a file's bytes to text that a YAML parser accepts, whichever editor saved it."""

import codecs
import json
import re
from collections import defaultdict, deque
from pathlib import Path

from edged.config.mistakes import Mistake

MAX_FILE_BYTES = 1 << 20
UNREADABLE = "\N{REPLACEMENT CHARACTER}"
"""Stands for bytes of an unknown encoding. They do no harm in a comment."""
TAB_WIDTHS = (2, 4, 8)

# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NOT_A_CONFIG = (
    "A config is a YAML file. Save it as plain text, in UTF-8. "
    "A video goes to `edged run` or `edged replay`."
)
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
    text = re.sub("\r+\n?", "\n", _decode(_read_bytes(path))).rstrip("\x1a")
    if control := _NOT_TEXT.search(text):
        raise Mistake(
            f"this is not a text file: it holds the control character U+{ord(control[0]):04X}",
            _NOT_A_CONFIG,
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


def as_saved(edited: str, plain: str, content: bytes) -> bytes:
    """An edit of `plain`, which was read from `content`, with the other lines as they were."""
    encoding = _wide_encoding(content) or "utf-8"
    errors = "surrogateescape" if encoding == "utf-8" else "replace"
    original = content.decode(encoding, errors)
    saved: defaultdict[str, deque[str]] = defaultdict(deque)
    for line, raw in zip(plain.split("\n"), re.split("\r+\n?|\n", original), strict=False):
        saved[line].append(raw)
    lines = (saved[line].popleft() if saved[line] else line for line in edited.split("\n"))
    return ("\r\n" if "\r\n" in original else "\n").join(lines).encode(encoding, errors)


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise Mistake(f"cannot read the config: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES and b"\0" in content and not _wide_encoding(content):
        raise Mistake("this is not a text file", _NOT_A_CONFIG)
    if len(content) > MAX_FILE_BYTES:
        raise Mistake(
            f"the file is larger than {MAX_FILE_BYTES >> 20} MiB, the limit for a config",
            "Cameras can share their rules through YAML anchors.",
        )
    return content


def _wide_encoding(content: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if content.startswith(mark):
            return encoding
    # UTF-16 with no mark: ASCII characters, which most are, leave every other byte zero.
    for offset, encoding in enumerate(["utf-16-be", "utf-16-le"]):
        if content[offset::2].count(0) > len(content) / 4:
            return encoding
    return None


def _decode(content: bytes) -> str:
    if encoding := _wide_encoding(content):
        return content.decode(encoding, errors="replace")
    text = content.decode("utf-8", errors="surrogateescape")
    return re.sub("[\udc80-\udcff]+", _decode_legacy, text)


def _decode_legacy(run: re.Match[str]) -> str:
    """Read a byte or two as the Western and the Central European code pages both would.

    Longer runs are words of another script, in a code page that cannot be told from the bytes.
    """
    raw = run[0].encode(errors="surrogateescape")
    western = raw.decode("cp1252", errors="replace")
    if western != raw.decode("cp1250", errors="replace"):
        return UNREADABLE
    neighbours = run.string[run.start() - 1 : run.start()] + run.string[run.end() : run.end() + 1]
    in_latin_word = len(raw) <= sum(map(str.isalpha, neighbours))
    is_typography = not western.strip("\xa0\u2013\u2018\u2019\u201c\u201d")
    return western if is_typography or (western.isalpha() and in_latin_word) else UNREADABLE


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
