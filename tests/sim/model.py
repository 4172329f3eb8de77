"""A scripted model behind the real agent loop."""

import asyncio
import json

import httpx

AGENT = {"agent": {"url": "http://model/v1", "model": "scripted", "allow": "*", "context": 16384}}
THINKS_S = 2


class ScriptedModel:
    """A script is a list of (tool, arguments). It keeps no place in one, so a chat that begins again starts over."""

    def __init__(self):
        self.scripts, self.results = {}, {}  # by what was said

    async def exchange(self, request, _timeout):
        messages = json.loads(request.content)["messages"]
        text = messages[1]["content"].partition("\n")[0]
        results = self.results[text] = [json.loads(it["content"]) for it in messages if it["role"] == "tool"]
        message = {"content": "Done."}
        for tool, arguments in self.scripts[text][len(results) :][:1]:
            message = {"tool_calls": [{"function": {"name": tool, "arguments": json.dumps(arguments)}}]}
        await asyncio.sleep(THINKS_S)
        return httpx.Response(200, json={"choices": [{"message": message}]}, request=request)
