"""An agent can cancel, resume and undo what it has asked for, and nothing else."""

import pytest

from tests.agent.scene import ASSISTANT, GUEST
from tests.agent.test_mcp import afresh, result
from tests.support.model import call, say
from tests.support.servers import wait_for

pytestmark = pytest.mark.xdist_group("agent")

DONE = say("Done.")


def placed(home, run):
    home.daemon.answer(home.daemon.question(), "approve")
    wait_for(lambda: home.daemon.get(f"/v1/runs/{run}")["status"] == "done")
    return run


def test_it_takes_back_its_own_order_once_a_person_agrees(home):
    run = placed(home, home.chat(call("do_order", item="salt"), DONE)["runs"][0])
    turn = home.chat(call("undo_run", run=run), call("undo_run", run=run), DONE)
    assert [it["status"] for it in home.model.results] == ["held", "held"]
    assert "waiting for a person: cancel_order" in turn["reply"] and len(turn["runs"]) == 1
    assert [order.cancelled for order in home.house.shop.orders] == [False]
    placed(home, turn["runs"][0])
    assert [order.cancelled for order in home.house.shop.orders] == [True]


def test_it_cancels_and_resumes_but_cannot_overrule_a_person(home):
    [run] = home.chat(call("do_order", item="salt"), DONE)["runs"]
    home.chat(call("cancel_run", run=run), DONE)
    assert (home.model.results[0]["status"], home.daemon.get("/v1/questions")) == ("cancelled", [])
    home.chat(call("resume_run", run=run), DONE)
    assert home.model.results[0]["status"] == "held"
    home.daemon.answer(home.daemon.question(), "deny")
    turn = home.chat(call("resume_run", run=run), DONE)
    assert (home.errors(), turn["runs"], home.house.shop.orders) == (["forbidden"], [], [])


def test_other_callers_runs_are_out_of_its_reach(home):
    run = home.daemon.ask({"set": "light.porch", "to": "on", "for": "1h"}, wait=20)["id"]
    home.chat(*(call(f"{verb}_run", run=run) for verb in ("cancel", "resume", "undo")), DONE)
    assert (home.errors(), home.house.gadgets["light.porch"].state["state"]) == (["not_found"] * 3, "on")
    home.daemon.call("POST", f"/v1/runs/{run}/cancel")
    wait_for(lambda: home.house.gadgets["light.porch"].state["state"] == "off")


def test_a_clients_chat_is_held_to_the_agents_allow_too(home):
    run = home.daemon.ask({"set": "switch.heater", "to": "off"}, token=GUEST, wait=20)["id"]
    home.chat(call("undo_run", run=run), DONE, token=GUEST)
    assert home.errors() == ["forbidden"]


async def test_over_mcp(home):
    async with afresh(home, ASSISTANT) as client:
        run = placed(home, (await result(client, "do_order", item="flour", request_id="own runs"))["run"])
        undo = await result(client, "undo_run", run=run)
        assert undo["status"] == "held"
        assert (await result(client, "cancel_run", run=undo["run"]))["status"] == "cancelled"
    assert [order.cancelled for order in home.house.shop.orders] == [False]
