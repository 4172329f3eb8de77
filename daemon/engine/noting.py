"""The gate, with a note of what it makes of each rule's triggers."""

from daemon.config.rules import Rule
from daemon.core.records import Entry, Run
from daemon.core.steps import Step
from daemon.core.triggered import Fate
from daemon.engine.admit import REQUESTED, Admission, Admitted, Declined, Occasion
from daemon.engine.context import Context
from daemon.engine.latest import Latest
from daemon.engine.permits import Permits
from daemon.engine.planning.planner import Planner
from daemon.engine.runs import Runs
from devices.contract import Json, Refused
from devices.templates import Unknown, Unread


class NotingAdmission(Admission):
    def __init__(self, ctx: Context, planner: Planner, runs: Runs, permits: Permits) -> None:
        super().__init__(ctx, planner, runs, permits)
        self.latest = Latest(ctx)
        self._met = ""  # the expression that has set off the rule at hand

    def trigger(self, name: str, occasion: Occasion) -> Admitted:
        self._met = occasion.expression
        try:
            return super().trigger(name, occasion)
        finally:
            self._met = ""

    def stand(
        self, name: str, steps: tuple[Step, ...], variables: dict[str, Json], depth: int, witnessed: bool
    ) -> Entry:
        entry = super().stand(name, steps, variables, depth, witnessed)
        self.latest.stands(name, entry.run, variables)
        return entry

    def _admit_rule(self, run: Run, name: str, rule: Rule, variables: dict[str, Json], dry_run: bool) -> Admitted:
        cause = f"a request by {run.by}" if run.cause == REQUESTED else run.cause
        try:
            with self.latest.tracing:
                if self._met:
                    self._ctx.expressions.truth(self._met, variables)
                admitted = super()._admit_rule(run, name, rule, variables, dry_run)
        except Refused as refusal:
            if not dry_run:
                self.latest.refused(name, cause, _fate(refusal), str(refusal), variables)
            if run.cause == REQUESTED and rule.when and _fate(refusal) == "unknown" and not isinstance(refusal, Unread):
                refusal.args = (f"{refusal}; only its trigger gives that, so try it with `settled drill {name}`",)
            raise
        if not dry_run:
            self.latest.admitted(name, admitted.entry.run, admitted.is_new, cause)
        return admitted


def _fate(refusal: Refused) -> Fate:
    return refusal.fate if isinstance(refusal, Declined) else "unknown" if isinstance(refusal, Unknown) else "refused"
