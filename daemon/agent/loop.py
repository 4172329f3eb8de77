"""One chat: ask the model, make its calls, and go on until it answers or has to be stopped."""

from collections import Counter

from daemon.agent.account import clip
from daemon.agent.home import ToolError, digest
from daemon.agent.model import Call, Model, Stop
from daemon.agent.prompt import Prompt
from daemon.agent.toolbox import Place, Toolbox
from devices.contract import Json

FAILURES_ALLOWED = 2  # of one call; the next is not made, and the one after that ends the chat

REFLECT = "Before another call, work out what was wrong and change it; or tell the user that it cannot be done."


class Loop:
    def __init__(self, model: Model, toolbox: Toolbox, prompt: Prompt, place: Place) -> None:
        self.steps = 0
        self.refusals: dict[str, None] = {}  # why calls were not made; the journal has no run to show for those
        self._model, self._toolbox, self._prompt, self._place = model, toolbox, prompt, place
        self._failures: Counter[str] = Counter()

    async def answer(self, max_steps: int) -> str:
        while self.steps < max_steps:
            self.steps += 1
            tools = self._prompt.tools()
            reply = await self._model.complete(self._prompt.messages(tools), tools)
            if not reply.calls:
                return reply.text
            # Some servers report a cut reply as whole. Broken arguments give it away.
            is_whole = not any(map(self._is_broken, reply.calls))
            self._prompt.add(reply.calls, [await self._result(call, is_whole) for call in reply.calls])
        raise Stop("step_limit", f"The model had not finished after {max_steps} steps, so it was stopped.")

    async def _result(self, call: Call, is_whole: bool) -> dict[str, Json]:
        identity = self._identity(call)
        if self._failures[identity] > FAILURES_ALLOWED:
            raise Stop("repeated_failure", "The model kept repeating a call that fails, so it was stopped.")
        try:
            if self._failures[identity] == FAILURES_ALLOWED:
                raise ToolError(
                    "repeated_failure", "this call has failed twice and was not made; a repeat ends the chat"
                )
            result = await self._make(call, is_whole)
        except ToolError as error:
            result = error.result()
            if error.code != "repeated_failure":
                self.refusals[clip(str(error).partition("; ")[0])] = None  # the advice is for the model
        if "error" in result:
            self._failures[identity] += is_whole or self._is_broken(call)  # a sound call beside it is not to blame
            return result | {"message": f"{result['message'].rstrip('.')}. {REFLECT}"}
        del self._failures[identity]
        return result

    async def _make(self, call: Call, is_whole: bool) -> dict[str, Json]:
        tool = self._toolbox.tool(call.name)
        if not is_whole:
            message = "the model's reply had malformed arguments, so none of its calls was made; give a JSON object"
            raise ToolError("malformed_arguments", message, tool.params)
        result = await self._toolbox.call(tool, tool.checked(call.arguments or {}), self._place)
        if tool.starts_runs and result.get("status") == "done" and "repeat" not in result:
            self._failures.clear()  # the house has changed, so what failed may work now
        return result

    def _identity(self, call: Call) -> str:
        try:
            arguments = call.arguments and self._toolbox.tool(call.name).checked(call.arguments)
        except ToolError:
            arguments = call.arguments
        return digest(call.name, arguments)

    def _is_broken(self, call: Call) -> bool:
        """Blank arguments will do for a tool that cannot be harmed by having lost them."""
        if not call.is_blank:
            return call.arguments is None
        try:
            tool = self._toolbox.tool(call.name)
        except ToolError:
            return False
        return tool.starts_runs and bool(tool.params)
