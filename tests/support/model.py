"""A scripted OpenAI-compatible server.

    with ModelServer() as model:
        model.script(call("set_state", device="lamp", state="on"), say("Done."))
        ...
        assert model.results[0]["status"] == "done"

A step is a reply, an `Answer`, `HANG` or a function of the request. The last one is repeated for ever.
Like llama.cpp, it fails a request whose history holds malformed arguments.
"""

import json

from tests.support.stand_in import Answer, StandIn

MODEL = "scripted"
HANG = object()  # silence until the next script(), and then that script's first step


def say(text, finish_reason="stop", **message):
    return {"choices": [{"finish_reason": finish_reason, "message": {"role": "assistant", "content": text, **message}}]}


def calls(*pairs, finish_reason="tool_calls"):
    """Each pair is a tool's name and its arguments. Text is sent as it is."""
    functions = [{"name": name, "arguments": it if isinstance(it, str) else json.dumps(it)} for name, it in pairs]
    return say(None, finish_reason, tool_calls=[{"id": "0", "type": "function", "function": it} for it in functions])


def call(tool, /, **arguments):
    return calls((tool, arguments))


class ModelServer(StandIn):
    def __init__(self):
        super().__init__()
        self.table = {"url": f"{self.url}/v1", "model": MODEL}  # for [agent]
        self.requests, self.authorization = [], None
        self._steps = [say("Hello.")]

    def script(self, *steps):
        """Forgets the requests so far."""
        with self.changed:
            self._steps, self.requests = list(steps), []
            self.changed.notify_all()

    @property
    def results(self):
        """Every tool result since script(), as it was first shown."""
        seen = {}
        for request in self.requests:
            for message in request["messages"]:
                if message["role"] == "tool":
                    seen.setdefault(message["tool_call_id"], json.loads(message["content"]))
        return list(seen.values())

    def answer(self, method, request, path, headers):
        if path != "/v1/chat/completions":
            return Answer(404, {"error": {"message": "File Not Found"}})
        self.requests.append(request)
        self.authorization = headers["Authorization"]
        for made in (made for message in request["messages"] for made in message.get("tool_calls", ())):
            try:
                json.loads(made["function"]["arguments"])
            except ValueError:
                return Answer(500, {"error": {"message": "Failed to parse tool call arguments as JSON"}})
        while (step := self._steps.pop(0) if self._steps[1:] else self._steps[0]) is HANG and not self.closed:
            steps = self._steps
            self.changed.wait_for(lambda steps=steps: self._steps is not steps or self.closed)
        reply = step(request) if callable(step) else say("") if step is HANG else step
        usage = {"prompt_tokens": len(json.dumps(request)) // 4, "completion_tokens": 10}
        return reply if isinstance(reply, Answer) else Answer(body={"model": MODEL, "usage": usage} | reply)
