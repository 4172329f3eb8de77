"""The ways in which a Zigbee device can be told to switch itself off."""

from msgspec import Struct

from devices.mqtt.zigbee2mqtt.features import Payload

LONGEST_ON_TIME_S = 6553  # 16 bits of tenths of a second
LONGEST_WARNING_S = 1800


class OnTime(Struct, frozen=True):
    """The standard's timed ON. A later plain ON leaves it running."""

    key: str
    write: str
    longest_s: float = LONGEST_ON_TIME_S

    def start(self, commands: list[Payload], on: Payload, seconds: int) -> list[Payload]:
        # The timed command comes second: some firmware ignores it altogether, and brightness overrides it.
        return [*commands, on | {self.key: seconds}]

    def stop(self, on: Payload) -> Payload:
        return {self.write: {"cluster": "genOnOff", "payload": {"onTime": 0}}}


class Countdown(Struct, frozen=True):
    """Tuya's. It toggles, so it only goes out with an ON, which the bridge sends first."""

    key: str
    longest_s: float

    def start(self, commands: list[Payload], on: Payload, seconds: int) -> list[Payload]:
        timed = on | {self.key: seconds}
        return [timed] if commands == [on] else [*commands, timed]

    def stop(self, on: Payload) -> Payload:
        return on | {self.key: 0}


class Duration(Struct, frozen=True):
    """Every warning to a siren says how long it lasts, and replaces the one before."""

    key: str
    longest_s: float = LONGEST_WARNING_S

    def start(self, commands: list[Payload], on: Payload, seconds: int) -> list[Payload]:
        return [{self.key: on[self.key] | {"duration": seconds}}]

    def stop(self, on: Payload) -> None:
        return None


Timer = OnTime | Countdown | Duration
