"""One device on the radio: decides which fields of a state message are the device's own word.

Every message holds the bridge's whole cache for the device. A field that can be set counts only if it
changed without a command to explain it, or if it was asked for and nothing else explains the message.
"""

from collections import deque
from collections.abc import Iterator
from time import monotonic
from typing import Protocol

from devices import payloads
from devices.contract import Json, Reading, Source, State
from devices.mqtt.link import MqttLink
from devices.mqtt.zigbee2mqtt.exchange import ANSWER_WITHIN_S, MAX_ECHOES_OWED, Echoes, Questions
from devices.mqtt.zigbee2mqtt.features import Feature, Part, sensor_state

_INCIDENTAL = {"linkquality", "last_seen", "elapsed", "color_mode"}  # these may change with any answer


class Member(Protocol):
    name: str
    part: Part
    hears_presses: bool


class Node:
    def __init__(self, broker: MqttLink, topic: str) -> None:
        self.topic = topic  # it moves with a rename
        self.ieee: str | None = None  # once the bridge has listed it
        self.parts: list[Part] = []
        self.members: list[Member] = []
        self.optimistic = True
        self.fades = False  # the bridge has a `transition` option for it
        self.available: bool | None = None
        self.cache: dict[str, Json] = {}
        self.heard_at = float("-inf")
        self._echoes = Echoes()
        self._ours: deque[bytes] = deque(maxlen=MAX_ECHOES_OWED)
        self._echoed_at = float("-inf")
        self._questions = Questions(lambda key: broker.publish(f"{self.topic}/get", payloads.encode({key: ""})))
        self._doubted: dict[Feature, Source] = {}  # with the label that its confirmation will carry
        self._confirmed: dict[Feature, Source] = {}  # waiting for the rest of their part
        self._sensors_doubted = False
        self._last_press: Json = None

    def sent(self, command: str) -> None:
        self._ours.append(command.encode())
        self._questions.outdate()
        self._expect_echo(command.encode(), ours=True)

    def overheard(self, command: bytes) -> None:
        """Anybody's command is echoed. The broker shows us our own as well, if its ACL allows."""
        if command in self._ours:
            self._ours.remove(command)
        else:
            self._expect_echo(command, ours=False)

    def ask(self, features: tuple[Feature, ...]) -> None:
        doubted = [feature for feature in features if feature in self._unproven()]
        self._questions.ask(feature.asks for feature in doubted or features if feature.asks)

    def lost_track(self, confirmation: Source) -> None:
        """The device may have changed without the bridge hearing of it."""
        self._questions.forget()
        self._doubted, self._confirmed = dict.fromkeys(self._features(), confirmation), {}

    def ask_doubted(self) -> None:
        self._questions.forget()
        self._questions.ask(feature.asks for feature in self._unproven() if feature.asks)

    def repeats(self, payload: dict[str, Json]) -> bool:
        """Whether the payload holds nothing that we know to be new. The bridge never caches a press."""
        return not payload.get("action") and (not self.cache or self._news(payload) <= _INCIDENTAL)

    def read_retained(self, payload: dict[str, Json]) -> list[Reading]:
        """The broker's copy is the last message, which may have been an echo."""
        values = self._values(payload)
        suspect = {feature for feature in values if feature.echoed and self.optimistic}
        self._doubted |= dict.fromkeys(suspect, "retained")
        self.cache = _lasting(payload)
        labels: dict[Feature, Source] = {f: "cached" if f in suspect else "retained" for f in values}
        return list(self._readings(values, labels, dict.fromkeys(self.cache, "retained")))

    def read_republished(self, payload: dict[str, Json]) -> list[Reading]:
        values = self._values(payload)
        self._doubted |= dict.fromkeys(self._changed(values), "retained")
        self.cache, self.heard_at, self._sensors_doubted = _lasting(payload), monotonic(), True
        self.ask_doubted()
        readings = self._readings(values, dict.fromkeys(values, "cached"), dict.fromkeys(self.cache, "cached"))
        # Even with nothing in it, a cached reading keeps a rule on this topic from starting.
        return list(readings) or [Reading(self.members[0].name if self.members else self.topic, {}, "cached")]

    def read_live(self, payload: dict[str, Json]) -> list[Reading]:
        values, news, was_asking = self._values(payload), self._news(payload), self._questions.open
        self._questions.heard()
        if echoed := self._echoes.take(payload):
            labels = self._label_echo(values, echoed)
            if was_asking and news <= _INCIDENTAL:
                self._questions.ask_again()  # it may as well have been the answer
        else:
            labels = self._label_report(values, news)
        repeated: Source = "retained" if self._sensors_doubted else "live"
        self.cache, self.heard_at, self._sensors_doubted = _lasting(payload), monotonic(), False
        others: dict[str, Source] = {
            key: "live" if key in news else repeated for key in self.cache if key in news or not echoed
        }
        return [*self._readings(values, labels, others), *self._presses(payload)]

    def _expect_echo(self, command: bytes, ours: bool) -> None:
        body = payloads.parse(command)
        values = body if isinstance(body, dict) else {"state": body}
        if not self.optimistic:
            return
        expected: dict[str, Json] = {}
        for feature in self._features():
            expected |= feature.echo_of(values, self.cache)
        # Only some converters echo on_time, and any bridge with `last_seen`. What looks like that echo
        # may be a person's doing, so it is checked as a stranger's command is.
        is_timed = any(key.startswith("on_time") for key in values)
        for key, value in expected.items():
            self._echoes.expect(key, value, ours and not is_timed)

    def _label_echo(self, values: dict[Feature, Json], echoed: dict[str, bool]) -> dict[Feature, Source]:
        features = self._changed(values) + [feature for feature in values if feature.sets in echoed]
        self._doubted |= dict.fromkeys(features, "live")
        self._echoed_at = monotonic()
        if any(echoed.values()):
            return dict.fromkeys(features, "echo")
        # Somebody else's command. Said only once it is confirmed, it is one change, and a person's.
        self._questions.ask(feature.asks for feature in features if feature.asks)
        return {}

    def _label_report(self, values: dict[Feature, Json], news: set[str]) -> dict[Feature, Source]:
        changed = self._changed(values)
        labels: dict[Feature, Source] = {}
        question = self._questions.open
        asked = [feature for feature in values if question and feature.asks == question]
        if not asked and monotonic() - self._echoed_at < ANSWER_WITHIN_S:
            # A device that cannot be asked follows a command with a report of its own.
            asked = [f for f in values if not f.asks and self._doubted.get(f) == "live"]
        explained = _INCIDENTAL.union(*(feature.reports for feature in asked))
        if asked and (news <= explained or any(feature in changed for feature in asked)):
            self._confirmed |= {feature: self._doubted.pop(feature, "live") for feature in asked}
            self._questions.ask_next()
        for feature in changed:
            self._doubted.pop(feature, None)
            labels[feature] = self._confirmed.pop(feature, "live")
        # A true "on" must not lend its credit to a brightness that has only been echoed.
        for member in self.members:
            if set(member.part.features).isdisjoint(self._unproven()):
                labels |= {f: self._confirmed.pop(f) for f in member.part.features if f in self._confirmed}
        return {feature: label for feature, label in labels.items() if feature in values}

    def _unproven(self) -> list[Feature]:
        """The doubts that a question can settle."""
        return [f for f in self._doubted if f.asks and f.read(self.cache) is not None]

    def _features(self) -> list[Feature]:
        return [feature for member in self.members for feature in member.part.features]

    def _values(self, payload: dict[str, Json]) -> dict[Feature, Json]:
        return {f: value for f in self._features() if (value := f.read(payload)) is not None}

    def _news(self, payload: dict[str, Json]) -> set[str]:
        return {key for key, value in payload.items() if self.cache.get(key) != value and value != ""}

    def _changed(self, values: dict[Feature, Json]) -> list[Feature]:
        return [feature for feature, value in values.items() if value != feature.read(self.cache)]

    def _readings(
        self, values: dict[Feature, Json], labels: dict[Feature, Source], others: dict[str, Source]
    ) -> Iterator[Reading]:
        """`others` labels the cache's keys, for those that no feature reads."""
        taken = {key for feature in self._features() for key in (feature.name, *feature.reports)}
        for member in self.members:
            states: dict[Source, State] = {}
            for key, source in others.items():
                if key not in taken:
                    states.setdefault(source, {})[key] = self.cache[key]
            if member.part.kind == "sensor" and "state" not in self.cache:
                main, word = sensor_state(self.cache)
                if main in others:
                    states.setdefault(others[main], {})["state"] = word
                elif main is None and member.part.has_buttons:
                    # With no state at all, every battery report would pass for a change of the whole.
                    for state in states.values():
                        state["state"] = self._last_press
            for feature in member.part.features:
                if feature in labels:
                    states.setdefault(labels[feature], {})[feature.name] = values[feature]
            for source in ("retained", "live", "cached", "echo"):
                if source in states:
                    yield Reading(member.name, states[source], source)

    def _presses(self, payload: dict[str, Json]) -> Iterator[Reading]:
        if not payload.get("action"):  # the legacy action sensor follows each press with ""
            return
        self._last_press = payload["action"]
        press = {key: value for key, value in payload.items() if key not in self.cache}
        stateless = "state" not in self.cache and sensor_state(self.cache)[0] is None
        for member in self.members:
            if member.hears_presses:
                word = {"state": payload["action"]} if stateless and member.part.kind == "sensor" else {}
                yield Reading(member.name, press | word, momentary=True)


def _lasting(payload: dict[str, Json]) -> dict[str, Json]:
    return {key: value for key, value in payload.items() if key.partition("_")[0] != "action"}
