"""The client against stand-ins that refuse what each provider is documented or reported to refuse."""

import pytest

from daemon.agent.dialect import Dialect
from daemon.agent.model import Model, Stop
from daemon.config.models import Agent
from tests.support.model import ModelServer, call, say
from tests.support.stand_in import Answer

SIGNED = {"google": {"thought_signature": "c2lnbmVk" * 2000}}
DETAILS = [{"type": "reasoning.encrypted", "id": "tool_7", "data": "abc"}]


def refusal(message):
    return Answer(400, {"error": {"message": message, "type": "invalid_request_error"}})


def thinking(beside_call=None, **beside_message):
    reply = call("find_devices", query="porch")
    message = reply["choices"][0]["message"]
    message |= beside_message
    message["tool_calls"][0] |= {"id": "tool_7"} | (beside_call or {})
    return reply


def earlier(request):
    return next((it for it in request["messages"] if it["role"] == "assistant"), None)


def gpt_5(request):
    if "max_tokens" in request:
        return refusal("Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
    return say("Done.") if earlier(request) and request["max_completion_tokens"] else thinking()


def gpt_5_6(request):
    if "max_tokens" not in request and request.get("reasoning_effort") != "none":
        return refusal("Function tools with reasoning_effort are not supported. Set reasoning_effort to 'none'.")
    return gpt_5(request)


def gemini_3(request):
    if not (message := earlier(request)):
        return thinking({"extra_content": SIGNED})
    is_signed = message["tool_calls"][0].get("extra_content") == SIGNED
    return say("Done.") if is_signed else refusal("Function call is missing a thought_signature")


def openrouter(request):
    if not (message := earlier(request)):
        return thinking(reasoning_details=DETAILS)
    is_signed = (message.get("reasoning_details"), message["tool_calls"][0]["id"]) == (DETAILS, "tool_7")
    return say("Done.") if is_signed else refusal("Provider returned error")


def deepseek(request):
    if not (message := earlier(request)):
        return thinking(reasoning_content="")
    is_whole = message.get("reasoning_content") == ""
    return say("Done.") if is_whole else refusal("The reasoning_content in the thinking mode must be passed back")


def ollama(request):
    if not (message := earlier(request)):
        return thinking(reasoning_content="At length.")
    return say("Done." if request.get("max_tokens") and "reasoning_content" not in message else "Too much.")


async def chat(server, dialect):
    model = Model(Agent(**server.table), dialect)
    [made] = (await model.complete([], [])).calls
    earlier = {"role": "assistant", "tool_calls": [{"id": made.id, "function": {"arguments": "{}"}}]}
    return (await model.complete([earlier], [])).text


@pytest.fixture(scope="module")
def server():
    with ModelServer() as running:
        yield running


@pytest.mark.parametrize("provider", [gpt_5, gpt_5_6, gemini_3, openrouter, deepseek, ollama])
async def test_a_chat_with_a_tool_call_works_and_the_next_is_refused_nothing(server, provider):
    dialect = Dialect()
    for _ in range(2):
        server.script(provider)
        assert await chat(server, dialect) == "Done."
    assert len(server.requests) == 2


async def test_a_refusal_that_stays_ends_the_chat(server):
    server.script(refusal("max_completion_tokens is too large"))
    with pytest.raises(Stop, match="too large"):
        await chat(server, Dialect())
    assert len(server.requests) == 2


@pytest.mark.xdist_group("agent")
def test_a_long_signature_does_not_fill_the_default_context(home):
    turn = home.chat(gemini_3)
    assert (turn["said"], turn["stopped"], len(home.model.results[0]["devices"])) == ("Done.", None, 1)
