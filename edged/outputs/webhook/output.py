"""Everything that the publisher does with a webhook."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from edged.config.webhook import Webhook
from edged.graph.events import Event
from edged.outputs.pictures import EventPicture, PictureCarrier, PictureError
from edged.outputs.webhook.courier import WebhookCourier
from edged.outputs.webhook.endpoint import Endpoint, WebhookError


class WebhookOutput:
    def __init__(
        self, settings: Webhook, node: str, state_dir: Path, on_fault: Callable[[Event], None]
    ) -> None:
        self._wants_pictures = settings.pictures
        self._courier = WebhookCourier(settings, state_dir, node, on_fault)
        self._pictures = PictureCarrier(_WebhookPictures(settings, self._courier.caught_up))
        self.outbox = self._courier.outbox

    def start(self, on_safer: Callable[[], None]) -> None:
        self._courier.start(on_safer)

    def deliver(self, events: Sequence[Event]) -> None:
        self._courier.deliver(events)

    def add_picture(self, picture: EventPicture) -> None:
        if self._wants_pictures:
            self._pictures.add(picture)

    def problems(self) -> list[str]:
        courier = self._courier
        waiting = f" ({len(courier.outbox)} waiting)"
        held_up = [problem + waiting for problem in (courier.problem, courier.refusal) if problem]
        return [*held_up, courier.outbox.problem, self._pictures.problem]

    def statistics(self) -> dict[str, Any]:
        courier, pictures = self._courier, self._pictures
        dropped_pictures = {"pictures": pictures.dropped} if pictures.dropped else {}
        webhook = {
            "backlog": len(courier.outbox),
            "delivered": courier.delivered,
            "pictures": pictures.sent,
            "dropped": {**courier.outbox.dropped, **dropped_pictures},
        }
        return {"webhook": webhook}

    def check(self) -> None:
        self._courier.check()
        self._pictures.check()

    def flush(self, deadline: float) -> None:
        self._courier.flush(deadline)
        self._pictures.stop(deadline)

    def stop(self, deadline: float) -> None:
        self._courier.stop(deadline)


class _WebhookPictures:
    """A `Destination` with a connection of its own, so that no alarm waits for a picture."""

    def __init__(self, settings: Webhook, caught_up: Callable[[], bool]) -> None:
        self._caught_up = caught_up
        self._settings = settings
        self._endpoint: Endpoint | None = None

    def ready(self) -> bool:
        return self._caught_up()

    def send(self, picture: EventPicture) -> None:
        self._endpoint = self._endpoint or Endpoint(self._settings)
        try:
            self._endpoint.post_picture(picture)
        except WebhookError as error:
            reason = f"pictures do not reach the webhook at {self._settings.address}: {error}"
            raise PictureError(reason, lasting=error.of_content) from None

    def rest(self) -> None:
        if self._endpoint is not None:
            self._endpoint.close()
