"""One part of a Zigbee device, as the daemon sees it."""

import math
from collections.abc import Sequence

from devices import payloads
from devices.contract import Hub, Json, NotExecuted, Outcome, Refused, Request, State
from devices.mqtt.base import DeviceSettings, MqttDevice, in_order, messages, switches_on
from devices.mqtt.zigbee2mqtt.features import Part
from devices.mqtt.zigbee2mqtt.node import Node

_STOP_TIMER = {"cluster": "genOnOff", "payload": {"onTime": 0}}


class ZigbeeDevice(MqttDevice):
    def __init__(self, name: str, settings: DeviceSettings, hub: Hub, node: Node, part: Part) -> None:
        super().__init__(name, settings, hub)
        self.node, self.part = node, part
        self.hears_presses = True
        self._timer_running: bool | None = None  # unknown: it may date from before a restart

    @property
    def addresses(self) -> Sequence[str]:
        return self._addresses(self.part, self.part.label)

    def prepare(self, id: str, state: State, off_after: float | None) -> Request:
        settable = {feature.name: feature for feature in self.part.features if feature.sets}
        self.check_fields(state, settable)
        if "position" in state:  # with OPEN beside it, a cover would go all the way
            state = {"position": state["position"]}
        body: dict[str, Json] = {}
        try:
            for name, value in state.items():
                settable[name].write(body, value)
        except Refused as refusal:
            raise Refused(f"cannot set {self.name}: {refusal}") from None
        topic, timer = f"{self.node.topic}/set", self.part.timer
        if self.node.fades and "brightness" in settable and timer and timer.outlasts_on:
            timer = None  # the bridge would drop on_time, and move to a level of its own choosing
        if not (timer and off_after and off_after <= timer.longest_s and switches_on(state)):
            return Request(topic, payloads.encode(body))
        # The timed command comes second: some firmware ignores it altogether, and brightness overrides it.
        timed: dict[str, Json] = {}
        settable["state"].write(timed, state["state"])
        timed[timer.key] = math.ceil(off_after)
        return in_order(topic, [(topic, payloads.encode(body)), (topic, payloads.encode(timed))])

    def send(self, request: Request) -> Outcome:
        outcome = super().send(request)
        if not isinstance(outcome, NotExecuted):
            for _, payload in messages(request):
                self.node.sent(payload)
            self._keep_timer(request.address, payloads.parse(payload.encode()))
        return outcome

    async def refresh(self) -> None:
        self.node.ask(self.part.features)

    def _addresses(self, listed: Part | None, label: str) -> Sequence[str]:
        by_topic = f"mqtt {self.node.topic} {label}"
        return (f"zigbee {self.node.ieee} {listed.label}", by_topic) if listed else (by_topic,)

    def _keep_timer(self, topic: str, command: dict[str, Json]) -> None:
        """Stop an earlier on_time that would cut a plain ON short. OFF stops it unaided."""
        if not (self.part.timer and self.part.timer.outlasts_on):
            return
        state = self.part.features[0]
        if state.read(command) is None:
            return
        timed = self.part.timer.key in command
        is_on, turns_on = (switches_on({"state": state.read(each)}) for each in (self.node.cache, command))
        if turns_on and not timed and (is_on if self._timer_running is None else self._timer_running):
            self.broker.publish(topic, payloads.encode({self.part.suffixed("write"): _STOP_TIMER}))
        self._timer_running = timed
