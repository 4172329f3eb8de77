"""A stand-in for Slack's Web API. Like Slack, it reports most failures with a 200."""

import re
from dataclasses import dataclass

from tests.support.stand_in import Answer, StandIn

HOME, ANA, ANA_DIRECT = "C0123456789", "U0123456789", "D0123456789"


def error(name, status=200, **headers):
    return Answer(status, {"ok": False, "error": name}, headers)


@dataclass
class Posted:
    conversation: str
    ts: str
    shown: str  # what a reader sees
    pings: list
    metadata: dict | None


class SlackApi(StandIn):
    def __init__(self):
        super().__init__()
        self.token = "xoxb-stand-in-secret"
        self.table = {"url": self.url, "token": self.token}  # the channel's config
        self.conversations = {HOME: HOME, "#home": HOME, ANA: ANA_DIRECT, ANA_DIRECT: ANA_DIRECT}
        self.may_read = True
        self.page_size = 999  # 15 for a distributed app
        self.messages = []

    def answer(self, method, arguments, path, headers):
        if headers["Authorization"] != f"Bearer {self.token}":
            return error("invalid_auth")
        methods = {"auth.test": dict, "chat.postMessage": self.post, "conversations.history": self._history}
        result = methods[method](**arguments)
        return result if isinstance(result, Answer) else Answer(body={"ok": True} | result)

    def post(self, channel, text, mrkdwn=True, metadata=None, **_):
        if channel not in self.conversations:
            return error("channel_not_found")
        pings = re.findall(r"<([@!].*?)>", text)
        shown = re.sub(r"<(.*?)>", r"\1", re.sub(r"([*_~`])(.+?)\1", r"\2", text) if mrkdwn else text)
        shown = shown.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
        ts = f"1800000000.{len(self.calls):03}{len(self.messages):03}"
        self.messages.append(Posted(self.conversations[channel], ts, shown, pings, metadata))
        return {"channel": self.conversations[channel], "ts": ts}

    def _history(self, channel, limit=100, oldest="0", latest="9", inclusive="", include_all_metadata=""):
        if not self.may_read:
            return error("missing_scope")
        if channel not in self.conversations.values():
            return error("channel_not_found")
        found = [
            {"ts": each.ts} | ({"metadata": each.metadata} if include_all_metadata == "true" else {})
            for each in reversed(self.messages)
            if each.conversation == channel
            and (oldest < each.ts < latest or (inclusive == "true" and each.ts in (oldest, latest)))
        ]
        size = min(int(limit), self.page_size)
        return {"messages": found[:size], "has_more": len(found) > size}
