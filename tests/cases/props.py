"""What several files of cases set up in the same way."""

ORDER = {"do": "order", "with": {"item": "pellets"}}
PLAIN = {"retains": False, "answers_queries": False}


def standing(sim, condition, *steps):
    return sim.configure({"rules": {"r": {"while": condition, "steps": steps}}})


def mute(gadget):
    """Its reports are lost until the function that is returned is called."""
    gadget.report = lambda *_, **__: None
    return lambda: delattr(gadget, "report")
