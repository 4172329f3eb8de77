"""One completion from an OpenAI-compatible server. A 200 is not an answer until it has been read."""

import asyncio
import re
from typing import Annotated

import httpx
import msgspec
from msgspec import Struct

from daemon.config.models import Agent
from daemon.core.time import backoff
from devices import payloads, transport
from devices.contract import Json, Refused
from devices.spelling import quoted, spoken

TRIES = 4
FIRST_PAUSE_S = 0.5
LONGEST_PAUSE_S = 30.0
MAX_CALLS = 32  # in one reply

_THINKING = re.compile(r"\A\s*<think>.*?(</think>|\Z)", re.DOTALL)
_DECORATION = re.compile(r"\A.*/|(:latest|\.gguf|-\d{4}-?\d\d-?\d\d)\Z")


class Stop(Exception):
    """Ends a chat: a word for programs, and a sentence for the person."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Call(Struct, frozen=True):
    name: str
    arguments: dict[str, Json] | None  # None if they are not a JSON object
    is_blank: bool = False  # they were empty, which is either none or a cut


class Completion(Struct, frozen=True):
    text: str
    calls: list[Call]


class _Function(Struct):
    name: str = ""
    arguments: Json = None


class _ToolCall(Struct):
    function: _Function


class _Message(Struct):
    content: str | None = None
    refusal: str | None = None
    tool_calls: Annotated[list[_ToolCall], msgspec.Meta(max_length=MAX_CALLS)] | None = None


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None


class _Usage(Struct):
    prompt_tokens: int = 0
    completion_tokens: int = 0


class _Body(Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]
    model: str | None = None
    usage: _Usage | None = None


class Model:
    def __init__(self, settings: Agent) -> None:
        self.tokens = 0  # as the server counts them
        self._settings = settings
        self._url = f"{settings.url.rstrip('/')}/chat/completions"
        self._key = settings.api_key.get_secret_value() if settings.api_key else None

    async def complete(self, messages: list[Json], tools: list[Json]) -> Completion:
        settings = self._settings
        asked = {"model": settings.model, "messages": messages, "tools": tools, "max_tokens": settings.max_tokens}
        raw = await self._post(msgspec.json.encode(asked))
        try:
            body = msgspec.json.decode(raw, type=_Body)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            message = f"The model server's reply is not a usable completion ({str(error)[:80]}); check agent.url."
            raise Stop("malformed_reply", message) from None
        usage = body.usage or _Usage()
        self.tokens += usage.prompt_tokens + usage.completion_tokens
        if body.model and _plain(body.model) != _plain(settings.model):
            names = f"The server answered as {quoted(body.model)}, not {quoted(settings.model)}"
            raise Stop("wrong_model", f"{names}, so its reply was not used; load that model, or change agent.model.")
        return _read(body.choices[0], is_full=usage.completion_tokens >= settings.max_tokens)

    async def _post(self, content: bytes) -> bytes:
        """Asking a model changes nothing, so a busy or silent server is asked again."""
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {self._key}"} if self._key else {})
        patience = self._settings.reply_timeout
        for tries in range(1, TRIES + 1):
            request = httpx.Request("POST", self._url, content=content, headers=headers)
            pause = backoff(tries, FIRST_PAUSE_S, LONGEST_PAUSE_S)
            try:
                response = await asyncio.wait_for(transport.exchange(request, 2 * patience), patience)
            except TimeoutError:
                cause = f"no reply within {spoken(patience)}"
            else:
                if not isinstance(response, httpx.Response):
                    cause = response.cause
                    break
                if response.is_success:
                    return response.content
                cause = self._complaint(response)
                if response.status_code != 429 and not response.is_server_error:
                    break
                pause = max(pause, transport.retry_after(response.headers) or 0)
            if tries < TRIES:
                await asyncio.sleep(pause)
        raise Stop("model_error", f"The model server failed: {cause}. Check it, and [agent] in the config.")

    def _complaint(self, response: httpx.Response) -> str:
        """A refusal of the key may quote part of it, so that one is not passed on."""
        if response.status_code in (401, 403):
            return f"HTTP {response.status_code}, it does not accept agent.api_key"
        words = response.text.replace(self._key, "KEY") if self._key else response.text
        return f"HTTP {response.status_code} {quoted(words, 200)}"


def _plain(model: str) -> str:
    """Servers add a folder, a tag or a date to the name that was asked for."""
    return _DECORATION.sub("", model.lower())


def _read(choice: _Choice, is_full: bool) -> Completion:
    message = choice.message
    if choice.finish_reason == "length" or is_full:
        raise Stop("cut_off", "The model's reply was cut off, so none of it was used; raise agent.max_tokens.")
    if message.refusal or choice.finish_reason == "content_filter":
        raise Stop("refusal", f"The model refused: {quoted(message.refusal or 'its content filter stepped in', 200)}.")
    text = _THINKING.sub("", message.content or "").strip()
    if not (text or message.tool_calls):
        raise Stop("empty_reply", "The model's reply was empty.")
    return Completion(text, [_call(each.function) for each in message.tool_calls or ()])


def _call(function: _Function) -> Call:
    text = payloads.encode("" if function.arguments is None else function.arguments).strip()
    try:
        arguments = payloads.parse(text.encode())
    except Refused:
        arguments = None
    return Call(function.name, arguments if isinstance(arguments, dict) else None, is_blank=not text)
