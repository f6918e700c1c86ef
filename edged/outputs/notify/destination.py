"""An Apprise URL as an output."""

from collections.abc import Iterator
from contextlib import closing

from edged.config.outputs import Notify
from edged.core.events import Event
from edged.outputs.destination import DeliveryError, DeliveryResult, Destination, EventPicture
from edged.outputs.notify.apprise_child import SendRequest
from edged.outputs.notify.apprise_process import AppriseProcess
from edged.outputs.notify.sender import NotifySender


class NotifyDestination(Destination[Notify]):
    own_sender = NotifySender

    @property
    def title(self) -> str:
        return f"the destination {self.name.partition('.')[2]} ({self.settings.service})"

    def test(self, event: Event, picture: EventPicture) -> Iterator[DeliveryResult]:
        """Whatever its filters say."""
        camera = event["camera"]
        body = f"This is a test from edged on {event['node']}, for camera {camera}."
        jpeg = picture.jpeg if self.settings.pictures else None
        try:
            with closing(AppriseProcess()) as apprise:
                result = apprise.ask(
                    SendRequest(self.settings.url, f"Test alarm at {camera}", body, picture=jpeg)
                )
        except DeliveryError as error:
            yield DeliveryResult("failed", f"the message did not arrive: {error}")
            return
        if result.missed:
            yield DeliveryResult("failed", f"only some of its recipients got it: {result.missed}")
            return
        yield DeliveryResult("ok", "it took the message")
        if jpeg is None:
            yield self._no_picture()
        elif result.picture_problem:
            advice = f"let it take attachments, or set {self.name}.pictures to false"
            yield DeliveryResult(
                "failed", f"the picture did not arrive: {result.picture_problem}; {advice}"
            )
        elif result.took_picture:
            yield DeliveryResult("ok", "it took the picture")
        else:
            yield DeliveryResult("note", "no picture was sent: this service takes none")


def url_problem(url: str) -> str | None:
    """Why Apprise cannot use it. Nothing is contacted."""
    try:
        with closing(AppriseProcess()) as apprise:
            apprise.ask(SendRequest(url))
    except DeliveryError as error:
        return str(error)
    return None
