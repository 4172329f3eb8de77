"""The official MCP client, through `settled mcp`, to the real daemon."""

import os
import subprocess
from unittest.mock import patch

import httpx
import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from daemon.agent import mcp
from daemon.agent.home import ToolError
from daemon.agent.remote import Remote
from tests.agent.scene import ASSISTANT, scene
from tests.support.daemon import ANA, SETTLED
from tests.support.servers import ROOT, Server, free_port, wait_for

pytestmark = pytest.mark.xdist_group("agent")


def afresh(home, token=ASSISTANT):
    """With no memory of earlier calls, as after a restart."""
    return Client(mcp.build(Remote(home.daemon.url, token)))


async def result(client, tool, **arguments):
    reply = await client.call_tool(tool, arguments)
    assert reply.is_error == ("error" in reply.structured_content)
    return reply.structured_content


async def test_over_stdio_with_only_a_url_and_a_token(home, tmp_path):
    env = {"PYTHONPATH": str(ROOT), "SETTLED_URL": home.daemon.url, "SETTLED_TOKEN": ASSISTANT}
    command = StdioServerParameters(command=SETTLED[0], args=[*SETTLED[1:], "mcp"], env=env, cwd=tmp_path)
    async with Client(command) as client:
        hints = {
            tool.name: (
                tool.annotations.read_only_hint,
                tool.annotations.idempotent_hint,
                tool.annotations.destructive_hint,
            )
            for tool in (await client.list_tools()).tools
        }
        assert hints["find_devices"] == hints["do_stock"] == (True, True, False)
        assert (hints["set_state"], hints["do_buy"]) == ((False, True, True), (False, False, True))
        assert "do_cancel_order" not in hints

        for state in ("on", "off", "on"):
            assert (await result(client, "set_state", device="light.porch", state=state))["status"] == "done"
        assert home.house.gadgets["light.porch"].state["state"] == "on"
        found = await result(client, "find_devices", query="light", state="on")
        assert "light.porch" in [device["name"] for device in found["devices"]]
        for name in ("switch.heater", "..", "../status"):
            assert (await result(client, "read_device", device=name))["error"] == "unknown_device"

        held = await result(client, "set_state", device="lock.front_door", state="off")
        assert (held["status"], home.commands("lock.front_door")) == ("held", [])
        home.daemon.answer(home.daemon.question(), "deny")
        assert (await result(client, "get_run", run=held["run"]))["status"] == "denied"


async def test_over_http_only_with_the_token(home, tmp_path):
    port, token_file = free_port(), tmp_path / "token"
    token_file.write_text(ASSISTANT)
    argv = [*SETTLED, "mcp", "--http", "--listen", f"127.0.0.1:{port}", "--url", home.daemon.url]
    url = f"http://127.0.0.1:{port}/mcp"
    with Server([*argv, "--token-file", token_file], port, tmp_path / "mcp.log"):
        for header in ("", f"Bearer {ANA}", "Basic !", "Basic"):
            assert httpx.post(url, json={}, headers={"Authorization": header}, trust_env=False).status_code == 401
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {ASSISTANT}"}, trust_env=False) as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            assert (await result(client, "do_buy", item="soap"))["status"] == "done"
        async with Client(url.replace("//", f"//settled:{ASSISTANT}@"), mode="legacy") as client:
            assert (await result(client, "do_buy", item="soap"))["status"] == "held"
    assert len(home.shop.orders) == 1


async def test_a_request_id_tells_a_retry_from_a_second_request(home):
    async with afresh(home) as client:
        first = await result(client, "do_buy", item="rice", request_id="één\n")
    async with afresh(home) as client:
        assert (await result(client, "do_buy", item="rice", request_id="één\n"))["run"] == first["run"]
        assert (await result(client, "do_buy", item="salt", request_id="één\n"))["error"] == "invalid"
        assert len(home.shop.orders) == 1
        assert (await result(client, "do_buy", item="rice", request_id="two"))["status"] == "done"
        assert (await result(client, "do_buy", item="rice"))["status"] == "held"
    assert len(home.shop.orders) == 2


async def test_without_one_a_repeat_soon_after_waits_for_a_person_across_restarts(home):
    async def buy_at(minute):
        with patch("daemon.agent.repeats.time") as clock:
            clock.time.return_value = minute * 60
            async with afresh(home) as client:
                return await result(client, "do_buy", item="milk")

    first, second, third = [await buy_at(minute) for minute in (9, 9.5, 18)]
    assert (first["status"], second["status"], third["run"]) == ("done", "held", second["run"])
    assert len(home.shop.orders) == 1
    home.daemon.answer(home.daemon.question(), "approve")
    home.daemon.until({"id": second["run"]}, "done")
    assert (await buy_at(30))["status"] == "done"
    assert len(home.shop.orders) == 3


async def test_a_repeat_after_an_answered_repeat_is_held_too(home):
    for answer, status, orders in ((None, "done", 1), ("approve", "done", 2), ("deny", "denied", 2)):
        async with afresh(home) as client:
            run = (await result(client, "do_buy", item="eggs"))["run"]
        if answer:
            home.daemon.answer(home.daemon.question(), answer)
        home.daemon.until({"id": run}, status)
        assert len(home.shop.orders) == orders


async def test_soon_after_counts_from_the_latest_call(home):
    async with afresh(home) as client:
        with patch("daemon.agent.repeats.time") as clock:
            for minute in (9, 19.9, 20.1):
                clock.time.return_value = minute * 60
                await result(client, "do_buy", item="flour")
    assert len(home.shop.orders) == len(home.daemon.get("/v1/questions")) == 1


async def test_a_repeat_of_a_rule_waits_for_a_person_unless_it_has_a_request_id(home):
    async with afresh(home) as client:
        first, second, third = [await result(client, "run_dusk") for _ in range(3)]
        assert (first["status"], second["status"], third["run"]) == ("done", "held", second["run"])
        assert len(home.shop.orders) == 1 and "a few minutes ago" in home.daemon.question()["text"]
        home.daemon.answer(home.daemon.question(), "approve")
        home.daemon.until({"id": second["run"]}, "done")
        assert len(home.shop.orders) == 2
        assert (await result(client, "run_dusk", request_id="more candles"))["status"] == "done"
    assert len(home.shop.orders) == 3


async def test_a_repeat_of_a_rule_sets_its_states_and_holds_its_messages(tmp_path):
    rules = """
        [rules."light.night"]
        steps = [{ set = "light.kitchen", to = "off" }, { notify = "ana", text = "Good night" }]

        [rules."light.keyed"]
        key = "always"
        steps = [{ do = "buy", with = { item = "bulbs" } }]
    """
    with scene(tmp_path, rules) as home:
        async with afresh(home) as client:
            keyed, night = sorted(it.name for it in (await client.list_tools()).tools if "run_light" in it.name)
            assert len({(await result(client, keyed))["run"] for _ in range(3)}) == len(home.shop.orders) == 1
            assert (await result(client, night))["status"] == "done"
            home.house.by_hand("light.kitchen", state="on")
            wait_for(lambda: home.daemon.get("/v1/devices/light.kitchen")["observed"]["state"] == "on")
            assert (await result(client, night))["status"] == "held"
        assert home.house.gadgets["light.kitchen"].state["state"] == "off"
        assert [message.text for message in home.phones.messages].count("Good night") == 1


async def test_a_repeat_of_a_held_action_is_the_first_run_but_a_read_is_made_again(home):
    async with afresh(home) as client:
        for tool, arguments, runs in (("do_order", {"item": "coal"}, 1), ("do_stock", {}, 2)):
            assert len({(await result(client, tool, **arguments))["run"] for _ in range(2)}) == runs
    assert len(home.daemon.get("/v1/questions")) == 1


async def test_it_acts_only_with_a_clients_token(home):
    for token in (ANA, "not-a-token-of-anybody"):
        async with afresh(home, token) as client:
            assert (await result(client, "do_buy", item="gold"))["error"] == "unauthorised"
    env = {name: value for name, value in os.environ.items() if name != "SETTLED_TOKEN"}
    bare = subprocess.run([*SETTLED, "--config", home.daemon.config, "mcp"], capture_output=True, text=True, env=env)
    assert bare.returncode == 1 and "SETTLED_TOKEN" in bare.stderr
    assert home.shop.orders == []


async def test_a_daemon_that_is_down_is_an_error_for_the_model():
    async with Client(mcp.build(Remote(f"http://127.0.0.1:{free_port()}", ASSISTANT))) as client:
        assert (await result(client, "find_devices"))["error"] == "unavailable"


async def test_a_lost_reply_is_not_reported_as_a_refusal(home):
    home.shop.script("lost_after")
    with pytest.raises(ToolError, match="may have been taken") as raised:
        await Remote(home.shop.url, ASSISTANT).start({"rule": "dusk"}, None)
    assert raised.value.code == "no_reply"
