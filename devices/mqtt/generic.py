"""Any device on MQTT, with its topics, words and fields given by the config."""

import asyncio
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, model_validator

from devices import payloads
from devices.contract import Event, Hub, Json, Reading, Refused, Request, State
from devices.mqtt.base import DeviceSettings, MqttDevice, address
from devices.mqtt.fields import COMMAND_WORDS, Field
from devices.mqtt.topics import Topic
from devices.settings import AnyCase

ANSWER_WITHIN_S = 1.0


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
        self._answer_by: float | None = None  # while a query is out
        self._has_reported = False
        self._plain = settings.format == "plain"
        self._fields = settings.fields
        self._commands = COMMAND_WORDS.get(self.kind, {})
        self._states = settings.states and {str(word).lower(): ours for ours, word in settings.states.items()}
        if own_words := (settings.states or {}) | (settings.commands or {}):
            # A valve's table may say on and off where we say open and closed.
            usual = {ours: own_words.get(word.lower(), word) for ours, word in self._commands.items()}
            self._commands = usual | own_words
        self._own_address = self._address(settings)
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
            if self.kind == "sensor" or not self._has_reported:  # otherwise it may be answering a command
                self._answer_by = asyncio.get_running_loop().time() + ANSWER_WITHIN_S

    def _address(self, settings: GenericSettings) -> tuple[str]:
        """Devices that share a topic differ in the key that they use, or in their words."""
        fields, two_sided = self._fields or {}, COMMAND_WORDS.get(self.kind)
        main = "state" if two_sided or "state" in fields else next(iter(fields), "state")
        key = fields[main].key if main in fields else main
        words = sorted(payloads.encode(self._commands[ours]) for ours in two_sided or list(self._commands)[:1])
        if self.kind == "sensor":
            return address(str(settings.state_topic), "read", key, words)
        return address(str(settings.command_topic), None if self._plain else key, words)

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
        asked = self._answer_by is not None and asyncio.get_running_loop().time() < self._answer_by
        self._answer_by, self._has_reported = None, True
        is_press = self.kind == "sensor" and bool(state.get("action")) and not (replayed or asked)
        yield Reading(self.name, state, "retained" if replayed else "live", is_press, asked=asked)
