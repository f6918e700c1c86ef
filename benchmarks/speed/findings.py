"""What a measurement is given, and what it returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Effort:
    """How long to measure. A quick run shows where things stand, and is too noisy to publish."""

    quick: bool
    earlier: Path | None = None
    """The source of an earlier commit, to measure beside this one."""

    def seconds(self, full: float) -> float:
        return full / 4 if self.quick else full

    def rounds(self, full: int) -> int:
        return 1 if self.quick else full

    def earlier_row(self, result: str, target: str = "", met: bool | None = None) -> Row:
        assert self.earlier
        return Row(f"The same for {self.earlier.name}", result, target, met)


@dataclass(frozen=True)
class Row:
    """One line of the table."""

    measure: str
    result: str
    target: str = ""
    met: bool | None = None


@dataclass(frozen=True)
class Finding:
    rows: list[Row]
    figures: dict[str, Any] = field(default_factory=dict)
    """The numbers behind the rows, for the JSON file and the plot."""


class InvalidRunError(Exception):
    """Something happened that would make the figure a lie."""
