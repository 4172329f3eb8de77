"""What several files of cases set up in the same way."""

from itertools import pairwise

ORDER = {"do": "order", "with": {"item": "pellets"}}
PLAIN = {"retains": False, "answers_queries": False}


def standing(sim, condition, *steps):
    return sim.configure({"rules": {"r": {"while": condition, "steps": steps}}})


def mute(gadget):
    """Its reports are lost until the function that is returned is called."""
    gadget.report = lambda *_, **__: None
    return lambda: delattr(gadget, "report")


def holding(sim, name, *steps, priority=0):
    """A `while` rule that holds when the sensor that is returned says "yes"."""
    sensor = sim.gadget(f"{name}_sensor", "sensor", "no")
    rule = {"while": f"state('{sensor.name}') == 'yes'", "priority": priority, "steps": steps}
    sim.configure({"rules": {name: rule}})
    return sensor


def turn(sim, gadget, state, wait=60):
    """By hand, or as a sensor does."""
    gadget.become(state)
    sim.run(wait)


def pauses(commands):
    """The whole seconds between each and the next."""
    return [round(later.at - earlier.at) for earlier, later in pairwise(commands)]


def open_runs(sim):
    return [entry for entry in sim.app.ctx.ledger.entries.values() if entry.run.open]
