"""A reader's side of a camera's certificate: its pins, and the fault when it is refused."""

from __future__ import annotations

from pathlib import Path

from edged.graph.liaison import Liaison
from edged.graph.source import Link
from edged.video.pins import Pins

REASON = "certificate_changed"


class Certificates:
    def __init__(self, liaison: Liaison, camera: str, state_dir: str | None) -> None:
        self.pins = Pins(Path(state_dir) if state_dir else None, liaison.kept, liaison.keep)
        self._liaison = liaison
        self._camera = camera
        self._refused = False

    def follow(self, link: Link) -> None:
        """One fault until it connects again, however many certificates are shown meanwhile."""
        camera = self._camera
        if link.distrusted and not self._refused:
            self._refused = True
            message = f"camera {camera}: {link.detail}"
            self._liaison.announce("fault", message, camera, reason=REASON)
        elif link.state == "online" and self._refused:
            self._refused = False
            message = f"camera {camera} shows an accepted certificate again"
            self._liaison.announce("recovered", message, camera, reason=REASON)
