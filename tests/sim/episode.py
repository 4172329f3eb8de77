"""One seeded episode: a household's requests under faults, then calm, then a verdict from the world's ledgers."""

from contextlib import suppress
from dataclasses import dataclass, field
from random import Random

from daemon.core.records import Caller
from devices.contract import Refused
from tests.sim import assortment, model, shop
from tests.sim.household import Household
from tests.sim.mishaps import Mishaps
from tests.sim.promises import MAX_ON_S
from tests.sim.sim import ANA, HOUR, MINUTE, Sim
from tests.sim.verdict import judge

AGENT = Caller(role="client", name="assistant")

ACTIONS = {
    "blind": shop.action("shop"),
    "looked_up": shop.action("unbounded", lookup=True),
    "bounded": shop.action("shop", bound=True, undo="cancel"),
    "keyed": shop.action("keyed", contract="keyed"),
    "keyed_bounded": shop.action("keyed", bound=True, contract="keyed"),
    "idempotent": shop.action("idempotent", lookup=True, contract="idempotent"),
    "read": shop.action("idempotent", contract="read"),
    "asked": shop.action("shop", bound=True, confirm=True),
    "cancel": shop.CANCEL,
}
ORDERING = [name for name in ACTIONS if name != "cancel"]

ODDS = {
    "order": dict.fromkeys(shop.FAULTS, 0.04),
    "cancel": {"401": 0.15, "timeout_before": 0.15, "timeout_after": 0.15},
    "lookup": {"unreachable": 0.05, "500": 0.05, "timeout": 0.05},
    "command": {"lost": 0.15, "late": 0.1, "doubled": 0.05},
    "report": {"lost": 0.1, "doubled": 0.05},
    "message": {"unreachable": 0.1, "timeout_before": 0.05, "timeout_after": 0.05},
    "calendar": {"unreachable": 0.1, "timeout_before": 0.15, "timeout_after": 0.15},
    "disk": {"slow": 0.01},
    "before_commit": {"crash": 0.008},
    "after_commit": {"crash": 0.008},
    "before_send": {"crash": 0.02},
    "after_send": {"crash": 0.02},
}
CRASH_POINTS = [place for place, odds in ODDS.items() if "crash" in odds]

RULES = """
    [clients.assistant]
    token = "0123456789abcdef"
    allow = ["*"]
    [rules.water]
    when = { mqtt = "water" }
    steps = [{ set = "valve", to = "on", for = "{{ payload }}s" }]
    [rules.buy]
    when = { mqtt = "buy" }
    mode = "parallel"
    skip_after = "2d"
    steps = [{ do = "bounded", with = { item = "{{ payload }}" } }]
"""


@dataclass
class Wish:
    """Something that the household asked for."""

    kind: str
    item: str
    action: str | None = None
    runs: list = field(default_factory=list)
    taken: bool = False  # the daemon or the broker acknowledged it
    approvals: int = 0


def plan(seed):
    """The wishes of an episode. The baselines get the same ones."""
    dice = Random(f"wishes {seed}")
    kinds = ["order", "order", "errand", "client", "chat", "button", "undo", "water", "heat", "lamp", "unlock"]
    wishes = [Wish(dice.choice(kinds), f"item{number}") for number in range(dice.randint(3, 6))]
    for wish in wishes:
        fixed = {"button": "bounded", "undo": "bounded"}.get(wish.kind)
        wish.action = fixed or (dice.choice(ORDERING) if wish.kind in ("order", "errand", "client", "chat") else None)
    return wishes


class Episode:
    def __init__(self, sim, seed):
        self.sim, self.dice, self.wishes = sim, Random(seed), plan(seed)
        self.calm_after = None
        self._decided = set()
        for name, kind in (("valve", "switch"), ("heater", "switch"), ("lamp", "light")):
            assortment.draw(sim, self.dice, name, kind)
        assortment.draw(sim, self.dice, "door", "lock", relocks_after=20)
        sim.configure({"actions": ACTIONS, "devices": {"heater": {"max_on": "20m"}}}).configure(RULES)
        sim.configure(model.AGENT)
        self.mishaps, self.household = Mishaps(sim, self.dice), Household(sim)

    def play(self):
        sim, dice = self.sim, self.dice
        sim.start()
        sim.faults.odds = ODDS
        for wish in self.wishes:
            if dice.random() < 0.1:  # at the worst moments, more often than chance would have it
                sim.faults.script(dice.choice(CRASH_POINTS), "crash")
            self.household.moves.append(sim.now)
            getattr(self, f"_{wish.kind}")(wish)
            self._pass(dice.choice([0.01, 1, 20, 150]))
            if dice.random() < 0.4:
                self.mishaps.any()
        self._pass(30)
        self._calm()
        return self

    def play_orders_only(self):
        """On the baselines' terms: only the shop misbehaves."""
        self.sim.start().faults.odds = {place: ODDS[place] for place in ("order", "lookup")}
        for wish in self.wishes:
            if wish.action:
                self._order(wish)
        self._calm(self.sim.faults.odds)
        return self

    # What the household does.

    def _submit(self, wish, steps, by=ANA, key=None):
        """Like any good client, it repeats a request under the same key until it has an answer."""
        for _ in range(4):
            with suppress(ConnectionError, Refused):
                wish.runs.append(self.sim.request({"steps": steps}, by, key or wish.item))
                wish.taken = True
                return
            self.sim.run(3)

    def _order_step(self, wish):
        return {"do": wish.action, "with": {"item": wish.item}}

    def _order(self, wish):
        self._submit(wish, [self._order_step(wish)])

    def _errand(self, wish):
        event = {"add_event": wish.item, "calendar": "family", "start": "2027-03-01"}
        self._submit(wish, [self._order_step(wish), event, {"notify": "ana", "text": f"<{wish.item}>"}])

    def _chat(self, wish):
        """The model makes its call twice, and once more in a new chat if that has left it in doubt."""
        call = f"do_{wish.action}", {"item": wish.item}
        for _ in range(4):
            with suppress(ConnectionError, Refused):
                wish.runs += self.sim.chat(wish.item, call, call, key=wish.item).runs
                break
            self.sim.run(3)
        wish.taken = bool(wish.runs)
        if wish.taken and wish.action in ("blind", "looked_up") and self.sim.status(wish.runs[0]) == "in_doubt":
            with suppress(ConnectionError, Refused):
                if any(it.kind == "outcome" and it.id.startswith(wish.runs[0]) for it in self.sim.questions):
                    self.sim.chat(f"{wish.item} again", call)

    def _client(self, wish):
        """It repeats its call, changes a parameter under the same key, and tries a fresh key against a doubt."""
        for _ in range(2):
            self._submit(wish, [self._order_step(wish)], AGENT)
            self.sim.run(11)
        if wish.taken:
            with suppress(ConnectionError, Refused):
                self.sim.request({"steps": [{"do": wish.action, "with": {"item": "changed"}}]}, AGENT, wish.item)
            if wish.action in ("blind", "looked_up") and self.sim.status(wish.runs[0]) == "in_doubt":
                self._submit(Wish("reissue", wish.item), [self._order_step(wish)], AGENT, "a fresh key " + wish.item)

    def _button(self, wish):
        wish.taken = self.sim.broker.publish("buy", wish.item, qos=1)

    def _undo(self, wish):
        self._order(wish)
        self.sim.run(5)
        with suppress(ConnectionError, Refused, IndexError):
            self.sim.control("undo", wish.runs[0])

    def _water(self, wish):
        self.sim.broker.publish("water", self.dice.choice([2, 30, 400]), qos=1)

    def _heat(self, wish):
        self._submit(wish, [{"set": "heater", "to": "on", **self.dice.choice([{}, {"for": "5s"}, {"for": "3m"}])}])

    def _lamp(self, wish):
        self._submit(wish, [{"set": "lamp", "to": {"brightness": self.dice.randint(1, 100)}, "for": "1m"}])

    def _unlock(self, wish):
        self._submit(wish, [{"set": "door", "to": "unlocked"}])

    def _pass(self, length):
        self.sim.run(length / 2)
        self._give_permissions()
        self.sim.run(length / 2)

    def _give_permissions(self, always=False):
        """From the phone. She knows what she asked for, and approves only that."""
        for push in self.sim.phones.questions():
            if push.note.thread in self._decided or not push.note.buttons[0].label.startswith("Yes,"):
                continue
            self._decided.add(push.note.thread)
            approves = "may have happened already" not in push.text and (always or self.dice.random() < 0.8)
            if approves and "Unlock" in push.text:
                self.household.answered("door", "approve")
            for wish in self.wishes:
                wish.approvals += approves and f"“{wish.item}”" in push.text
            for _ in range(self.dice.choice([1, 1, 2])):
                self.sim.phones.tap(push, "Yes" if approves else "No")

    # Afterwards.

    def _calm(self, odds=None):
        sim, began = self.sim, self.sim.now
        sim.faults.calm(odds or {})
        pause = 2
        while sim.now - began < 30 * HOUR:
            self._give_permissions(always=True)
            sim.run(pause)
            pause = min(pause * 1.5, 20 * MINUTE)
            if sim.shop.busy or sim.store.full:
                continue
            waiting = {question.run for question in sim.questions if question.kind == "outcome"}
            working = [
                number for number, it in sim.app.ctx.ledger.entries.items() if it.run.open and number not in waiting
            ]
            if not working and sim.broker.connection and all(gadget.online for gadget in sim.gadgets.values()):
                self.calm_after = sim.now - began
                break
        sim.run(10 * MINUTE)  # for the last late command to land, and be taken back
        if sim.gadgets["heater"].word == "ON":
            sim.run(MAX_ON_S + 10 * MINUTE)


def play(seed, orders_only=False):
    """Returns the episode's counts, and a line for each broken promise."""
    with Sim(seed) as sim:
        episode = Episode(sim, seed)
        return judge(episode.play_orders_only() if orders_only else episode.play())
