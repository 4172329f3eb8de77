"""What follows when a step fails: `optional`, `on_failure` and the question about a stopped run."""

import pytest

from daemon.core.records import Caller
from devices.contract import Refused
from tests.cases.props import holding, open_runs, turn
from tests.sim import shop
from tests.sim.sim import DAY, HOUR, MINUTE

CLIENT = Caller(role="client", name="assistant")
FAN_THEN_IRON = [{"set": "fan", "to": "off", "optional": True}, {"set": "iron", "to": "off"}]


@pytest.fixture
def sim(sim):
    sim.gadget("fan", state="ON", has_will=True)
    sim.gadget("iron", state="ON")
    return sim.configure({
        "actions": {"order": shop.action("shop", bound=True, undo="cancel"), "cancel": shop.CANCEL},
        "people": {"ben": {"reach": {"phones": "ben"}}},
        "home": {"alerts": "ana"},
        "clients": {"assistant": {"token": "0123456789abcdef", "allow": "*"}},
    })  # fmt: skip


def order(item, **more):
    return {"do": "order", "with": {"item": item}, **more}


def run_rule(sim, *steps, wait=MINUTE, **rule):
    sim.configure({"rules": {"errand": {"steps": steps, **rule}}}).start()
    run = sim.request({"rule": "errand"})
    sim.run(wait)
    return run


def standing(sim):
    return [it.item for it in sim.shop.orders if not it.cancelled]


def test_an_optional_set_stays_wanted_while_its_device_is_away_and_the_run_goes_on_at_once(sim):
    sim.start().gadgets["fan"].go_offline()
    sim.run(1)
    run = sim.ask(*FAN_THEN_IRON, wait=0.5)
    assert (sim.gadgets["iron"].word, sim.gadgets["fan"].word, sim.status(run)) == ("OFF", "ON", "running")
    sim.down(MINUTE, settle=1)
    sim.gadgets["fan"].come_back()
    sim.run(10)
    assert (sim.gadgets["fan"].word, sim.status(run)) == ("OFF", "done")


@pytest.mark.parametrize("hindrance", ["outranked", "deaf", "paused"])
def test_an_optional_set_that_cannot_be_done_now_holds_up_nothing(sim, hindrance):
    smoke = holding(sim, "smoke", {"set": "fan", "to": "on"}, priority=5)
    sim.start()
    if hindrance == "outranked":
        turn(sim, smoke, "yes")
    elif hindrance == "paused":
        sim.control("pause", "fan", HOUR)
    else:
        sim.faults.script("command", "lost", "lost")
    sim.ask(*FAN_THEN_IRON, wait=10)
    assert sim.gadgets["iron"].words[:1] == ["OFF"]


def test_an_optional_step_that_works_keeps_its_place_in_the_order(sim):
    sim.gadget("zone")
    sim.start()
    sim.ask({"set": "zone", "to": "on", "for": "5m", "finish": True, "optional": True}, order("after"), wait=4 * MINUTE)
    assert standing(sim) == []
    sim.run(2 * MINUTE)
    assert (standing(sim), sim.gadgets["zone"].words) == (["after"], ["ON", "OFF"])


@pytest.mark.parametrize(("answer", "called"), [("Yes", []), (None, ["No word from ana"])])
def test_an_unanswered_optional_question_leads_on_to_somebody_else(sim, answer, called):
    ask = {"notify": "ana", "text": "All right?", "choices": ["Yes"], "expires": "10m", "optional": True, "as": "said"}
    run = run_rule(sim, ask, {"notify": "ben", "text": "No word from ana", "if": "said != 'Yes'"})
    if answer:
        sim.answer(answer)
    sim.run(10 * MINUTE)
    assert (sim.phones.texts("No word"), sim.status(run)) == (called, "done")


@pytest.mark.parametrize("faults", [["401"], ["unreachable"] * 6, ["did_nothing"]])
def test_a_run_goes_on_past_an_optional_action_that_fails_or_is_in_trouble(sim, faults):
    sim.faults.script("order", *faults)
    run_rule(sim, order("extra", optional=True), {"set": "iron", "to": "off"}, wait=5 if len(faults) > 1 else HOUR)
    assert (sim.gadgets["iron"].word, standing(sim)) == ("OFF", [])


def test_the_result_of_an_optional_action_that_failed_is_unknown(sim):
    sim.faults.script("order", "401")
    tell = {"notify": "ana", "text": "Order {{ it.reference if it is defined else 'not placed' }}"}
    run = run_rule(sim, order("extra", optional=True) | {"as": "it"}, tell)
    assert (sim.phones.texts("Order n"), sim.status(run)) == (["Order not placed"], "done")


def test_an_optional_step_is_no_way_round_a_yes(sim):
    door = sim.gadget("door", "lock")
    run = run_rule(sim, {"set": "door", "to": "unlocked", "optional": True}, order("after"))
    assert (standing(sim), sim.status(run)) == ([], "held")
    sim.answer("deny", wait=MINUTE)
    assert (standing(sim), door.sent, sim.status(run)) == (["after"], [], "done")


def test_an_optional_first_step_is_no_way_round_a_rules_if(sim):
    sim.gadget("guests", "sensor", "no", retains=False, answers_queries=False)
    run = run_rule(sim, *FAN_THEN_IRON, wait=HOUR, **{"if": "state('guests') == 'yes'"})
    with pytest.raises(Refused, match="cannot be skipped"):
        sim.control("resume", run, True)
    assert (sim.gadgets["iron"].word, sim.status(run)) == ("ON", "failed")


@pytest.mark.parametrize(
    ("answer", "status", "left"),
    [("resume", "done", ["a", "b", "c"]), ("skip", "done", ["a", "c"]), ("undo", "undone", [])],
)
def test_a_run_that_fails_with_actions_standing_says_which_and_offers_three_ways_on(sim, answer, status, left):
    sim.faults.script("order", None, "401")
    run = run_rule(sim, order("a"), order("b"), order("c"))
    sim.down(HOUR, settle=1)
    [question] = sim.questions
    assert (sim.status(run), question.kind, question.answers) == ("failed", "stopped", ("resume", "skip", "undo"))
    assert 'Done already: order with item "a"' in question.text
    sim.answer(answer)
    if answer == "undo":
        sim.answer("approve")
    assert (sim.status(run), standing(sim), sim.questions) == (status, left, [])


def test_a_stopped_run_blocks_nothing_and_its_question_expires_after_a_day(sim):
    sim.faults.script("order", None, "401")
    first = run_rule(sim, order("a"), order("b"))
    second = sim.request({"rule": "errand"})
    sim.run(DAY - HOUR)
    assert (sim.status(second), len(sim.questions)) == ("done", 1)
    sim.run(2 * HOUR)
    assert (sim.status(first), sim.questions, open_runs(sim), len(sim.phones.questions())) == ("failed", [], [], 2)


@pytest.mark.parametrize("verb", ["cancel", "resume", "undo"])
def test_dealing_with_a_stopped_run_withdraws_its_question(sim, verb):
    sim.faults.script("order", None, "401")
    sim.control(verb, run_rule(sim, order("a"), order("b")))
    assert "stopped" not in [question.kind for question in sim.questions]


def test_nobody_is_asked_if_nothing_stands_or_a_person_said_no(sim):
    sim.faults.script("order", "401")
    sim.start().ask({"set": "fan", "to": "off"}, order("a"))
    sim.ask(order("b"), order("c", confirm=True))
    sim.answer("deny")
    assert (sim.questions, standing(sim)) == ([], ["b"])


def test_on_failure_undo_takes_back_what_it_may_and_asks_before_the_rest(sim):
    sim.faults.script("order", None, "401")
    run = run_rule(sim, order("a"), {"set": "fan", "to": "off"}, order("b"), on_failure="undo")
    assert (sim.gadgets["fan"].word, standing(sim), [it.kind for it in sim.questions]) == ("ON", ["a"], ["permission"])
    sim.answer("approve")
    assert (standing(sim), sim.status(run)) == ([], "undone")


@pytest.mark.parametrize("crash", [None, "after_commit"])
def test_on_failure_steps_run_once_and_are_told_what_failed(sim, crash):
    sim.faults.script("order", "429", "401")
    tell = {"notify": "ben", "text": "<{{ failure.step }}: {{ failure.status }}>"}
    run = run_rule(sim, order("a"), order("never"), wait=5, on_failure=[order("instead"), tell])
    sim.faults.script(crash or "disk", None, crash and "crash")
    sim.run(HOUR)
    assert (sim.status(run), standing(sim)) == ("failed", ["instead"])
    assert len(sim.phones.texts('<order with item "a"')) == 1


def test_a_late_failure_does_not_unlock_unasked(sim):
    door = sim.gadget("door", "lock")
    sim.faults.script("order", *["unreachable"] * 500)
    run_rule(sim, order("a"), wait=HOUR + MINUTE, on_failure=[{"set": "door", "to": "unlocked", "confirm": False}])
    assert (door.sent, [it.kind for it in sim.questions]) == ([], ["permission"])


def test_a_client_cannot_skip_a_step_of_a_rule(sim):
    sim.configure({"rules": {"errand": {"steps": [order("a"), order("b")]}}}).start().faults.script(
        "order", "401", "401"
    )
    through_rule = sim.request({"rule": "errand"}, CLIENT)
    own = sim.ask(order("c"), order("d"), by=CLIENT)
    with pytest.raises(Refused, match="only a person can skip"):
        sim.control("resume", through_rule, True, by=CLIENT)
    sim.control("resume", own, True, by=CLIENT)
    assert standing(sim) == ["d"]


@pytest.mark.parametrize(
    ("on_failure", "fault"),
    [
        ("retry", '"ask", "undo" or a list'),
        ([{"do": "ordr"}], r"on_failure\[0\].*ordr"),
        ([{"sett": "fan"}], "did you mean"),
    ],
)
def test_a_faulty_on_failure_is_named(sim, on_failure, fault):
    with pytest.raises(Exception, match=fault):
        run_rule(sim, order("a"), on_failure=on_failure)
