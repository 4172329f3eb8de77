"""ntfy: a topic for each person, and buttons that post their token to a reply topic."""

import asyncio
import hmac
import re
import secrets
from base64 import b64encode
from collections.abc import Callable
from hashlib import sha256
from typing import Any, NoReturn, Self

import httpx
import msgspec
from pydantic import SecretStr, field_validator, model_validator

from devices import transport
from devices.contract import (
    CannotTell,
    Cursor,
    Emit,
    Executed,
    Finding,
    Found,
    Hub,
    InDoubt,
    Json,
    LinkError,
    Note,
    NotExecuted,
    Outcome,
    Refused,
    Reply,
    Request,
    Up,
)
from devices.notes import fit
from devices.settings import Secret, Settings, WebUrl
from devices.spelling import quoted

MAX_BUTTONS = 3
MAX_LABEL_CHARS = 64
MAX_TEXT_BYTES = 4000  # as JSON: the server takes under 4,096 of text and 8,192 of request
MAX_EVENT_BYTES = 64 * 1024
SILENCE_S = 150.0  # the server sends a keepalive every 45s
REPLY_PREFIX = "settled-reply-"
MIN_RANDOM_CHARS = 11
MIN_DISTINCT_CHARS = 6

_NAME = re.compile(r"[-_A-Za-z0-9]{1,64}")
_BUTTON_TOKEN = re.compile(r"[-.A-Za-z0-9]{1,64}")
_WORD = re.compile(r"(?=.*[g-z])(?!.*[^aeiouy]{4})[A-Za-z][a-z]{3,}")  # not hex, and can be pronounced
_REFUSALS = transport.REFUSALS | {413}
_BAD_PRIORITY = 40007
_NOT_NTFY = InDoubt("the reply is not ntfy's; check the channel's url")
_ADVICE = {401: "; the token or password is wrong or revoked", 403: "; grant it with `ntfy access`"}

Headers = dict[str, str]
Failure = NotExecuted | InDoubt


class NtfySettings(Settings):
    url: WebUrl
    phone_url: WebUrl | None = None
    token: Secret | None = None
    username: str | None = None
    password: Secret | None = None
    reply_topic: str | None = None
    reply_token: Secret | None = None

    @field_validator("url", "phone_url")
    @classmethod
    def _without_slash(cls, url: str | None) -> str | None:
        return url and url.rstrip("/")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.username) != bool(self.password) or (self.token and self.username):
            raise Refused("log in with either token, or username and password")
        if self.reply_token and self.reply_token == self.token:
            raise Refused("every phone sees reply_token; make it the token of a separate, write-only user")
        if self.reply_topic is not None:
            self.check_topic(self.reply_topic)
        return self

    def login(self) -> Headers:
        if self.username and self.password:
            pair = f"{self.username}:{self.password.get_secret_value()}"
            return {"Authorization": f"Basic {b64encode(pair.encode()).decode()}"}
        return _bearer(self.token)

    def check_topic(self, topic: str) -> None:
        if not _NAME.fullmatch(topic):
            raise Refused(f'{quoted(topic)} is not an ntfy topic; use up to 64 letters, digits, "-" and "_"')
        if _guessable(topic) and not self.login():
            raise Refused(
                f"anyone who guesses the topic {topic!r} can read it and answer its questions; "
                f'use one like "{topic[:24]}-{secrets.token_hex(12)}", or give the channel a login'
            )


class _Event(msgspec.Struct):
    id: str
    event: str
    time: int = 0
    expires: int = 0
    message: str = ""


class _Error(msgspec.Struct):
    code: int
    error: str


class Ntfy:
    Settings = NtfySettings
    two_way = True

    def __init__(self, name: str, settings: NtfySettings, hub: Hub) -> None:
        self.name = name
        self._settings = settings
        self._login, self._button_login = settings.login(), _bearer(settings.reply_token)
        self._addresses: set[str] = set()
        self._private = False  # the server was seen to keep strangers out of every topic
        self._keeps_messages = True
        hub.connect(f"channels.{name}", self)

    def check_address(self, address: str) -> None:
        self._settings.check_topic(address)
        if address == self._settings.reply_topic:
            raise Refused(f"{address!r} is the channel's reply_topic; give each person a topic of their own")
        self._addresses.add(address)

    def prepare(self, id: str, address: str, note: Note) -> Request:
        self.check_address(address)
        if len(note.buttons) > MAX_BUTTONS:
            raise Refused(f"ntfy shows at most {MAX_BUTTONS} buttons; offer fewer choices")
        message = {
            "topic": address,
            "message": fit(note.text, MAX_TEXT_BYTES, lambda text: len(msgspec.json.encode(text))),
            "priority": 5 if note.urgent else 4 if note.buttons else 3,
            "tags": [_as_name(id)],
            "sequence_id": _as_name(note.thread or id),
            "actions": [{"label": fit(button.label, MAX_LABEL_CHARS), "body": button.token} for button in note.buttons],
        }
        return Request(address, message, can_look=True)

    async def send(self, request: Request) -> Outcome:
        if request.data["actions"] and not self._private:
            try:
                await self._check_private()
            except LinkError as error:
                return NotExecuted(str(error), error.lasting)
        tap = {
            "action": "http",
            "method": "POST",
            "url": f"{self._settings.phone_url or self._settings.url}/{self._reply_topic(request.address)}",
            "headers": self._button_login,
            "clear": True,
        }
        message = request.data | {"actions": [button | tap for button in request.data["actions"]]}
        match await self._events(self._request("POST", "", self._login, json=message)):
            case [published]:
                self._keeps_messages = published.expires > published.time
                return Executed(receipt=True, reference=published.id)
            case NotExecuted() | InDoubt() as failed:
                return failed
        return _NOT_NTFY

    async def look(self, request: Request, reference: str | None) -> Finding:
        if not self._keeps_messages:
            return CannotTell("this ntfy server keeps no messages", lasting=True)
        query = {"poll": 1, "since": "all", "tags": request.data["tags"][0]}
        match await self._events(self._request("GET", f"{request.address}/json", self._login, params=query)):
            case NotExecuted(cause, lasting):
                return CannotTell(cause, lasting)
            case InDoubt(cause):
                return CannotTell(cause)
            case [*_, last] as copies:
                return Found(last.id, matches=len(copies))
        return CannotTell("it is not in ntfy's cache, which a restart can empty")

    async def probe(self) -> None:
        for address in sorted(self._addresses):
            await self._check_writable(address, self._login, "the channel's login")
        await self._check_private()
        for topic in self._reply_topics()[:1]:  # one rule covers them all, and requests are rationed
            await self._check_writable(topic, self._button_login, "buttons (reply_token)")

    async def run(self, emit: Emit, cursor: Json) -> None:
        since = cursor or "all"

        def hand_over(events: list[_Event]) -> None:
            nonlocal since
            for event in events:
                if event.event == "open":
                    emit(Up())
                elif event.event == "message" and _BUTTON_TOKEN.fullmatch(event.message):
                    emit(Reply(self.name, event.message))
                    emit(Cursor(since := event.id))

        if not self._addresses:
            emit(Up())
            await asyncio.Future()
        # A stream does not mark the end of its backlog, so that is polled for first.
        path = f"{','.join(self._reply_topics())}/json"
        poll = self._request("GET", path, self._login, params={"poll": 1, "since": since})
        if not isinstance(backlog := await self._events(poll), list):
            raise _link_error("cannot read the reply topics", backlog)
        hand_over(backlog)
        await _follow(self._request("GET", path, self._login, params={"since": since}), hand_over)

    def _reply_topic(self, address: str) -> str:
        """Gives away neither the address nor the token, and needs nothing stored."""
        secret = self._settings.reply_token or self._settings.token
        digest = hmac.new(secret.get_secret_value().encode() if secret else b"", address.encode(), sha256)
        return self._settings.reply_topic or REPLY_PREFIX + digest.hexdigest()[:32]

    def _reply_topics(self) -> list[str]:
        return sorted({self._reply_topic(address) for address in self._addresses})

    async def _check_private(self) -> None:
        """Whoever reads a topic can answer its questions. A login proves nothing: ntfy is open by default."""
        self._private = False
        for address in sorted(self._addresses):
            if _guessable(address) and await self._may_read(address, {}):
                raise LinkError(
                    f"anyone can read the topic {address!r} and answer its questions; "
                    "deny anonymous access to it, or choose a random name",
                    lasting=True,
                )
            button_reads = self._button_login and await self._may_read(address, self._button_login)
            if button_reads and not await self._may_read(address, {}):
                raise LinkError(
                    "reply_token can read people's topics, and every phone would see it; "
                    "use the token of a separate user who may only write to the reply topics",
                    lasting=True,
                )
        self._private = True

    async def _check_writable(self, topic: str, login: Headers, who: str) -> None:
        """The server checks access before it rejects the priority, so nothing is published."""
        response = await transport.exchange(self._request("POST", topic, login | {"Priority": "probe"}))
        if isinstance(response, httpx.Response) and _error(response).code == _BAD_PRIORITY:
            return
        failed = _failure(response) or _NOT_NTFY
        raise _link_error(f"{who} cannot publish", failed)

    async def _may_read(self, topic: str, login: Headers) -> bool:
        response = await transport.exchange(self._request("GET", f"{topic}/auth", login))
        if isinstance(response, httpx.Response) and response.status_code in (401, 403):
            return False
        if failed := _failure(response):
            raise _link_error("cannot check who may read the topics", failed)
        return True

    async def _events(self, request: httpx.Request) -> list[_Event] | Failure:
        response = await transport.exchange(request)
        if not isinstance(response, httpx.Response):
            return response
        try:
            return _failure(response) or _decode(response.content)
        except msgspec.DecodeError:
            return _NOT_NTFY

    def _request(self, method: str, path: str, headers: Headers, **content: Any) -> httpx.Request:
        return httpx.Request(method, f"{self._settings.url}/{path}", headers=headers, **content)


async def _follow(request: httpx.Request, hand_over: Callable[[list[_Event]], None]) -> NoReturn:
    try:
        async with transport.stream(request, SILENCE_S) as response:
            if failed := transport.failure(response):
                raise _link_error("cannot read the reply topics", failed)
            rest = b""
            async for chunk in response.aiter_bytes():
                lines, _, rest = (rest + chunk).rpartition(b"\n")
                hand_over(_decode(lines))
                if len(rest) > MAX_EVENT_BYTES:
                    raise LinkError(f"ntfy sent an event of more than {MAX_EVENT_BYTES // 1024} KiB")
    except (httpx.HTTPError, OSError) as error:
        silent_s = SILENCE_S if isinstance(error, httpx.ReadTimeout) else 0
        raise LinkError(transport.meaning(error, request).cause, silent_s=silent_s) from None
    except msgspec.DecodeError:
        raise transport.link_error(_NOT_NTFY) from None
    raise LinkError("ntfy closed the connection")


def _decode(lines: bytes) -> list[_Event]:
    return msgspec.json.Decoder(_Event).decode_lines(lines)


def _error(response: httpx.Response) -> _Error:
    try:
        return msgspec.json.decode(response.content, type=_Error)
    except msgspec.DecodeError:
        return _Error(0, response.reason_phrase)


def _failure(response: httpx.Response | Failure) -> Failure | None:
    if not isinstance(response, httpx.Response):
        return response
    if not (failed := transport.failure(response, _REFUSALS)):
        return None
    status, words = response.status_code, quoted(_error(response).error)
    return msgspec.structs.replace(failed, cause=f"ntfy answered {status} {words}{_ADVICE.get(status, '')}")


def _link_error(task: str, failed: Failure) -> LinkError:
    return transport.link_error(msgspec.structs.replace(failed, cause=f"{task}: {failed.cause}"))


def _bearer(token: SecretStr | None) -> Headers:
    return {"Authorization": f"Bearer {token.get_secret_value()}"} if token else {}


def _as_name(text: str) -> str:
    return text if _NAME.fullmatch(text) else sha256(text.encode()).hexdigest()[:24]


def _guessable(topic: str) -> bool:
    """A rough guard against names such as "family-alerts-2027": a word counts for a third of its length."""
    parts = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]", topic)
    random_chars = sum(len(part) / (3 if _WORD.fullmatch(part) else 1) for part in parts)
    return random_chars < MIN_RANDOM_CHARS or len(set(topic)) < MIN_DISTINCT_CHARS
