"""Who gets in, and what is refused."""

import json
import re
import subprocess
import sys

from tests.page.browsing import CLIENT, GUEST, Visitor, ask, heard, visiting

HEATER_ON = {"name": "switch.heater", "to": "on"}


def link(settled, *words):
    argv = [sys.executable, "-m", "daemon", "--config", settled.config, "link", *words]
    return subprocess.run(argv, capture_output=True, text=True)


def restart(settled, old="", new=""):
    settled.kill()
    settled.config.write_text(settled.config.read_text().replace(old, new))
    settled.start()


def test_only_a_persons_token_signs_in(settled, house):
    with Visitor(settled.url) as visitor:
        for path in ("/", "/rules", "/history", "/run?id=1"):
            assert visitor.get(path).url.path == "/sign-in"
        assert visitor.get("/changes").status_code == 401
        assert visitor.post("/act", data={"verb": "set", "key": "k"} | HEATER_ON).status_code == 401
        assert visitor.sign_in(token="wrong").status_code == 401
        assert visitor.sign_in(token=CLIENT).status_code == 403
        assert not visitor.cookies

        response = visitor.sign_in(token=settled.token, back="./history")
        assert response.url.path == "/history"
        cookie = response.history[0].headers["set-cookie"]
        assert "HttpOnly" in cookie and "SameSite=lax" in cookie and "Secure" not in cookie
        assert "default-src 'none'" in response.headers["content-security-policy"]
        assert visitor.get("/v1/devices").status_code == 401
        assert visitor.sign_in(token=settled.token, back="/health").url.path == "/"
    assert heard(house, "switch.heater") == []


def test_wrong_tokens_are_throttled(settled):
    with Visitor(settled.url) as visitor:
        statuses = [visitor.sign_in(token=f"wrong-{n}").status_code for n in range(12)]
        assert (statuses[0], statuses[-1]) == (401, 429)
        assert visitor.sign_in(token=GUEST).status_code == 429


def test_a_link_is_used_up_by_signing_in_and_not_by_looking(settled):
    url = link(settled, "guest").stdout.strip()
    secret = url.partition("link=")[2]
    with Visitor(settled.url) as first, Visitor(settled.url) as second:
        assert all("Sign in as Guest" in second.get(url).text for _ in range(2))
        assert not second.is_signed_in()
        assert "Signed in as Guest" in first.sign_in(link=secret).text
        restart(settled)
        assert second.sign_in(link=secret).status_code == second.get(url).status_code == 401
        assert "Signed in as Guest" in first.get(url).text

        kept = (settled.config.parent / "state" / "sessions.json").read_text()
        assert not any(value in kept for value in (secret, GUEST, *first.cookies.values()))


def test_only_the_owner_makes_links_and_they_expire(settled):
    assert settled.http.post("/links", json={}).status_code == 403
    assert "did you mean 'ana'" in link(settled, "anna").stderr

    made = json.loads(link(settled, "--json").stdout)
    assert made["person"] == "ana"
    file = settled.config.parent / "state" / "sessions.json"
    file.write_text(re.sub(r'"expires":[\d.]+', '"expires":1', file.read_text()))
    restart(settled)
    with Visitor(settled.url) as visitor:
        assert visitor.sign_in(link=made["url"].partition("link=")[2]).status_code == 401


def test_a_session_outlives_a_restart_but_not_its_token_or_signing_out(settled):
    with visiting(settled.url, settled.token) as ana, visiting(settled.url, GUEST) as guest:
        restart(settled, GUEST, "a-changed-token-0123456789")
        assert ana.is_signed_in() and not guest.is_signed_in()

        cookies = dict(ana.cookies)
        ana.post("/sign-out", data={"csrf": ana.hidden("csrf")})
        restart(settled)
        ana.cookies = cookies
        assert not ana.is_signed_in()


def test_nothing_changes_without_this_sessions_form(settled, house):
    with visiting(settled.url, settled.token) as ana, visiting(settled.url, GUEST) as guest:
        form = {"verb": "set", "key": "k", "csrf": ana.hidden("csrf")} | HEATER_ON
        assert ana.get("/act", params=form).status_code == 405
        assert ana.post("/act", data=form, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
        for csrf in ("", "é", guest.hidden("csrf")):
            assert ana.post("/act", data=form | {"csrf": csrf}).status_code == 403
        assert ana.post("/sign-out").status_code == 403
        assert settled.get("/v1/runs") == []

        assert all(ana.post("/act", data=form).is_success for _ in range(2))
        assert len(settled.get("/v1/runs")) == 1


def test_a_question_is_answered_only_by_those_it_is_for(settled, house):
    question = ask(settled, {"set": "lock.front_door", "to": "unlocked"})["steps"][0]["question"]
    with visiting(settled.url, GUEST) as guest, visiting(settled.url, settled.token) as ana:
        assert "This is for Ana" in guest.get("/").text and "Yes, unlock" not in guest.get("/").text
        assert guest.act("answer", id=question, answer="approve").status_code == 403
        assert all(ana.act("answer", id=question, answer="deny").is_success for _ in range(2))
        assert ana.act("answer", id=question, answer="approve").status_code == 409
    assert heard(house, "lock.front_door") == []


def test_bad_input_is_refused_with_its_cause(settled):
    with visiting(settled.url, settled.token) as ana:
        for verb, form, cause in [
            ("sett", {}, "did you mean"),
            ("set", {"to": "on"}, "has no name"),
            ("set", {"name": "switch.heater"}, "what to set it to"),
            ("set", HEATER_ON | {"for": "soon"}, "not a duration"),
            ("run", {"name": "order_pellets", "with.bags": "many"}, "whole number"),
            ("run", {"name": "frost_guard"}, "only paused"),
            ("pause", {"name": "nothing"}, "no rule or device"),
            ("undo", {"id": "99"}, "no run"),
            ("set", {"name": "x" * 300_000}, "larger than"),
        ]:
            response = ana.act(verb, **form)
            assert response.is_client_error and cause in response.text, (verb, response.text)
        for path in ("/?page=x", "/history?before=" + "9" * 30, "/run", "/run?id=%00"):
            assert ana.get(path).is_client_error
    assert settled.get("/v1/runs") == []
