"""One connection to the broker, from dialling to its end.

Each has a paho client of its own, which is handed no more than it can send at once. So nothing
waits inside paho or outlives the connection there, and the outbox alone decides what is repeated.
Any thread may call `send`; everything else belongs to the thread that calls `step`.
"""

from __future__ import annotations

import logging
import select
import socket
import ssl
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from edged.outputs.mqtt.account import (
    Account,
    BrokerError,
    explain_closing,
    explain_dialling,
    explain_refusal,
)
from edged.outputs.mqtt.session import CLEARED, Message, SessionState, Subscription
from edged.outputs.mqtt.topics import OFFLINE

MAX_UNACKNOWLEDGED = 20
LARGEST_PACKET = 2**28

PATIENCE = 10.0
"""Seconds. A broker may discard a message without a word, and keep the connection."""
MAX_OVERDUE = 200
"""paho holds each until the connection ends."""

log = logging.getLogger(__name__)

KEEPALIVE = 10
"""Seconds. A broker that has gone silent is given up after a little more than twice this."""
MAX_QUEUED = 1000
"""Messages. Events past this wait in the outbox."""
PACKET_OVERHEAD = 10
"""Bytes in a PUBLISH packet besides its topic and payload, at most."""
LARGEST_INCOMING = 2**20
"""Bytes. A broker that speaks MQTT 5 keeps anything larger to itself."""

PROTOCOLS = (MQTTProtocolVersion.MQTTv5, MQTTProtocolVersion.MQTTv311)
"""5 comes first: with 3.1.1 a broker acknowledges even the messages that it refuses."""


class BrokerLimits(NamedTuple):
    """What a broker can do. One that speaks MQTT 5 says so when it is asked for a connection."""

    retain: bool = True
    qos: int = 1
    window: int = MAX_UNACKNOWLEDGED
    largest_packet: int = LARGEST_PACKET

    def after_refusal(self, reason: str) -> BrokerLimits:
        """The last will asks for both, and a broker that lacks either refuses the connection."""
        if reason == "Retain not supported":
            return self._replace(retain=False)
        return self._replace(qos=0) if reason == "QoS not supported" else self

    def as_declared(self, properties: Any) -> BrokerLimits:
        return BrokerLimits(
            retain=self.retain and bool(getattr(properties, "RetainAvailable", True)),
            qos=min(self.qos, getattr(properties, "MaximumQoS", 1)),
            window=min(self.window, getattr(properties, "ReceiveMaximum", self.window)),
            largest_packet=getattr(properties, "MaximumPacketSize", LARGEST_PACKET),
        )

    @property
    def lacks(self) -> str:
        """In words; empty for a broker with all that edged uses."""
        wanted = {"retained messages": self.retain, "QoS 1": self.qos}
        return " and ".join(name for name, offered in wanted.items() if not offered)


class InFlight:
    """The messages of one connection that the broker has yet to acknowledge."""

    def __init__(self) -> None:
        self._awaited: dict[int, tuple[float, Message]] = {}
        self._overdue: dict[int, Message] = {}
        self._doubted_since: float | None = None

    def __len__(self) -> int:
        """Those that are overdue no longer count, or they would stop all others for good."""
        return len(self._awaited)

    def add(self, number: int, message: Message) -> None:
        self._awaited[number] = time.monotonic(), message

    def answer(self, number: int) -> Message | None:
        awaited = self._awaited.pop(number, None)
        message = awaited[1] if awaited else self._overdue.pop(number, None)
        if message is not None:
            self._doubted_since = None
        return message

    def newly_overdue(self) -> list[Message]:
        """Raises if what was sent after the first of them has got no answer either."""
        now, overdue = time.monotonic(), []
        for number, (sent_at, message) in list(self._awaited.items()):
            if now - sent_at < PATIENCE:
                break
            deaf = self._doubted_since is not None and sent_at >= self._doubted_since
            if deaf or len(self._overdue) >= MAX_OVERDUE:
                raise BrokerError("it does not acknowledge messages; check its rules and limits")
            del self._awaited[number]
            self._overdue[number] = message
            overdue.append(message)
        if overdue and self._doubted_since is None:
            self._doubted_since = now
        return overdue


class Connection:
    def __init__(
        self,
        account: Account,
        session: SessionState,
        on_answer: Callable[[Message, str | None], None],
    ) -> None:
        """`on_answer` gets each message that the broker answered, and the reason if it refused."""
        self.accepted = False
        self.abilities = BrokerLimits()
        self.unsettled: set[str] = set()
        """Events sent here. The sender removes each when it has dealt with the answer."""
        self.subscribed: dict[str, bool | None] = {}
        """Whether the broker granted each filter; None until it has answered."""
        self._account = account
        self._sessions = [session]
        self._on_answer = on_answer
        self._queue: deque[Message] = deque()
        self._unacknowledged = InFlight()
        self._repeated: set[str] = set()
        self._subscribing: dict[int | None, str] = {}
        self._refusal = ""
        self._may_need_older_mqtt = False
        self._client: Client

    def send(self, message: Message) -> None:
        """Ignores an event that is already on its way, and anything while the queue is full."""
        if len(self._queue) >= MAX_QUEUED or message.event_id in self.unsettled:
            return
        if message.event_id is not None:
            self.unsettled.add(message.event_id)
        self._queue.append(message)

    @property
    def idle(self) -> bool:
        all_sent = all(session.retained.all_sent for session in self._sessions)
        return all_sent and not self._queue and not self._unacknowledged

    def log_in(self, wakeup: socket.socket | None, give_up: Callable[[], bool]) -> None:
        protocol, older = PROTOCOLS
        while True:
            assumed = self.abilities
            try:
                self.dial(protocol)
                while not self.accepted and not give_up():
                    self.step(wakeup)
            except BrokerError:
                if self.abilities != assumed:
                    continue  # and ask for less
                if protocol == older or not self._may_need_older_mqtt:
                    raise
                protocol = older
            else:
                return

    def dial(self, protocol: MQTTProtocolVersion) -> None:
        settings = self._account.settings
        self._refusal = ""
        self._client = self._new_client(protocol)
        limits = None
        if protocol == MQTTProtocolVersion.MQTTv5:
            limits = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            limits.MaximumPacketSize = LARGEST_INCOMING
        try:
            self._client.connect(settings.host, settings.broker_port, KEEPALIVE, properties=limits)
        except (OSError, UnicodeError) as error:
            raise BrokerError(explain_dialling(error, tls=bool(self._account.tls))) from None
        if isinstance(stream := self._client.socket(), socket.socket):
            # Or an alarm would wait for the one before it to be acknowledged.
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def adopt(self, session: SessionState) -> None:
        if session not in self._sessions:
            session.retained.resend()
            self._sessions.append(session)

    def step(self, wakeup: socket.socket | None, seconds: float = KEEPALIVE) -> None:
        """Wait for the broker or for `wakeup`, then do all the reading and writing that is due."""
        published = self._write()
        stream = self._stream()
        poller = select.poll()
        if wakeup:
            poller.register(wakeup, select.POLLIN)
        poller.register(stream, select.POLLIN | select.POLLOUT * self._client.want_write())
        decrypted = isinstance(stream, ssl.SSLSocket) and stream.pending()
        ready = poller.poll(0 if decrypted or published else 1000 * min(seconds, KEEPALIVE / 4))
        quiet = not decrypted and stream.fileno() not in dict(ready)
        if wakeup and any(descriptor == wakeup.fileno() for descriptor, _ in ready):
            wakeup.recv(4096)
        try:
            self._client.loop_read()
        except Exception as error:  # paho raises all sorts at a server that does not speak MQTT
            log.debug("unreadable answer from the broker", exc_info=True)
            raise BrokerError(f"its answer is not MQTT ({type(error).__name__})") from None
        if quiet:  # or the answers may be waiting to be read, after this process stood still
            self._give_up_on_overdue()
        self._write()
        self._client.loop_misc()
        self._stream()

    def say_goodbye(self) -> None:
        """Without this, the broker publishes the last will."""
        self._client.disconnect()

    def close(self) -> None:
        if (stream := self._client.socket()) is not None:
            stream.close()

    def _stream(self) -> Any:
        if (stream := self._client.socket()) is None:
            closing = explain_closing(logged_in=self.accepted, tls=bool(self._account.tls))
            raise BrokerError(self._refusal or closing)
        return stream

    def _write(self) -> bool:
        """Returns whether any message left the queues."""
        published = False
        if self.accepted:
            # First, so that whoever sees `online` can be heard.
            for session in self._sessions:
                for topic_filter, subscription in list(session.subscriptions.items()):
                    if topic_filter not in self.subscribed:
                        self._subscribe(topic_filter, subscription)
            while self._client.socket() is not None and (message := self._next_message()):
                self._publish(message)
                published = True
        self._client.loop_write()
        return published

    def _give_up_on_overdue(self) -> None:
        overdue = self._unacknowledged.newly_overdue()
        for message in overdue:
            if message.retain and message.topic not in self._repeated:
                self._repeated.add(message.topic)
                for session in self._sessions:
                    session.retained.repeat(message.topic)
            else:
                self._on_answer(message, "no acknowledgement")
        if overdue and self._account.has_will:
            # Its answer, or the lack of one, tells a choosy broker from a deaf one.
            status = self._account.topics.status
            if any(message.topic != status for message in overdue):
                self._sessions[0].retained.repeat(status)

    def _next_message(self) -> Message | None:
        window = self.abilities.window
        if self._queue:
            return self._queue.popleft() if len(self._unacknowledged) < window else None
        # Half of the window stays free for alarms.
        return self._next_retained() if 2 * len(self._unacknowledged) < window else None

    def _next_retained(self) -> Message | None:
        for session in self._sessions:
            if change := session.retained.take():
                return Message(*change, retain=True)
        return None

    def _publish(self, message: Message) -> None:
        size = len(message.topic.encode()) + len(message.payload) + PACKET_OVERHEAD
        if size > self.abilities.largest_packet:
            # The broker would hang up on it every time, and on all that waits behind it.
            self._on_answer(message, "packet too large")
            return
        qos, retain = min(message.qos, self.abilities.qos), message.retain and self.abilities.retain
        number: int | None = self._client.publish(message.topic, message.payload, qos, retain).mid
        if message.qos > qos:
            # A broker reads in order, so its answer to this shows that the message has arrived.
            _, number = self._client.unsubscribe(self._account.topics.heartbeat)
        if message.qos and number is not None:
            self._unacknowledged.add(number, message)

    def _subscribe(self, topic_filter: str, subscription: Subscription) -> None:
        def received(_client: Client, _data: Any, message: MQTTMessage) -> None:
            payload = bytes(message.payload)
            subscription.on_message(Message(message.topic, payload, retain=message.retain))

        options = None
        if self._client.protocol == MQTTProtocolVersion.MQTTv5:
            as_published = subscription.retain_as_published
            options = SubscribeOptions(noLocal=True, retainAsPublished=as_published)
        self._client.message_callback_add(topic_filter, received)
        _, mid = self._client.subscribe(topic_filter, options=options)
        self._subscribing[mid] = topic_filter
        self.subscribed[topic_filter] = None

    def _new_client(self, protocol: MQTTProtocolVersion) -> Client:
        account = self._account
        client = Client(
            CallbackAPIVersion.VERSION2,
            account.client_id,
            protocol=protocol,
            reconnect_on_failure=False,
        )
        client.max_inflight_messages = 0  # no limit: it would count those that are overdue
        if account.has_will:
            client.will_set(
                account.topics.status, OFFLINE, self.abilities.qos, self.abilities.retain
            )
        elif account.guest_will:
            client.will_set(*account.guest_will, self.abilities.qos)
        if account.settings.username:
            client.username_pw_set(account.settings.username, account.settings.password)
        if account.tls is not None:
            client.tls_set_context(account.tls)
        client.on_connect = self._connected
        client.on_disconnect = self._disconnected
        client.on_publish = self._answered
        client.on_unsubscribe = self._passed
        client.on_subscribe = self._granted
        return client

    def _connected(
        self, _client: Client, _data: Any, _flags: Any, reason: ReasonCode, limits: Any
    ) -> None:
        if reason.is_failure:
            self._refusal = explain_refusal(reason)
            self._may_need_older_mqtt = str(reason) == "Unsupported protocol version"
            self.abilities = self.abilities.after_refusal(str(reason))
            return
        self.abilities = self.abilities.as_declared(limits)
        self._sessions[0].retained.resend()
        if (greeting := self._next_retained()) is not None:
            self._queue.appendleft(greeting)
        self.accepted = True

    def _disconnected(
        self, _client: Client, _data: Any, _flags: Any, reason: ReasonCode, _properties: Any
    ) -> None:
        if str(reason) == "Keep alive timeout":
            self._refusal = "it has stopped answering" if self.accepted else "it does not answer"
        elif not self.accepted and not self._refusal:
            self._may_need_older_mqtt = True  # some brokers just hang up on MQTT 5

    def _answered(
        self, _client: Client, _data: Any, mid: int, reason: ReasonCode, _properties: Any
    ) -> None:
        self._settle(mid, str(reason).lower() if reason.is_failure else None)

    def _passed(self, _client: Client, _data: Any, mid: int, *_: Any) -> None:
        self._settle(mid, None)

    def _settle(self, number: int, refusal: str | None) -> None:
        if (message := self._unacknowledged.answer(number)) is None:
            return
        if message.retain and message.payload == CLEARED:
            for session in self._sessions:
                session.retained.cleared(message.topic)
        self._on_answer(message, refusal)

    def _granted(
        self, _client: Client, _data: Any, mid: int, reasons: list[ReasonCode], _properties: Any
    ) -> None:
        self.subscribed[self._subscribing.pop(mid)] = not reasons[0].is_failure
