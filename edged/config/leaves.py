"""One scalar, read as the type that the schema gives it and held to the schema's bounds."""

import operator
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec import inspect as types

from edged.config import scalars
from edged.config.document import Scalar
from edged.config.mistakes import Mistake, shown
from edged.config.sources import absolute_path, read_source
from edged.config.variables import expand

_BOUNDS = {
    "ge": (operator.ge, "at least"),
    "gt": (operator.gt, "above"),
    "le": (operator.le, "at most"),
    "lt": (operator.lt, "below"),
}
LARGEST_INTEGER = 2**53
"""Beyond it, a number that was read as a float is no longer exact."""


def read_leaf(node: Scalar, kind: types.Type, unit: str | None, folder: Path) -> Any:
    if node.is_null:
        raise Mistake("the value is missing")
    if unit == "source":
        return read_source(node.text, folder)
    text = expand(node.text)
    try:
        value = _parsed(text, kind, unit)
        return absolute_path(value, folder) if unit == "path" else value
    except Mistake as problem:
        if text != node.text:  # A variable may hold a secret, even in the wrong place.
            variable = shown(node.text, "the variable")
            problem.message = problem.message.replace(f"'{text}'", f"the value of {variable}")
        raise


def is_fraction(kind: types.Type) -> bool:
    return isinstance(kind, types.FloatType) and (kind.ge, kind.le) == (0, 1)


def check_length(length: int, kind: Any) -> None:
    what = "characters" if isinstance(kind, types.StrType) else "entries"
    if length < (kind.min_length or 0):
        raise Mistake(
            f"this needs at least {kind.min_length} {what}, and has {length}"
            if length
            else "this cannot be empty"
        )
    if kind.max_length is not None and length > kind.max_length:
        raise Mistake(f"this has {length} {what}, and the limit is {kind.max_length}")


def _parsed(text: str, kind: types.Type, unit: str | None) -> Any:
    match kind:
        case types.StrType():
            check_length(len(text), kind)
            if kind.pattern and not re.search(kind.pattern, text):
                raise Mistake(f"this does not have the form {kind.pattern}")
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
            raise Mistake(f"{shown(text)} is too large")
        return number
    if is_fraction(kind) and number > 1:
        raise Mistake(
            f"{shown(text)} is not a fraction from 0 to 1",
            "Half is 0.5 or 50%. Places and sizes are fractions of the picture, not pixels: "
            "divide x by its width and y by its height.",
        )
    allowed = " and ".join(f"{words} {bound:.10g}" for _, words, bound in bounds)
    raise Mistake(f"{shown(text)} is out of range: it must be {allowed}")
