from tests.support.firmware.base import Relay


class Shelly(Relay):
    """One switch. A reply holds the previous state, and `toggle_after` flips either way, until a later Set."""

    def __init__(self, peer, topic="shellyplus1-a8032ab12345"):
        super().__init__(peer)
        self.uptime_s, self.auto_on_s = 0, None
        self._timer_started_at, self._notified = 1.8e9, {}
        self.state_topic, self.will = f"{topic}/events/rpc", (f"{topic}/online", "true", "false")
        self.table = {"driver": "shelly", "topic": topic}
        self.listen(f"{topic}/rpc", self._call)

    def report(self):
        """A notification holds what has changed, and null for what has gone."""
        before, self._notified = self._notified, self._timer()
        changes = {key: self._notified.get(key) for key in before | self._notified}
        self.notify({"output": self.on} | {key: value for key, value in changes.items() if value != before.get(key)})

    def notify(self, fields):
        frame = {"method": "NotifyStatus", "params": {"ts": 1.8e9, "switch:0": {"id": 0} | fields}}
        for _ in range(2):  # QoS 1 may repeat itself
            self.peer.publish(self.state_topic, frame)

    def greet(self, booted):
        self.uptime_s = 9 if booted else 86400

    def time_up(self):
        self.by_hand(not self.on)

    def _timer(self):
        return {"timer_started_at": self._timer_started_at, "timer_duration": self.timer_s} if self.timer_s else {}

    def _call(self, _topic, frame):
        was_on, params = self.on, frame["params"]
        if frame["method"] == "Shelly.GetStatus":
            switch = {"id": 0, "output": self.on, "apower": 40.0 * self.on} | self._timer()
            reply = {"result": {"switch:0": switch, "sys": {"uptime": self.uptime_s}}}
        elif frame["method"] == "Switch.Set" and params["id"] == 0:
            timer_s = params.get("toggle_after", None if params["on"] else self.auto_on_s)
            self.timer_s, self._timer_started_at = timer_s, self._timer_started_at + 1
            if self.obey(params["on"]):
                self.report()
            reply = {"result": {"was_on": was_on}}
        else:
            reply = {"error": {"code": -105, "message": "Argument 'id', value not found!"}}
        self.peer.publish(f"{frame['src']}/rpc", {"id": frame["id"], "dst": frame["src"]} | reply)
