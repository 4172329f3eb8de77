"""Every short sequence of everyday moves, through the whole engine, judged by the device's true state in every field.

Moves are twelve minutes apart, and timed goals end between two of them. A house holds many sequences, each on a
device of its own, since most of the cost is the start and the passing of time.
"""

from itertools import product
from typing import NamedTuple

from daemon.core.records import Goal
from tests.sim.expectation import Field
from tests.sim.sim import MINUTE, Sim

TICK_S = 6 * MINUTE  # longer than a command is watched for, and than a start waits
PER_HOUSE = 32
PRIORITIES = {"low": 0, "high": 5}


class Move(NamedTuple):
    verb: str  # "set", "briefly", "for long", "low", "high", "by hand" or "denied"
    state: dict | None = None  # by hand, with None: the other way

    def __str__(self):
        return " ".join(map(str, (self.verb, *(self.state or {}).values())))


class Subject(NamedTuple):
    kind: str
    state: dict
    moves: list
    safe: str | None = None
    table: dict = {}  # noqa: RUF012


ON, OFF, LOCKED, UNLOCKED = ({"state": word} for word in ("on", "off", "locked", "unlocked"))
SUBJECTS = {
    "switch": Subject("switch", OFF, [
        Move("set", ON), Move("set", OFF), Move("briefly", ON), Move("for long", OFF),
        Move("low", ON), Move("high", OFF), Move("by hand"), Move("denied", ON),
    ], "off"),
    "lamp": Subject("light", OFF | {"brightness": 100}, [
        Move("set", ON | {"brightness": 80}), Move("set", OFF), Move("briefly", ON | {"brightness": 40}),
        Move("for long", ON), Move("low", ON | {"brightness": 60}), Move("high", OFF),
        Move("by hand"), Move("by hand", {"brightness": 10}),
    ], "off"),
    "thermostat": Subject("climate", OFF | {"temperature": 16}, [
        Move("set", {"temperature": 22}), Move("for long", {"state": "heat", "temperature": 24}),
        Move("briefly", {"temperature": 18}), Move("set", {"state": "cool"}), Move("low", {"temperature": 20}),
        Move("high", OFF), Move("by hand", {"temperature": 19}), Move("denied", {"temperature": 15}),
    ]),
    "cover": Subject("cover", {"position": 80}, [
        Move("set", {"position": 50}), Move("briefly", {"position": 0}), Move("for long", {"position": 100}),
        Move("low", {"position": 30}), Move("high", {"position": 10}), Move("by hand", {"position": 70}),
        Move("denied", {"position": 90}),
    ], table={"class": "blind"}),
    "lock": Subject("lock", LOCKED, [
        Move("set", UNLOCKED), Move("set", LOCKED), Move("briefly", UNLOCKED), Move("for long", LOCKED),
        Move("low", UNLOCKED), Move("high", LOCKED), Move("by hand"), Move("denied", UNLOCKED),
    ], "locked"),
}  # fmt: skip
_OTHER_WAY = {"on": "off", "off": "on", "locked": "unlocked", "unlocked": "locked"}
_AFTER_A_DENIED = {"climate": 30, "cover": 20}


class Walker:
    """One sequence, on its own device."""

    def __init__(self, sim, name, subject, moves):
        self.sim, self.name, self.subject, self.moves = sim, name, subject, moves
        self.gadget = sim.gadget(name, subject.kind, self._spelt(subject.state), **subject.table)
        self.fault, self.yeses, self.to_deny, self.holding = None, 0, {}, set()
        self.fields = {
            field: Field(value, subject.safe, "unlocked") if field == "state"
            else Field(value, is_forgotten_in_the_dark=subject.kind == "light")
            for field, value in subject.state.items()
        }  # fmt: skip
        for move in {move.verb: move for move in moves if move.verb in PRIORITIES}.values():
            sensor = sim.gadget(f"{name}_{move.verb}", "sensor", "no", answers_queries=False)
            rule = {"while": f"state('{sensor.name}') == 'yes'", "steps": [{"set": name, "to": move.state}]}
            sim.configure({"rules": {sensor.name: rule | {"priority": PRIORITIES[move.verb]}}})

    def shown(self):
        return {field: value.lower() if field == "state" else value for field, value in self.gadget.state.items()}

    def make(self, move, tick):
        long = 2 * len(self.moves) + 1
        match move.verb:
            case "set":
                self._ask(move)
                self._claim(move)
            case "briefly" | "for long":
                ticks = 3 if move.verb == "briefly" else long
                self._ask(move, {"for": f"{ticks * TICK_S}s"})
                self._claim(move, until=tick + ticks)
            case "denied":
                then = {"then": it} if (it := _AFTER_A_DENIED.get(self.subject.kind)) else {}
                run = self._ask(move, {"for": f"{long * TICK_S}s", "confirm": {"expires": "1h"}, **then})
                self.to_deny[run] = tick + 3
            case "by hand":
                state = move.state or {"state": _OTHER_WAY[self.shown()["state"]]}
                changed = {field: value for field, value in state.items() if self.shown()[field] != value}
                if move.state is None or self.subject.kind != "light" or self.shown()["state"] == "on":
                    self.gadget.become(self._spelt(state))
                    for field, value in changed.items():
                        self.fields[field].by_hand(value)
            case rule if rule in self.holding:
                self.let_go(rule)
            case rule:
                self.holding.add(rule)
                self.sim.gadgets[f"{self.name}_{rule}"].become("yes")
                self._claim(move, rule=rule, priority=PRIORITIES[rule])

    def let_go(self, rule):
        if rule in self.holding:
            self.holding.remove(rule)
            self.sim.gadgets[f"{self.name}_{rule}"].become("no")
            for field in self.fields.values():
                field.release(lambda lease: lease.rule == rule)

    def answer(self, question, tick):
        if question.id.rpartition("-")[0] not in self.to_deny:
            self.yeses += 1
            self.sim.answer("approve", question=question, wait=0)
        elif tick >= self.to_deny[question.id.rpartition("-")[0]]:
            self.sim.answer("deny", question=question, wait=0)

    def judge(self, tick):
        shown = self.shown()
        is_kept_off = shown.get("state") == "off" and (self.subject.kind == "light" or "high" in self.holding)
        for name, field in self.fields.items():
            field.release(lambda lease: lease.until <= tick)
            allowed = field.values(tick, may_wait=is_kept_off and name != "state")
            if shown[name] not in allowed:
                self.fail(f"after {(tick + 1) * TICK_S // MINUTE} minutes, {name} is {shown[name]}, not {allowed}")
            field.shows(shown[name])
        if (unlocks := self.gadget.words.count("UNLOCK")) > self.yeses:
            self.fail(f"{unlocks} unlocks for {self.yeses} approvals")

    def fail(self, why):
        self.fault = self.fault or f"{'; '.join(map(str, self.moves))}: {why}"

    def _ask(self, move, keys=()):
        return self.sim.request({"steps": [{"set": self.name, "to": move.state, **dict(keys)}]})

    def _claim(self, move, **lease):
        for field, value in move.state.items():
            self.fields[field].claim(value, **lease)

    def _spelt(self, state):
        is_upper = self.subject.kind != "climate"
        return {field: value.upper() if field == "state" and is_upper else value for field, value in state.items()}


def houses(name, depth):
    """Every sequence of that length, a house's worth at a time."""
    sequences = list(product(SUBJECTS[name].moves, repeat=depth))
    return [sequences[first : first + PER_HOUSE] for first in range(0, len(sequences), PER_HOUSE)]


def play(name, sequences):
    """Returns a line for each sequence that goes wrong. They must be of one length."""
    depth = len(sequences[0])
    with Sim() as sim:
        walkers = {f"d{n}": Walker(sim, f"d{n}", SUBJECTS[name], moves) for n, moves in enumerate(sequences)}
        sim.start(MINUTE)
        # After the moves, the timed goals run out, and then the conditions cease.
        letting_go = {4 * depth: "high", 4 * depth + 1: "low"}
        for tick in range(4 * depth + 2):
            began = sim.now
            for walker in walkers.values():
                if tick % 2 == 0 and tick < 2 * depth:
                    walker.make(walker.moves[tick // 2], tick)
                walker.let_go(letting_go.get(tick))
            for pause in (1, 15, 15):  # an end falls due a little into its tick
                sim.run(pause)
                for question in sim.questions:
                    goal = sim.app.ctx.ledger.live(question.run, question.intent)
                    if question.kind == "permission":
                        walkers[goal.device].answer(question, tick)
                    else:
                        walkers[goal.device].fail(f"it asks: {question.text}")
            sim.run(began + TICK_S - 10 - sim.now)
            for walker in walkers.values():
                walker.judge(tick)
            sim.run(10)
        for entry in sim.app.ctx.ledger.entries.values():
            for goal in (it for it in entry.intents if isinstance(it, Goal) and entry.run.open):
                walkers[goal.device].fail(f"run {entry.run.id} is still open")
        return [f"{name}: {walker.fault}" for walker in walkers.values() if walker.fault]


def walk(depth, names=SUBJECTS):
    """Returns how many sequences were played, and a line for each that went wrong."""
    played = [(name, house) for name in names for house in houses(name, depth)]
    return sum(len(house) for _, house in played), [line for name, house in played for line in play(name, house)]
