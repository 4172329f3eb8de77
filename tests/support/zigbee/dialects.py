"""What some vendors' devices do beyond the standard, as their converters describe it.

Each takes a frame that the device obeys, and returns its reports, or None to leave the frame to the standard.
"""


def _raw(cluster, data):
    return [{"cluster": cluster, "raw": list(data)}]


def _report(cluster, name, value):
    return [{"cluster": cluster, "command": "report", "payload": [{"name": name, "attrData": value}]}]


def _data_points(command, points):
    return [{"cluster": "manuSpecificTuya", "command": command, "payload": {"seq": 0, "dpValues": points}}]


def livolo(device, frame):
    """A toggle asks for the state. A write's data type is the gang, and replies are not frames of the standard."""

    def reply(*body):
        return _raw("genPowerCfg", [122, 209, *bytes(8), *body, 11])

    if frame.command.startswith("write"):
        [written] = frame.payload
        data = written["attrData"]
        value = (data["data"] if isinstance(data, dict) else data)[0]
        if written["attrId"] == 0x301:  # a dimmer's level
            return reply(5, 1, 0, 1, value)
        if written["attrId"] == 0x401:  # a blind's position: on the way, and there
            return reply(15, 1, 4, value // 2) + reply(12, 1, 4, value)
        device.values["gangs"] = device.values.get("gangs", 0) & ~written["dataType"] | value
    elif frame.command != "toggle":
        return []
    return [] if device.identity["modelID"] == "TI0001-cover" else reply(7, 1, 0, 1, device.values.get("gangs", 0))


def wyze_lock(device, frame):
    """A frame of its own, with a serial number and the bolt."""
    if frame.command in ("lockDoor", "unlockDoor"):
        return _raw(
            0xFC00, [0, 0, 0, len(device.frames) % 256, *bytes(76), 3 * (frame.command == "lockDoor"), *bytes(4)]
        )
    return None


def tuya_siren(device, frame):
    if frame.command == "startWarning":
        return _report("ssIasWd", "61440", int(frame.payload["startwarninginfo"] > 0))
    return None


def immax_siren(device, frame):
    if frame.command == "startWarning":
        status = device.values[1, "ssIasZone", "zoneStatus"] = 16 + (frame.payload["startwarninginfo"] > 0)
        return _report("ssIasZone", "zoneStatus", status)
    return None


def aqara_heater(device, frame):
    """All of its state is one number: a setpoint and twelve digits. A write leaves alone what it fills with f."""
    if (frame.cluster, frame.command) == ("manuSpecificLumi", "write"):
        [written], key = frame.payload, (frame.endpoint, frame.cluster, "591")
        old, new = (f"{int(it):016x}" for it in (device.values.get(key, 0), written["attrData"]))
        fields = zip([old[:4], *old[4:]], [new[:4], *new[4:]], strict=True)
        device.values[key] = str(int("".join(was if set(now) == {"f"} else now for was, now in fields), 16))
        device.values[*key, "type"] = written["dataType"]
        return []
    return None


def hue_chime(device, frame):
    if frame.command in ("mute", "unmute"):
        device.values[frame.endpoint, frame.cluster, "sirenIsMuted"] = int(frame.command == "mute")


def heiwa_thermostat(device, frame):
    """It shows the middle of its two setpoints, in tenths."""
    if (frame.cluster, frame.command) == ("hvacThermostat", "write"):
        shown = sum(it["attrData"] for it in frame.payload) // 20
        device.values |= {(it["ID"], frame.cluster, "1130"): shown for it in device.identity["endpoints"]}


def woox_radiator(device, frame):
    """It takes a setpoint in tenths, and reports it on another data point in halves."""
    if frame.command == "dataRequest" and (point := frame.payload["dpValues"][0])["dp"] == 119:
        halves = int.from_bytes(bytes(point["data"]["data"])) // 5
        return _data_points("dataReport", [point | {"dp": 16, "data": {"type": "Buffer", "data": [0, 0, 0, halves]}}])
    return None


def qoto_valve(device, frame):
    if frame.command == "dataRequest":
        return _data_points("dataReport", frame.payload["dpValues"])
    return None


# By how a device's model or maker begins.
_DIALECTS = {
    "TI0001": livolo,
    "Ford": wyze_lock,
    "TS0216": tuya_siren,
    "TS0219": immax_siren,
    "lumi.bhf_light.acn001": aqara_heater,
    "COM001": hue_chime,
    "Thermostat_RF_Model": heiwa_thermostat,
    "_TZE200_wnvhlcgl": woox_radiator,
    "_TZE200_arge1ptm": qoto_valve,
}


def dialect_of(identity):
    names = (identity.get("modelID") or "", identity.get("manufacturerName") or "")
    return next((it for start, it in _DIALECTS.items() if any(name.startswith(start) for name in names)), None)
