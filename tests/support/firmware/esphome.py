from tests.support.firmware.base import Relay


class Esphome(Relay):
    """One switch. It cannot be asked, says nothing unless it changes, and boots off."""

    def __init__(self, peer, topic="shed", entity="pump"):
        super().__init__(peer)
        base = f"{topic}/switch/{entity}"
        self.state_topic, self.will = f"{base}/state", (f"{topic}/status", "online", "offline")
        self.table = {"driver": "esphome", "topic": topic, "entity": entity}
        self.listen(f"{base}/command", lambda _, payload: self.obey(payload == "ON") and self.report())

    def report(self):
        self.peer.publish(self.state_topic, "ON" if self.on else "OFF", retain=True)

    def greet(self, booted):
        self.on = self.on and not booted
        self.report()
