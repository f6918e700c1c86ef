"""The pool: every camera's ring, reserved before its first frame."""

from __future__ import annotations

import os
from collections.abc import Mapping

from edged.errors import PassingError
from edged.transport.ring import Ring, RingLayout, reserve
from edged.units import MB


class Pool:
    def __init__(self, layouts: Mapping[str, RingLayout]) -> None:
        self._rings: dict[str, tuple[int, RingLayout]] = {}
        self._mapped: dict[str, Ring] = {}
        self.add(layouts)

    def __getitem__(self, camera: str) -> tuple[int, RingLayout]:
        """The ring's descriptor and layout."""
        return self._rings[camera]

    def add(self, layouts: Mapping[str, RingLayout]) -> None:
        """Reserve new rings, in place of any of the same names: all of them, or none."""
        fresh = {}
        for camera, layout in layouts.items():
            try:
                fresh[camera] = reserve(layout), layout
            except OSError as error:
                for descriptor, _ in fresh.values():
                    os.close(descriptor)
                raise PassingError(
                    f"cannot reserve {layout.total_bytes // MB} MB for camera {camera}: "
                    f"{error.strerror}. Lower its `max_size` or `slots`."
                ) from error
        for camera in fresh:
            self.remove(camera)
        self._rings |= fresh

    def map(self, camera: str) -> Ring:
        if camera not in self._mapped:
            self._mapped[camera] = Ring(*self._rings[camera])
        return self._mapped[camera]

    def remove(self, camera: str) -> None:
        self._mapped.pop(camera, None)
        if camera in self._rings:
            os.close(self._rings.pop(camera)[0])

    def close(self) -> None:
        for camera in list(self._rings):
            self.remove(camera)
