"""Tells a power cut from a person at a wall switch: after a cut, several devices rejoin together."""

from daemon.core import kinds
from daemon.core.steps import Set
from daemon.core.time import NEVER, Instant
from daemon.engine.admit import Admission
from daemon.engine.context import Context
from devices.contract import Presence, State

TOGETHER_S = 90.0
AT_LEAST = 3


class Cuts:
    def __init__(self, ctx: Context, admission: Admission) -> None:
        self._ctx, self._admission = ctx, admission
        self._rejoined: dict[str, Instant] = {}
        self._before: dict[str, State] = {}  # of those that opt in and have not been dealt with
        ctx.readings.on_presence.append(self._presence_changed)

    def reconcile(self, _: None) -> Instant:
        ctx = self._ctx
        since = ctx.clock.now() - TOGETHER_S
        self._rejoined = {name: at for name, at in self._rejoined.items() if at > since}
        if len(self._rejoined) < AT_LEAST:
            return NEVER
        for name in [name for name in self._rejoined if name in self._before and name in ctx.house.devices]:
            sight, state = ctx.readings.sights[name], self._before[name]
            if not sight.is_evidence:
                ctx.readings.watch(name)
                continue
            del self._before[name]
            opts_in = ctx.expressions.truth(ctx.house.policy(name).after_cut or "false", {"device": name})
            if opts_in and not kinds.agrees(state, sight.state or {}):
                cause = f"{name} rejoined with {len(self._rejoined) - 1} other devices"
                self._admission.own("after_cut", cause, Set(devices=(name,), to=state))
        return NEVER

    def _presence_changed(self, presence: Presence, returned: bool) -> None:
        ctx, name = self._ctx, presence.device
        if (device := ctx.house.devices.get(name)) is None:
            return
        sight, is_back = ctx.readings.sights[name], returned and device.link in ctx.readings.links_up
        # What it was when it went away, or if nobody missed it, before it came back.
        is_last_look = not presence.online or (is_back and name not in self._before)
        if is_last_look and ctx.house.policy(name).after_cut:
            state = kinds.restorable(device.kind, sight.state, {"state": ""})
            if state and not (device.entrance or kinds.risk(device.kind, device.entrance, state)):
                self._before[name] = state
        if is_back:
            self._rejoined[name] = ctx.clock.now()
            ctx.queue.wake(self.reconcile)
