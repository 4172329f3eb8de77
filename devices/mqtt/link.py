"""The `[mqtt]` section: a persistent session, shared by devices, actions and rules."""

import asyncio
import logging
import secrets
from collections.abc import Callable, Iterable
from zlib import crc32

from msgspec import Struct

from devices.contract import (
    Cursor,
    Emit,
    Event,
    Hub,
    InDoubt,
    Json,
    Message,
    NotExecuted,
    Outcome,
    Reading,
    Refused,
    Up,
)
from devices.mqtt import topics
from devices.mqtt.client import Incoming
from devices.mqtt.connection import BrokerSettings, Connection
from devices.spelling import quoted

log = logging.getLogger(__name__)

FILTERS_PER_SUBSCRIBE = 250  # their retained messages have to fit the broker's queue
QUIET_S = 0.5
CATCH_UP_ROUNDS = 20

Reader = Callable[[str, bytes, bool], Iterable[Event]]
"""Turns a topic, a payload and whether it is a replay into events. Raises `Refused` for junk."""

_PUBLISHED = InDoubt("handed to the broker")
_NOT_CONNECTED = NotExecuted("the broker is not connected")


class _Interest(Struct):
    topic_filter: str
    readers: tuple[Reader, ...] = ()
    triggers: bool = False
    complained: bool = False


class MqttLink:
    Settings = BrokerSettings

    def __init__(self, name: str, settings: BrokerSettings, hub: Hub) -> None:
        self.name = name
        self.prefix = settings.prefix
        self._settings = settings
        self._tree = topics.FilterTree[_Interest]()
        self._interests: list[_Interest] = []
        self._greetings: list[Callable[[], None]] = []
        self._connection: Connection | None = None
        self._marker = b""  # while set, the broker is still handing over its backlog
        self._caught_up = asyncio.Event()
        self._queued_messages = 0
        self._session = 0
        hub.connect(name, self)

    def watch(self, topic_filter: str, reader: Reader) -> None:
        """Read a device's reports. They are not queued while we are away: only the latest matters."""
        self._interest(topic_filter).readers += (reader,)

    def listen(self, topic_filter: str) -> None:
        """Have a `Message` emitted for each payload, including those queued while we are away."""
        self._interest(topic_filter).triggers = True

    def on_connect(self, greeting: Callable[[], None]) -> None:
        self._greetings.append(greeting)

    def publish(self, topic: str, payload: str, retain: bool = False) -> Outcome:
        sent = self._connection and self._connection.publish(topic, payload, retain)
        return _PUBLISHED if sent else _NOT_CONNECTED

    async def deliver(self, topic: str, payload: str) -> Outcome:
        return await self._connection.deliver(topic, payload) if self._connection else _NOT_CONNECTED

    async def run(self, emit: Emit, cursor: Json) -> None:
        self._emit = emit
        before = cursor or {"client_id": f"settled-{secrets.token_hex(6)}", "session": 0, "filters": []}
        client_id = self._settings.client_id or before["client_id"]
        self._marker_topic = f"{self.prefix}/caught-up/{before['client_id']}"
        self._marker, self._session = secrets.token_hex(8).encode(), before["session"]
        wanted = topics.disjoint(
            {self._marker_topic: 1} | {each.topic_filter: int(each.triggers) for each in self._interests}
        )
        connection = self._connection = Connection(self._settings, client_id, self._receive)
        try:
            if not await connection.open(f"{self.prefix}/status"):
                self._session += 1  # packet ids start again
            elif stale := [name for name in before["filters"] if name not in wanted]:
                connection.unsubscribe(stale)
            if (now := before | {"session": self._session, "filters": list(wanted)}) != before:
                # A full disk must not keep the safe states from going out, so the wait is short.
                await asyncio.wait([emit(Cursor(now))], timeout=1)
            await self._subscribe(connection, list(wanted.items()))
            del wanted, before, now
            await self._catch_up(connection)
            emit(Up())
            self.publish(f"{self.prefix}/status", "online", retain=True)
            for greeting in self._greetings:
                greeting()
            await connection.serve()
        finally:
            self._connection = None
            connection.close()

    def _interest(self, topic_filter: str) -> _Interest:
        node = self._tree.node(topic_filter)
        if node.value is None:
            node.value = _Interest(topic_filter)
            self._interests.append(node.value)
        return node.value

    async def _subscribe(self, connection: Connection, wanted: list[tuple[str, int]]) -> None:
        for start in range(0, len(wanted), FILTERS_PER_SUBSCRIBE):
            for name in await connection.subscribe(wanted[start : start + FILTERS_PER_SUBSCRIBE]):
                log.error("the broker does not let us subscribe to %s; allow it in the broker's ACL", name)

    async def _catch_up(self, connection: Connection) -> None:
        """A message to ourselves joins the end of the broker's queue: whatever precedes it is backlog.

        If the queue is full or the ACL forbids the marker, a quiet spell shows the same.
        """
        self._caught_up.clear()
        for _ in range(CATCH_UP_ROUNDS):
            if not self._marker:
                break
            queued = self._queued_messages
            connection.publish(self._marker_topic, self._marker.decode(), qos=1)
            try:
                await asyncio.wait_for(self._caught_up.wait(), QUIET_S)
            except TimeoutError:
                if self._queued_messages == queued:
                    break
        self._marker = b""

    def _receive(self, message: Incoming) -> None:
        connection, packet_id, committed = self._connection, message.mid, None
        try:
            committed = self._dispatch(message)
        except Exception:  # unacknowledged, it would come back and fail again for ever
            log.exception("could not handle an MQTT message")
        if not message.qos or connection is None:
            return
        self._queued_messages += 1
        if committed is None:
            connection.acknowledge(packet_id)
        else:
            committed.add_done_callback(lambda _: connection.acknowledge(packet_id))

    def _dispatch(self, message: Incoming) -> asyncio.Future[None] | None:
        topic, payload = message.topic, message.payload
        if topic == self._marker_topic:
            if payload == self._marker:
                self._marker = b""
                self._caught_up.set()
            return None
        backlog, replay, committed = bool(self._marker), message.retain, None
        filters, devices = [], []
        for interest in self._tree.overlapping(topic):
            if interest.triggers:
                filters.append(interest.topic_filter)
            for event in self._read(interest, topic, payload, message.retain or (backlog and message.qos > 0)):
                committed = self._emit(event)
                if isinstance(event, Reading):
                    replay = replay or event.source == "cached" or event.asked
                    devices.append(event.device)
        if not filters:
            return committed
        delivery = f"{self._session}.{message.mid}.{crc32(payload, crc32(topic.encode())):x}" if message.qos else None
        return self._emit(Message(topic, payload, filters, replay, backlog, delivery, message.dup, devices))

    def _read(self, interest: _Interest, topic: str, payload: bytes, replayed: bool) -> list[Event]:
        events: list[Event] = []
        for reader in interest.readers:
            try:
                events += reader(topic, payload, replayed)
            except Refused as refusal:
                level = logging.DEBUG if interest.complained else logging.WARNING
                log.log(level, "passed over a payload on %s: %s", quoted(topic), refusal)
                interest.complained = True
        return events
