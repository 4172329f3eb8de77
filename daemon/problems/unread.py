"""The readings that rules lack. A dead sensor is one problem, however many rules read it."""

from collections.abc import Iterator

from daemon.config.rules import StateTrigger
from daemon.core.problems import Unread, rule_key
from daemon.core.records import run_number
from daemon.engine.context import Context
from daemon.rules.protection import may_protect


def find(ctx: Context) -> Iterator[Unread]:
    by_device: dict[str, tuple[str, dict[str, None]]] = {}
    for rule, device, why in (*_dead_triggers(ctx), *_blind_conditions(ctx)):
        if device is None:
            yield Unread(key=rule_key(rule), rules=(rule,), why=why)
        elif not is_cut_off(ctx, device):
            by_device.setdefault(device, (why, {}))[1][rule] = None
    for device, (why, rules) in by_device.items():
        yield Unread(key=f"reading of {device}", rules=tuple(rules), why=why, device=device)


def is_cut_off(ctx: Context, name: str) -> bool:
    """A connection that is down explains its silence."""
    if device := ctx.house.devices.get(name):
        return device.link not in ctx.readings.links_up
    return None in ctx.house.inventories.values()


def _blind_conditions(ctx: Context) -> Iterator[tuple[str, str | None, str]]:
    for blind in ctx.symptoms.blind.values():
        if blind.goal is None or _is_open(ctx, blind.goal):
            missing = next((name for name in blind.read if ctx.readings.known(name) is None), None)
            if missing or None not in ctx.house.inventories.values():
                yield blind.rule, missing, blind.why


def _is_open(ctx: Context, goal: str) -> bool:
    """Without a look at the disk, which may be what is wrong."""
    entry = ctx.ledger.entries.get(run_number(goal) or 0)
    return entry is not None and any(it.id == goal and it.is_open for it in entry.intents)


def _dead_triggers(ctx: Context) -> Iterator[tuple[str, str, str]]:
    """A selector may take in anything, so its sensors count only where the rule guards the house."""
    house = ctx.house
    away = [name for name in ctx.readings.away if name in house.devices and house.devices[name].kind == "sensor"]
    if not (dead := [name for name in away if house.is_read(name) and ctx.readings.is_unavailable(name)]):
        return
    for name, rule in house.rules.items():
        for trigger in rule.when:
            if isinstance(trigger, StateTrigger) and "unavailable" not in trigger.to:
                written = [it for it in trigger.state if it in house.devices or may_protect(rule)]
                watched = {device for it in written for device in house.matching(it)}
                yield from ((name, device, f"{device} is out of reach") for device in dead if device in watched)
