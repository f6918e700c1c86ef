"""Which labels may belong to one object, and how such objects behave."""

from functools import lru_cache
from typing import NamedTuple

from edged.config.models import MOTION_LABEL

PERSON = "person"
TWO_WHEELER = "two-wheeler"


class Traits(NamedTuple):
    agility: float = 1.0
    """How many times more of its own length than a walker it may cover in a second."""
    wobble: float = 1.0
    """How unsteady its boxes are, beside those of a walker, whose limbs swing."""
    rigid: bool = False
    still_doubt: float = 0.24
    """The score that it loses until it has moved: posts and bins pass for people, but stay put."""


_KIN = {
    "vehicle": ("car", "truck", "bus", "train"),
    TWO_WHEELER: ("bicycle", "motorcycle"),
    "animal": ("cat", "dog", "bird", "horse", "sheep", "cow", "bear"),
}
_KIND_OF = {label: kind for kind, labels in _KIN.items() for label in labels}
_WALKER = Traits()
_TRAITS = {
    # Little else looks like a car, and cars do stand still.
    "vehicle": Traits(agility=4.0, wobble=0.5, rigid=True, still_doubt=0.05),
    TWO_WHEELER: Traits(agility=3.0, wobble=0.7, rigid=True),
    "animal": Traits(agility=2.0),
    MOTION_LABEL: Traits(agility=3.0, wobble=1.5),
}


@lru_cache(maxsize=256)
def kind_of(label: str) -> str:
    """The same for labels that a detector confuses. Objects of two kinds never merge."""
    return _KIND_OF.get(label, label)


@lru_cache(maxsize=256)
def traits_of(label: str) -> Traits:
    return _TRAITS.get(kind_of(label), _WALKER)
