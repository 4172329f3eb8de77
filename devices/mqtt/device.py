"""A device on MQTT: the part that every profile shares, and the generic driver."""

from collections.abc import Collection, Iterator
from typing import Annotated, Literal, Self

import pydantic
from pydantic import BeforeValidator, model_validator

from devices import payloads
from devices.contract import (
    Event,
    Hub,
    Json,
    Kind,
    NotExecuted,
    Outcome,
    Presence,
    Reading,
    Refused,
    Request,
    Source,
    State,
)
from devices.mqtt.fields import COMMAND_WORDS, Field
from devices.mqtt.link import MqttLink
from devices.mqtt.topics import Topic
from devices.settings import AnyCase, Settings
from devices.spelling import quoted

CoverClass = Literal["awning", "blind", "curtain", "damper", "shade", "shutter", "window", "door", "garage", "gate"]

_ONLINE = {"online": True, "true": True, "1": True, "offline": False, "false": False, "0": False}


class DeviceSettings(Settings):
    kind: AnyCase[Kind] = "switch"
    cover_class: AnyCase[CoverClass] | None = pydantic.Field(default=None, alias="class")


class MqttDevice:
    """A request's address is its topic and its data the payload, unless it is made by `in_order`."""

    link = "mqtt"
    answers = True
    optimistic = False

    def __init__(self, name: str, settings: DeviceSettings, hub: Hub) -> None:
        self.name = name
        self.kind = settings.kind
        self.entrance = settings.kind == "cover" and settings.cover_class in (None, "door", "garage", "gate")
        self.broker: MqttLink = hub.section("mqtt")

    def send(self, request: Request) -> Outcome:
        first, *rest = messages(request)
        outcome = self.broker.publish(*first)
        if not isinstance(outcome, NotExecuted):
            for message in rest:
                self.broker.publish(*message)
        return outcome

    def check_fields(self, state: State, settable: Collection[str]) -> None:
        if others := [name for name in state if name not in settable]:
            takes = ", ".join(settable) or "nothing"
            raise Refused(f"{self.name} has no {' or '.join(others)} to set; it takes {takes}")

    def read_availability(self, topic: str, payload: bytes, replayed: bool) -> Iterator[Event]:
        if payload:
            yield Presence(self.name, is_online(payload))


class Firmware(MqttDevice):
    """A device with a broker connection of its own, whose first report on each is a snapshot."""

    def __init__(self, name: str, settings: DeviceSettings, hub: Hub, will_topic: str) -> None:
        super().__init__(name, settings, hub)
        self._reported: set[str] | None = None  # since it returned; None if we never saw it leave
        self.broker.watch(will_topic, self._read_will)

    def source(self, subject: str, replayed: bool) -> Source:
        if replayed:
            return "retained"
        if self._reported is None or subject in self._reported:
            return "live"
        self._reported.add(subject)
        return "retained"

    def _read_will(self, topic: str, payload: bytes, replayed: bool) -> Iterator[Event]:
        yield from self.read_availability(topic, payload, replayed)
        if payload:
            self._reported = None if replayed and is_online(payload) else set()


def in_order(address: str, commands: list[tuple[str, str]]) -> Request:
    """A request that takes several messages, each a topic and a payload."""
    return Request(address, [list(command) for command in commands])


def messages(request: Request) -> list[tuple[str, str]]:
    if isinstance(request.data, str):
        return [(request.address, request.data)]
    return [(topic, payload) for topic, payload in request.data]


def switches_on(state: State) -> bool:
    return state.get("state") in ("on", "open")


def json_object(payload: bytes) -> dict[str, Json]:
    if not isinstance(value := payloads.parse(payload), dict):
        raise Refused(f"{quoted(value)} is not a JSON object")
    return value


def is_online(payload: bytes) -> bool:
    value = payloads.parse(payload)
    word = str(value.get("state") if isinstance(value, dict) else value).strip().lower()
    if word not in _ONLINE:
        raise Refused(f"{quoted(word)} is neither online nor offline")
    return _ONLINE[word]


def _field(value: object) -> object:
    return {"key": value} if isinstance(value, str) else value


Word = str | bool | int | float


class GenericSettings(DeviceSettings):
    state_topic: Topic | None = None
    command_topic: Topic | None = None
    query_topic: Topic | None = None
    query_payload: str = '{"state":""}'
    availability_topic: Topic | None = None
    format: AnyCase[Literal["json", "plain"]] = "json"
    fields: dict[str, Annotated[Field, BeforeValidator(_field)]] | None = None
    states: dict[AnyCase[str], Word] | None = None  # our word = the device's
    commands: dict[AnyCase[str], Word] | None = None  # where the word sent differs from the one reported
    optimistic: bool = False

    @model_validator(mode="after")
    def _has_its_topics(self) -> Self:
        needed = "state_topic" if self.kind == "sensor" else "command_topic"
        if getattr(self, needed) is None:
            raise Refused(f'a {self.kind} needs a `{needed}`; a device that is only read has kind = "sensor"')
        if self.state_topic == self.command_topic:
            raise Refused("with one topic for both, a command would pass as its own proof; drop `state_topic`")
        return self


class GenericDevice(MqttDevice):
    Settings = GenericSettings

    def __init__(self, name: str, settings: GenericSettings, hub: Hub) -> None:
        super().__init__(name, settings, hub)
        self.optimistic = settings.optimistic or settings.state_topic is None
        self._command_topic = settings.command_topic
        self._query = (settings.query_topic, settings.query_payload) if settings.query_topic else None
        self.answers = settings.query_topic is not None
        self._plain = settings.format == "plain"
        self._fields = settings.fields
        self._commands = COMMAND_WORDS.get(self.kind, {})
        self._states = settings.states and {str(word).lower(): ours for ours, word in settings.states.items()}
        if own_words := (settings.states or {}) | (settings.commands or {}):
            # A valve's table may say on and off where we say open and closed.
            usual = {ours: own_words.get(word.lower(), word) for ours, word in self._commands.items()}
            self._commands = usual | own_words
        if settings.state_topic:
            self.broker.watch(settings.state_topic, self._read_state)
        if settings.availability_topic:
            self.broker.watch(settings.availability_topic, self.read_availability)

    def prepare(self, id: str, state: State, off_after: float | None) -> Request:
        assert self._command_topic is not None  # sensors are refused before this
        if "state" in state:
            state = state | {"state": self._commands.get(state["state"], state["state"])}
        if self._plain and len(state) > 1:
            raise Refused(f"{self.name} takes one plain value at a time, not {' and '.join(state)}")
        body: dict[str, Json] = {}
        for name, value in state.items():
            if self._fields and name in self._fields:
                self._fields[name].write(body, value)
            else:
                body[name] = value
        return Request(self._command_topic, payloads.encode(body.popitem()[1] if self._plain else body))

    async def refresh(self) -> None:
        if self._query:
            self.broker.publish(*self._query)

    def _read_state(self, topic: str, payload: bytes, replayed: bool) -> Iterator[Event]:
        if not payload:
            return  # somebody cleared the retained message
        reported = payloads.parse(payload)
        if not isinstance(reported, dict):
            # A bare value is the state, or the one field that the config names.
            fields = list((self._fields or {}).values())
            reported = {fields[0].key if len(fields) == 1 else "state": reported}
        state = dict(reported)
        for name, field in (self._fields or {}).items():
            state.pop(name, None)
            if (value := field.read(reported)) is not None:
                state[name] = value
        if self._states and "state" in state:
            state["state"] = self._states.get(str(state["state"]).strip().lower(), state["state"])
        is_press = self.kind == "sensor" and bool(state.get("action")) and not replayed
        yield Reading(self.name, state, "retained" if replayed else "live", is_press)
