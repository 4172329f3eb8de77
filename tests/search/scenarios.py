"""The devices that are searched, and what may be asked of each."""

from typing import NamedTuple

from daemon.core.device import axes
from daemon.core.device.handling import Handling
from daemon.core.device.state import Previous, To

FAR_S = 100_000.0  # a deadline this far off does not draw nearer. The search lets it come at any moment
ON, OFF, HEAT = {"state": "on"}, {"state": "off"}, {"state": "heat"}
LOCKED, UNLOCKED, OPEN, CLOSED = ({"state": word} for word in ("locked", "unlocked", "open", "closed"))
PREVIOUS = "previous"


class Request(NamedTuple):
    state: dict
    lease: str = "bare"  # or "for", "until", "while"
    then: dict | str | None = None
    priority: int = 0

    def __str__(self):
        return f"{' '.join(map(str, self.state.values()))} ({self.lease}, then {self.then}, priority {self.priority})"


class Scenario(NamedTuple):
    how: Handling
    starts: tuple  # the true states that it may begin in
    by_hand: tuple
    menu: tuple
    risky: dict | None = None  # needs a yes, and is sent once
    guarded: dict | None = None
    may_pause: bool = False
    toggles: bool = False
    wakes_into: str | None = None  # a level switches it on

    def is_once(self, state):
        return self.how.entrance or state == self.risky

    def then(self, request):
        names = list(axes.split(request.state))
        if request.then == PREVIOUS:
            return {name: Previous() for name in names}
        if request.then is None:
            return None
        levels = {name: Previous() for name in names[1:] if self.how.is_lamp}
        return levels | {names[0]: To(request.then, request.then == self.how.safe)}


def _how(**traits):
    return Handling(**{"answers": True, "manual_s": FAR_S} | traits)


_SWITCHING = (
    Request(ON), Request(OFF), Request(ON, "for", OFF), Request(OFF, "for", PREVIOUS), Request(ON, "while", OFF),
    Request(OFF, "while", PREVIOUS, 5), Request(ON, "until", OFF, 5), Request(OFF, "while"),
)  # fmt: skip
_SWITCH = Scenario(_how(safe=OFF), (OFF, ON), (OFF, ON), _SWITCHING)


def _lit(brightness):
    return ON | {"brightness": brightness}


SCENARIOS = {
    "switch": _SWITCH,
    "switch that cannot be asked": _SWITCH._replace(how=_how(safe=OFF, answers=False)),
    "switch with max_on": _SWITCH._replace(how=_how(safe=OFF, max_on_s=FAR_S)),
    "switch with a guard and a pause": _SWITCH._replace(guarded=ON, may_pause=True),
    "pump under a guarded while": _SWITCH._replace(menu=(_SWITCHING[2], _SWITCHING[4]), starts=(OFF,), guarded=ON),
    "lamp": Scenario(
        _how(kind="light", safe=OFF),
        (OFF | {"brightness": 30}, _lit(30)),
        (OFF, ON, _lit(10)),
        (
            Request(ON), Request(OFF), Request(_lit(50)), Request(_lit(90), "for", OFF), Request(ON, "for", OFF),
            Request(_lit(90), "for", PREVIOUS), Request(_lit(70), "while", OFF), Request(OFF, "for", PREVIOUS, 5),
        ),
        wakes_into="on",
    ),
    "thermostat": Scenario(
        _how(kind="climate", answer_s=10, travel_s=30),
        (OFF | {"temperature": 16}, HEAT | {"temperature": 21}),
        (OFF, HEAT, {"temperature": 19}),
        (
            Request({"temperature": 22}), Request(OFF), Request(HEAT | {"temperature": 24}, "for", PREVIOUS),
            Request({"temperature": 25}, "for", PREVIOUS), Request({"temperature": 17}, "while", PREVIOUS),
            Request(OFF, "while", PREVIOUS, 5), Request(HEAT, "while", PREVIOUS),
        ),
        guarded=HEAT,
    ),
    "lock": Scenario(
        _how(kind="lock", safe=LOCKED, answer_s=10, travel_s=20),
        (LOCKED, UNLOCKED),
        (LOCKED, UNLOCKED),
        (
            Request(UNLOCKED), Request(LOCKED), Request(UNLOCKED, "for", LOCKED), Request(LOCKED, "for", PREVIOUS),
            Request(UNLOCKED, "while", LOCKED), Request(LOCKED, "while", None, 5),
        ),
        risky=UNLOCKED,
        guarded=LOCKED,
    ),
    "garage that only toggles": Scenario(
        _how(kind="cover", entrance=True, answer_s=10, travel_s=20),
        (CLOSED, OPEN),
        (CLOSED, OPEN),
        (Request(OPEN), Request(CLOSED), Request(OPEN, "for", CLOSED), Request(CLOSED, "while")),
        risky=OPEN,
        toggles=True,
    ),
}  # fmt: skip
