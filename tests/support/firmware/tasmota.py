from tests.support.firmware.base import Relay


class Tasmota(Relay):
    """One relay. TimedPower outlives a later POWER, and firmware without it calls it unknown.

    Relays with one topic are one board, on which an empty TimedPower1 cancels for relays 10 to 19 too.
    """

    def __init__(self, peer, topic="plug", relay=None, has_timed_power=True, light=False):
        super().__init__(peer)
        self.topic, self.index, self.has_timed_power = topic, relay or 1, has_timed_power
        self.power = f"POWER{relay or ''}"
        self.light = {"Dimmer": 100, "CT": 153, "HSBColor": "0,0,100"} if light else {}
        self.settings_changed = []
        self.state_topic, self.will = f"stat/{topic}/RESULT", (f"tele/{topic}/LWT", "Online", "Offline")
        self.table = {"driver": "tasmota", "topic": topic, "relay": self.index}
        self.listen(f"cmnd/{topic}/+", self._command)

    def report(self):
        self.peer.publish(self.state_topic, {self.power: self._word()})
        self.peer.publish(f"stat/{self.topic}/{self.power}", self._word())

    def greet(self, booted):
        if booted:
            self.peer.publish(f"tele/{self.topic}/INFO3", {"Info3": {"RestartReason": "Power On"}})
            self.report()

    def _word(self):
        return "ON" if self.on else "OFF"

    def _command(self, topic, payload):
        command = topic.rpartition("/")[2]
        if command == f"POWER{self.index}":
            if payload != "":
                self.obey(payload == "ON")
            self.report()
        elif command == f"TimedPower{self.index}" and self.has_timed_power:
            self.timer_s = None if payload == "" else payload / 1000
            if payload == "":
                self.peer.publish(self.state_topic, {command: "Done"})
            else:
                self.obey(True)
                self.report()
        elif command == f"TimedPower{self.index // 10}" and payload == "":
            self.timer_s = None
        elif command == "STATE" or command in self.light:
            self.light |= {command: payload} if command in self.light else {}
            self.peer.publish(self.state_topic, {"UptimeSec": 900, self.power: self._word()} | self.light)
        elif command.startswith("PulseTime"):
            self.settings_changed.append(command)
        else:
            self.peer.publish(self.state_topic, {"Command": "Unknown"})
