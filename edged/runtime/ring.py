"""A camera's shared memory: a ring of slots, each holding one frame and the stages' own areas.

Ingest alone writes a slot's picture, and each stage alone writes its area. Who may touch a slot,
and when, is the dispatcher's business; the memory holds no flags, indices or locks.
"""

from __future__ import annotations

import mmap
from collections.abc import Mapping

import msgspec
import numpy as np

from edged.core import linux
from edged.core.picture import Picture, Pixels, picture_bytes


class RingLayout(msgspec.Struct, frozen=True):
    slots: int
    slot_bytes: int
    areas: dict[str, tuple[int, int]]
    """Where each stage's area starts and ends within a slot."""

    @classmethod
    def plan(cls, slots: int, max_size: tuple[int, int], areas: Mapping[str, int]) -> RingLayout:
        end = _whole_pages(picture_bytes(*max_size))
        placed = {}
        for name, size in areas.items():
            placed[name] = (end, end + size)
            end += _whole_pages(size)
        return cls(slots, end, placed)

    @property
    def total_bytes(self) -> int:
        return self.slots * self.slot_bytes


class Ring:
    """A mapping of the memory. It is unmapped when the last view of it has gone."""

    def __init__(self, descriptor: int, layout: RingLayout) -> None:
        self.layout = layout
        mapping = mmap.mmap(descriptor, layout.total_bytes)
        self._slots = np.frombuffer(mapping, np.uint8).reshape(layout.slots, layout.slot_bytes)
        self._read_only = list(
            np.frombuffer(memoryview(mapping).toreadonly(), np.uint8).reshape(self._slots.shape)
        )
        self._pictures: dict[int, tuple[tuple[int, int], Picture]] = {}

    def slot(self, slot: int) -> Pixels:
        """The whole slot, read-only."""
        view: Pixels = self._read_only[slot]
        return view

    def picture(self, slot: int, size: tuple[int, int]) -> Picture:
        """The slot's picture, read-only."""
        known = self._pictures.get(slot)
        if known is None or known[0] != size:
            known = self._pictures[slot] = size, Picture.over(self.slot(slot), *size)
        return known[1]

    def blank_picture(self, slot: int, size: tuple[int, int]) -> Picture:
        """The slot's picture, for ingest to write."""
        return Picture.over(self._slots[slot], *size)

    def area(self, slot: int, name: str) -> Pixels:
        """A stage's own part of the slot, for it to write."""
        start, end = self.layout.areas.get(name, (0, 0))
        return self._slots[slot, start:end]


def reserve(layout: RingLayout) -> int:
    """Allocate a ring's memory now, so that no write can fail later. Returns its descriptor.

    The memory has no name in the file system, and goes with its last user, however that ends.
    """
    return linux.sealed_memory("edged-ring", layout.total_bytes)


def _whole_pages(size: int) -> int:
    return -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
