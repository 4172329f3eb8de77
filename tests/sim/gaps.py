"""Every recipe of the cookbook with a gap at each moment of its story, beside the same story undisturbed."""

import re
from collections import Counter
from functools import cache
from itertools import product
from typing import NamedTuple

from tests.sim.sim import MINUTE, Sim
from tests.support.servers import ROOT

RECIPES = dict(re.findall(r"^## ([^\n]+)\n+```toml\n(.*?)```", (ROOT / "docs/cookbook.md").read_text(), re.S | re.M))
KINDS = ("link", "absence", "restart", "reboot", "standstill")
LENGTHS = (0.5, 5, 20, 100, 400)
SHORT_S = 20
WIRES = {
    "retained": {"answers_queries": False},
    "asked": {"retains": False},
    "queued": {"retains": False, "answers_queries": False, "qos": 1},
}
_SETTABLE = ("valve", "switch", "light", "lock", "cover", "climate")
_UNWITNESSED = r" settled did not see what set this off[^.]*\."  # added to a question that is asked anyway
_OF_THE_GAP_ITSELF = re.compile(r"^(The connection to the devices|settled is back)")


class Story(NamedTuple):
    start: str
    minutes: int
    devices: dict
    changes: tuple = ()  # the minute, the device and its state


_WINDOW, _LEAK, _DOOR = "binary_sensor.window", "binary_sensor.leak_cellar", "binary_sensor.door_front"
STORIES = {
    "Water three zones in turn": Story(
        "2027-04-05 05:40", 45,
        {"valve.lawn": "OFF", "valve.beds": "OFF", "valve.hedge": "OFF", "sensor.rain": 9, "input_number.minutes": 5},
        ((2, "sensor.rain", 0),),
    ),
    "Towel-rail boost": Story(
        "2027-01-04 09:00", 60, {"switch.towel_rail": "OFF", "event.bathroom_button": 0},
        ((2, "event.bathroom_button", 1),),
    ),
    "Heating setpoints": Story(
        "2027-01-04 09:00", 50,
        {"climate.living": {"state": "heat", "temperature": 17}, "input_boolean.away": "off", _WINDOW: "off",
         "sensor.living_temperature": 19},
        ((2, "input_boolean.away", "on"), (12, _WINDOW, "on"), (25, "sensor.living_temperature", 4),
         (35, _WINDOW, "off")),
    ),
    "Porch light, and bedrooms dark after a cut": Story(
        "2027-01-04 23:15", 30, {"light.porch": "OFF", "light.bedroom_1": "OFF", "binary_sensor.smoke": "off"},
    ),
    "Auto-lock and bedtime check": Story(
        "2027-01-04 22:00", 45, {"lock.front_door": "UNLOCKED", _DOOR: "on", "binary_sensor.door_back": "on"},
        ((2, _DOOR, "off"),),
    ),
    "Let someone in": Story(
        "2027-01-04 09:00", 15, {"lock.front_door": "LOCKED", "event.doorbell": 0}, ((2, "event.doorbell", 1),),
    ),
    "Garage left open": Story(
        "2027-01-04 09:00", 25, {"cover.garage": "OPEN", "zone.home": 2}, ((2, "zone.home", 0),),
    ),
    "Feed the cat": Story("2027-01-04 06:50", 25, {"sensor.feeder_portions": 0, "event.feeder_button": 0}),
    "A leak shuts the main": Story(
        "2027-01-04 09:00", 14, {"valve.main": "ON", _LEAK: "off"}, ((2, _LEAK, "on"),),
    ),
    "Washing done, freezer warm": Story(
        "2027-01-04 09:00", 45, {"sensor.washer_power": 0, "sensor.freezer": -18},
        ((2, "sensor.washer_power", 2000), (12, "sensor.freezer", -5), (22, "sensor.washer_power", 0)),
    ),
    "Bin night and the filter": Story("2027-01-04 18:50", 20, {}),
    "Reorder pellets": Story(
        "2027-01-04 09:00", 75, {"sensor.pellets": 50, "sensor.pellet_price": 350}, ((2, "sensor.pellets", 15),),
    ),
}  # fmt: skip


class Gap(NamedTuple):
    title: str
    wire: str
    kind: str
    length: float
    at: float

    @property
    def covered(self):
        return [it for it in STORIES[self.title].changes if self.at <= it[0] * MINUTE <= self.at + self.length + 1]


def every_gap():
    """Across each change, and every two minutes after the first sync. A press in a gap is no event: none covers one."""
    for (title, story), wire, kind, length in product(STORIES.items(), WIRES, KINDS, LENGTHS):
        across = [minute * MINUTE - length / 2 for minute, *_ in story.changes]
        for at in (*across, *range(97, (story.minutes - 10) * MINUTE, 2 * MINUTE)):
            gap = Gap(title, wire, kind, length, at)
            if at > 65 and not any(device.startswith("event.") for _, device, _ in gap.covered):
                yield gap


def judge(gap):
    """A line about what went wrong, or None."""
    (commands, pushes), (usual_commands, usual_pushes) = _play(gap), _undisturbed(gap.title, gap.wire)
    if gap.wire == "queued" and gap.kind in ("restart", "reboot"):
        # Nothing confirms such a sensor after a kill. So a guard asks, and its last minute may not have been synced.
        is_unsynced = any(0 < gap.at - minute * MINUTE < MINUTE for minute, *_ in STORIES[gap.title].changes)
        if any("rests on an old reading" in it for it in pushes) or (is_unsynced and not (commands or pushes)):
            return None
    if gap.kind == "reboot":  # as after a power cut, which the recipe means to tell
        pushes = Counter(text.replace("was interrupted", "is done") for text in pushes.elements())
    if gap.length <= SHORT_S and not gap.covered:
        is_right = (commands, pushes) == (usual_commands, usual_pushes)
    else:
        is_told = any(not _OF_THE_GAP_ITSELF.match(text) for text in pushes - usual_pushes)
        is_right = is_told or not (set(usual_commands) - set(commands) or set(usual_pushes) - set(pushes))
    return None if is_right else f"{gap}: {commands}, {pushes}; undisturbed, {usual_commands}, {usual_pushes}"


def sweep(gaps):
    return list(filter(None, map(judge, gaps)))


@cache
def _undisturbed(title, wire):
    return _play(Gap(title, wire, "none", 0, 0))


def _play(gap):
    story = STORIES[gap.title]
    with Sim(start=story.start) as sim:
        for name, state in story.devices.items():
            kind = name.partition(".")[0]
            options = {} if kind in _SETTABLE else WIRES[gap.wire]
            sim.gadget(name, kind if kind in _SETTABLE else "sensor", state, has_will=True, **options)
        feeds, counter = [], sim.gadgets.get("sensor.feeder_portions")
        sim.broker.handlers["feeder/dispense"] = lambda _: (feeds.append("feed"), counter.become(len(feeds)))
        sensors = [it for it in sim.gadgets.values() if it.kind == "sensor"]
        for minute, name, state in story.changes:
            sim.world.later(minute * MINUTE, sim.gadgets[name].become, state)
        for sensor in sensors:
            if not sensor.name.startswith("event."):
                sim.world.later(10, sensor.report)
        sim.configure(RECIPES[gap.title]).start(gap.at)
        _open(sim, gap, [it for it in sensors if not it.name.startswith("event.")])
        sim.run(story.minutes * MINUTE - sim.world.elapsed)
        commands = [f"{name} {it.fields}" for name, gadget in sim.gadgets.items() for it in gadget.sent]
        return Counter(commands + feeds), Counter(
            re.sub(r"\d+-\w{10}[-\w]*|\d\d:\d\d|" + _UNWITNESSED, "", it) for it in sim.phones.texts()
        )


def _open(sim, gap, sensors):
    match gap.kind:
        case "link":
            sim.broker.cut_off(gap.length)
        case "absence":
            for sensor in sensors:
                sensor.go_offline()
                sim.world.later(gap.length, sensor.come_back)
        case "restart" | "reboot":
            sim.down(gap.length, reboot=gap.kind == "reboot")
        case "standstill":
            sim.stand_still(gap.length)
