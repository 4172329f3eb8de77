"""The daemon's own messages: alerts, gathered into summaries, and the rounds of each question."""

import logging
from collections.abc import Mapping

from msgspec.structs import replace

from daemon.core.marks import Alert
from daemon.core.records import Action
from daemon.core.status import CARRIED_OUT
from daemon.core.steps import Notify
from daemon.core.time import NEVER, Instant
from daemon.engine.admit import Admission
from daemon.engine.context import Context
from daemon.engine.planning.actions import add_letter, address
from daemon.engine.planning.draft import Draft
from daemon.engine.queue import AGAIN
from daemon.engine.runs import Runs
from devices.contract import Note, Refused
from devices.spelling import DAY, MINUTE, spoken

log = logging.getLogger(__name__)

GATHER_S = 2.0
APART_S = 30.0
REMIND_AFTER_S = DAY
RETRY_AFTER_S = 15 * MINUTE
LINES = 12
ALERTS = "alerts"


class Notices:
    def __init__(self, ctx: Context, admission: Admission, runs: Runs) -> None:
        self._ctx, self._admission, self._runs = ctx, admission, runs
        self._last_sent = -NEVER
        self._due: Instant | None = None
        self._retry_at = -NEVER
        self._carrier: int | None = None  # of the latest summary
        self._downtime = ctx.clock.downtime()
        ctx.ledger.listen(Alert, lambda _: ctx.queue.wake(self.reconcile))
        ctx.ledger.listen(Action, self._action_written)
        ctx.queue.wake(self.reconcile)

    def send(self, cause: str, notes: Mapping[str, Note], lifetime: float = DAY, turn: int = 0) -> int | None:
        """One message for each person. Each `turn` starts one channel further along their `reach`."""
        house = self._ctx.house
        notes = {name: note for name, note in notes.items() if name in house.people and house.people[name].reach}
        if not notes:
            return None

        def plan(draft: Draft) -> None:
            for name, note in notes.items():
                channels = list(house.people[name].reach)
                if note.buttons:
                    channels.sort(key=lambda channel: not house.channels[channel].two_way)
                start = turn % len(channels)
                try:
                    add_letter(draft, address(draft, name, note, channels[start:] + channels[:start], lifetime), True)
                except Refused as refusal:
                    draft.mark("failed", f"tell {name}", str(refusal))

        return self._admission.own("notice", cause, Notify(people=tuple(notes), text=cause), plan).number

    def withdraw(self, number: int | None) -> None:
        if (entry := self._ctx.ledger.entries.get(number or 0)) and entry.run.stage == "going":
            self._runs.halt(entry, "cancelled", "settled")

    def reconcile(self, _: None) -> Instant:
        """While one summary is on its way the next one gathers, so an outage ends in one message."""
        ctx, now = self._ctx, self._ctx.clock.now()
        if self._is_on_its_way():
            return NEVER
        alerts = list(ctx.ledger.marks(Alert).values())
        if (first_due := min(map(self._due_at, alerts), default=NEVER)) > now:
            self._due = None
            return first_due
        self._due = self._due or max(now + GATHER_S, self._last_sent + APART_S)
        if now < self._due:
            return self._due
        due = [it for it in alerts if self._due_at(it) <= now or (it.told_at is None and it.at <= now)]
        turn = int(all(alert.told_at for alert in due))  # a reminder tries another way
        self.withdraw(self._carrier)  # whoever has not had the last one by now gets this one instead
        self._carrier = self.send(ALERTS, dict.fromkeys(ctx.house.alerts, Note(self._summary(due))), 7 * DAY, turn)
        self._last_sent, self._due, self._downtime = now, None, None
        for alert in due:
            if self._carrier:
                ctx.ledger.write(replace(alert, carrier=self._carrier))
            else:
                self._told(alert)  # the log is all there is
        return AGAIN

    def _is_on_its_way(self) -> bool:
        """An alert is told once it has reached somebody. If it reached nobody, it is kept for another try."""
        ledger = self._ctx.ledger
        if not (carried := [alert for alert in ledger.marks(Alert).values() if alert.carrier]):
            return False
        self._carrier = carried[0].carrier
        entry = ledger.entry(self._carrier)
        letters = entry.intents if entry else []
        has_arrived = any(letter.status in CARRIED_OUT for letter in letters)
        if not has_arrived and any(letter.is_open for letter in letters):
            return True
        self._retry_at = -NEVER if has_arrived else self._ctx.clock.now() + RETRY_AFTER_S
        for alert in carried:
            if has_arrived:
                self._told(alert)
            else:
                ledger.write(replace(alert, carrier=None))
        return False

    def _told(self, alert: Alert) -> None:
        if alert.lasting:
            self._ctx.ledger.write(replace(alert, told_at=self._ctx.clock.now(), carrier=None))
        else:
            self._ctx.ledger.erase(alert)

    def _due_at(self, alert: Alert) -> Instant:
        if alert.told_at is None:
            return self._retry_at if alert.at <= self._last_sent else self._ctx.clock.time.earliest(alert.at)
        return max(self._retry_at, self._ctx.clock.time.latest(alert.told_at) + REMIND_AFTER_S)

    def _summary(self, alerts: list[Alert]) -> str:
        lines = [
            ("Still so: " if alert.told_at else "")
            + alert.text
            + (f" ({alert.repeats + 1} times)" * (alert.repeats > 0))
            for alert in alerts[:LINES]
        ]
        if len(alerts) > LINES:
            lines.append(f"And {len(alerts) - LINES} more; see `settled status` and the log.")
        is_just_back = self._ctx.clock.now() < self._ctx.clock.started + 5 * MINUTE
        if is_just_back and self._downtime and self._downtime > 2 * MINUTE:
            lines.insert(0, f"settled is back after about {spoken(self._downtime)}.")
        return "\n".join(lines)

    def _action_written(self, action: Action) -> None:
        if action.run == self._carrier:
            self._ctx.queue.wake(self.reconcile)
