"""A Zigbee2MQTT bridge: every message is its whole cache, and by default it echoes commands."""

import threading

ALL, PUBLISHED, SET_ONLY = 7, 1, 3


def expose(name, access=ALL, suffix="", **details):
    return {"type": "numeric", "name": name, "property": name + suffix, "access": access} | details


def switch(endpoint=None, access=ALL, type="switch"):
    state = expose("state", access, f"_{endpoint}" if endpoint else "", value_on="ON", value_off="OFF")
    return {"type": type, "features": [state]} | ({"endpoint": endpoint} if endpoint else {})


def light():
    features = [
        expose("brightness", value_min=0, value_max=254),
        expose("color_temp", value_min=153, value_max=454),
        expose("color_xy", property="color"),
    ]
    return {"type": "light", "features": switch()["features"] + features}


def lock():
    state = expose("state", value_on="LOCK", value_off="UNLOCK")
    return {"type": "lock", "features": [state, expose("lock_state", PUBLISHED)]}


def cover(access=ALL):
    return {
        "type": "cover",
        "features": [expose("state", SET_ONLY), expose("position", access, value_min=0, value_max=100)],
    }


def thermostat():
    mode = expose("system_mode", values=["off", "heat"])
    return {
        "type": "climate",
        "features": [mode, expose("occupied_heating_setpoint", value_min=5, value_max=30)],
    }


class Zigbee:
    """One device. `truth` is its real state, `ledger` the commands that reached it over the radio.

    `stuck`: it acknowledges and does nothing (a lock jams). `reports`: it reports what commands change.
    """

    def __init__(self, bridge, name, exposes, truth):
        self.bridge, self.name, self.exposes = bridge, name, exposes
        self.truth, self.cache, self.ledger = dict(truth), dict(truth), []
        self.online, self.stuck, self.reports, self.has_timer = True, False, False, True
        self.timer_s = self.heading_for = None
        self.state_topic = f"{bridge.base}/{name}"
        self.table = {"driver": "zigbee2mqtt", "topic": self.state_topic}
        self.ieee = f"0x{len(bridge.devices) + 1:016x}"
        self._linkquality = 0
        self._late = None  # what a second command brings, being still on the air when the first is queried

    @property
    def on(self):
        return self.truth["state"] == "ON"

    def by_hand(self, on=None, **fields):
        fields |= {} if on is None else {"state": "ON" if on else "OFF"}
        self.truth |= fields
        if self.online:
            self.publish(fields)

    def press(self, action):
        self.publish({}, action=action)

    def publish(self, fields, **uncached):
        with self.bridge.lock:
            if self.bridge.running:
                self._linkquality = (self._linkquality + 7) % 255
                self.cache |= fields | {"linkquality": self._linkquality}
                self.bridge.peer.publish(self.state_topic, self.cache | uncached, retain=self.bridge.retain)

    def arrive(self):
        """A cover ends its travel."""
        self.by_hand(position=self.heading_for, state="OPEN" if self.heading_for else "CLOSE")

    def pass_time(self, seconds):
        if self.timer_s is not None:
            self.timer_s -= seconds
            if self.timer_s <= 0:
                self.timer_s = None
                self.by_hand(False)

    def go_offline(self):
        self.online = False
        self._say_availability()

    def come_back(self, booted=False):
        self.online = True
        self._say_availability()
        if booted:
            self.bridge.list_devices()
            self.bridge.say("bridge/event", {"type": "device_announce", "data": {"friendly_name": self.name}}, False)

    def set(self, command):
        if "write" in command:
            self.timer_s = command["write"]["payload"]["onTime"] or None
            return
        self.ledger.append(command)
        if "lock_state" in self.truth:
            bolt = "not_fully_locked" if self.stuck else f"{command['state'].lower()}ed"
            self.by_hand(state="LOCK" if bolt == "locked" else "UNLOCK", lock_state=bolt)
        elif "position" in self.truth:
            self.heading_for = command.get("position", 100 * (command.get("state") == "OPEN"))
            self._echo({"position": self.heading_for} if self._can_be_asked("position") else command)
        elif "on_time" in command and "brightness" in self.truth and self.bridge.transition is not None:
            self._late = {"state": "ON"}  # sent as a move to a level, which has no timer
            self.truth |= {} if self.stuck else {"state": "ON"}
        elif "on_time" in command:
            self._late = {} if self.bridge.last_seen else None  # the acknowledgement has the cache published
            if self.has_timer:
                self.timer_s = max(self.timer_s or 0, command["on_time"])
                self.truth["state"] = self.truth["state"] if self.stuck else "ON"
        else:
            if command.get("state") == "OFF" or "countdown" in self.truth:
                self.timer_s = command.get("countdown")
            self._echo(command)
            self.truth |= {} if self.stuck else command
            if self.reports:
                self.publish({key: self.truth[key] for key in command})

    def get(self, keys):
        if self._late is not None:
            self._echo(self._late)
            self._late = None
        for key in keys:
            if key in self.truth and self._can_be_asked(key):
                along = {"state": "lock_state", "color_temp": "color"}.get(key)
                self.publish({name: self.truth[name] for name in (key, along) if name in self.truth})

    def _can_be_asked(self, key):
        features = [feature for each in self.exposes for feature in each.get("features", [each])]
        return any(feature["property"] == key and feature["access"] & 4 for feature in features)

    def _echo(self, fields):
        if self.bridge.optimistic:
            self.publish(fields)

    def _say_availability(self):
        if self.bridge.availability:
            self.bridge.say(f"{self.name}/availability", {"state": "online" if self.online else "offline"})


class Zigbee2Mqtt:
    def __init__(self, peer, base="zigbee2mqtt", optimistic=True, availability=False, retain=False):
        self.peer, self.base = peer, base
        self.optimistic, self.availability, self.retain = optimistic, availability, retain
        self.transition, self.last_seen = None, None  # options for all devices; `start` announces them
        self.devices, self.other_entries, self.running, self.lock = {}, [], False, threading.RLock()
        peer.on(f"{base}/#", self._receive)

    def add(self, name, *exposes, **truth):
        device = self.devices[name] = Zigbee(self, name, exposes, truth)
        if self.running:
            self.list_devices()
        return device

    def start(self):
        self.running = True
        self.say("bridge/state", {"state": "online"})
        options = {} if self.optimistic else {"optimistic": False}
        options |= {} if self.transition is None else {"transition": self.transition}
        config = {"advanced": {"last_seen": self.last_seen or "disable"}, "homeassistant": {"enabled": True}}
        self.say("bridge/info", {"config": config | {"device_options": options}})
        self.list_devices()
        self.republish()
        return self

    def stop(self):
        self.running = False
        self.say("bridge/state", {"state": "offline"})

    def rename(self, old, new):
        device = self.devices[new] = self.devices.pop(old)
        device.name, device.state_topic = new, f"{self.base}/{new}"
        self.list_devices()
        device.publish({})

    def republish(self):
        """As at start-up, and 30 s after Home Assistant comes online."""
        for device in self.devices.values():
            self.say(device.name, device.cache, self.retain)

    def list_devices(self):
        entries = [
            {"friendly_name": name, "ieee_address": device.ieee, "definition": {"exposes": device.exposes}}
            for name, device in self.devices.items()
        ]
        coordinator = {"friendly_name": "Coordinator", "type": "Coordinator", "ieee_address": "0x0"}
        self.say("bridge/devices", [coordinator, *entries, *self.other_entries])

    def say(self, path, payload, retain=True):
        self.peer.publish(f"{self.base}/{path}", payload, retain=retain)

    def _receive(self, topic, payload):
        name, _, verb = topic.removeprefix(f"{self.base}/").rpartition("/")
        device = self.devices.get(name)
        if self.running and device and device.online and verb in ("set", "get"):
            with self.lock:
                getattr(device, verb)(payload)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.running = False
