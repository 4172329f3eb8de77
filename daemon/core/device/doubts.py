"""What was sent once and is not confirmed. It stops competing until a person or a late report settles it."""

from daemon.core.device import claims, debts, proof
from daemon.core.device.events import Done, Doubted, Released
from daemon.core.device.state import Axis, Want, Word
from daemon.core.device.turn import Turn
from daemon.core.device.want import claim_behind
from daemon.core.time import Instant


def doubt(axis: Axis, wanted: Want, sent_at: Instant, why: str, turn: Turn) -> bool:
    """Returns whether it was still there to be doubted."""
    if (claim := claim_behind(axis, wanted)) and claim.stage == "open":
        claims.change(axis, claim, stage="doubted", give_up=None)
    elif any(debt.goal == wanted.goal and debt.doubted is None for debt in axis.debts) and wanted.goal is not None:
        debts.change(axis, wanted.goal, doubted=sent_at)
    else:
        return False
    assert wanted.goal is not None
    turn.outcomes.append(Doubted(wanted.goal, why))
    return True


def settle(axis: Axis, turn: Turn) -> None:
    for claim in axis.claims:
        wanted = Want("claim", claim.value, claim.goal)
        if claim.stage == "doubted" and proof.settles_a_doubt(wanted, claim.began or 0, turn):
            _proven_late(axis, wanted, claim.began or 0, turn)
            if claim.lease:
                claims.change(axis, claim, stage="proven")
            else:
                claims.remove(axis, claim, turn, Released(claim.goal, "done"))
    for debt in axis.debts:
        wanted = Want("debt", debt.value, debt.goal)
        if debt.doubted is not None and proof.settles_a_doubt(wanted, debt.doubted, turn):
            _proven_late(axis, wanted, debt.doubted, turn)
            debts.remove(axis, debt, turn, Released(debt.goal, "done"))


def _proven_late(axis: Axis, wanted: Want, sent_at: Instant, turn: Turn) -> None:
    """It is the last word, unless there has been one since it was sent."""
    assert wanted.goal is not None
    turn.done[wanted.goal] = Done(wanted.goal, "done", "", turn.belief.state)
    if not (axis.word and axis.word.at > turn.time.earliest(sent_at)):
        axis.word, axis.upset = Word(wanted.value, turn.now, once=True), None
