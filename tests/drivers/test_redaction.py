"""A secret that a receiver echoes, in whatever spelling, is not in what comes back."""

import html
import json
from base64 import b64encode, encodebytes, urlsafe_b64encode
from urllib.parse import quote, quote_plus

import pytest

from tests.support.actions import prepared
from tests.support.daemon import Daemon
from tests.support.hub import BareHub
from tests.support.stand_in import Answer, StandIn

KEY = "k3y/+ö &<9f8e7d6c5b4a>?~" * 3
RAW = KEY.encode()
CLIENT = "client-token-0123456789"
SPELLINGS = {
    "plain": KEY,
    "upper case": KEY.upper(),
    "percent": quote(KEY),
    "form": quote_plus(KEY).lower(),
    "percent twice": quote(quote(KEY, safe=""), safe=""),
    "json": json.dumps(KEY)[1:-1].replace("/", "\\/").replace("&", "\\u0026"),
    "html": html.escape(KEY).replace("/", "&#x2F;"),
    "hex": RAW.hex(),
    "base64": b64encode(RAW).decode(),
    "base64 in a cursor": quote(b64encode(b"p" + RAW + b"2").decode(), safe=""),
    "base64url": urlsafe_b64encode(b"p=" + RAW).decode(),
    "base64 in lines": encodebytes(RAW).decode(),
    "latin-1": RAW.decode("latin-1"),
}


class Echo(StandIn):
    reply = None

    def answer(self, method, arguments, path, headers):
        return self.reply or Answer(body={"next": f"{path}?key={quote(arguments['key'])}&page=2", "peer": CLIENT})


@pytest.fixture(scope="module")
def echo():
    with Echo() as server:
        yield server


async def read(echo, body, status=200, **table):
    echo.reply = Answer(status, body)
    action = BareHub().build("actions", "http", "list", **{"url": f"{echo.url}/items"} | table)
    return await action.send(prepared(action, "read"))


@pytest.mark.parametrize("spelling", SPELLINGS)
async def test_every_spelling_is_taken_out_and_the_rest_is_kept(echo, spelling, monkeypatch):
    monkeypatch.setenv("KEY", KEY)
    said, query = f"see ({SPELLINGS[spelling]}) at 100%25", {"key": {"env": "KEY"}}
    [(name, [value])] = (await read(echo, {said: [said]}, query=query)).result.items()
    text = (await read(echo, said.encode(), query=query)).result
    cause = (await read(echo, {"error": said}, 403, query=query)).cause.partition("see")[2]
    for each in name, value, text, f"see{cause}":
        before, after = each.split("***")
        assert before.startswith("see (") and ") at 100%25" in after and len(before + after) < 32


@pytest.mark.parametrize(
    ("table", "body", "result"),
    [
        ({"headers": {"Authorization": "Token abcdefghij"}}, ["abcdefghij"], ["***"]),
        ({"headers": {"X-Pin": "4711"}}, [4711, "pin=4711", 147110, "147110"], ["***", "pin=***", 147110, "147110"]),
        ({"headers": {"X-Version": "2024-06-20", "Accept": "text/csv"}}, ["2024-06-20"], ["2024-06-20"]),
        ({"auth": {"username": "ana@home", "password": "pass"}}, ["ana@home YW5hQGhvbWU6cGFzcw=="], ["ana@home ***"]),
        ({"auth": {"username": "sk_live_abc"}}, ["sk_live_abc"], ["***"]),
    ],
)
async def test_what_counts_as_a_secret(echo, table, body, result):
    assert (await read(echo, body, **table)).result == result


async def test_the_key_inside_a_secret_url_and_a_reference_that_holds_it(echo, monkeypatch):
    monkeypatch.setenv("URL", f"{echo.url}/hooks/T0a1b2c3d4e5f6/items?apikey=abcdefgh&units=metric")
    body = {"self": "/hooks/T0a1b2c3d4e5f6/items/7", "sent": "abcdefgh metric"}
    outcome = await read(echo, body, url={"env": "URL"}, reference="response.json.self")
    assert (outcome.result, outcome.reference) == ({"self": "/hooks/***/items/7", "sent": "*** metric"}, None)


def test_no_secret_of_the_config_reaches_a_client_or_the_journal(echo, tmp_path):
    echo.reply, key = None, "live/9f8e7d6c5b4a+"
    call = f'url = "{echo.url}/items"\nmethod = "GET"\nquery = {{ key = {{ env = "KEY" }} }}\n'
    config = f"""
        [clients.script]
        token = "{CLIENT}"
        allow = ["*"]
        [actions.list]
        driver = "http"
        contract = "read"
        {call}
        [actions.order]
        driver = "http"
        confirm = false
        {call}
        [actions.order.lookup]
        found = "true"
        result = "response.json"
        {call}
    """
    with Daemon(tmp_path, config, env={"KEY": key}) as daemon:
        for name in "list", "order":
            [step] = daemon.until(daemon.ask({"do": name}, token=CLIENT), "done")["steps"]
            assert step["result"] == {"next": "/items?key=***&page=2", "peer": "***"}
        written = b"".join(file.read_bytes() for file in daemon.state_dir.glob("journal.db*"))
    assert b"page=2" in written and b"9f8e7d6c5b4a" not in written and CLIENT.encode() not in written
