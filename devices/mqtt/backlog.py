"""Tells what waited at the broker from what is new."""

import asyncio
import secrets

from devices.mqtt.connection import Connection

QUIET_S = 0.5
CATCH_UP_ROUNDS = 20


class Backlog:
    """A message to ourselves joins the end of the broker's queue: whatever precedes it is backlog."""

    def __init__(self, topic: str) -> None:
        self.topic = topic
        self.is_open = True
        self.count = 0  # of messages that the broker may have queued
        self._marker = secrets.token_hex(8)
        self._ended = asyncio.Event()

    def take_marker(self, payload: bytes) -> None:
        if payload == self._marker.encode():
            self.is_open = False
            self._ended.set()

    async def catch_up(self, connection: Connection) -> None:
        """If the queue is full or the ACL forbids the marker, a quiet spell shows the same."""
        for _ in range(CATCH_UP_ROUNDS):
            count = self.count
            connection.publish(self.topic, self._marker, qos=1)
            try:
                await asyncio.wait_for(self._ended.wait(), QUIET_S)
                break
            except TimeoutError:
                if self.count == count:
                    break
        self.is_open = False
