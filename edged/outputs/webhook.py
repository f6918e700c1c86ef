"""Events and pictures as HTTP POSTs."""

from urllib.parse import quote

from edged.config.outputs import Webhook
from edged.core.events import Event, encode
from edged.outputs.destination import Destination, EventPicture
from edged.outputs.http import HttpClient


class WebhookDestination(Destination[Webhook]):
    def __init__(self, name: str, settings: Webhook) -> None:
        super().__init__(name, settings)
        self._client = HttpClient(name, settings)

    @property
    def title(self) -> str:
        return f"the webhook at {self.settings.address}"

    def send(self, event: Event) -> None:
        self._post(encode(event), "application/json", event["id"])

    def send_picture(self, picture: EventPicture) -> None:
        self._post(picture.jpeg, "image/jpeg", picture.event_id)

    def close(self) -> None:
        self._client.close()

    def _post(self, body: bytes, content_type: str, event_id: str) -> None:
        self._client.request(
            "POST", body, content_type=content_type, edged_event_id=quote(event_id)
        )
