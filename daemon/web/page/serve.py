"""From a request to a screen, or to an act and back."""

import re
from functools import cached_property
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from daemon.config.house import named
from daemon.desk import Desk, checked
from daemon.engine.planning.draft import Forbidden
from daemon.web import ingress
from daemon.web.endpoints import problem, read_body, reply
from daemon.web.gate import Gate, Unauthorised
from daemon.web.page import looks, screens, words
from daemon.web.page.acts import VERBS, Act, Result
from daemon.web.page.door import Door, Session, Stranger
from daemon.web.page.live import Live
from devices.contract import Refused

MAX_FIELDS = 200
_OWN_SCREEN = re.compile(rf"\./({'|'.join(screens.SCREENS)})(\?[\w%+=&.~-]{{0,2000}})?", re.ASCII)


class Page:
    def __init__(self, desk: Desk, gate: Gate) -> None:
        self._desk, self._gate = desk, gate
        self._door = Door(desk.ctx, gate)
        self._templates = looks.environment()

    @cached_property
    def _live(self) -> Live:
        return Live(self._desk.app)

    async def serve(self, request: Request) -> Response:
        name, form = request.scope["path"].rpartition("/")[2], {}
        if name in looks.STATIC:
            headers = looks.HEADERS | {"Cache-Control": "max-age=31536000, immutable"}
            return Response(looks.static(name), headers=headers, media_type=looks.STATIC[name])
        if name == "links":
            return await self._door.links.serve(self._desk, self._gate, request)
        try:
            if request.method == "POST":
                form = await _read_form(request)
                response = await self._post(name, request, form)
            else:
                response = self._get(name, request)
        except Refused as refusal:
            response = self._refuse(name, request, form or dict(request.query_params), refusal)
        response.headers.update(ingress.framed(request, looks.HEADERS))
        return response

    def _get(self, name: str, request: Request) -> Response:
        session, asked = self._door.session(request), dict(request.query_params)
        if name == "sign-in":
            link = asked.get("link", "")
            return self._render("sign-in", back=_back(asked), secret=link, invited=link and self._door.invited(link))
        if name == "changes":
            self._required(session)
            return Response() if request.method == "HEAD" else self._live.stream(request.scope["stopping"])
        query = checked(screens.Query, {key: value for key, value in asked.items() if value})
        here = looks.link(name, **query.model_dump(exclude_defaults=True))
        if session is None:
            return RedirectResponse(looks.link("sign-in", back=here != "./" and here), 303)
        values = screens.frame(self._desk, session.person) | screens.SCREENS[name](self._desk, session.person, query)
        return self._render(name or "home", session=session, screen=name, here=here, query=query, **values)

    async def _post(self, name: str, request: Request, form: dict[str, str]) -> Response:
        if name == "sign-in":
            return await self._door.sign_in(request, form, _back(form))
        session = self._required(self._door.session(request))
        session.check(form)
        if name == "sign-out":
            return await self._door.sign_out(request)
        act = Act(self._desk, session.person, form)
        result = await named("verb", act["verb"], VERBS)(act)
        if _is_script(request):
            return reply(result)
        go = result.go or ""
        return RedirectResponse(_back(form) + go if go[:1] in ("", "#") else go, 303)

    def _required(self, session: Session | None) -> Session:
        if session is None:
            raise Unauthorised("you are not signed in, so nothing was done; sign in, and try again")
        return session

    def _refuse(self, name: str, request: Request, fields: dict[str, str], refusal: Refused) -> Response:
        status, message = problem(refusal)[0], words.capital(str(refusal))
        if _is_script(request):
            return reply(Result(message), status)
        if isinstance(refusal, Stranger):
            return self._render("refused", status, back="./", refusal=message)
        if name == "sign-in" and request.method == "GET" and self._door.session(request):
            return RedirectResponse("./", 303)  # they have kept the link, and open the page with it
        if name == "sign-in":
            return self._render(name, status, back=_back(fields), invited="", refusal=message)
        return self._render("refused", status, back=_back(fields), refusal=message)

    def _render(self, template: str, code: int = 200, **values: object) -> Response:
        ctx = self._desk.ctx
        html = self._templates.get_template(f"{template}.html").render(values, ctx=ctx, now=ctx.local(ctx.clock.now()))
        return HTMLResponse(html, code)


async def _read_form(request: Request) -> dict[str, str]:
    if request.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
        raise Forbidden("this form came from another site, so nothing was done")
    text = (await read_body(request)).decode(errors="replace")
    if text.count("&") >= MAX_FIELDS:
        raise Refused(f"a form has at most {MAX_FIELDS} fields")
    return dict(parse_qsl(text))


def _back(fields: dict[str, str]) -> str:
    return back if _OWN_SCREEN.fullmatch(back := fields.get("back", "")) else "./"


def _is_script(request: Request) -> bool:
    return request.headers.get("accept") == "application/json"
