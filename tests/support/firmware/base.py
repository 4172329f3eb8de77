"""What the stand-ins share."""

import secrets
import threading

from tests.support.servers import eventually

MAX_ROUNDS = 30


class Relay:
    """`on` is the truth, and `ledger` holds every "on" or "off" that the device was told.

    Its timer runs only through `pass_time`. While `stuck`, it hears commands and stays as it is.
    """

    will = None  # topic, online payload, offline payload

    def __init__(self, peer):
        self.peer, self.ledger = peer, []
        self.on, self.online, self.stuck, self.timer_s = False, False, False, None
        self._lock = threading.RLock()

    def report(self):
        raise NotImplementedError

    def greet(self, booted):
        """What it publishes on connecting, after its birth message."""

    def by_hand(self, on):
        with self._lock:
            self.on = on
            if self.online:
                self.report()

    def pass_time(self, seconds):
        if self.timer_s is not None:
            self.timer_s -= seconds
            if self.timer_s <= 0:
                self.timer_s = None
                self.time_up()

    def time_up(self):
        self.by_hand(False)

    def go_offline(self):
        self.online = False
        self.peer.publish(self.will[0], self.will[2], retain=True)

    def come_back(self, booted=False):
        with self._lock:
            self.online = True
            if booted:
                self.timer_s = None
            self.peer.publish(self.will[0], self.will[1], retain=True)
            self.greet(booted)

    def obey(self, on):
        """Returns whether anything changed."""
        self.ledger.append("on" if on else "off")
        changed = on != self.on and not self.stuck
        self.on = on if changed else self.on
        return changed

    def listen(self, topic_filter, handler):
        def while_online(topic, payload):
            with self._lock:
                if self.online:
                    handler(topic, payload)

        self.peer.on(topic_filter, while_online)

    def __enter__(self):
        self.come_back(booted=True)
        return self

    def __exit__(self, *_):
        self.online = False


class Plain(Relay):
    """A well-behaved device for the generic driver."""

    def __init__(self, peer, topic="house/plug"):
        super().__init__(peer)
        self.state_topic, self.will = topic, (f"{topic}/lwt", "online", "offline")
        self.table = {
            "driver": "mqtt", "state_topic": topic, "command_topic": f"{topic}/set",
            "query_topic": f"{topic}/get", "availability_topic": self.will[0],
        }  # fmt: skip
        self.listen(f"{topic}/set", self._set)
        self.listen(f"{topic}/get", lambda *_: self.report())

    def report(self):
        self.peer.publish(self.state_topic, {"state": "ON" if self.on else "OFF"})

    def _set(self, _topic, payload):
        self.obey(payload["state"] == "ON")
        self.report()


async def quiet(hub, peer):
    """Wait until a `BareHub` and the stand-ins on `peer` have nothing more to say. Fails if they never stop.

    It needs `hub.section("mqtt").listen("quiet/pong")` before the hub connects.
    """
    still = 0
    for _ in range(MAX_ROUNDS):
        before, token = len(peer.seen), f"t{secrets.token_hex(4)}"
        hub.section("mqtt").publish("quiet/ping", token)
        await eventually(lambda token=token: token in peer.payloads("quiet/ping"))
        peer.publish("quiet/pong", token)
        await eventually(lambda token=token: token in peer.payloads("quiet/pong"))
        await eventually(lambda token=token: any(getattr(e, "payload", 0) == token.encode() for e in hub.events))
        still = still + 1 if len(peer.seen) == before + 2 else 0
        if still == 2:
            return
    raise AssertionError(f"they keep talking: {peer.seen[-6:]}")
