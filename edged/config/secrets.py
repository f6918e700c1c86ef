"""Keeping passwords and tokens out of everything that is printed, logged or published."""

import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus, unquote

import msgspec

MASK = "***"
LONGEST_ORDINARY_WORD = 8
LONGEST_ORDINARY_NUMBER = 5
LONGEST_ORDINARY_TEXT = 4

_SECRET_WORD = (
    r"(?:pass(?:word|wd|phrase)|pwd|loginpas|token|secret|signature|credentials?"
    r"|(?:api|access|auth|stream)[_-]?key|(?<![a-z])(?:pass|key|auth|sig|pw|psk))"
)
# `key` alone names the file of a TLS key, and a path is no secret.
_SECRET_KEY = re.compile(rf"(?!key$).*{_SECRET_WORD}", re.IGNORECASE)
_PARAMETER = re.compile(rf"{_SECRET_WORD}=([^&\s]*[^&\s'\",:)])", re.IGNORECASE)
# Up to the last @, because a password that was typed raw can hold more of them.
_URL_PASSWORD = re.compile(r"://[^\s:/]{0,256}:(\S{1,1024})@")
_AS_A_SECRET = (
    r":SECRET@",
    r"(?<=['\"])SECRET(?=['\"])",
    rf"(?:{_SECRET_WORD}|bearer)(?: is| was)?[\s:=]{{1,8}}SECRET(?![.-]?\w)",
)


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    """Mask the passwords of URLs, parameters such as `token=`, and the given secrets."""
    # All are found before any is masked, so that masking one cannot hide another's cue.
    spans = [found.span(1) for cue in (_URL_PASSWORD, _PARAMETER) for found in cue.finditer(text)]
    for secret in filter(None, secrets):
        for spelling in (each for each in _spellings(secret) if each in text):
            spans += _places(spelling, text, only_as_a_secret=_is_ordinary(secret))
    pieces: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start > done or not pieces:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def secrets_of(config: msgspec.Struct) -> list[str]:
    """The passwords and tokens in a config, or in one section of it."""
    return sorted(set(_secrets_in("", config)))


def masked(key: str, value: Any) -> Any:
    """A value as it may be shown. Sections inside it mask themselves."""
    if isinstance(value, dict):
        return {name: masked(str(name), item) for name, item in value.items()}
    if isinstance(value, list):
        return [masked(key, item) for item in value]
    if _is_secret(key, value):
        return MASK
    return redact(value) if isinstance(value, str) else value


def is_secret_key(key: str) -> bool:
    return _SECRET_KEY.fullmatch(key) is not None


def _is_secret(key: str, value: Any) -> bool:
    return type(value) in (str, int) and value != "" and is_secret_key(key)


def _is_ordinary(secret: str) -> bool:
    """Whether it could as well be a word or a number of the message, as `12` and `admin` could."""
    if secret.isalpha() and (secret.islower() or secret.istitle() or secret.isupper()):
        return len(secret) <= LONGEST_ORDINARY_WORD
    return len(secret) <= (LONGEST_ORDINARY_NUMBER if secret.isdigit() else LONGEST_ORDINARY_TEXT)


def _places(secret: str, text: str, *, only_as_a_secret: bool) -> Iterator[tuple[int, int]]:
    """Masked everywhere, an ordinary secret would garble the text, and the gaps would spell it."""
    exact = f"((?-i:{re.escape(secret)}))"
    for pattern in _AS_A_SECRET if only_as_a_secret else ["SECRET"]:
        for found in re.finditer(pattern.replace("SECRET", exact), text, re.IGNORECASE):
            yield found.span(1)


def _spellings(secret: str) -> set[str]:
    raw = secret.encode(errors="replace")
    encoded = {quote(raw, safe=""), quote(raw), quote_plus(raw)}
    lower_hex = {re.sub("%..", lambda escape: escape[0].lower(), text) for text in encoded}
    return {secret, repr(secret)[1:-1], *encoded, *lower_hex}


def _secrets_in(key: str, value: Any) -> Iterator[str]:
    if isinstance(value, msgspec.Struct):
        yield from getattr(value, "secrets", ())  # those that no key's name gives away
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _secrets_in(str(name), item)
    elif isinstance(value, list):
        for item in value:
            yield from _secrets_in(key, item)
    elif _is_secret(key, value):
        yield str(value)
    elif isinstance(value, str):
        for parameter in _PARAMETER.finditer(value):
            yield from (parameter[1], unquote(parameter[1]))
