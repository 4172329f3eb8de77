"""A change by hand becomes a goal of its own, so that it is respected after a restart too."""

from msgspec.structs import replace

from daemon.config.house import Managed
from daemon.core import kinds
from daemon.core.records import Evidence, Goal
from daemon.core.steps import Set
from daemon.core.time import Instant
from daemon.engine.admit import Admission
from daemon.engine.arbiter import Arbiter
from daemon.engine.context import Context
from daemon.engine.planning.draft import Draft
from daemon.engine.planning.goals import goal
from devices.contract import Refused


class Hands:
    def __init__(self, ctx: Context, arbiter: Arbiter, admission: Admission) -> None:
        self._ctx, self._arbiter, self._admission = ctx, arbiter, admission

    def record(self, managed: Managed, top: Goal, now: Instant) -> bool:
        """Returns False where the device shows something that we could not set it back to."""
        name = managed.device.name
        state = kinds.restorable(managed.device.kind, self._ctx.readings.sights[name].state, top.state)
        if state is None or (kinds.agrees(state, top.state) and kinds.agrees(top.state, state)):
            return False

        def plan(draft: Draft) -> None:
            seen = Evidence(kind="observed", at=now)
            planned = replace(goal(draft, managed, state), status="done", evidence=seen)
            draft.intents.append(self._overriding(managed, planned, top.over or top.id, now))

        try:
            if top.role == "hand" and self._ctx.ledger.entries[top.run].run.by.role == "settled":
                # A dimmer being turned is one change, not one for each notch.
                draft = Draft(self._ctx, self._ctx.ledger.entries[top.run].run, 0, top.index)
                plan(draft)
                self._ctx.ledger.write(*draft.intents)
            else:
                self._admission.own("hand", f"{name} was changed by hand", Set(devices=(name,), to=state), plan)
                self._ctx.ledger.write(replace(top, displaced=True, active=top.role != "hand"))
        except Refused:
            return False
        return True

    def after_bare_set(self, managed: Managed, verified: Goal, now: Instant) -> Goal:
        """Asking for a state counts as much as pressing the switch: a standing goal does not take it back."""
        beneath = None if managed.how.enforce else self._arbiter.overridden(verified.device, besides=verified)
        if beneath is None or beneath.state == verified.state:
            return replace(verified, active=False)
        return self._overriding(managed, verified, beneath.id, now)

    def _overriding(self, managed: Managed, goal: Goal, over: str, now: Instant) -> Goal:
        return replace(goal, role="hand", priority=0, over=over, since=now, until=now + managed.policy.manual_for)
