"""What is wrong with a config, where, and how to say so without showing a secret."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from edged.config.secrets import redact
from edged.core.errors import ConfigError

Keys = tuple[str | int, ...]
"""The way from the top of the file to a value, such as ("cameras", "drive", "rules", 0)."""

MAX_CHOICES_LISTED = 40
"""More than any section has keys."""
NEAREST_LISTED = 5
# One or two short words, or a span of hours. Anything else could be a line that ran into the next
# one, or a URL, and so hold a password.
_SAFE_TO_SHOW = re.compile(r"[\w.,%+/#$\\{}-]{0,48}( [\w.%#]{1,16})?|[\d\s:.apm-]{1,24}")
_LOGIN_WORD = re.compile(r"pass(word|wd)?\W", re.IGNORECASE)


class ConfigProblem(Exception):  # noqa: N818
    """Raised where the cause is known; whoever knows the keys or the line fills them in."""

    def __init__(
        self,
        message: str,
        suggestion: str | None = None,
        *,
        keys: Sequence[str | int] = (),
        line: int | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.suggestion = suggestion
        self.keys = tuple(keys)
        self.line = line

    def report(self, path: Path | None) -> ConfigError:
        """`FILE:LINE: KEYS: message`, and the suggestion on a line of its own."""
        place = f"{path}:{self.line}" if path and self.line else str(path or "")
        text = ": ".join(filter(None, [place, _dotted(self.keys), self.message]))
        return ConfigError("\n  ".join(filter(None, [redact(text), self.suggestion])))


@contextmanager
def at(*keys: str | int) -> Iterator[None]:
    """Put `keys` in front of those of a problem found inside the block."""
    try:
        yield
    except ConfigProblem as problem:
        problem.keys = (*keys, *problem.keys)
        raise


def is_safe_to_show(text: str) -> bool:
    return bool(_SAFE_TO_SHOW.fullmatch(text)) and not _LOGIN_WORD.search(text)


def shown(text: str, otherwise: str = "this value") -> str:
    """The user's text in quotes, if it cannot be hiding a password."""
    return f"'{text}'" if is_safe_to_show(text) else otherwise


def suggest(word: str, choices: Iterable[str]) -> str | None:
    """The nearest choice, or else all of them; of very many, the nearest few."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if nearest := difflib.get_close_matches(word.casefold(), by_folded, n=1):
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    if len(by_folded) > MAX_CHOICES_LISTED:
        nearest = difflib.get_close_matches(word.casefold(), by_folded, NEAREST_LISTED, cutoff=0)
        listed = ", ".join(by_folded[each] for each in nearest)
        return f"Of {len(by_folded)} choices, the nearest are: {listed}."
    return f"Choose from: {', '.join(by_folded.values())}." if by_folded else None


def _dotted(keys: Keys) -> str:
    steps = (f"[{key}]" if isinstance(key, int) else f".{_printable(key)}" for key in keys)
    return "".join(steps).removeprefix(".")


def _printable(key: str) -> str:
    if "://" in key:  # a destination's URL, where its name should be
        return f"{key.partition('://')[0]}://…"
    return key if key.isprintable() else repr(key)
