"""A device at the far end of the radio. It knows the standard clusters, Tuya's data points and a few dialects."""

from collections import namedtuple

from tests.support.zigbee.dialects import dialect_of

Frame = namedtuple("Frame", "endpoint cluster command payload")

UNSUPPORTED = 0x86
NO_COMMANDS = ("read", "dataQuery", "mcuSyncTime")
# Each attribute's cluster, and its value out of the box.
ATTRIBUTES = {
    name: (cluster, value)
    for cluster, values in {
        "genOnOff": {"onOff": 0, "onTime": 0, "36871": 0},
        "genLevelCtrl": {"currentLevel": 254, "61440": 1000},
        "genPowerCfg": {"batteryPercentageRemaining": 180},
        "lightingColorCtrl": {"colorMode": 2, "colorTemperature": 250, "currentX": 20316, "currentY": 21627},
        "closuresDoorLock": {"lockState": 1},
        "closuresWindowCovering": {"currentPositionLiftPercentage": 100},
        "hvacThermostat": {"systemMode": 4, "occupiedHeatingSetpoint": 1800, "occupiedCoolingSetpoint": 2600},
        "hvacFanCtrl": {"fanMode": 0},
        "ssIasZone": {"zoneStatus": 0},
    }.items()
    for name, value in values.items()
}


class Device:
    """`device["onOff"]` is the truth, and `frames` holds all that was sent to it.

    `deaf`: no frame gets through. `stuck`: it acknowledges and does nothing (a lock jams). `reports`: it tells what
    commands change. `takes`: seconds for each frame. Its timer runs only through `pass_time`.
    """

    def __init__(self, bridge, name, address, identity, options):
        self.bridge, self.name, self.address, self.identity, self.options = bridge, name, address, identity, options
        self.ieee = f"0x{0xA4C138 << 40 | address:016x}"
        self.frames, self.values, self.data_points = [], {}, {}
        self.deaf = self.stuck = self.reports = False
        self.takes, self.tick_s, self.timer_s = 0, 0.1, None  # a `tick_s` of None: it ignores timed commands
        self.travels, self.heading_for = False, None  # a cover that travels gets there by `arrive`
        self.keeps = {}  # by attribute: what it makes of a value
        self.follows = {}  # data points that it reports along with another
        self._dialect = dialect_of(identity)

    state_topic = property(lambda self: f"{self.bridge.base}/{self.name}")
    table = property(lambda self: {"driver": "zigbee2mqtt", "topic": self.state_topic})
    on = property(lambda self: bool(self["onOff"]))
    commands = property(lambda self: [frame for frame in self.frames if frame.command not in NO_COMMANDS])
    ledger = property(lambda self: [frame.command for frame in self.commands])

    def __getitem__(self, name):
        return self.value(1, ATTRIBUTES[name][0], name)

    def value(self, endpoint, cluster, name):
        own_cluster, default = ATTRIBUTES.get(name, (None, None))
        return self.values.get((endpoint, cluster, name), default if cluster == own_cluster else None)

    def by_hand(self, on=None, quietly=False, **values):
        for report in self._change(1, values | ({} if on is None else {"onOff": int(on)})):
            if not quietly:
                self.say(**report)

    def say(self, cluster, command, payload, endpoint=1):
        if not self.deaf:
            frame = {"address": self.address, "endpoint": endpoint, "cluster": cluster, "command": command}
            self.bridge.radio.call("receive", frame | {"payload": payload})
            self.bridge.idle()

    def alarm(self, is_on):
        """A leak, smoke, or an open door."""
        self.say(**self._zone(is_on))

    def press(self):
        self.say("genOnOff", "toggle", {})

    def data_point(self, number, *data, type=1):
        point = {"dp": number, "datatype": type, "data": {"type": "Buffer", "data": data}}
        self.say("manuSpecificTuya", "dataReport", {"seq": 0, "dpValues": [point]})

    def arrive(self):
        self.by_hand(currentPositionLiftPercentage=self.heading_for)

    def pass_time(self, seconds):
        if self.timer_s is not None:
            self.timer_s -= seconds
            if self.timer_s <= 0:
                self.timer_s = None
                self.by_hand(False)

    def go_offline(self):
        """The bridge takes ten minutes to miss a device, so this speaks for it."""
        self.deaf = True
        self.bridge.peer.publish(f"{self.state_topic}/availability", {"state": "offline"}, retain=True)

    def come_back(self, booted=False):
        self.deaf = False
        self.bridge.peer.publish(
            f"{self.state_topic}/availability", {"state": "online"}, qos=1, retain=True
        ).wait_for_publish()
        if booted:
            self.bridge.radio.call("announce", {"nwkAddress": self.address, "eui64": self.ieee, "capabilities": {}})

    def hear(self, endpoint, cluster, command, payload):
        self.frames.append(Frame(endpoint, cluster, command, payload))
        answer = {"heard": not self.deaf, "takes": self.takes, "reports": []}
        if self.deaf:
            return answer
        if command == "read":
            return answer | {
                "reply": {"command": "readRsp", "payload": [self._read(endpoint, cluster, it) for it in payload]}
            }
        own = self._dialect(self, self.frames[-1]) if self._dialect and not self.stuck else None
        if command in ("write", "configReport"):
            answer["reply"] = {"command": f"{command}Rsp", "payload": [{"status": 0}]}
        elif command in ("lockDoor", "unlockDoor"):
            answer["reply"] = {"command": f"{command}Rsp", "payload": {"status": 0}}
            bolt = 0 if self.stuck else 1 if command == "lockDoor" else 2
            return answer | {"reports": own or self._change(endpoint, {"lockState": bolt})}
        if self.stuck:
            return answer
        return answer | {"reports": self._obey(endpoint, cluster, command, payload) if own is None else own}

    def _read(self, endpoint, cluster, asked):
        if (value := self.value(endpoint, cluster, asked["name"])) is None:
            return asked | ({"status": 0, "attrData": 0} if asked["isNumber"] else {"status": UNSUPPORTED})
        written = self.values.get((endpoint, cluster, asked["name"], "type"))
        return asked | {"status": 0, "attrData": value} | ({"dataType": written} if written else {})

    def _obey(self, endpoint, cluster, command, payload):
        """Returns what it reports."""
        if isinstance(payload, dict) and "dpValues" in payload:  # its controller reports each one that it takes
            points = payload["dpValues"]
            points = points + [it | {"dp": self.follows[it["dp"]]} for it in points if it["dp"] in self.follows]
            self.data_points |= {it["dp"]: int.from_bytes(bytes(it["data"]["data"])) for it in points}
            return [
                {"cluster": cluster, "command": "dataResponse", "payload": {"seq": 0, "dpValues": [it]}}
                for it in points
            ]
        if command == "startWarning":
            sounds = payload["warningduration"] or payload["startwarninginfo"]  # with no duration, it uses its own
            return [self._zone(sounds), *self._change(endpoint, {"zoneStatus": self["zoneStatus"]})]
        if command.startswith("write"):
            for it in payload:
                self.values |= {(endpoint, cluster, it["name"]): it["attrData"]}
                self.values |= {(endpoint, cluster, it["name"], "type"): it["dataType"]}
                self.timer_s = None if it["name"] == "onTime" else self.timer_s
            changes = {it["name"]: it["attrData"] for it in payload if ATTRIBUTES.get(it["name"], [0])[0] == cluster}
        else:
            changes = self._effect(command, payload)
        reports = self._change(endpoint, changes)
        return reports if self.reports else []

    def _effect(self, command, payload):
        match command:
            case "on" | "off":
                self.timer_s = self.timer_s if command == "on" and self.tick_s != 1 else None  # Tuya's counts seconds
                return {"onOff": int(command == "on")}
            case "onWithTimedOff" if self.tick_s:  # the longer of the two times holds
                self.timer_s = max(self.timer_s or 0, round(payload["ontime"] * self.tick_s, 1)) or None
                return {"onOff": 1}
            case "danfossSetpointCommand":
                return {"occupiedHeatingSetpoint": payload["setpoint"]}
            case "moveToLevelTuya":
                return {"61440": payload["level"]}
            case "moveToLevel":
                return {"currentLevel": payload["level"]}
            case "moveToLevelWithOnOff":
                return {"currentLevel": payload["level"], "onOff": int(payload["level"] > 0)}
            case "moveToColorTemp":
                return {"colorMode": 2, "colorTemperature": payload["colortemp"]}
            case "moveToColor":
                return {"colorMode": 1, "currentX": payload["colorx"], "currentY": payload["colory"]}
            case "upOpen" | "downClose" | "goToLiftPercentage":
                self.heading_for = payload.get("percentageliftvalue", 100 * (command == "downClose"))
                return {} if self.travels else {"currentPositionLiftPercentage": self.heading_for}
        return {}

    def _change(self, endpoint, values):
        reports = {}
        for name, value in values.items():
            cluster, value = ATTRIBUTES[name][0], self.keeps.get(name, int)(value)
            self.values[endpoint, cluster, name] = value
            reports.setdefault(cluster, []).append({"name": name, "attrData": value})
        return [{"cluster": cluster, "command": "report", "payload": told} for cluster, told in reports.items()]

    def _zone(self, is_on):
        self._change(1, {"zoneStatus": int(bool(is_on))})
        payload = {"zonestatus": self["zoneStatus"], "extendedstatus": 0, "zoneID": 0, "delay": 0}
        return {"cluster": "ssIasZone", "command": "statusChangeNotification", "payload": payload}
