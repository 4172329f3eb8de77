"""Several problems in one message."""

from msgspec import Struct

from daemon.core.problems import Problem
from daemon.engine.context import Context
from daemon.problems import english
from devices.contract import Note, State
from devices.spelling import MINUTE, spoken

LINES = 12


class Line(Struct, frozen=True):
    problem: Problem
    is_all_clear: bool
    is_reminder: bool
    reading: State | None = None


def note(ctx: Context, lines: list[Line], urgent: bool) -> Note:
    texts = [_text(line) for line in sorted(lines, key=lambda line: line.is_all_clear)[:LINES]]
    if len(lines) > LINES:
        texts.append(f"And {len(lines) - LINES} more; see `settled status` and the log.")
    downtime = ctx.clock.downtime()
    if ctx.clock.now() < ctx.clock.started + 5 * MINUTE and downtime and downtime > 2 * MINUTE:
        texts.insert(0, f"settled is back after about {spoken(downtime)}.")
    return Note("\n".join(texts), "urgent" if urgent else "usual")


def _text(line: Line) -> str:
    if line.is_all_clear:
        return english.all_clear(line.problem, line.reading)
    return "Still so: " * line.is_reminder + english.warning(line.problem)
