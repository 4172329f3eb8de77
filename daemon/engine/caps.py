"""`max_on`: whenever a device may be out of its safe state, an end is owed, whoever switched it on."""

from daemon.config.house import Managed
from daemon.core import goals, kinds
from daemon.core.status import UNFINISHED
from daemon.core.steps import Set
from daemon.core.time import Instant
from daemon.engine.admit import Admission
from daemon.engine.claims import Claims
from daemon.engine.context import Context
from daemon.engine.planning.draft import Draft
from daemon.engine.planning.goals import owed
from devices.spelling import spoken


class Caps:
    def __init__(self, ctx: Context, claims: Claims, admission: Admission) -> None:
        self._ctx, self._claims, self._admission = ctx, claims, admission

    def keep(self, managed: Managed, now: Instant) -> None:
        name, max_on, safe = managed.device.name, managed.policy.max_on, managed.safe
        if safe is None or max_on is None:
            return
        sight = self._ctx.readings.sights[name]
        live = [goal for goal in self._claims.on(name) if goal.active]
        cap = next((goal for goal in live if goal.role == "cap"), None)
        is_safe = kinds.agrees(safe, sight.state or {}, managed.how.tolerance)
        is_known = sight.state is not None and any(sight.state.get(field) is not None for field in safe)
        if managed.policy.proof and self._ctx.expressions.watch(managed.policy.proof, {"device": name}):
            is_known, is_safe = True, False
        is_going_on = any(not goal.safe and goal.status in UNFINISHED and goal.may_have_happened for goal in live)

        def plan(draft: Draft) -> None:
            draft.intents.append(owed(draft, managed, safe, "cap", now + max_on))

        if cap is None and (is_going_on or (is_known and not is_safe)):
            cause = f"{name} may be on for {spoken(max_on)} at most"
            self._admission.own("max_on", cause, Set(devices=(name,), to=safe), plan)
        elif cap and not cap.attempts and is_safe and not is_going_on:
            is_seen = sight.is_evidence and not sight.outdated
            has_gone_off = sight.source == "live" and sight.moved > cap.at and not sight.unanswered
            was_never_on = (is_seen or managed.how.optimistic) and not sight.contrary_strays(safe, now)
            if has_gone_off or was_never_on:
                self._ctx.ledger.write(goals.ended(cap, now, "superseded", "it was back in its safe state in time"))
